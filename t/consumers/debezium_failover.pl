# Debezium's failover slot takes it from a crashed primary to the standby.
use strict;
use warnings FATAL => 'all';

use Debezium;
use PostgreSQL::Test::Utils;
use Shop;
use Test::More;
use ToggleNode;

plan skip_all => 'core synchronizes slots from PostgreSQL 17'
  if ToggleNode->new('version')->major < 17;

my $primary = ToggleNode->primary('primary', conf => $Debezium::conf);
my $standby = $primary->standby('standby', conf => 'sync_replication_slots = on');

$primary->set(synchronized_standby_slots => 'standby');
Shop::create($primary);
Debezium::admit($primary);

my $writers = Shop->start_writers($primary);
$primary->sql(Debezium::recipe('enable'));

my $debezium = Debezium->new('failover')->with_settings(Debezium::recipe('failover_settings'))
  ->follow($primary);
$primary->sql("SELECT logical_toggle_release('debezium')");

# The copy is kept once the slot has passed a record of running transactions
# that is newer than the copy.  A reload wakes the worker that makes it.
ok( ToggleNode::poll(
		sub {
			$primary->sql('SELECT pg_log_standby_snapshot()');
			$standby->reload;
			return $standby->sql(Debezium::recipe('is_synced')) eq 't';
		}),
	'the slot reaches the standby');

$writers->wait_for_writes;
$primary->stop('immediate');
$standby->promote;
$writers = Shop->start_writers($standby);
is($standby->sql('SELECT kind, name FROM logical_toggle_reasons'),
	'slot|debezium', 'where it alone keeps decoding on after the promotion');
Debezium::has_fast_decoding($standby);

$debezium->crash;
$debezium->follow($standby);
$writers->stop;
$debezium->equals_tables('the output from both servers equals the tables');
is($debezium->snapshots, 1, 'with no new snapshot');

done_testing();
