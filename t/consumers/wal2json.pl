# We take a slot over from the real wal2json and hand it back, under writes,
# and npm's pg-logical-replication reads on unchanged.  Where the real one is
# not installed, we serve the slot throughout.
use strict;
use warnings FATAL => 'all';

use NpmConsumer;
use PluginNode;
use PostgreSQL::Test::Utils;
use Shop;
use Test::More;

my $node = PluginNode->launch('primary');

$node->append_conf('postgresql.conf', $Shop::conf);
$node->restart;
switch_to(PluginNode::has_wal2json() ? 'theirs' : 'ours');
$node->create_slot('npm', 'wal2json');
Shop::create($node);

my $writers = Shop->start_writers($node);
my $consumer = NpmConsumer->new('npm')->start($node);

sub is_served_by
{
	my ($whose, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$writers->wait_for_writes;
	$consumer->catch_up;
	return is(
		PluginNode::whose_library(
			$node->sql(
				"SELECT pg_read_file('/proc/' || active_pid || '/maps') FROM pg_replication_slots"
			)),
		$whose, $name);
}

sub reconnect
{
	return $node->sql(
		'SELECT pg_terminate_backend(active_pid, 60000) FROM pg_replication_slots');
}

sub switch_to
{
	return $node->set(dynamic_library_path => $PluginNode::library_path{ $_[0] });
}

SKIP:
{
	skip 'the real wal2json is not installed', 4 unless PluginNode::has_wal2json();

	is_served_by('theirs', 'the real wal2json serves the slot');
	switch_to('ours');
	is_served_by('theirs', 'for as long as the connection lasts');
	reconnect();
	is_served_by('ours', 'then we do');
	switch_to('theirs');
	reconnect();
	is_served_by('theirs', 'the slot goes back');
}

$consumer->catch_up;
$consumer->crash;
switch_to('ours');
$writers->wait_for_writes;
$consumer->start($node);
is_served_by('ours', 'we take it over with a backlog');
$writers->stop;
$consumer->equals_tables('the output equals the tables');

$node->append_conf('postgresql.conf',
	"shared_preload_libraries = 'logical_toggle'\nwal_level = replica");
$writers = Shop->start_writers($node);
$node->stop('immediate');
$node->start;
$writers = Shop->start_writers($node);
is_served_by('ours', 'we serve it when preloaded at replica');
$writers->stop;
$consumer->equals_tables('and the output still equals the tables');
ok($consumer->stop, 'the consumer exits cleanly');

done_testing();
