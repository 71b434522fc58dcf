# Which rows logical_toggle.published_only spares, and the WAL that they write.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SparingNode;
use Test::More;

ToggleNode::needs_hooks('no row is spared');

my $node = SparingNode->primary('main', conf => 'full_page_writes = off');
my $update = 'UPDATE w SET n = n + 1 WHERE id = 1';

sub why { return $node->sql("SELECT * FROM logical_toggle_spared('$_[0]')"); }

# The WAL of one statement on a fresh table, leaving out the commit.
sub wal_bytes
{
	my ($setup, $sql) = @_;

	$node->sql('DROP TABLE IF EXISTS m;' . $node->wide_table('m', 200) . $setup);
	return $node->sql("EXPLAIN (ANALYZE, WAL) $sql") =~ /WAL: records=\d+ bytes=(\d+)/ ? $1 : die;
}

my $full = 'ALTER TABLE m REPLICA IDENTITY FULL';
my %loads = (
	'one update' => [ '', 'UPDATE m SET n = 1 WHERE id = 1' ],
	'a bulk update' => [ '', 'UPDATE m SET n = 1' ],
	'an update under FULL' => [ $full, 'UPDATE m SET n = 1' ],
	'a delete under FULL' => [ $full, 'DELETE FROM m' ],
	'an upsert' =>
	  [ '', 'INSERT INTO m SELECT id FROM m ON CONFLICT (id) DO UPDATE SET n = 1' ],
	'a MERGE' =>
	  [ '', 'MERGE INTO m USING m s ON m.id = s.id WHEN MATCHED THEN UPDATE SET n = 1' ],
	'a CTE' => [ '', 'WITH u AS (UPDATE m SET n = 1 RETURNING 1) SELECT count(*) FROM u' ]);

sub measure { return { map { $_ => wal_bytes(@{ $loads{$_} }) } keys %loads }; }

my $spared = measure();
$node->set('logical_toggle.published_only' => 'off');
my $count = $node->spared_rows;
my $logical = measure();
is($node->spared_rows, $count, 'with the setting off, no row is spared');
is(why('m'), 'f|logical_toggle.published_only is off', 'and the function says so');

$node->set('logical_toggle.published_only' => 'on');
$node->disable('true, true');
my $replica = measure();
is($node->spared_rows . why('m'), "${count}f|logical decoding is off", 'nor with decoding off');
for my $load (sort keys %loads)
{
	is($spared->{$load} - $replica->{$load}, 27, "$load writes what it does at replica, and a marker");
	cmp_ok($logical->{$load}, '>', 5 * $spared->{$load}, 'which is far less than at logical');
}

$node->enable;
$node->sql(q{SELECT pg_create_logical_replication_slot('sub', 'pgoutput')});
$node->sql($node->wide_table('w', 10));
is(why('w') . $node->spares($update), 't|1', 'an unpublished table is spared');
is($node->spares('DELETE FROM w WHERE id = 10'), 0, 'a delete that logs only a key is not');

$node->sql('CREATE DATABASE other');
$count = $node->spared_rows;
$node->safe_psql('other', $node->wide_table('w') . $update);
is($node->spared_rows - $count, 1, 'a database needs no slot, publication or extension');

# A marker is written only where it pays.
$node->sql('CREATE TABLE narrow AS SELECT g AS id FROM generate_series(1, 150) g');
is($node->spares('UPDATE narrow SET id = id WHERE id = 1'), 0, 'one narrow row is not spared');
is($node->spares('UPDATE narrow SET id = id'), 22, 'many are, after the first 128');
is($node->spares("BEGIN; $update; UPDATE narrow SET id = id WHERE id = 1; COMMIT"),
	2, 'and so is one that follows a marker');
is($node->spares(q{UPDATE w SET n = 9, pad = repeat('y', 1000) WHERE id = 3}),
	0, 'a row that is all new is not');
$node->sql($node->wide_table('packed', 7) =~ s/25/100/r);
is($node->spares('UPDATE packed SET n = 1 WHERE id = 1'), 0, 'nor one that leaves its page');

# No TOAST row is written at "replica".
$node->sql(
	$node->wide_table('toasty') . q{
	ALTER TABLE toasty REPLICA IDENTITY FULL, ALTER pad SET STORAGE EXTERNAL,
		ADD more text, ALTER more SET STORAGE EXTERNAL});
for my $case (
	[ 0, 'adds a TOAST value', q{UPDATE toasty SET pad = repeat('x', 9000) WHERE id < 3} ],
	[ 1, 'keeps one', 'UPDATE toasty SET n = 1 WHERE id = 1' ],
	[ 0, 'replaces one', 'UPDATE toasty SET pad = (SELECT pad FROM toasty WHERE id = 2) WHERE id = 1' ],
	[ 0, 'copies one', 'UPDATE toasty SET more = pad WHERE id = 1' ],
	[ 0, 'removes one', 'UPDATE toasty SET more = NULL WHERE id = 1' ],
	[
		0, "exceeds the table's own target",
		q{ALTER TABLE toasty SET (toast_tuple_target = 128);
		UPDATE toasty SET more = repeat('x', 500) WHERE id = 1}
	],
	[
		0, 'lacks a column with a default',
		q{ALTER TABLE toasty RESET (toast_tuple_target), ADD late text DEFAULT repeat('x', 3000);
		CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
		CREATE TRIGGER keep BEFORE UPDATE ON toasty FOR EACH ROW EXECUTE FUNCTION keep();
		UPDATE toasty SET n = 2 WHERE id = 2}
	],
	[ 0, 'is deleted with one', 'DELETE FROM toasty WHERE id = 2' ],
	[ 1, 'is deleted with none', 'DELETE FROM toasty WHERE id = 3' ])
{
	my ($rows, $what, $sql) = @$case;

	is($node->spares($sql), $rows, "a row that $what is " . ($rows ? 'spared' : 'not'));
}

# Kinds of table.
$node->sql(
	join '',
	map({ $node->wide_table($_) } qw(leaf unlogged catalog)), q{
	CREATE TABLE root (LIKE leaf) PARTITION BY LIST (id);
	ALTER TABLE root ATTACH PARTITION leaf DEFAULT;
	ALTER TABLE unlogged SET UNLOGGED;
	ALTER TABLE catalog SET (user_catalog_table);
	CREATE VIEW v AS TABLE w});
is($node->spares('UPDATE root SET n = 1') . why('leaf'), '3t|', 'a partition is spared');
like(why('root'), qr/^f\|it is partitioned/, 'its root has no rows');
is(why('v'), 'f|it is not a heap table', 'nor has a view');
is($node->spares('UPDATE unlogged SET n = 1') . why('unlogged'),
	'0f|its rows write no WAL', 'an unlogged table has nothing to save');
is($node->spares('UPDATE catalog SET n = 1') . why('catalog'),
	'0f|it is a catalog table', 'a user catalog table is not spared');
is($node->spares(q{UPDATE pg_proc SET procost = procost WHERE oid < 200}) . why('pg_proc'),
	'0f|it is a catalog table', 'nor is a catalog');
is($node->sql('SELECT logical_toggle_spared(0) IS NULL'), 't', 'a table that is gone gives null');
$node->sql('CREATE ROLE watcher');
my $as_watcher = q{SET ROLE watcher; SELECT logical_toggle_spared('w')};
like($node->error($as_watcher), qr/42501/, 'the function is not public');
is($node->sql("GRANT pg_monitor TO watcher; $as_watcher"), '(t,)', 'but for pg_monitor');

# The level is restored, however the call ends.
my $writer = $node->session;
my $other = $node->session;
my $state = 'SELECT is_lowered()';
is($writer->sql("$update RETURNING is_lowered()"), 'f', 'a writer is lowered only for the row');
$other->sql("BEGIN; $update");
$writer->sql('BEGIN; SET LOCAL lock_timeout = 10; SAVEPOINT s');
like($writer->error($update), qr/55P03/, 'a wait for the row can fail');
is($writer->sql("ROLLBACK TO s; $state"), 'f', 'which restores the level too');
$writer->sql('COMMIT');
$writer->start("$update;")->wait_for_event('transactionid');
$count = $node->spared_rows;
$other->sql('COMMIT');
$writer->finish;
is($node->spared_rows - $count, 1, 'a row that is tried again after a conflict is spared');

# Slots.
$node->safe_psql('other', q{SELECT pg_create_logical_replication_slot('far', 'test_decoding')});
is($node->spares($update), 1, "another database's slot does not count");
$writer->sql("BEGIN; $update");
$other->start(q{SELECT pg_create_logical_replication_slot('near', 'test_decoding');})
  ->wait_for_event('transactionid');
is($node->spares('UPDATE w SET n = 1 WHERE id = 2'), 0, 'a slot of another plugin counts as it is created');
is($node->spares($update, $writer), 1, 'but not for a transaction that it waits for');
$writer->sql('COMMIT');
$other->finish;
is($node->spares($update, $writer) . why('w'),
	'0f|logical slot "near" does not use pgoutput', 'from then on no row is spared');
like($node->changes('near'), qr/^table public\.w: UPDATE: id\[integer\]:1 [^\n]*x'$/,
	'and the slot gets each from its start');
$node->drop_slot('near');
is($node->spares($update, $writer), 1, 'until it is dropped');
is($node->sent, '', 'pgoutput has passed over all of it');

done_testing();
