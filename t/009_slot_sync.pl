# Failover slots reach the standby whole, whatever the toggle does meanwhile.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('core alone guards failover slots');

plan skip_all => 'core synchronizes slots from PostgreSQL 17'
  if ToggleNode->new('version')->major < 17;

my $primary = ToggleNode->primary('primary', conf => 'autovacuum = off');
my $standby = $primary->standby('standby');
my $failover = ', false, false, true';

# A slot is synchronized only once it has caught up with the standby's horizon.
sub synchronize
{
	my ($slot, $by_hand) = @_;

	for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
	{
		$primary->sql(
			"SELECT pg_current_xact_id(); SELECT pg_log_standby_snapshot();
			SELECT pg_replication_slot_advance('$slot', pg_current_wal_flush_lsn())");
		my $lsn = $primary->sql(
			"SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = '$slot'"
		);
		$standby->catch_up($primary);

		# A reload wakes the worker.
		$standby->error(
			$by_hand ? 'SELECT pg_sync_replication_slots()' : 'SELECT pg_reload_conf()');
		return 1
		  if $standby->sql(
			"SELECT synced AND NOT temporary AND invalidation_reason IS NULL
			AND confirmed_flush_lsn = '$lsn'
			FROM pg_replication_slots WHERE slot_name = '$slot'") eq 't';
	}
	return 0;
}

$primary->enable;
$primary->create_slot('by_hand', $failover);
ok(synchronize('by_hand', 1), 'pg_sync_replication_slots() copies a slot');

$primary->disable('drop_slots => true, force => true');
$standby->catch_up($primary);
ok($standby->slot_is_invalid('by_hand'),
	'a copy that outlives its slot is invalidated');

# The primary goes off and on between the standby's fetch and its create.  In
# automatic mode that spends no XID, so the standby finds the old slot usable.
$standby->sql('SELECT pg_sync_replication_slots()');
$primary->wait_for_slot('standby', 'catalog_xmin IS NULL AND age(xmin) = 0');
$primary->set('logical_toggle.auto_enable' => 'on');
$primary->create_slot('stale', $failover);
$standby->catch_up($primary);
my $syncer = $standby->session;
my $release = $standby->hold_lwlock('ReplicationSlotAllocation');
$syncer->start('SELECT pg_sync_replication_slots();')
  ->wait_for_event('ReplicationSlotAllocation');
$primary->disable('drop_slots => true, force => true');
$primary->create_slot($_, $failover) for qw(stale behind);
$standby->catch_up($primary);
$release->()->finish;
$syncer->finish;
is($standby->logical_slots, 'stale', 'a copy from before an off and on is kept');
ok(synchronize($_, 1), "but slot $_ is synchronized") for qw(stale behind);
ok($standby->log_contains(qr/on standby requires .*"stale" cannot decode past/s),
	'after one refusal');
$primary->set('logical_toggle.auto_enable' => 'off');
$primary->disable('drop_slots => true, force => true');

# The worker starts while off, and toggles race it.
$standby->set(sync_replication_slots => 'on');
$standby->wait_until(
	q{SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'slotsync worker'}
);
for my $round (1 .. 15)
{
	$primary->enable;
	$primary->create_slot('raced', $failover);
	$standby->sql('SELECT pg_reload_conf()');
	$primary->sql("INSERT INTO t VALUES (-$round)");
	$primary->disable('drop_slots => true, force => true');
}
$primary->enable;
$primary->create_slot('raced', $failover);
ok(synchronize('raced'), 'the worker copies a slot after a run of toggles');

# With replay paused, the worker sees a slot that is newer than an off and on
# that the standby has yet to replay.
$standby->sql('SELECT pg_wal_replay_pause()');
$standby->wait_until(q{SELECT pg_get_wal_replay_pause_state() = 'paused'});
$primary->disable('drop_slots => true, force => true');
$primary->sql('INSERT INTO t VALUES (1)');
$primary->enable;
$primary->create_slot('paused', $failover);
$standby->wait_until(
	q{SELECT pg_reload_conf() AND count(*) = 1 FROM pg_replication_slots WHERE slot_name = 'paused'}
);
$standby->sql('SELECT pg_wal_replay_resume()');
ok(synchronize('paused'), 'and one that it first saw with replay paused');

$primary->sql('INSERT INTO t VALUES (2), (3)');
$standby->crash;
$standby->catch_up($primary);
$primary->stop;
$standby->promote;
$standby->sql('DELETE FROM t WHERE id = 2');
is($standby->changes('paused'),
	'+2 +3 -2', 'after promotion the slot delivers every change');

done_testing();
