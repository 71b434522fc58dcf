# While off, the server writes the WAL and spends the XIDs of a stock one.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('core decides what WAL is written');

my $conf = "autovacuum = off\nlog_statement = none\nshared_buffers = 64MB";
my $ours = ToggleNode->new('ours')->init(conf => $conf);
my %stock = map {
	$_ => ToggleNode->new($_)
	  ->init(conf => "$conf\nshared_preload_libraries = ''\nwal_level = $_")
} qw(replica logical);
$_->start for $ours, values %stock;
$ours->wait_until('SHOW wal_level', 'replica');

my $setup = q{
	CREATE TABLE wide (id int PRIMARY KEY, n int, pad text) WITH (fillfactor = 40);
	INSERT INTO wide SELECT g, 0, repeat('x', 1000) FROM generate_series(1, 600) g;
	CREATE TABLE whole (LIKE wide INCLUDING ALL) WITH (fillfactor = 40);
	ALTER TABLE whole REPLICA IDENTITY FULL;
	CREATE TABLE stamped (LIKE wide INCLUDING ALL) WITH (fillfactor = 40);
	CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
	CREATE TRIGGER keep BEFORE INSERT OR UPDATE ON stamped FOR EACH ROW EXECUTE FUNCTION keep();
	CREATE TABLE parts (LIKE wide INCLUDING ALL) PARTITION BY HASH (id);
	CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0) WITH (fillfactor = 40);
	CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1) WITH (fillfactor = 40);
	INSERT INTO whole TABLE wide;
	INSERT INTO stamped TABLE wide;
	INSERT INTO parts TABLE wide;
	CREATE TABLE shuffled (LIKE wide INCLUDING ALL) PARTITION BY LIST (id);
	CREATE TABLE shuffled1 (pad text, n int, id int NOT NULL) WITH (fillfactor = 40);
	ALTER TABLE shuffled ATTACH PARTITION shuffled1 DEFAULT;
	INSERT INTO shuffled TABLE wide;
	CREATE VIEW ruled AS TABLE wide;
	CREATE RULE copied AS ON UPDATE TO ruled DO ALSO UPDATE whole SET n = 0 WHERE id = old.id;
	CREATE TABLE narrow (id int);
	CREATE TABLE nested (id int) PARTITION BY LIST (id);
	CREATE TABLE nested1 PARTITION OF nested DEFAULT PARTITION BY LIST (id);
	CREATE TABLE nested2 PARTITION OF nested1 DEFAULT;
	CREATE TABLE many (id int) PARTITION BY LIST (id);
	SELECT format('CREATE TABLE many%s PARTITION OF many FOR VALUES IN (%1$s)', g)
	FROM generate_series(1, 101) g \gexec
	CREATE FUNCTION bump(key int) RETURNS void LANGUAGE plpgsql AS $$
		BEGIN UPDATE wide SET n = n + 1 WHERE id = key;
		EXCEPTION WHEN unique_violation THEN NULL; END $$;
	CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
	CREATE TABLE skipping (id int) PARTITION BY LIST (id);
	CREATE TABLE skipping1 PARTITION OF skipping DEFAULT;
	CREATE TRIGGER skip BEFORE INSERT ON skipping1 FOR EACH ROW EXECUTE FUNCTION skip();
	CREATE VIEW instead AS TABLE wide;
	CREATE TRIGGER skip INSTEAD OF INSERT OR UPDATE ON instead FOR EACH ROW EXECUTE FUNCTION skip();
	CREATE INDEX narrow_id ON narrow (id);
	VACUUM FREEZE ANALYZE;
};
$_->sql($setup) for $ours, values %stock;

# Each is run 100 times, in autocommit, with _n_ counting from 1.
my $upsert = 'VALUES (_n_) ON CONFLICT (id) DO UPDATE SET n = x.n + 1';
my $merge = 'x USING (VALUES (_n_)) s (id) ON x.id = s.id WHEN';
my @loads = (
	'UPDATE wide SET n = n + 1 WHERE id = _n_',
	'UPDATE wide SET n = n + 1 WHERE id BETWEEN _n_ AND _n_ + 2',
	'UPDATE whole SET n = n + 1 WHERE id = _n_',
	'UPDATE parts SET n = n + 1 WHERE id = _n_',
	'UPDATE stamped SET n = n + 1 WHERE id = _n_',
	"INSERT INTO wide AS x $upsert",
	"INSERT INTO parts AS x $upsert",
	"INSERT INTO shuffled AS x $upsert",
	"INSERT INTO stamped AS x $upsert",
	'INSERT INTO wide VALUES (_n_ + 1000) ON CONFLICT DO NOTHING',
	'BEGIN; SAVEPOINT a; INSERT INTO parts VALUES (_n_ + 1000); COMMIT',
	"MERGE INTO wide $merge MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN DO NOTHING",
	"MERGE INTO parts $merge MATCHED AND n < 0 THEN DO NOTHING WHEN MATCHED AND n >= 0 THEN UPDATE SET n = n + 1",
	"MERGE INTO whole $merge MATCHED THEN DELETE",
	"MERGE INTO narrow $merge NOT MATCHED THEN INSERT VALUES (s.id)",
	'WITH u AS (UPDATE wide SET n = n + 1 WHERE id = _n_ RETURNING id) SELECT count(*) FROM u',
	'WITH u AS (UPDATE wide SET n = n + 1 WHERE id = _n_) SELECT 1',
	'UPDATE ruled SET n = n + 1 WHERE id = _n_',
	'SELECT bump(_n_)',
	'BEGIN; SAVEPOINT a; INSERT INTO narrow VALUES (_n_); COMMIT',
	'DELETE FROM wide WHERE id = _n_ + 200',
	'DELETE FROM whole WHERE id = _n_ + 200',
	"COPY narrow FROM PROGRAM 'echo _n_'",
	"BEGIN; SAVEPOINT a; COPY wide (id) FROM PROGRAM 'expr _n_ + 2000'; COMMIT",
	"BEGIN; SAVEPOINT a; COPY parts (id) FROM PROGRAM 'expr _n_ + 2000'; COMMIT",
	"BEGIN; SAVEPOINT a; COPY nested FROM PROGRAM 'echo _n_'; COMMIT",
	"BEGIN; SAVEPOINT a; COPY many FROM PROGRAM 'echo _n_'; COMMIT",
	"BEGIN; SAVEPOINT a; MERGE INTO nested $merge NOT MATCHED AND s.id > 0 THEN INSERT VALUES (0)
		WHEN MATCHED THEN DO NOTHING; COMMIT" =~ s/_n_/_n_ + 100/r,
	'UPDATE parts SET id = id + 3000 WHERE id = _n_ + 400');

# The first few catalog rows of these come before any hook.
my @ddl = (
	'CREATE TABLE like_n_ (LIKE wide); CREATE INDEX ON like_n_ (id)',
	'CREATE TABLE heir_n_ () INHERITS (like1)',
	'CREATE TABLE IF NOT EXISTS as_n_ AS SELECT _n_',
	'CREATE TEMP TABLE tmp (id int); INSERT INTO tmp VALUES (_n_); DROP TABLE tmp',
	'CREATE TEMP TABLE tmp ON COMMIT DROP AS SELECT _n_',
	'CREATE TEMP TABLE IF NOT EXISTS tmp (id int PRIMARY KEY, v text); TRUNCATE tmp; DISCARD TEMP',
	'TRUNCATE narrow');

sub wal_bytes
{
	my ($node, $load) = @_;
	my $script = join '', map { $load =~ s/_n_/$_/gr . ";\n" } 1 .. 100;

	return (
		split /\n/, $node->sql(
			"SELECT pg_current_wal_insert_lsn() AS start \\gset
			$script SELECT pg_current_wal_insert_lsn() - :'start'"))[-1];
}

for my $case ((map { [ $_, 2 ] } @loads), map { [ $_, 4 ] } @ddl)
{
	my ($load, $percent) = @$case;
	my ($off, $replica, $logical) =
	  map { wal_bytes($_, $load) } $ours, @stock{qw(replica logical)};

	# The background writer may add a record to any of them.
	ok( abs($off - $replica) <= $percent / 100 * $replica + 64
		  && $logical > (1 + $percent / 100) * $replica,
		"within $percent% of replica, unlike logical: $load" =~ s/\s+/ /gr)
	  or diag "off $off, replica $replica, logical $logical";
	note sprintf '%.4f of replica', $off / $replica;
}

for my $sql (
	'UPDATE wide SET n = 0 WHERE id < 0',
	'DELETE FROM parts WHERE id < 0',
	'INSERT INTO narrow SELECT id FROM wide WHERE id < 0',
	'WITH d AS (DELETE FROM wide WHERE id < 0) SELECT 1',
	'INSERT INTO wide VALUES (1) ON CONFLICT DO NOTHING',
	'INSERT INTO skipping VALUES (1)',
	'INSERT INTO skipping1 VALUES (1)',
	'INSERT INTO instead VALUES (1)',
	'UPDATE instead SET n = 0',
	'MERGE INTO wide USING (SELECT) s ON id = 1 WHEN MATCHED AND n < 0 THEN DELETE',
	'MERGE INTO wide USING (SELECT) s ON id = 1 WHEN MATCHED THEN DO NOTHING',
	'MERGE INTO wide USING (SELECT) s ON id = 1 WHEN NOT MATCHED THEN INSERT VALUES (1)',
	'MERGE INTO skipping USING (SELECT) s ON false WHEN NOT MATCHED THEN INSERT VALUES (1)',
	'EXPLAIN UPDATE wide SET n = 0',
	'CREATE TABLE IF NOT EXISTS wide ()',
	'CREATE TABLE IF NOT EXISTS wide AS SELECT',
	'CREATE INDEX IF NOT EXISTS narrow_id ON narrow (id)',
	'DROP TABLE IF EXISTS missing',
	'COPY narrow TO STDOUT',
	"COPY narrow FROM PROGRAM 'true'",
	"COPY parts FROM PROGRAM 'true'",
	"COPY instead FROM PROGRAM 'true'")
{
	my $script = "BEGIN; $sql; SELECT pg_current_xact_id_if_assigned() IS NULL";

	is_deeply(
		[ map { substr $_->sql($script), -1 } $ours, $stock{replica} ],
		[qw(t t)], "no XID: $sql");
}

my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';
my $before = $ours->sql($next_xid);
like($ours->error('BEGIN READ ONLY; CREATE TABLE refused ()'),
	qr/25006/, 'a read-only transaction refuses DDL');
is($ours->sql($next_xid), $before, 'and spends no XID on it');

for my $sql (
	'UPDATE wide SET n = 0 WHERE id < 5',
	'WITH d AS (DELETE FROM parts WHERE id < 5 RETURNING id) INSERT INTO narrow TABLE d',
	'INSERT INTO wide SELECT generate_series(1, 3) ON CONFLICT (id) DO UPDATE SET n = 1 WHERE wide.id > 1',
	'MERGE INTO wide USING generate_series(0, 3) g ON id = g WHEN MATCHED AND g > 1 THEN DELETE')
{
	my $explain =
	  "EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF, BUFFERS OFF) $sql";

	is( $ours->sql($explain),
		$stock{replica}->sql($explain),
		"the same EXPLAIN ANALYZE: $sql");
}

done_testing();
