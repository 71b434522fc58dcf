# A slot stops at a transaction that wrote replica-level WAL, and only there.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('no writer is lowered');

my $node = ToggleNode->primary('main',
	conf => "autovacuum = off\nlogical_decoding_work_mem = 64kB");
$node->sql(
	q{
	CREATE TABLE whole (id int);
	ALTER TABLE whole REPLICA IDENTITY FULL;
	CREATE TABLE keyless (id int);
	CREATE TABLE three (id int, seq int, data bytea);
	CREATE TABLE doomed ();
	CREATE TABLE listed (id int) WITH (user_catalog_table);
	CREATE TABLE bulk (id int PRIMARY KEY);
	INSERT INTO t SELECT generate_series(1, 20);
	INSERT INTO whole TABLE t;
	INSERT INTO keyless TABLE t;
	CREATE PUBLICATION p FOR TABLE t, whole, bulk;
	CREATE DATABASE other TEMPLATE postgres});
$node->enable;

# The options with which each slot is read.
my $native = q{, 'publication_names', 'p', 'proto_version', '3'};
my %readers = (
	text => [ test_decoding => '' ],
	native => [ pgoutput => $native ],
	streamed => [ pgoutput => "$native, 'streaming', 'on'" ],
	two_phase => [ logical_toggle => '' ]);
my @slots = sort keys %readers;
$node->sql(
	"SELECT pg_create_logical_replication_slot('$_', '$readers{$_}[0]', false, '$_' = 'two_phase')"
) for @slots;

my $session = $node->session;

sub read_slot
{
	my ($slot) = @_;

	return $session->error(
		"SELECT count(*) FROM pg_logical_slot_get_binary_changes('$slot', NULL, NULL $readers{$slot}[1])"
	);
}

sub pending
{
	return $session->sql("SELECT logical_toggle_slot_pending('$_[0]')");
}

# Follow the hints until the slot reads again.  Returns the XIDs that it named.
sub skip_past
{
	my ($slot) = @_;
	my %named;

	for (1 .. 3)
	{
		my $error = read_slot($slot);

		return join ' ', sort keys %named if $error eq '';
		my ($xid, $call) = $error =~
		  m{55000:[ ]replication[ ]slot[ ]"$slot"[ ]cannot[ ]decode[ ]transaction[ ](\d+)[ ]at[ ]\w+/\w+
			.*HINT:.*(pg_replication_slot_advance\(.*\))\..*must[ ]then[ ]resynchronize}sx
		  or return $error;
		return 'called drained' if pending($slot) ne 't';
		$named{$xid} = 1;
		$session->sql("SELECT $call");
	}
	return 'never got past';
}

my ($lower, $restore) = map { "SELECT set_lowered($_)" } qw(true false);
my $prepare = "PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'";
my $fill = 'INSERT INTO bulk SELECT generate_series(1, 2000); DELETE FROM bulk';
my @lowered = (
	"$lower; INSERT INTO t VALUES (100); COMMIT",
	"$lower; UPDATE t SET id = id WHERE id = 1; COMMIT",
	"$lower; DELETE FROM keyless WHERE id = 1; COMMIT",
	"$lower; SELECT FROM t FOR UPDATE; COMMIT",

	# With DDL, the commit record is that of a transaction at "logical".
	"$lower; CREATE TABLE a (); INSERT INTO t VALUES (101); COMMIT",
	"$lower; TRUNCATE three; COMMIT",
	"$lower; DROP TABLE doomed; COMMIT",
	"CREATE TABLE b (); $lower; COPY three (id) FROM PROGRAM 'echo 1'; COMMIT",
	"COMMENT ON TABLE t IS 'a'; $lower; COMMENT ON TABLE t IS 'b'; COMMIT",

	# So it is after a PREPARE, or if the level was restored.
	"$lower; UPDATE t SET id = id WHERE id = 1; $prepare",
	"$lower; DELETE FROM t WHERE id = 2; $prepare",
	"$lower; COPY t FROM PROGRAM 'echo 105'; $restore; COMMIT",
	"$lower; UPDATE t SET id = id WHERE id = 3; $restore; COMMIT",
	"$lower; DELETE FROM t WHERE id = 4; $restore; COMMIT",
	"$lower; DELETE FROM whole WHERE id = 4; $restore; COMMIT",
	"INSERT INTO listed VALUES (1); $lower; UPDATE listed SET id = 2; $restore; COMMIT",
	"$lower; SAVEPOINT a; UPDATE t SET id = id WHERE id = 1; RELEASE a; $restore; COMMIT",

	# The proof outlasts a list of the running transactions.
	"$lower; COPY t FROM PROGRAM 'echo 106'; $restore; CHECKPOINT; COMMIT",

	# These are streamed.
	"$lower; UPDATE t SET id = id WHERE id = 5; $restore; $fill; COMMIT",
	"SAVEPOINT a; $fill; $lower; UPDATE t SET id = id WHERE id = 5; $restore; $fill; COMMIT",
	"$lower; DELETE FROM t WHERE id = 6; $restore; $fill; COMMIT");

for my $sql (@lowered)
{
	my ($xid) = $node->sql("BEGIN; SELECT pg_current_xact_id(); $sql") =~ /(\d+)/;

	is_deeply([ map { skip_past($_) } @slots ], [ ($xid) x @slots ], $sql);
}

$node->sql("BEGIN; $lower; UPDATE t SET id = id WHERE id = 1; PREPARE TRANSACTION 'p'");
is(read_slot('text'), '', 'a slot that waits for the commit reads past a PREPARE');
is(pending('text'), 't', 'but is not drained');
like(skip_past('two_phase'), qr/^\d+$/, 'a two-phase slot stops at it');
$node->sql(q{ROLLBACK PREPARED 'p'});

my $writer = $node->session;
$writer->sql("BEGIN; $lower; UPDATE t SET id = id WHERE id = 1; $restore; $fill");
is(pending('streamed'), 't', 'an open transaction is pending');
like(read_slot('streamed'), qr/55000: .*HINT:  Once it has ended/s,
	'and is not streamed without its first row');
$writer->sql('ROLLBACK');
is(pending('streamed'), 't', 'a rollback does not make that slot drained');
$node->sql(q{CHECKPOINT; SELECT pg_replication_slot_advance('streamed', pg_current_wal_lsn())});

# Nothing is lost by these, so no slot stops.
my @harmless = (
	"BEGIN; $lower; UPDATE t SET id = id; ROLLBACK",
	"BEGIN; SAVEPOINT a; $lower; UPDATE t SET id = id; ROLLBACK TO a; $restore; COMMIT",
	'SELECT commit_without_database(); CHECKPOINT',
	'DELETE FROM keyless',
	'BEGIN; INSERT INTO keyless VALUES (1); ALTER TABLE keyless REPLICA IDENTITY NOTHING;
	DELETE FROM keyless; ALTER TABLE keyless REPLICA IDENTITY FULL; COMMIT',
	'CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); INSERT INTO deferred VALUES (1); DELETE FROM deferred',
	q{ALTER TABLE three ALTER data SET STORAGE EXTERNAL;
	INSERT INTO three SELECT g, g, repeat('x', 9000)::bytea FROM generate_series(1, 9) g;
	CHECKPOINT; VACUUM FULL three; DELETE FROM three},
	'VACUUM FULL pg_rewrite, pg_class, pg_authid; ANALYZE; CREATE VIEW v AS TABLE t; DROP VIEW v',
	'ALTER TABLE keyless SET (user_catalog_table); INSERT INTO keyless VALUES (1); DELETE FROM keyless',
	q{CREATE ROLE r; SELECT lo_unlink(lo_from_bytea(0, 'x')); DROP ROLE r});

for my $sql (@harmless)
{
	$node->sql($sql);
	is(join('', map { read_slot($_) } @slots), '', $sql =~ s/\s+/ /gr);
}

$node->safe_psql('other', "BEGIN; $lower; $_; COMMIT")
  for 'INSERT INTO t VALUES (100)', 'DELETE FROM t', 'CREATE ROLE r';
is(read_slot('text') . pending('text'),
	'f', 'nor at a transaction of another database');
skip_past($_) for @slots;

# Once past, the slot knows the catalog changes that it has skipped.
$node->sql(
	"BEGIN; $lower; CREATE TABLE late (id int); COMMIT; INSERT INTO late VALUES (1)");
my ($call) = read_slot('text') =~ /(pg_replication_slot_advance\(.*\))\./;
$node->sql("SELECT $call");
is($node->changes('text'), 'table public.late: INSERT: id[integer]:1',
	'what follows a skipped transaction is decoded with its DDL');
skip_past($_) for @slots;

$node->sql("INSERT INTO t VALUES (200); BEGIN; $lower; INSERT INTO t VALUES (201); COMMIT");
like(
	$node->error('SELECT logical_toggle_disable(drop_slots => true)'),
	qr/55006: .*pending for: .*"text"/s,
	'drop_slots does not drop a slot that has stopped');

# The check needs only the WAL: a server that no longer toggles has it too.
$node->append_conf('postgresql.conf', 'wal_level = logical');
$node->restart;
my ($rows, $complaint) = run_command(
	[
		qw(pg_recvlogical --start --no-loop --slot text --file - --dbname),
		$node->connstr('postgres')
	]);
like($rows, qr/id\[integer\]:200\nCOMMIT \d+$/,
	'a walsender delivers all that comes before');
like($complaint, qr/cannot decode transaction/, 'and then stops');

done_testing();
