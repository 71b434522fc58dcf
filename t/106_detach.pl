# A filter on a partitioned table holds while a partition is being detached.
use strict;
use warnings FATAL => 'all';

use PluginNode;
use Test::More;

my $node = PluginNode->launch('detach');
my ($barrier, $writer, $detacher) = map { $node->session } 1 .. 3;

$node->sql(
	q{
	CREATE TABLE parent (n int) PARTITION BY RANGE (n);
	CREATE TABLE child PARTITION OF parent FOR VALUES FROM (0) TO (10)});
$node->create_slot('s', 'logical_toggle');

# The second row is routed through the parent once the detach has begun.
$barrier->sql('BEGIN; SELECT pg_advisory_xact_lock(2)');
$writer->start(
	q{INSERT INTO parent
	SELECT (g || pg_advisory_xact_lock(g)::text)::int FROM generate_series(1, 2) g;}
)->wait_for_event('advisory');
$detacher->start('ALTER TABLE parent DETACH PARTITION child CONCURRENTLY;')
  ->wait_for_event('virtualxid');
$barrier->sql('COMMIT');
$_->finish for $writer, $detacher;
$node->sql('INSERT INTO child VALUES (3)');

sub rows_with
{
	my ($filter) = @_;

	return join ' ',
	  map { /INSERT: .*:(\d+)$/ }
	  $node->peek('s', options => [ $filter => 'public.parent' ]);
}

is(rows_with('add-tables'), '1 2', 'rows routed through the parent match it');
is(rows_with('filter-tables'), '3', 'and only those');

# A detach is left pending, and the parent then gets a parent of its own.
$node->sql(
	q{ALTER TABLE parent RENAME TO middle;
	ALTER TABLE middle ATTACH PARTITION child FOR VALUES FROM (0) TO (10);
	CREATE TABLE parent (n int) PARTITION BY RANGE (n)});
$barrier->sql('BEGIN; SELECT FROM middle');
$node->error(q{SET lock_timeout = '100ms'; ALTER TABLE middle DETACH PARTITION child CONCURRENTLY});
$barrier->sql('COMMIT');
$node->sql(
	q{INSERT INTO child VALUES (4);
	ALTER TABLE parent ATTACH PARTITION middle DEFAULT;
	INSERT INTO child VALUES (5)});
is($node->sql('SELECT count(*) FROM pg_inherits WHERE inhdetachpending') . ': ' . rows_with('add-tables'),
	'1: 1 2 5', 'a partition follows its new ancestors while its detach is pending');

done_testing();
