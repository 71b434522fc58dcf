# pg_createsubscriber turns a standby into a subscriber once enabled.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('pg_createsubscriber needs no enable');

plan skip_all => 'core has pg_createsubscriber from PostgreSQL 17'
  if ToggleNode->new('version')->major < 17;

my $primary = ToggleNode->primary('primary');
my $standby = $primary->standby('standby');
$standby->stop;

my @command = (
	'pg_createsubscriber',
	'--pgdata' => $standby->data_dir,
	'--publisher-server' => $primary->connstr('postgres'),
	'--socketdir' => $standby->host,
	'--subscriber-port' => $standby->port,
	'--database' => 'postgres',
	'--subscription' => 'sub');

command_fails_like(\@command, qr/wal_level/, 'it refuses while off');
$primary->sql('INSERT INTO t VALUES (1)');
$primary->enable;
command_ok(\@command, 'and works once enabled');

$primary->sql('INSERT INTO t VALUES (2)');
$standby->start;
$primary->wait_for_catchup('sub');
is($standby->sql('SELECT array_agg(id ORDER BY id) FROM t'),
	'{1,2}', 'the subscriber has the rows from before and after');

done_testing();
