# Writers are lowered when another extension puts a node above ModifyTable.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('no writer is lowered');

my $node = ToggleNode->primary(
	'main',
	conf => "autovacuum = off
full_page_writes = off
session_preload_libraries = '$ENV{TESTDIR}/t/helper/custom_scan.so'");

my $setup = q{
	SET client_min_messages = warning;
	DROP TABLE IF EXISTS wide, parts;
	CREATE TABLE wide (id int PRIMARY KEY, n int, pad text) WITH (fillfactor = 40);
	ALTER TABLE wide REPLICA IDENTITY FULL;
	CREATE TABLE parts (LIKE wide INCLUDING ALL) PARTITION BY LIST (id);
	CREATE TABLE part PARTITION OF parts DEFAULT WITH (fillfactor = 40);
	INSERT INTO wide SELECT g, 0, repeat('x', 1000) FROM generate_series(1, 100) g;
	INSERT INTO parts TABLE wide;
};
$node->sql($setup);

like(
	$node->sql('SET custom_scan.depth = 2; EXPLAIN (COSTS OFF) UPDATE wide SET n = 0'),
	qr/\ACustom Scan \(Wrapper\)\n.*Custom Scan \(Wrapper\)\n.*Update on wide/,
	'the helper wraps ModifyTable');

# Runs the statement 100 times on new tables, with _n_ counting from 1.
sub wal_bytes
{
	my ($depth, $load) = @_;
	my $script = join '', map { $load =~ s/_n_/$_/gr . ";\n" } 1 .. 100;

	return (
		split /\n/, $node->sql(
			"$setup SET custom_scan.depth = $depth;
			SELECT pg_current_wal_insert_lsn() AS start \\gset
			$script SELECT pg_current_wal_insert_lsn() - :'start'"))[-1];
}

for my $load (
	'UPDATE wide SET n = n + 1 WHERE id = _n_',
	'UPDATE parts SET n = n + 1 WHERE id = _n_ RETURNING id',
	'DELETE FROM wide WHERE id = _n_',
	'INSERT INTO parts AS x VALUES (_n_) ON CONFLICT (id) DO UPDATE SET n = x.n + 1',
	'MERGE INTO wide USING (SELECT) s ON id = _n_ WHEN MATCHED THEN UPDATE SET n = 1',
	'WITH u AS (UPDATE wide SET n = 1 WHERE id = _n_ RETURNING id) SELECT count(*) FROM u',
	'WITH u AS (UPDATE wide SET n = 1 WHERE id = _n_) DELETE FROM parts WHERE id = _n_')
{
	my ($plain, @wrapped) = map { wal_bytes($_, $load) } 0 .. 2;

	# At "logical", each statement logs at least one row of 1,000 bytes.  The
	# margin is for the background writer's records and for pruning.
	ok($plain < 50_000 && !grep({ abs($_ - $plain) > 0.1 * $plain } @wrapped),
		"as little WAL as with no custom scan: $load")
	  or diag "plain $plain, wrapped @wrapped";
}

for my $sql (
	'UPDATE wide SET n = 0 WHERE id < 0',
	'DELETE FROM parts WHERE id < 0',
	'INSERT INTO wide VALUES (1) ON CONFLICT DO NOTHING',
	'WITH d AS (DELETE FROM wide WHERE id < 0) SELECT 1',
	'EXPLAIN UPDATE wide SET n = 0')
{
	like($node->sql("BEGIN; $sql; SELECT pg_current_xact_id_if_assigned() IS NULL"),
		qr/^t\z/m, "no XID: $sql");
}

is( $node->sql(
		q{SET plan_cache_mode = force_generic_plan;
		PREPARE bump (int) AS UPDATE wide SET n = 7 WHERE id = $1 RETURNING id, n;}
		  . q{BEGIN; EXECUTE bump(1); SELECT is_lowered(); COMMIT;} x 2),
	"1|7\nt\n1|7\nt",
	'a cached plan is lowered each time');

$node->enable;
$node->create_slot('s');
$node->sql('INSERT INTO t VALUES (1), (2); UPDATE t SET id = 1 WHERE id = 1; DELETE FROM t WHERE id = 2');
is($node->changes('s'), '+1 +2 =1 -2', 'while on, such writes are decoded');
cmp_ok(wal_bytes(1, 'UPDATE wide SET n = n + 1 WHERE id = _n_'),
	'>', 100_000, 'and log whole rows');

done_testing();
