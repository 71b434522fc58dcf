# A real consumer of wal2json, npm's pg-logical-replication, works unchanged.
# scripts/test installs it and sets NODE_PATH.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use JSON::PP 'decode_json';
use PluginNode;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'pg-logical-replication is not installed'
  unless grep { -d "$_/pg-logical-replication" }
  't/consumer/node_modules', split /:/, $ENV{NODE_PATH} // '';

my $node = PluginNode->launch('consumer');

$node->set(dynamic_library_path => $PluginNode::library_path{ours});
$node->sql('CREATE TABLE item (id integer PRIMARY KEY, name text)');
$node->create_slot('s', 'wal2json');
$node->sql(q{INSERT INTO item VALUES (1, 'one'), (2, '"two"')});

local @ENV{qw(PGHOST PGPORT PGDATABASE PGUSER)} =
  ($node->host, $node->port, 'postgres', $node->sql('SELECT user'));
my $output = '';
my $consumer = IPC::Run::start([qw(node t/consumer/consume.js s 2)],
	'>', \$output, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));

$consumer->pump until $output =~ /\n/;
is( PluginNode::whose_library(
		$node->sql(
			"SELECT pg_read_file('/proc/' || active_pid || '/maps') FROM pg_replication_slots"
		)),
	'ours',
	'we serve its slot');

$node->sql('DELETE FROM item WHERE id = 1');
ok($consumer->finish, 'it exits cleanly');

my %table = (schema => 'public', table => 'item');
my %insert = (
	%table,
	kind => 'insert',
	columnnames => [qw(id name)],
	columntypes => [qw(integer text)]);

is_deeply(
	[ map { decode_json($_) } split /\n/, $output ],
	[
		[
			+{ %insert, columnvalues => [ 1, 'one' ] },
			+{ %insert, columnvalues => [ 2, '"two"' ] }
		],
		[
			+{
				%table,
				kind => 'delete',
				oldkeys =>
				  { keynames => ['id'], keytypes => ['integer'], keyvalues => [1] }
			}
		]
	],
	'it gets the backlog and the live change');

done_testing();
