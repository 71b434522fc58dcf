# With no worker to be had, the request is part of the caller's transaction,
# and sessions that happen to commit settle the level.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('nothing waits for a hold; see 021');

my $node = ToggleNode->primary('main',
	conf => "max_worker_processes = 0\nautovacuum = off");
my ($caller, $blocker, $bystander) = map { $node->session } 1 .. 3;

is($node->enable, 't', 'enable succeeds without a worker');
$node->create_slot('s');
$node->sql('INSERT INTO t VALUES (1)');
is($node->changes('s'), '+1', 'and decoding works');
$node->drop_slot('s');

$caller->sql('BEGIN; SELECT logical_toggle_disable()');
$blocker->start(
	q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle');})
  ->wait_for_event('object');
$caller->sql('ROLLBACK');
is($blocker->error, '', 'a new slot waits for a disable that rolls back');
is($node->status('enabled, effective_wal_level'),
	't|logical', 'and the level follows the request');
is($node->disable('drop_slots => true'), 't', 'disable succeeds too');

is($caller->sql('BEGIN; SELECT logical_toggle_enable(); SHOW wal_level; ROLLBACK'),
	"t\nlogical", 'an enable takes effect in its transaction');
$node->settles_at('replica', 'and is undone with it');

like(
	$caller->error(
		q{BEGIN; SELECT logical_toggle_enable(); PREPARE TRANSACTION 'p'}),
	qr/0A000: cannot PREPARE/,
	'such a transaction cannot be prepared');
$node->settles_at('replica', 'which leaves nothing behind');

like(
	$caller->error('BEGIN READ ONLY; SELECT logical_toggle_enable(); COMMIT'),
	qr/25006: .*without a background worker/,
	'a read-only transaction cannot write the request');
is($node->status('enabled, effective_wal_level'), 'f|replica', 'and has not');

$caller->sql('BEGIN; SAVEPOINT a; SELECT logical_toggle_enable(); ROLLBACK TO a');
$node->settles_at('replica', 'ROLLBACK TO undoes an enable');
is( $caller->error(
		q{SELECT logical_toggle_disable(); PREPARE TRANSACTION 'p'; ROLLBACK PREPARED 'p'}),
	'',
	'and leaves a transaction like any other');
like(
	$caller->error(
		q{BEGIN; SAVEPOINT a; SELECT logical_toggle_enable(); RELEASE a;
		SAVEPOINT b; ROLLBACK TO b; PREPARE TRANSACTION 'p'}),
	qr/0A000: cannot PREPARE/,
	'unless the enable was outside the savepoint');
$node->settles_at('replica', 'which leaves nothing behind');

# From here on, no session commits but those that are told to.  The level is
# left wrong, and the next commit is due to look.
sub leave_level_wrong
{
	$caller->sql('BEGIN; SELECT logical_toggle_enable(); ROLLBACK');
	$caller->sql('BEGIN; SELECT make_look_due(); ROLLBACK');
	return;
}

leave_level_wrong();
$bystander->sql('INSERT INTO t VALUES (2)');
is($node->control_file_level, 'logical', 'a writer is not made to settle');

leave_level_wrong();
$bystander->sql('BEGIN; SELECT 1; COMMIT');
is($node->control_file_level, 'logical', 'nor is a transaction block');

leave_level_wrong();
$bystander->sql('SELECT 1');
is($node->control_file_level, 'replica', 'but a plain query is');

leave_level_wrong();
$blocker->sql('BEGIN; LOCK pg_shseclabel');
is($bystander->sql('SELECT 1'), 1, 'it does not wait for the catalog');
is($node->control_file_level, 'logical', 'and in doubt leaves decoding on');
$blocker->sql('ROLLBACK');

# With no room, the transition lock cannot be had; with some, the catalog's.
for my $room (0, 1)
{
	leave_level_wrong();
	$blocker->sql("BEGIN; SELECT fill_lock_table($room)");
	is($bystander->error('SELECT 1'),
		'', "a lock table with room for $room does not fail it");
	$blocker->sql('ROLLBACK');
}
ok($node->log_contains(qr/LOG: .*could not check the WAL level: out of shared memory/),
	'the log has the error');
$node->settles_at('replica', 'a later commit does the work');

# The only worker slot is taken during the enable, and free for a query later.
$node->append_conf('postgresql.conf',
	"max_worker_processes = 1\nmax_logical_replication_workers = 0");
$node->restart;
$node->settles_at('replica', 'the server settles with one worker slot');
($caller, $blocker) = map { $node->session } 1 .. 2;
my $no_workers = q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type ~ '(parallel|toggle) worker'};
$_->sql('SET '
	  . ($node->major >= 16 ? 'debug_parallel_query' : 'force_parallel_mode')
	  . ' = on')
  for $caller, $blocker;
$node->wait_until($no_workers);
$blocker->start('SELECT pg_sleep(600);');
$node->wait_until('SELECT count(*) = 1 FROM pg_stat_activity WHERE leader_pid IS NOT NULL');
$caller->sql('BEGIN; SELECT logical_toggle_enable()');
$node->sql("SELECT pg_cancel_backend(@{[ $blocker->pid ]})");
$blocker->error;
$node->wait_until($no_workers);
is( $caller->sql(
		q{CREATE FUNCTION pid() RETURNS int PARALLEL SAFE AS 'pg_backend_pid' LANGUAGE internal;
		SELECT FROM make_look_due(); SELECT pid() <> } . $caller->pid),
	't',
	"the caller's query runs in a parallel worker");
is($node->control_file_level, 'logical', 'which does not undo the enable');
ok(!$node->log_contains(qr/in a parallel worker/), 'or try to');
like(
	$caller->error(
		q{CREATE FUNCTION mislabelled() RETURNS boolean PARALLEL SAFE
			AS 'logical_toggle', 'logical_toggle_enable' LANGUAGE C;
		SELECT mislabelled()}),
	qr/25000: cannot turn logical decoding on or off in a parallel worker/,
	'nor can it be made to toggle');

done_testing();
