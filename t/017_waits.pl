# A statement that waits while off has an XID only if it has on a stock server.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Symbol qw(gensym);
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('no XID is taken early');

my $ours = ToggleNode->primary('ours', conf => 'autovacuum = off');
my $stock = ToggleNode->new('stock')
  ->init(conf => "autovacuum = off\nshared_preload_libraries = ''");
$stock->start;

$_->sql(
	q{
	CREATE FUNCTION barrier(int DEFAULT 0) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS
		'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN true; END';
	CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
	CREATE FUNCTION held() RETURNS event_trigger LANGUAGE plpgsql AS
		'BEGIN PERFORM barrier(); END';
	CREATE SCHEMA s;
	CREATE TABLE plain (id int PRIMARY KEY);
	CREATE TABLE checked (id int CHECK (barrier(id)));
	CREATE TABLE stamped (id int PRIMARY KEY);
	CREATE TRIGGER keep BEFORE UPDATE ON stamped FOR EACH ROW EXECUTE FUNCTION keep();
	CREATE TABLE parts (id int) PARTITION BY LIST (id);
	CREATE TABLE part PARTITION OF parts DEFAULT;
	INSERT INTO plain VALUES (1);
	INSERT INTO checked VALUES (1);
	INSERT INTO stamped VALUES (1);
	CREATE EVENT TRIGGER held ON ddl_command_start EXECUTE FUNCTION held();
	ALTER EVENT TRIGGER held DISABLE}) for $ours, $stock;

my %sessions = map { $_->name => [ $_->session, $_->session ] } $ours, $stock;

sub has_xid_while_blocked
{
	my ($node, $block, $sql) = @_;
	my ($blocker, $waiter) = @{ $sessions{ $node->name } };

	$blocker->sql("BEGIN; $block");
	$waiter->start("BEGIN; $sql;");
	$node->wait_until("SELECT pg_blocking_pids(@{[ $waiter->pid ]}) <> '{}'");
	my $answer = $node->sql(
		"SELECT backend_xid IS NOT NULL FROM pg_stat_activity WHERE pid = @{[ $waiter->pid ]}"
	);
	$blocker->sql('ROLLBACK');
	$waiter->sql('ROLLBACK');
	return $answer;
}

sub compare
{
	my ($block, $sql, $expected) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is_deeply(
		[ map { has_xid_while_blocked($_, $block, $sql) } $ours, $stock ],
		[ ($expected // 'f') x 2 ],
		"$sql, behind $block");
}

my $barrier = 'SELECT pg_advisory_xact_lock(1)';
my $one_row = q{FROM PROGRAM 'echo 2'};
compare(@$_)
  for (
	[ 'LOCK plain IN SHARE MODE', "COPY plain $one_row" ],
	[ 'LOCK part IN SHARE MODE', "COPY parts $one_row" ],
	[ 'LOCK part', "COPY parts $one_row" ],
	[ 'REINDEX INDEX plain_pkey', "COPY plain $one_row" ],
	[ $barrier, "COPY checked $one_row" ],
	[ 'LOCK plain', 'CREATE TABLE new (LIKE plain)' ],
	[ 'LOCK plain IN SHARE MODE', 'CREATE TABLE new () INHERITS (plain)' ],
	[ 'DROP SCHEMA s', 'CREATE TABLE s.new ()' ],
	[ 'DROP SCHEMA s', 'CREATE TABLE s.new AS SELECT' ],
	[ 'LOCK pg_class IN SHARE MODE', 'CREATE TABLE new ()' ],
	[ 'LOCK part', 'CREATE TABLE new AS TABLE parts' ],
	[ $barrier, 'CREATE TABLE new AS SELECT barrier()' ],
	[ 'LOCK plain IN ROW EXCLUSIVE MODE', 'CREATE INDEX ON plain (id)' ],
	[ 'LOCK part IN ROW EXCLUSIVE MODE', 'CREATE INDEX ON parts (id)' ],
	[ 'LOCK part IN SHARE MODE', 'INSERT INTO parts VALUES (1)' ],
	[ 'REINDEX INDEX plain_pkey', 'INSERT INTO plain VALUES (2)' ],
	[ $barrier, 'INSERT INTO checked VALUES (2)' ],
	[ $barrier, 'UPDATE checked SET id = 2' ],
	[ $barrier, 'MERGE INTO checked USING (SELECT) s ON true WHEN MATCHED THEN UPDATE SET id = 2' ],
	[ 'SELECT FROM stamped FOR UPDATE', 'UPDATE stamped SET id = 2' ],
	[
		'INSERT INTO plain VALUES (2)',
		'INSERT INTO plain VALUES (2) ON CONFLICT (id) DO UPDATE SET id = 3'
	],

	# Core itself takes an XID before it waits for these.
	[ 'SELECT FROM plain FOR UPDATE', 'UPDATE plain SET id = 2', 't' ],
	[ 'TABLE plain', 'TRUNCATE plain', 't' ],
	[ 'TABLE parts', 'CREATE TABLE new PARTITION OF parts FOR VALUES IN (5)', 't' ]);

$_->sql('ALTER EVENT TRIGGER held ENABLE') for $ours, $stock;
compare($barrier, 'CREATE TABLE new ()');
$ours->sql('DROP EVENT TRIGGER held');

# A COPY that has yet to get a row does not hold up a slot, which then gets it.
my $rows = gensym;
my $copy = IPC::Run::start(
	[ 'psql', '-X', '-c', 'COPY parts FROM STDIN', $ours->connstr('postgres') ],
	'<pipe' => $rows,
	'&>' => \my $output);
$ours->wait_until('SELECT count(*) = 1 FROM pg_stat_progress_copy');
is($ours->sql('SELECT count(backend_xid) FROM pg_stat_activity'),
	0, 'an idle COPY FROM STDIN has no XID')
  or BAIL_OUT('creating a slot would hang');
is($ours->error('BEGIN; LOCK part NOWAIT; COMMIT'), '', 'nor a lock on a partition');
$ours->enable;
$ours->create_slot('s');
print {$rows} "7\n";
close $rows;
$copy->finish;
is($ours->changes('s'), 'table public.part: INSERT: id[integer]:7',
	'and a slot made meanwhile decodes it');
$ours->disable('drop_slots => true');

# heap_getnext() insists on heap's own routine.
my $writer = $ours->session;
$ours->sql(
	q{
	CREATE FUNCTION scan() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN PERFORM scan_heap(TG_RELID); RETURN NEW; END';
	CREATE TRIGGER scan BEFORE INSERT ON stamped FOR EACH ROW EXECUTE FUNCTION scan()});
is($writer->error('INSERT INTO stamped VALUES (2)'),
	'', 'a trigger can scan the table that is about to be written');

done_testing();
