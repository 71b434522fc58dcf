# No slot stops at WAL that only looks as if a writer had been lowered.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SparingNode;
use Test::More;

ToggleNode::needs_hooks('there is no check');

my $node = SparingNode->primary('main', conf => 'logical_decoding_work_mem = 64kB');
my $helper = "'$ENV{TESTDIR}/t/helper/odd_wal.so' LANGUAGE C";
my ($writer, $other) = map { $node->session } 1 .. 2;
my $streaming = q{, 'streaming', 'on'};

$node->sql(
	"CREATE FUNCTION insert_unseen(regclass) RETURNS void AS $helper;
	CREATE FUNCTION reuse_xid(bigint) RETURNS void AS $helper;
	CREATE TABLE bulk (id int); CREATE TABLE lazy (id int); ALTER PUBLICATION p ADD TABLE t, lazy");

sub fresh_table
{
	$node->sql('SET client_min_messages = warning; DROP TABLE IF EXISTS w;'
		  . $node->wide_table('w') . ($_[0] // ''));
	$node->skip_ahead;
	return;
}

# What pgoutput sends, and any error of a plugin that is owed every table.
sub sent_to_both
{
	my ($server, $streams) = @_;
	my $error = $server->error(
		q{SELECT pg_copy_logical_replication_slot('sub', 'copy', false, 'test_decoding');
		SELECT FROM pg_logical_slot_peek_changes('copy', NULL, NULL, 'stream-changes', '}
		  . ($streams ? 'on' : 'off') . q{')});

	$server->wait_for_slot('copy', 'NOT active');
	$server->drop_slot('copy');
	return $error . $server->sent(options => $streams ? $streaming : '');
}

# Core notices the rollback as it streams, and drops the other's snapshot.
sub write_after_lost_snapshot
{
	my ($ddl, $dml) = @_;

	$writer->sql('BEGIN; INSERT INTO t SELECT count(*) FROM t; SAVEPOINT s; INSERT INTO lazy VALUES (1)');
	$other->sql($ddl);
	$writer->sql("INSERT INTO bulk SELECT generate_series(1, 2000); ROLLBACK TO s; $dml; COMMIT");
	return;
}

fresh_table();
write_after_lost_snapshot('ALTER TABLE w DROP CONSTRAINT w_pkey', 'DELETE FROM w');
is(sent_to_both($node, 1), 'I', 'a delete from a table that lost its key under a streamed rollback');

fresh_table('ALTER PUBLICATION p ADD TABLE w');
my $before = $node->spared_rows;
write_after_lost_snapshot('ALTER PUBLICATION p DROP TABLE w', 'UPDATE w SET n = 1');
is($node->spared_rows - $before . $node->sent(options => $streaming),
	'3I', 'spared rows of a table that was unpublished under one');

# Before 15.13, 16.9 and 17.5, the reader's caches miss the other's DDL.
fresh_table('ALTER PUBLICATION p ADD TABLE w');
$writer->sql('BEGIN; UPDATE w SET n = 1 WHERE id = 2');
$other->sql('ALTER PUBLICATION p DROP TABLE w');
is($node->spares('UPDATE w SET n = 2 WHERE id = 2; COMMIT', $writer) . $node->sent,
	'1U', 'a table that is unpublished between two updates of one transaction');

fresh_table();
$node->sql(q{SELECT pg_create_logical_replication_slot('steps', 'pgoutput', false, true)});
$node->sql(
	q{BEGIN; SAVEPOINT s; ALTER TABLE w DROP CONSTRAINT w_pkey; DELETE FROM w;
	PREPARE TRANSACTION 'x'; ROLLBACK PREPARED 'x'; TABLE pg_index; INSERT INTO t SELECT count(*) FROM t});
is($node->sent(slot => 'steps'), 'I', 'a prepared transaction that dropped a key, deleted, and was rolled back');
$node->drop_slot('steps');

# The deleter has its lock before the new index is valid, and never hears of it.
fresh_table();
$node->sql(q{UPDATE pg_index SET indisvalid = false WHERE indrelid = 'w'::regclass});
my $holder = $node->session;
my $blocker = $node->session;
$holder->sql('SELECT pg_advisory_lock(1)');
$blocker->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');
$other->start('REINDEX INDEX CONCURRENTLY w_pkey;');
$node->wait_until(q{SELECT phase = 'waiting for old snapshots' FROM pg_stat_progress_create_index});
$writer->sql('BEGIN; DELETE FROM w WHERE id = 1');
$writer->start('DELETE FROM w WHERE id = 2 AND pg_advisory_xact_lock(1 + 0 * id) IS NOT NULL;')
  ->wait_for_event('advisory');
$blocker->sql('COMMIT');
$node->wait_until(q{SELECT phase = 'waiting for readers before marking dead' FROM pg_stat_progress_create_index});
$holder->sql('SELECT pg_advisory_unlock(1)');
$writer->sql('COMMIT');
$other->finish;
$node->sql('INSERT INTO t SELECT count(*) FROM t');
is(sent_to_both($node), 'I', 'a delete across REINDEX CONCURRENTLY of an invalid identity index');

fresh_table(q{UPDATE pg_index SET indisready = false WHERE indrelid = 'w'::regclass; VACUUM ANALYZE w});
$node->sql('DELETE FROM w; INSERT INTO lazy VALUES (1)');
is(sent_to_both($node), 'I', 'a delete from a table whose key is switched off for a load');

fresh_table(q{UPDATE pg_index SET indisvalid = false WHERE indrelid = 'w'::regclass});
$writer->sql('TABLE w');
$other->sql(q{UPDATE pg_index SET indisvalid = true WHERE indrelid = 'w'::regclass});
$writer->sql('DELETE FROM w; INSERT INTO lazy VALUES (1)');
is(sent_to_both($node), 'I', 'or by a session that has not heard that it is on again');

fresh_table(q{UPDATE pg_class SET relhasindex = false WHERE relname = 'w'});
$node->sql('DELETE FROM w; INSERT INTO lazy VALUES (1)');
is(sent_to_both($node), 'I', 'a delete from a table that denies having an index');

fresh_table(q{UPDATE pg_class SET relhasindex = false WHERE relname = 'w'});
$node->sql('DELETE FROM w; REINDEX TABLE w; INSERT INTO lazy VALUES (1)');
is($node->sent, 'I', 'pgoutput does not even ask about a table that is not published');

# The second key takes the place of the first in pg_index, and core confuses
# their command IDs.
SKIP:
{
	skip 'core asserts that this does not happen', 1 if $node->sql('SHOW debug_assertions') eq 'on';

	fresh_table('ALTER TABLE w DROP CONSTRAINT w_pkey; INSERT INTO w VALUES (1, 1); VACUUM pg_index');
	$writer->error('BEGIN; SAVEPOINT s; ALTER TABLE w ADD PRIMARY KEY (id)');
	$writer->sql('ROLLBACK TO s; CREATE TEMP TABLE twins AS TABLE lazy; DELETE FROM w WHERE n = 1');
	$other->sql('VACUUM (INDEX_CLEANUP on) pg_index');
	$writer->sql('ALTER TABLE w ADD PRIMARY KEY (id); INSERT INTO lazy VALUES (1); COMMIT');
	is(sent_to_both($node), 'I', 'a delete between two attempts to add a key');
}

# Core overlooks DDL that runs between the first two steps of a new slot.
my $root = 'CREATE TABLE root (LIKE w) PARTITION BY LIST (id); ALTER TABLE root ATTACH PARTITION w DEFAULT';
my $publish = 'ALTER PUBLICATION p ADD';
my $update = 'UPDATE w SET n = 1 WHERE id = 1';
for my $case (
	[ '', 'ALTER TABLE w DROP CONSTRAINT w_pkey', 'DELETE FROM w' ],
	[ '', 'ALTER TABLE w REPLICA IDENTITY NOTHING', 'DELETE FROM w' ],
	[ "$publish TABLE w", 'ALTER PUBLICATION p DROP TABLE w', $update ],
	[ 'CREATE PUBLICATION q FOR ALL TABLES', 'DROP PUBLICATION q', $update ],
	[ 'CREATE PUBLICATION q FOR TABLES IN SCHEMA public', 'ALTER PUBLICATION q DROP TABLES IN SCHEMA public', $update ],
	[ "$root; $publish TABLE root", 'ALTER TABLE root DETACH PARTITION w', $update ])
{
	my ($setup, $ddl, $dml) = @$case;
	my $wait_for = sub { $node->wait_until("SELECT @{[ $_[0]->pid ]} = ANY (pg_blocking_pids(@{[ $other->pid ]}))") };

	fresh_table($setup);
	$node->drop_slot('sub');
	$holder->sql('BEGIN; SELECT pg_current_xact_id()');
	$other->start(q{SELECT pg_create_logical_replication_slot('sub', 'pgoutput');});
	$wait_for->($holder);
	$blocker->sql('BEGIN; SELECT pg_current_xact_id()');
	$writer->sql($ddl);
	$holder->sql('COMMIT');
	$wait_for->($blocker);
	$writer->sql('BEGIN; INSERT INTO lazy VALUES (1)');
	$blocker->sql('COMMIT');
	$other->finish;
	$writer->sql("$dml; COMMIT");
	is($dml eq $update ? $node->sent : sent_to_both($node), 'I', "$ddl, while the slot is created");
	$node->sql('SET client_min_messages = warning; DROP PUBLICATION IF EXISTS q');
}

for my $end ('COMMIT', q{PREPARE TRANSACTION 'x'; COMMIT PREPARED 'x'})
{
	$node->sql("BEGIN; SELECT insert_unseen('lazy'); $end; INSERT INTO lazy VALUES (1)");
	is($node->sent, 'I', "an insert with TABLE_INSERT_NO_LOGICAL, and $end");
}

SKIP:
{
	skip 'standbys cannot decode before 16', 1 if $node->major < 16;

	# With room in the catalogs no page is pruned, which would be a conflict.
	my $primary = SparingNode->primary('primary');
	$primary->drop_slot('sub');
	$primary->sql(
		'CREATE TABLE w AS SELECT 1 AS id; ALTER TABLE w ALTER id SET NOT NULL; ALTER PUBLICATION p ADD TABLE t;'
		  . join('', map { "CREATE TABLE x$_ (id int PRIMARY KEY);" } 1 .. 100)
		  . join('', map { "DROP TABLE x$_;" } grep { $_ % 8 } 1 .. 100)
		  . 'VACUUM FULL pg_index; VACUUM (INDEX_CLEANUP on);' x 3);
	my $standby = $primary->standby('standby', conf => "hot_standby_feedback = off\nwal_level = logical");
	my $creator = $standby->session;
	my $open = $primary->session;

	$standby->catch_up($primary);
	$creator->start(q{SELECT pg_create_logical_replication_slot('sub', 'pgoutput');});
	$standby->wait_for_slot('sub', 'restart_lsn IS NOT NULL');
	$primary->sql('SELECT pg_log_standby_snapshot()');
	$creator->finish;
	$primary->sql('DELETE FROM w; ALTER TABLE w ADD PRIMARY KEY (id)');
	$open->sql('BEGIN; SELECT pg_current_xact_id()');
	$primary->sql('VACUUM FULL pg_index; INSERT INTO t VALUES (1)');
	$standby->catch_up($primary);
	is(sent_to_both($standby), 'I', 'a delete on a standby that has a later key frozen');
}

# A crash ends a transaction without a record.
fresh_table();
my ($xid) = $writer->sql('BEGIN; SELECT pg_current_xact_id(), set_lowered(true); UPDATE w SET n = 1') =~ /(\d+)/;
$node->sql('CHECKPOINT');
$node->crash;
$node->sql("CHECKPOINT; BEGIN; SELECT reuse_xid($xid); INSERT INTO lazy VALUES (1); COMMIT");
is($node->sent, 'I', 'a transaction that has the XID of a lowered one from before a crash');

done_testing();
