# Transactions that straddle a toggle are decoded whole or not at all.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('core deals with these races');

my $node = ToggleNode->primary('main');
my ($writer, $barrier, $creator) = map { $node->session } 1 .. 3;

sub reset_server
{
	$node->disable('drop_slots => true, force => true');
	$node->sql('TRUNCATE t');
	return;
}

# A statement starts while off, and gets its XID once a slot is consistent.
$node->sql(
	q{
	CREATE FUNCTION late(int) RETURNS int LANGUAGE plpgsql AS $$
		BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN $1; END $$;
	CREATE PROCEDURE commits() LANGUAGE plpgsql AS $$
		BEGIN
			INSERT INTO t VALUES (8);
			COMMIT;
			INSERT INTO t VALUES (late(2));
			COMMIT;
			DELETE FROM t WHERE id = 8;
		END $$});
my @late = (
	[ 'INSERT INTO t SELECT late(g) FROM generate_series(2, 3) g', '+2 +3' ],
	[ 'UPDATE t SET id = late(2)', '=2' ],
	[ 'DELETE FROM t WHERE id = late(1)', '-1' ],
	[ 'WITH d AS (DELETE FROM t WHERE id = late(1)) SELECT', '-1' ],
	[
		'INSERT INTO t VALUES (late(1)) ON CONFLICT (id) DO UPDATE SET id = 2',
		'=2'
	],
	[
		'MERGE INTO t USING (SELECT 1) s ON true WHEN MATCHED AND late(id) = 1 THEN DELETE',
		'-1'
	],
	[
		'BEGIN; SAVEPOINT a; INSERT INTO t VALUES (late(2)); ROLLBACK TO a;
		INSERT INTO t VALUES (3); COMMIT', '+3'
	],
	[
		"BEGIN; INSERT INTO t VALUES (late(2)); PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'",
		'+2'
	],
	[ 'CALL commits()', '+2 -8' ]);

for my $case (@late)
{
	my ($sql, $changes) = @$case;

	# A slot made from C has nothing but the rule to protect it.
	for my $from_c (0, 1)
	{
		$writer->sql('INSERT INTO t VALUES (1)');
		$barrier->sql('BEGIN; SELECT pg_advisory_xact_lock(1)');
		$writer->start("$sql;")->wait_for_event('advisory');
		$creator->sql(
			$from_c
			? q{BEGIN; SELECT block_transitions(), create_slot_from_c('s')}
			: q{BEGIN; SELECT logical_toggle_enable();
			SELECT pg_create_logical_replication_slot('s', 'logical_toggle')});
		$barrier->sql('COMMIT');
		$writer->finish;
		$creator->sql('COMMIT');
		is($node->changes('s'), $changes,
			($from_c ? 'unannounced' : 'enabled') . ' slot: ' . $sql =~ s/\s+/ /gr);
		reset_server();
	}
}

# Writers stop at the first entry of the slot array that was never used.  They
# must get past those that are used, and those that were.
my @fillers = map { "filler_$_" } 1 .. 4;
$node->sql("SELECT pg_create_physical_replication_slot('$_')") for @fillers;
$creator->sql(q{BEGIN; SELECT block_transitions(), create_slot_from_c('s')});
$node->drop_slot($_) for @fillers[ 0, 2, 3 ];
$writer->sql('INSERT INTO t VALUES (1)');
$creator->sql('COMMIT');
is($node->changes('s'), '+1', 'writers see a slot behind free entries');
$node->drop_slot($fillers[1]);
reset_server();

# A transaction has lowered itself by the time that the slot is created.
my @lowered = (
	[ 'commits', 'INSERT INTO t VALUES (1)', 'INSERT INTO t VALUES (2); COMMIT' ],
	[ 'aborts', 'INSERT INTO t VALUES (1)', 'ROLLBACK' ],
	[
		'rolls back its only write',
		'SAVEPOINT a; INSERT INTO t VALUES (1); ROLLBACK TO a',
		'INSERT INTO t VALUES (2); COMMIT'
	],
	[
		'is prepared', 'INSERT INTO t VALUES (1)',
		"PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'"
	]);

for my $case (@lowered)
{
	my ($name, $begin, $end) = @$case;

	is($writer->sql("BEGIN; $begin; SELECT is_lowered()"),
		't', "a transaction is lowered, and then $name");
	$node->enable;
	$creator->start(
		q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle', false, true);}
	)->wait_for_event('transactionid');
	$writer->sql($end);
	$creator->finish;
	$writer->sql('INSERT INTO t VALUES (9)');
	is($node->changes('s'), '+9',
		'the slot skips it whole, and gets the next one');
	reset_server();
}

# A prepared transaction that was lowered holds a slot up, even after a restart.
$writer->sql(q{BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'p'});
$node->restart;
($writer, $barrier, $creator) = map { $node->session } 1 .. 3;
$node->enable;
$creator->start(
	q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle');})
  ->wait_for_event('transactionid');
$writer->sql(q{COMMIT PREPARED 'p'});
$creator->finish;
$writer->sql('DELETE FROM t');
is($node->changes('s'), '-1', 'a slot starts after a lowered prepared one');
reset_server();

is( $writer->sql(
		q{BEGIN; INSERT INTO t VALUES (1); SELECT FROM logical_toggle_enable()}),
	'',
	'a lowered transaction can enable');
like(
	$writer->error(
		q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle')}),
	qr/transaction that has performed writes/,
	"and gets core's usual reason when it goes on to create a slot");
$writer->sql('ROLLBACK');
$node->disable;
my $publish = 'CREATE PUBLICATION p FOR TABLE t; ROLLBACK';
like($writer->error("BEGIN; INSERT INTO t VALUES (1); $publish"),
	qr/WARNING: .*wal_level/, 'CREATE PUBLICATION warns while off');
is( $writer->error(
		"BEGIN; INSERT INTO t VALUES (1); SELECT logical_toggle_enable(); $publish"),
	'',
	'but not in a lowered transaction that has enabled');

# TRUNCATE must end at the level that it began at.
$node->sql(
	q{
	CREATE TABLE seen (lowered boolean);
	CREATE FUNCTION note_level() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO seen SELECT late(1) = 1 AND is_lowered();
		UPDATE seen SET lowered = is_lowered(); RETURN NULL; END $$;
	CREATE TRIGGER note_level BEFORE TRUNCATE ON t EXECUTE FUNCTION note_level()});
$barrier->sql('BEGIN; SELECT pg_advisory_xact_lock(1)');
$writer->start('TRUNCATE t;')->wait_for_event('advisory');
$node->disable;
$barrier->sql('COMMIT');
$writer->finish;
is($node->sql('SELECT lowered FROM seen'),
	'f', 'a trigger does not lower a TRUNCATE that began while on');
$node->sql('DROP TRIGGER note_level ON t');

# A parallel worker borrows its leader's XID, which says nothing about itself.
my $force_parallel =
  $node->major >= 16 ? 'debug_parallel_query' : 'force_parallel_mode';
is( $writer->sql(
		qq{BEGIN; SET LOCAL $force_parallel = on;
		CREATE FUNCTION in_worker() RETURNS boolean LANGUAGE plpgsql PARALLEL SAFE
			AS 'BEGIN PERFORM FROM t; RETURN is_lowered(); END';
		SELECT is_lowered(); SELECT in_worker(); ROLLBACK}),
	"t\nf",
	'a parallel worker is not lowered');

# Nor is a process that holds a slot, even one that the scan passes over.
$node->sql(q{SELECT pg_create_physical_replication_slot('held')});
is( $node->sql(
		q{SELECT FROM acquire_slot('held'); BEGIN; INSERT INTO t VALUES (1); SELECT is_lowered()}
	),
	'f',
	'a process that holds a slot is not lowered');
$node->wait_for_slot('held', 'NOT active');
$node->drop_slot('held');

# A slot from C appears after disable has checked for slots.
$node->enable;
my $release = $node->hold_lwlock('ReplicationSlotAllocation');
$creator->start(q{SELECT create_slot_from_c('s');})
  ->wait_for_event('ReplicationSlotAllocation');
$writer->start('SELECT logical_toggle_disable();');
$node->worker_waiting_for('ReplicationSlotAllocation');
$release->()->finish;
like($writer->error, qr/55006: .*logical slot "s"/s,
	'the worker sees a slot that its caller did not');
$creator->finish;
is($node->status('enabled, effective_wal_level'),
	't|logical', 'and changes nothing');
reset_server();

# A slot is copied while its source is dropped.  The copy lands in the entry
# that "filler" leaves, so that core still finds the source's data unchanged.
$node->enable;
$node->sql(q{SELECT pg_create_physical_replication_slot('filler')});
$node->create_slot('source');
$node->drop_slot('filler');
$release = $node->hold_lwlock('ReplicationSlotAllocation');
$creator->start(q{SELECT pg_copy_logical_replication_slot('source', 'copy');})
  ->wait_for_event('ReplicationSlotAllocation');
kill 'STOP', $creator->pid;
$release->()->finish;
$node->drop_slot('source');
my $error = $node->error('SELECT logical_toggle_disable()');
$writer->sql('INSERT INTO t VALUES (1)');
kill 'CONT', $creator->pid;
like(
	$error,
	qr/55006: .*transaction that creates a logical slot \(PID @{[ $creator->pid ]}\)/s,
	'a copy in progress keeps decoding on');
$creator->finish;
is($node->changes('copy'), '+1', 'and gets what was written meanwhile');

# With this many entries, a writer scans only those that have been used.
$node->append_conf('postgresql.conf', 'max_replication_slots = 100');
$node->restart;
$node->disable('true, true');
$node->sql(q{SELECT pg_create_physical_replication_slot('p' || g) FROM generate_series(1, 3) g});
is( $node->sql(
		q{BEGIN; SELECT FROM create_slot_from_c('last'); SELECT FROM pg_drop_replication_slot('p2');
		INSERT INTO t VALUES (-1) RETURNING is_lowered(); COMMIT}),
	'f',
	'a writer sees a slot that lies past a free entry');

done_testing();
