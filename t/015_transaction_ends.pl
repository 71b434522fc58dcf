# However a transaction ends, the next one of its session is decoded.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('no writer is lowered');

my $node = ToggleNode->primary('main');
$node->sql(
	q{
	CREATE TABLE scratch (id int);
	CREATE TABLE deferred (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
	CREATE PROCEDURE rolls_back() LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO scratch VALUES (1); ROLLBACK; END $$});

my $write = 'INSERT INTO scratch VALUES (1)';
my $failed = "BEGIN; $write; SELECT 1/0";
my @endings = (
	"$failed; ROLLBACK",
	"$failed; COMMIT",
	"$failed; SELECT 1; ROLLBACK",
	"$failed; PREPARE TRANSACTION 'p'",
	"$failed; ROLLBACK AND CHAIN",
	"$failed; COMMIT AND CHAIN",
	"BEGIN; SAVEPOINT a; $write; SELECT 1/0; ROLLBACK",
	"BEGIN; SAVEPOINT a; $write; SELECT 1/0; ROLLBACK TO missing; ROLLBACK",
	"BEGIN; $write; SET LOCAL statement_timeout = 1; SELECT pg_sleep(600); ROLLBACK",
	"BEGIN; $write; SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(600); ROLLBACK",
	"BEGIN; $write; COMMIT AND CHAIN",
	"BEGIN; $write; ROLLBACK AND CHAIN",
	'BEGIN; INSERT INTO deferred VALUES (1), (1); COMMIT',
	"BEGIN; CREATE TEMP TABLE tmp (); PREPARE TRANSACTION 'p'",
	"$write \\; SELECT 1/0",
	'CALL rolls_back()');

# Every session sits idle from the end of its transaction until the slot is
# there.  A chained one does so inside its next transaction.  With a closing
# semicolon, psql would send an empty statement, which is a transaction too.
my @sessions = map { $node->session } @endings;
$node->sql("INSERT INTO t SELECT generate_series(0, $#endings)");
$sessions[$_]->attempt($endings[$_]) for 0 .. $#endings;

$node->enable;
$node->sql(
	q{CREATE PUBLICATION p FOR TABLE t;
	SELECT pg_create_logical_replication_slot('native', 'pgoutput')});
$node->create_slot('s');

for my $id (0 .. $#endings)
{
	$sessions[$id]->sql(
		"WITH new AS (INSERT INTO t VALUES ($id + 100)) UPDATE t SET id = id WHERE id = $id;
		COMMIT");
	is($node->changes('s'), "=$id +" . ($id + 100), "after $endings[$id]");
}

is( $node->sql(
		q{SELECT count(*) FROM pg_logical_slot_get_binary_changes('native', NULL, NULL,
			'proto_version', '1', 'publication_names', 'p')
		WHERE chr(get_byte(data, 0)) IN ('I', 'U')}),
	2 * @endings,
	'pgoutput gets the same rows');

done_testing();
