# Sparing rows is safe beside all DDL that lets writers in.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SparingNode;
use Test::More;

ToggleNode::needs_hooks('no row is spared');

my $node = SparingNode->primary('main');
$node->sql('CREATE DATABASE other');
my ($holder, $ddl) = map { $node->session } 1 .. 2;
my $spared_before;
my $elsewhere = $node->session(database => 'other');

$node->sql(
	$node->wide_table('side') . q{
	CREATE FUNCTION held() RETURNS int LANGUAGE sql AS 'SELECT length(pg_advisory_xact_lock_shared(1)::text)';
	CREATE FUNCTION nest() RETURNS int LANGUAGE plpgsql AS
		'BEGIN UPDATE side SET n = n + 1 WHERE id = 1; RETURN 0; END';
	CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN IF NEW.id = 12 THEN PERFORM held(); END IF; PERFORM nest(); RETURN NEW; END'});

sub set_up
{
	my ($bounds) = @_;

	$ddl->sql(
		'SET client_min_messages = warning; DROP TABLE IF EXISTS root, leaf;'
		  . $node->wide_table('leaf') . "
		CREATE TABLE root (LIKE leaf, CHECK (n >= 0)) PARTITION BY @{[ $bounds ? 'HASH' : 'RANGE' ]} (id);
		ALTER TABLE leaf ADD CONSTRAINT root_n_check CHECK (n >= 0),
			ADD CONSTRAINT unproven CHECK (n < 99) NOT VALID;
		CREATE INDEX doomed ON leaf (n);
		ALTER TABLE root ATTACH PARTITION leaf FOR VALUES @{[ $bounds // 'FROM (1) TO (99)' ]}");
	$node->skip_ahead;
	return;
}

# Runs DDL, as far as it can go, while a statement waits in held().  Returns the
# statement's errors.  A publisher in another database gives a writer reason to
# accept invalidations.
sub interrupt
{
	my ($statement, $sql, $publishes) = @_;
	my $writer = $node->session;

	# A first run leaves the session no reason of its own to read a catalog,
	# but for the table's entry, which it then has to build anew.
	$writer->sql("BEGIN; $statement; ROLLBACK");
	$ddl->sql('ALTER TABLE leaf SET (autovacuum_enabled = off)');
	$spared_before = $node->spared_rows;

	$holder->sql('SELECT pg_advisory_lock(1)');
	$writer->start("$statement;")->wait_for_event('advisory');
	$ddl->start("$sql; SET application_name = done;");
	$node->wait_until(
		"SELECT application_name = 'done' OR wait_event = 'virtualxid'
		FROM pg_stat_activity WHERE pid = @{[ $ddl->pid ]}");
	$elsewhere->sql('CREATE PUBLICATION p; DROP PUBLICATION p') if $publishes;
	$holder->sql('SELECT pg_advisory_unlock(1)');
	my $errors = $writer->error;
	$ddl->sql('RESET application_name');
	return $errors;
}

my $detach = 'ALTER TABLE root DETACH PARTITION leaf CONCURRENTLY';
for my $sql (
	$detach,
	'ALTER TABLE leaf VALIDATE CONSTRAINT unproven',
	'ALTER TABLE leaf SET (fillfactor = 90)',
	'ALTER TABLE leaf CLUSTER ON leaf_pkey',
	'CREATE INDEX CONCURRENTLY ON leaf (n)',
	'DROP INDEX CONCURRENTLY doomed',
	'REINDEX TABLE CONCURRENTLY leaf',
	'VACUUM ANALYZE leaf')
{
	set_up();
	is( interrupt('UPDATE root SET n = 1 + (SELECT held())', $sql)
		  . $node->sql('SELECT sum(n) FROM leaf'),
		3, "an update outlasts $sql");
}

# These statements have written a row by the time that the DDL runs.  Each row
# runs another statement.
for my $statement (
	'UPDATE root SET n = CASE id WHEN 2 THEN held() ELSE 1 END + nest()',
	q{COPY root (id) FROM PROGRAM 'seq 11 13'})
{
	set_up();
	$ddl->sql('CREATE TRIGGER pass BEFORE INSERT ON leaf FOR EACH ROW EXECUTE FUNCTION pass()');
	is(interrupt($statement, $detach, 1), '', "so does $statement");
}

# A subscription copies a table with no statement around it.  An index on
# "audit" would be locked anew for each row, which crashes a stock server too.
my $publisher = ToggleNode->primary('publisher', conf => 'wal_level = logical');
$publisher->sql('CREATE TABLE leaf AS SELECT generate_series(11, 13) AS id; CREATE PUBLICATION p FOR TABLE leaf');
set_up();
$ddl->sql(
	q{CREATE TABLE audit (id int);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN PERFORM pg_advisory_xact_lock(NEW.id - 11); INSERT INTO public.audit VALUES (NEW.id); RETURN NEW; END';
	CREATE TRIGGER audit BEFORE INSERT ON leaf FOR EACH ROW EXECUTE FUNCTION audit();
	ALTER TABLE leaf ENABLE ALWAYS TRIGGER audit});
$holder->sql('SELECT pg_advisory_lock(2)');
$node->sql("CREATE SUBSCRIPTION s CONNECTION '@{[ $publisher->connstr('postgres') =~ s/'//gr ]}' PUBLICATION p");
$node->wait_until(q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'advisory'});
$ddl->start("$detach;");
$node->wait_until('SELECT inhdetachpending FROM pg_inherits');
$elsewhere->sql('CREATE PUBLICATION p; DROP PUBLICATION p');
$holder->sql('SELECT pg_advisory_unlock(2)');
is($ddl->error . $node->sql('SELECT count(*) FROM leaf'), 6, 'and so does a table synchronization');
$node->sql('DROP SUBSCRIPTION s');

my $writer = $node->session;
set_up();
$writer->sql('UPDATE leaf SET n = nest() WHERE id = 1');
is($node->spares('UPDATE leaf SET n = nest() WHERE id = 1', $writer),
	2, 'a statement within another spares rows from its second run');

# The lower target would have heap toast a value at "replica".
set_up();
$ddl->sql(
	q{ALTER TABLE root DETACH PARTITION leaf;
	ALTER TABLE leaf REPLICA IDENTITY FULL, ADD more text, ALTER more SET STORAGE EXTERNAL,
		ALTER pad SET STORAGE EXTERNAL;
	UPDATE leaf SET more = repeat('x', 9000)});
interrupt('UPDATE leaf SET n = (SELECT held()) WHERE id = 1',
	'ALTER TABLE leaf SET (toast_tuple_target = 128)');
is($node->spared_rows - $spared_before, 0, 'a row is judged by the table as heap will see it');

# No constraint is added for a hash partition, so pgoutput hears nothing.
set_up('WITH (MODULUS 1, REMAINDER 0)');
$node->sql('ALTER PUBLICATION p ADD TABLE root; UPDATE root SET n = 1 WHERE id = 1');
$writer->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE root');
$ddl->start("$detach;")->wait_for_event('virtualxid');
is($node->sql(q{SELECT * FROM logical_toggle_spared('leaf')}),
	'f|it is being detached', 'a partition that is being detached is not spared');
$writer->sql('UPDATE root SET n = 2 WHERE id = 1; COMMIT');
$ddl->finish;
is($node->sent, 'UU', 'and its update through the published parent is sent');
is($node->spares('UPDATE leaf SET n = 3 WHERE id = 1', $writer), 1, 'once detached, it is');

# No lock orders the move of a root and the drop of a partition two levels below.
$ddl->sql(
	q{CREATE SCHEMA away; CREATE TABLE tree (id int) PARTITION BY LIST (id);} . join '',
	map {
		"CREATE TABLE bough$_ PARTITION OF tree FOR VALUES IN ($_) PARTITION BY LIST (id);
		CREATE TABLE twig$_ PARTITION OF bough$_ DEFAULT;"
	} 1 .. 100);
$ddl->start(
	q{DO $$ BEGIN WHILE to_regclass('twig100') IS NOT NULL LOOP
		ALTER TABLE tree SET SCHEMA away; ALTER TABLE away.tree SET SCHEMA public; COMMIT;
	END LOOP; END $$;});
$holder->sql("DROP TABLE twig$_") for 1 .. 100;
is($ddl->error, '', 'a root can be moved while its partitions are dropped');

done_testing();
