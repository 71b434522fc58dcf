# The layer over a server that switches the level by itself.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

plan skip_all => 'before PostgreSQL 19, core does not switch the level'
  unless ToggleNode::core_switches();

my $node = ToggleNode->primary('main', conf => "max_replication_slots = 2\nautovacuum = off");
my $level = 'SHOW effective_wal_level';

sub reasons { return $node->sql(q{SELECT string_agg(kind, ' ') FROM logical_toggle_reasons}); }

sub arrives_at
{
	my ($expected, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($node->poll_query_until('postgres', $level, $expected), $name);
}

is($node->sql("SELECT logical_toggle_enable(); $level"), "t\nlogical", 'enable turns core on');
is($node->enable . $node->sql('SHOW logical_toggle.active'), 'fon', 'once');
is($node->status('*'), 't|logical|replica|{logical_toggle_enable()}||', 'status has the request alone');
is($node->sql('SELECT count(*) FROM pg_replication_slots'), 0, 'which takes no slot');
is($node->sql('TABLE logical_toggle_stats') =~ tr/|//dr, '', 'nothing is counted');
like($node->sql(q{SELECT * FROM logical_toggle_spared('t')}), qr/^f\|.* 19$/, 'or spared');

$node->create_slot('s');
$node->sql('INSERT INTO t VALUES (1)');
is(reasons(), 'request slot', "a consumer's slot is a reason");
is($node->sql(q{SELECT logical_toggle_slot_pending('s', true)}), 't', 'and can be checked');
like($node->error('SELECT logical_toggle_disable()'), qr/55006: .*logical slot "s"/s, 'it holds up disable');
is($node->changes('s'), '+1', 'and delivers');

# The checkpointer would go off between two checkpoints at the latest.
my $log_start = -s $node->logfile;
$node->set(log_checkpoints => 'off');
$node->drop_slot('s');
$node->sql('CHECKPOINT; CHECKPOINT');
unlike(slurp_file($node->logfile, $log_start), qr/decoding is disabled/, 'the request outlasts it');
unlike(slurp_file($node->logfile, $log_start), qr/checkpoint starting|wal_level/,
	'the checkpointer reloads as ever');
is($node->sql("SELECT logical_toggle_disable(); $level"), "t\nreplica", 'core is off when disable returns');

$log_start = -s $node->logfile;
$node->restart;
$node->crash;
is($node->sql($level), 'replica', 'and after a restart and a crash');
ok(!$node->log_contains(qr/decoding is disabled/, $log_start), 'without having been on');

# Slots need no request.
$node->create_slot('s');
is($node->sql($level) . reasons(), 'logicalslot', 'a slot turns decoding on by itself');
$node->drop_slot('s');
arrives_at('replica', 'and off when it is dropped');
$node->create_slot('s');
$node->outrun_slots;
arrives_at('replica', 'or invalidated');
$node->set(max_slot_wal_keep_size => -1);
$node->drop_slot('s');
$node->sql(q{SELECT logical_toggle_enable('a', '1 ms')});
arrives_at('replica', 'a request expires');

$node->create_slot($_) for qw(one two);
is($node->error('ALTER SYSTEM SET shared_preload_libraries = plpgsql; ALTER SYSTEM RESET ALL'),
	'', 'a slot does not need the library to stay preloaded');
is($node->enable, 't', 'enable needs no free slot');
is($node->disable('drop_slots => true') . $node->sql($level), 'treplica', 'drop_slots turns it off');

# Core waits for every process, so whoever turns it on must be able to give up.
my $stuck = $node->session;
my $caller = $node->session;
kill 'STOP', $stuck->pid;
$caller->start('SELECT logical_toggle_enable();');
$node->worker_waiting_for('ProcSignalBarrier');
$node->sql("SELECT pg_cancel_backend(@{[ $caller->pid ]})");
like($caller->error, qr/57014/, 'an enable that waits for a stopped process can be cancelled');
is($node->status('enabled, effective_wal_level'), 'f|replica', 'and stores nothing');
arrives_at('replica', 'nor does it leave logical WAL being written');

$caller->start(q{SELECT pg_create_logical_replication_slot('s', 'pgoutput');})
  ->wait_for_event('ProcSignalBarrier');
is($node->disable . $node->sql($level), 'flogical', 'disable leaves a slot alone that is turning decoding on');
$node->sql("SELECT pg_cancel_backend(@{[ $caller->pid ]})");
like($caller->error, qr/57014/, 'its creation can be cancelled');
arrives_at('replica', 'with the same result');
kill 'CONT', $stuck->pid;

# REPACK's slot waits for this transaction.
my $writer = $node->session;
$writer->sql('BEGIN; SELECT pg_current_xact_id()');
$caller->start('REPACK (CONCURRENTLY) t;');
$node->wait_until('SELECT kind, database, pid FROM logical_toggle_reasons',
	'repack|postgres|' . $caller->pid);
for my $arguments ('', 'drop_slots => true', 'drop_slots => true, force => true')
{
	like(
		$node->error("SELECT logical_toggle_disable($arguments)"),
		qr/55006: .*kept on by: REPACK \(CONCURRENTLY\) \(PID @{[ $caller->pid ]}\)\.\nHINT:  Wait for REPACK/s,
		"disable($arguments) names a REPACK and its session");
}
$writer->sql('COMMIT');
is($caller->error, '', 'which runs to its end');
arrives_at('replica', 'and decoding goes off');

$node->set('logical_toggle.off_delay' => '1h');
$node->create_slot('s');
$node->drop_slot('s');
$node->sql('CHECKPOINT; CHECKPOINT');
is($node->sql($level), 'logical', 'off_delay holds after the last slot');
$node->set('logical_toggle.off_delay' => 0);
arrives_at('replica', 'until it has passed');

# The slot with which earlier builds kept decoding on.
$node->sql('ALTER DATABASE template0 ALLOW_CONNECTIONS true');
for my $case ([ 1, 'valid' ], [ 1, 'invalid' ], [ 0, 'valid' ], [ 0, 'invalid' ])
{
	my ($requested, $state) = @$case;

	$requested ? $node->enable : $node->disable;

	# Without the library, as it would drop the slot at once.
	$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
	$node->restart;
	$node->safe_psql('template0',
		q{SELECT pg_create_logical_replication_slot('logical_toggle_request', 'logical_toggle')});
	if ($state eq 'invalid')
	{
		$node->outrun_slots;
		$node->set(max_slot_wal_keep_size => -1);
		$node->wait_until($level, 'replica');
	}
	$node->append_conf('postgresql.conf', 'shared_preload_libraries = logical_toggle');
	$log_start = -s $node->logfile;
	$node->restart;
	ok( $node->poll_query_until(
			'postgres',
			[ 'SELECT count(*) FROM pg_replication_slots', $level ],
			$requested ? "0\nlogical" : "0\nreplica"),
		"a leftover $state placeholder goes, and the level is right "
		  . ($requested ? 'for a request' : 'for none'));
	ok(!$node->log_contains(qr/decoding is disabled/, $log_start), 'which is never off in between')
	  if $requested;
}

$node->create_slot('logical_toggle_request');
$node->enable;
is(reasons(), 'request slot', "a user's slot of that name is left alone");

done_testing();
