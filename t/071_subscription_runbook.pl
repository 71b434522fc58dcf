# The runbook for a migration with CREATE SUBSCRIPTION, followed and abandoned.
use strict;
use warnings FATAL => 'all';

use Manual qw(blocks);
use Migration;
use Test::More;

my ($preflight) = blocks('runbooks', 'Before a migration', 1);
my ($enable, $subscribe, $copying, $pending, $drop, $release) =
  blocks('runbooks', 'A migration with CREATE SUBSCRIPTION', 6);
my ($drop_slot, $detach) = blocks('runbooks', 'Abandoning it', 2);
my ($migration, $source, $target) = Migration->create;

sub on_source { return $source->safe_psql('app', $_[0]); }
sub on_target { return $target->safe_psql('app', $_[0]); }

sub start_migration
{
	$source->sql($enable);
	$migration->succeeds($subscribe, 'the target subscribes');
	$target->poll_query_until('app', $copying, '0') or die 'timed out';
	return;
}

sub empty_target { return $target->sql('DROP DATABASE app WITH (FORCE); CREATE DATABASE app'); }

sub leaves_nothing
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$source->sql($release) . $source->level
		  . on_source('TABLE pg_replication_slots; TABLE pg_publication')
		  . on_target('TABLE pg_subscription'),
		'treplica', $name);
}

# A database with none of the things that decoding leaves out
on_source('CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1)');
is(on_source($preflight), 'keyless|no replica identity', 'the check finds a table with no key');
start_migration();
$migration->succeeds($migration->copy_the_rest, 'there may be nothing else to copy');
is($migration->compare, 'same', 'and then nothing is');

my $update = 'UPDATE keyless SET n = n + 1';
like($source->error($update, dbname => 'app'), qr/55000/, 'going on regardless breaks updates');
$migration->succeeds($drop, 'the migration is abandoned');
is($source->error($update, dbname => 'app'), '', 'which mends them');
leaves_nothing('and leaves nothing behind');

empty_target();
start_migration();
$target->stop;
$migration->shell($drop);
$source->wait_for_slot('migration', 'NOT active');
$source->sql($drop_slot);
$target->start;
on_target($detach);
leaves_nothing('nor does abandoning it while the target is down');
empty_target();

# The server is the judge of which tables cannot be published.
my %identities = (
	by_key => '(n int PRIMARY KEY)',
	by_index => '(n int NOT NULL UNIQUE); ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_index_n_key',
	by_row => '(n int); ALTER TABLE by_row REPLICA IDENTITY FULL',
	generated_beside_key => '(n int PRIMARY KEY, g int GENERATED ALWAYS AS (n) STORED)',
	only_unique => '(n int NOT NULL UNIQUE)',
	deferred => '(n int PRIMARY KEY DEFERRABLE)',
	declined => '(n int PRIMARY KEY); ALTER TABLE declined REPLICA IDENTITY NOTHING',
	index_gone => '(n int NOT NULL); CREATE UNIQUE INDEX i ON index_gone (n);
		ALTER TABLE index_gone REPLICA IDENTITY USING INDEX i; DROP INDEX i',
	generated_key => '(n int, g int GENERATED ALWAYS AS (n) STORED PRIMARY KEY)',
	generated_row => '(n int, g int GENERATED ALWAYS AS (n) STORED);
		ALTER TABLE generated_row REPLICA IDENTITY FULL');
my @tables = sort keys %identities;

on_source(join '', 'ALTER TABLE keyless REPLICA IDENTITY FULL;',
	map { "CREATE TABLE $_ $identities{$_};" } @tables);
my %found = split /[|\n]/, on_source($preflight);
my $errors = $source->error(
	join('', 'CREATE PUBLICATION trial FOR ALL TABLES;', map { "UPDATE $_ SET n = 1;" } @tables),
	dbname => 'app', on_error_stop => 0);

is_deeply(
	[ grep { $source->major >= 18 || $found{$_} !~ /generated/ } sort keys %found ],
	[ $errors =~ /cannot update table "(\w+)"/g ],
	'the check finds just the tables whose updates would fail');
on_source('DROP PUBLICATION trial; DROP TABLE ' . join ', ', @tables);

on_source(
	q{CREATE SCHEMA "Odd one";
	CREATE TABLE item (id serial PRIMARY KEY, at timestamptz DEFAULT now(), data bytea DEFAULT 'a');
	CREATE TABLE child (own int DEFAULT 1, PRIMARY KEY (id)) INHERITS (item);
	ALTER TABLE item ADD late float8 DEFAULT pi();
	INSERT INTO item SELECT FROM generate_series(1, 100);
	INSERT INTO child DEFAULT VALUES;
	CREATE TABLE ticket (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
	INSERT INTO ticket DEFAULT VALUES;
	CREATE SEQUENCE "Odd one"."it's *restarted*";
	ALTER SEQUENCE "Odd one"."it's *restarted*" RESTART 5000;
	CREATE UNLOGGED TABLE "Odd one".cache (n int);
	INSERT INTO "Odd one".cache VALUES (1);
	CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n = NEW.n + 1; RETURN NEW; END';
	CREATE TRIGGER bump BEFORE INSERT ON "Odd one".cache FOR EACH ROW EXECUTE FUNCTION bump();
	CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM item;
	CREATE MATERIALIZED VIEW derived AS TABLE total;
	SELECT lo_from_bytea(4242, 'large');
	GRANT SELECT ON LARGE OBJECT 4242 TO pg_monitor});
is( on_source($preflight), qq{1|large objects
derived|materialized view
total|materialized view
"Odd one".cache|unlogged table}, 'and what decoding leaves out');
$target->sql(q{ALTER DATABASE app SET timezone = 'Asia/Tokyo'; ALTER DATABASE app SET bytea_output = escape});

start_migration();
on_source("$update; INSERT INTO item DEFAULT VALUES; DELETE FROM item WHERE id = 1");
$source->wait_until($pending, 'f');
is( $migration->compare,
	q{"Odd one".cache, "Odd one"."it's *restarted*", public.item_id_seq, public.ticket_id_seq, large objects},
	'the comparison finds what the subscription has not carried');

$migration->refuses('TARGET=$SOURCE', 'the rest is not copied onto the source');
$migration->refuses('TARGET=${TARGET/\/app/\/postgres}', 'nor onto another database');
isnt($migration->compare($_), 'same', "nothing counts as the same after $_")
  for 'TARGET=$SOURCE', 'unset SOURCE TARGET';
$migration->succeeds($migration->copy_the_rest, "it is copied to the target, $_") for 'once', 'again';
is($migration->compare, 'same', 'and then the data is the same');

on_target('UPDATE item SET late = 3 WHERE id = 50');
is($migration->compare, 'public.item', 'one wrong value is found');
$_->sql('ALTER DATABASE app SET lock_timeout = 10') for $source, $target;
{
	my @lockers = map { $_->session(database => 'app') } $source, $target;

	$_->sql('SET lock_timeout = 0; BEGIN; LOCK "Odd one".cache') for @lockers;
	like($migration->compare, qr/lock timeout/, 'two failures do not count as the same');
}
$_->sql('ALTER DATABASE app RESET lock_timeout') for $source, $target;

is( on_target(
		q{SELECT nextval('"Odd one"."it''s *restarted*"'), nextval('item_id_seq'), nextval('ticket_id_seq'),
			(TABLE "Odd one".cache), (TABLE derived);
		SET ROLE pg_monitor; SELECT encode(lo_get(4242), 'escape')}),
	"5000|103|2|1|101\nlarge",
	'the target can take over');
$migration->succeeds($drop, 'the subscription is dropped');
leaves_nothing('and decoding goes off');
$migration->refuses('', 'the target is not overwritten afterwards');

done_testing();
