# Publishing a table takes effect at once, also under a writer that spares it.
use strict;
use warnings FATAL => 'all';

use Consumer;
use PostgreSQL::Test::Utils;
use SparingNode;
use Test::More;

ToggleNode::needs_hooks('no row is spared');

my $node = SparingNode->primary('main');
my ($writer, $latecomer, $publisher) = map { $node->session } 1 .. 3;

sub update { return "UPDATE leaf SET n = n + 1 WHERE id = $_[0]"; }

$_->sql('SET search_path = public, plain, shown') for $writer, $latecomer, $publisher;
$node->sql(
	'CREATE SCHEMA shown; ALTER PUBLICATION p ADD TABLES IN SCHEMA shown;
	CREATE TABLE shown.top (id int, n int, pad text) PARTITION BY LIST (id)');

# The table "leaf" is two levels below "root", which is in another schema.
sub set_up
{
	$publisher->sql(
		'SET client_min_messages = error;
		DROP EXTENSION IF EXISTS file_fdw CASCADE; DROP TABLE IF EXISTS root;
		DROP SCHEMA IF EXISTS plain; DROP PUBLICATION IF EXISTS everything;
		CREATE SCHEMA plain; CREATE EXTENSION file_fdw SCHEMA plain;'
		  . $node->wide_table('leaf') . '
		CREATE TABLE plain.root (LIKE leaf) PARTITION BY LIST (id);
		CREATE TABLE middle PARTITION OF root DEFAULT PARTITION BY LIST (id);
		ALTER TABLE middle ATTACH PARTITION leaf DEFAULT;');

	# A session's first write to a partition locks its ancestors too.
	$writer->sql(update(1));
	$node->skip_ahead;
	return;
}

# The last field says whether the route goes through the gate.
for my $route (
	[ 'ALTER PUBLICATION p ADD TABLE leaf', 1 ],
	[ 'ALTER PUBLICATION p ADD TABLE root', 1 ],
	[ 'ALTER PUBLICATION p ADD TABLES IN SCHEMA plain', 1 ],
	[ 'CREATE PUBLICATION everything FOR ALL TABLES', 1 ],
	[ 'ALTER TABLE root SET SCHEMA shown', 1 ],
	[
		'ALTER EXTENSION file_fdw ADD TABLE root; ALTER EXTENSION file_fdw SET SCHEMA shown',
		1
	],
	[ 'ALTER TABLE leaf SET SCHEMA shown', 0 ],
	[ 'ALTER TABLE top ATTACH PARTITION root DEFAULT', 0 ])
{
	my ($sql, $gated) = @$route;
	my $publication = $sql =~ /everything/ ? 'everything' : 'p';

	set_up();
	is($node->spares(update(2), $latecomer) . $node->spares('BEGIN;' . update(1), $writer),
		'11', "before $sql, rows are spared");
	$publisher->start("BEGIN; $sql;")->wait_for_event('relation');
	is($node->spares(update(2), $latecomer), 0, 'nobody joins a writer that it waits for')
	  if $gated;
	$node->skip_ahead if $publication ne 'p';
	$writer->sql('COMMIT');
	$publisher->finish;
	is($node->spares(update(2), $latecomer), 0, 'nor spares a row until it commits')
	  if $gated && $publication eq 'p';
	$publisher->sql('COMMIT');
	$_->sql(update(1)) for $writer, $latecomer;
	is($node->sent(publication => $publication), 'UU', 'and every change from then on is sent');
	is($publisher->sql(q{SELECT * FROM logical_toggle_spared('leaf')}),
		qq{f|it is in publication "$publication"}, 'as the function says');
}

# The move of a root takes no notice of a partition two levels below it.
set_up();
$writer->sql('BEGIN; CREATE TABLE late PARTITION OF middle FOR VALUES IN (9) WITH (fillfactor = 25)');
$publisher->sql('BEGIN; ALTER TABLE root SET SCHEMA shown');
$writer->sql('COMMIT; UPDATE late SET n = 0');
$publisher->sql('COMMIT');
$writer->sql(q{INSERT INTO late VALUES (9, 0, repeat('x', 1000)); UPDATE late SET n = 1});
is($node->sent, 'IU', 'a partition that is made while its root moves is published with it');

set_up();
$node->sql(q{CREATE TABLE shown.bulk AS SELECT 0 AS id, '' AS note});
$node->sql(q{BEGIN; INSERT INTO plain.root VALUES (4);
	INSERT INTO shown.bulk SELECT generate_series(1, 20000), repeat('x', 160); COMMIT});
$node->sql('ALTER PUBLICATION p ADD TABLE plain.root');
my $consumer = Consumer->start($node, 'sub');
$consumer->wait_for_event('WalSenderWriteData');
$consumer->put(c => '');
$consumer->results;
$node->skip_ahead;
$consumer->sql('UPDATE public.leaf SET n = 1 WHERE id = 1');
$consumer->disconnect;
is($node->sent, 'U', 'a walsender that has left off in the past does not go by the catalogs of that time');

# A writer that holds its locks hears nothing until it asks.
set_up();
$publisher->sql('SELECT pg_advisory_lock(1)');
$writer->start(
	q{UPDATE leaf SET n = length(pg_advisory_xact_lock(1)::text) WHERE id = 1;})
  ->wait_for_event('advisory');
$publisher->sql('ALTER PUBLICATION p ADD TABLE leaf; SELECT pg_advisory_unlock(1)');
$writer->finish;
is($node->sent, 'U', 'a table that is published in the middle of a statement is not spared');

# A prepared publisher's own session must not take its work for finished.
$writer->sql(
	"ALTER PUBLICATION p DROP TABLE leaf; BEGIN; ALTER PUBLICATION p ADD TABLE leaf;
	UPDATE t SET id = id; PREPARE TRANSACTION 'publish'");
$publisher->sql('SELECT pg_advisory_lock(1)');
$writer->sql('UPDATE leaf SET n = n WHERE id = 2');
$writer->start(q{UPDATE leaf SET n = length(pg_advisory_xact_lock(1)::text) WHERE id = 1;})
  ->wait_for_event('advisory');
$publisher->sql(q{COMMIT PREPARED 'publish'; SELECT pg_advisory_unlock(1)});
$writer->finish;
is($node->sent, 'U', 'nor one whose publisher had been prepared');

$publisher->sql('ALTER PUBLICATION p DROP TABLE leaf');
is($node->spares(update(1), $writer) . $node->sent, '1', 'once unpublished, it is spared again');

$writer->sql(join ';', 'BEGIN', update(1), 'ALTER PUBLICATION p ADD TABLE leaf',
	update(1), 'ALTER PUBLICATION p DROP TABLE leaf', update(1), 'COMMIT');
is($node->sent, 'U', 'a transaction goes by what it has published itself');

# What keeps a transaction inside the gate.
my $attempt = 'SET lock_timeout = 20; ALTER PUBLICATION p ADD TABLE leaf';
$writer->sql(join ';', 'BEGIN', 'SAVEPOINT s', update(1), 'ROLLBACK TO s', update(1));
like($node->error($attempt), qr/55P03/, 'a publisher waits despite a rollback to a savepoint');
$node->set('logical_toggle.published_only' => 'off');
like($node->error($attempt), qr/55P03/, 'and after the setting is turned off');
$node->set('logical_toggle.published_only' => 'on');
is($node->spares(update(2)), 1, 'one that gives up leaves the gate open');
$writer->sql(q{PREPARE TRANSACTION 'inside'});
$node->crash;
like($node->error($attempt), qr/55P03/, 'it waits for a prepared transaction, after a crash too');
$node->sql(q{COMMIT PREPARED 'inside'});

$node->skip_ahead;
$writer = $node->session;
$writer->sql(update(1) . '; BEGIN;' . update(1));
is($node->error('SET lock_timeout = 20; ALTER TABLE t SET SCHEMA shown; ALTER TABLE plain.root RENAME TO stem'),
	'', 'other DDL does not wait at the gate');
is( $node->error(
		'SET lock_timeout = 20; BEGIN; CREATE TABLE fresh (); ALTER PUBLICATION p ADD TABLE fresh; COMMIT'),
	'', 'nor does publishing a table that is locked against writers');
like(
	$node->error(
		'SET lock_timeout = 20; BEGIN; LOCK ONLY plain.stem; ALTER PUBLICATION p ADD TABLE plain.stem'),
	qr/55P03.*/, 'unless it has partitions');

$publisher = $node->session;
for my $sql (
	'ALTER PUBLICATION p ADD TABLE shown.t',
	'ALTER PUBLICATION p SET TABLE shown.t',
	'CREATE PUBLICATION q FOR TABLE shown.t')
{
	$publisher->start("BEGIN; $sql;")->wait_for_event('relation');
	is($writer->error('SAVEPOINT s; ANALYZE shown.t; ROLLBACK TO s'), '', "$sql waits with no table locked");
	$node->sql("SELECT pg_cancel_backend(@{[ $publisher->pid ]})");
	like($publisher->error('ROLLBACK'), qr/57014/, 'and can be cancelled');
}
$publisher->start('BEGIN; ALTER TABLE plain.stem SET SCHEMA shown;')->wait_for_event('relation');
is($writer->error('SET LOCAL lock_timeout = 20; TABLE plain.stem'), '', 'SET SCHEMA waits with no table locked');
$writer->sql('COMMIT');
$publisher->sql('ROLLBACK');

$writer->sql(
	q{BEGIN; INSERT INTO shown.t VALUES (1); UPDATE shown.t SET id = 2;
	UPDATE leaf SET n = -1, pad = repeat('y', 1000) WHERE id = 3});
is($node->error($attempt), '', 'a publisher does not wait for a writer that has spared nothing');
$writer->sql('COMMIT');
is($node->sent, 'IU', 'and the slot reads past it all');

done_testing();
