# A slot that sat on a standby through replica-level WAL is never decoded from.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::RecursiveCopy;
use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('core invalidates slots on standbys');

my $first = ToggleNode->primary('first');
my $second = $first->standby('second');

sub switch_over
{
	my ($from, $to) = @_;

	# Only a standby that is connected gets the shutdown checkpoint.
	$to->catch_up($from);
	$to->wait_until(q{SELECT status = 'streaming' FROM pg_stat_wal_receiver});
	$from->wait_until(q{SELECT state = 'streaming' FROM pg_stat_replication});
	$from->stop;
	$to->promote;
	$from->append_conf('postgresql.conf', "primary_slot_name = ''");
	$from->follow($to);
	$from->start;
	return;
}

# As Patroni does it: copy the slot's directory, and restart the standby.
sub save_slot
{
	my ($node, $slot) = @_;
	my $copy = PostgreSQL::Test::Utils::tempdir() . "/$slot";

	PostgreSQL::Test::RecursiveCopy::copypath(
		$node->data_dir . "/pg_replslot/$slot", $copy);
	return $copy;
}

sub install_slot
{
	my ($node, $slot, $copy) = @_;

	$node->stop;
	rename $copy, $node->data_dir . "/pg_replslot/$slot" or BAIL_OUT("$copy: $!");
	$node->start;
	return;
}

sub is_dead
{
	my ($node, $slot, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	ok($node->slot_is_invalid($slot), "$name is invalidated");
	like($node->error("SELECT pg_logical_slot_peek_changes('$slot', NULL, NULL)"),
		qr/55000/, 'and cannot be read');
	$node->drop_slot($slot);
	return;
}

$_->set(wal_keep_size => '1GB') for $first, $second;
$first->enable;
$first->create_slot('s');

# A demoted primary keeps its slot.
switch_over($first, $second);
$second->sql('INSERT INTO t VALUES (1)');
switch_over($second, $first);
is($first->changes('s'), '+1', 'a demoted slot works after logical-level WAL');

switch_over($first, $second);
$second->disable('force => true');
$second->sql('INSERT INTO t VALUES (2)');
$first->catch_up($second);
$first->crash;
switch_over($second, $first);
$first->settles_at('replica', 'with only an invalid slot, a server settles');
$first->enable;
is_dead($first, 's', 'a demoted slot that saw replica-level WAL');

# Copies: one older than an off and on, and one newer, placed ahead of replay.
$first->create_slot('older');
$second->catch_up($first);
install_slot($second, 'older', save_slot($first, 'older'));
my $late = save_slot($first, 'older');
$second->stop;
$first->disable('drop_slots => true, force => true');
$first->sql('INSERT INTO t VALUES (3)');
$first->enable;
$first->create_slot('newer');
install_slot($second, 'newer', save_slot($first, 'newer'));
$first->drop_slot('newer');
switch_over($first, $second);
is_dead($second, 'older', 'a copied slot that saw replica-level WAL');

# A copy that arrives after the fact has no replay to invalidate it.
install_slot($second, 'older', $late);
like(
	$second->error(q{SELECT pg_logical_slot_peek_changes('older', NULL, NULL)}),
	qr/55000: replication slot "older" cannot decode past/,
	'a copy that arrives late stops with an error at the gap');
is($second->sql(q{SELECT logical_toggle_slot_pending('older')}),
	't', 'and does not pass for caught up');
$second->drop_slot('older');

$second->sql('INSERT INTO t VALUES (4)');
is($second->changes('newer'), '+4', 'a newer copy works after promotion');
$second->drop_slot('newer');

# A slot made from C comes and goes unannounced, but a copy of it remains.
sub copy_unannounced_slot
{
	my ($from, $to, $id) = @_;
	my $session = $from->session;

	$from->disable('force => true');
	$from->sql('CHECKPOINT');
	$to->catch_up($from);
	$session->sql(q{BEGIN; SELECT block_transitions(), create_slot_from_c('c')});
	install_slot($to, 'c', save_slot($from, 'c'));
	$session->sql(q{SELECT pg_drop_replication_slot('c'); COMMIT});
	$from->sql("INSERT INTO t VALUES ($id)");
	return;
}

copy_unannounced_slot($second, $first, 5);
$second->enable;
switch_over($second, $first);
is_dead($first, 'c', 'the copy of an unannounced slot, after an enable,');

copy_unannounced_slot($first, $second, 6);
switch_over($first, $second);
is_dead($second, 'c', 'the copy of an unannounced slot, at promotion,');

# The same on a server that starts with nothing to replay.
sub clone_with_unannounced_slot
{
	my ($name) = @_;
	my $node = ToggleNode->primary($name, conf => 'autovacuum = off');
	my $session = $node->session;

	$session->sql(q{BEGIN; SELECT block_transitions(), create_slot_from_c('c')});
	my $copy = save_slot($node, 'c');
	$session->sql(q{SELECT pg_drop_replication_slot('c'); COMMIT});
	$node->sql('INSERT INTO t VALUES (1)');
	$node->stop;
	$node->set_standby_mode;
	install_slot($node, 'c', $copy);
	return $node;
}

my $idle = clone_with_unannounced_slot('promoted');
$idle->promote;
ok($idle->log_contains(qr/redo is not required/), 'nothing was replayed');
is_dead($idle, 'c', 'the copy of an unannounced slot, with no replay,');
$idle->stop;

$idle = clone_with_unannounced_slot('unsignalled');
$idle->stop;
unlink $idle->data_dir . '/standby.signal';
$idle->start;
is_dead($idle, 'c', 'one on a standby that is started as a primary');
$idle->stop;

# A standby that is set to "logical" is protected too.
$first->append_conf('postgresql.conf', 'wal_level = logical');
$second->enable;
$second->create_slot('s');
install_slot($first, 's', save_slot($second, 's'));
$second->disable('drop_slots => true, force => true');
$second->enable;

# After a restartpoint, only the slot's own file remembers the invalidation.
$second->sql('CHECKPOINT');
$first->catch_up($second);
$first->sql('CHECKPOINT');
$first->crash;
switch_over($second, $first);
is_dead($first, 's', 'a slot on a standby at wal_level = logical');

done_testing();
