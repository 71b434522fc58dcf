# DDL during the creation of a slot has the same outcome with the module as
# without it.
#
# A new slot reads three records of running transactions, and waits for those
# of each before it logs the next.  PostgreSQL overlooks catalog changes between
# the first two.  If the DDL, or an older transaction, is still running at the
# second, a transaction that writes before the third can fail with "could not
# map filenumber".  The stock server says what to expect, so a release that
# mends this passes too.
use strict;
use warnings FATAL => 'all';

use PluginNode;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('the module plays no part in creating a slot');

my $stock = PluginNode->launch('stock');
my $toggled = ToggleNode->primary('toggled', conf => 'autovacuum = off');

$stock->sql('CREATE TABLE t (id int PRIMARY KEY)');
$_->sql('CREATE TABLE other (id int)') for $stock, $toggled;

my $take_xid = 'BEGIN; SELECT pg_current_xact_id()';

sub wait_until_blocked
{
	my ($node, $waiter, $holder) = @_;

	$node->wait_until(
		"SELECT @{[ $holder->pid ]} = ANY (pg_blocking_pids(@{[ $waiter->pid ]}))"
	);
	return;
}

# Runs statements between the first two records.  The one that starts with BEGIN
# has a session of its own, and stays open across the second.  Returns the rows
# of "t" that the slot delivers, or its error.
sub outcome
{
	my ($node, @statements) = @_;
	my ($early, $creator, $open, $writer) = map { $node->session } 1 .. 4;

	$early->sql($take_xid);
	$node->enable if $node == $toggled;
	$creator->start(
		"SELECT FROM pg_create_logical_replication_slot('s', 'logical_toggle');");
	wait_until_blocked($node, $creator, $early);

	(/^BEGIN/ ? $open : $writer)->sql($_) for @statements;
	$early->sql('COMMIT');
	wait_until_blocked($node, $creator, $open);

	# Its first change fixes the writer's view of the catalogs.  The DDL may
	# still have "t" locked.
	$writer->sql('BEGIN; INSERT INTO other VALUES (1)');
	$open->sql('COMMIT');
	$creator->finish;
	$writer->sql('INSERT INTO t VALUES (1); COMMIT');

	my $error = $writer->error(
		"SELECT FROM pg_logical_slot_peek_changes('s', NULL, NULL)");
	my ($message) = $error =~ /ERROR:  (?:XX000: )?([^"\n]*\w)/;
	my $outcome = $message // join ' ', $node->changes('s') =~ /\+\d+/g;

	$node->wait_for_slot('s', 'NOT active');
	$node->drop_slot('s');
	$node->disable if $node == $toggled;
	return $outcome;
}

is(outcome($_, 'TRUNCATE t', $take_xid),
	'+1', 'DDL ahead of a younger transaction does no harm, ' . $_->name)
  for $stock, $toggled;

for my $schedule (
	[ 'DDL behind an older transaction', $take_xid, 'TRUNCATE t' ],
	[ 'DDL that spans the second record', 'BEGIN; TRUNCATE t' ])
{
	my ($name, @statements) = @$schedule;
	my $expected = outcome($stock, @statements);

	like($expected, qr/^(\+1|could not map file(node|number))$/,
		"$name, stock: $expected");
	is(outcome($toggled, @statements), $expected, "$name, toggled: the same");
}

done_testing();
