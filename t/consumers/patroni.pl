# Under Patroni 4, a permanent slot and a standby's own slot miss nothing
# across reloads of wal_level, a switchover and the way back.
use strict;
use warnings FATAL => 'all';

use PatroniNode;
use PostgreSQL::Test::Utils;
use Test::More;

like((run_command([qw(patroni --version)]))[0], qr/^patroni 4\./, 'this is Patroni 4');

my $one = PatroniNode->member(
	'one',
	wal_level => 'replica',
	hot_standby_feedback => 'on',
	autovacuum => 'off',
	shared_preload_libraries => 'logical_toggle')->wait_for_role('primary');
my $two = PatroniNode->member('two');

# Core lets a standby decode from PostgreSQL 16.
my $reader = $one->major >= 16 ? PatroniNode->member('reader') : undef;
my @standbys = ($two, $reader // ());
my @members = ($one, @standbys);
my $id = 0;

$one->command(PATCH => '/config', { ignore_slots => [ { name => 'own' } ] });
$one->sql('CREATE EXTENSION logical_toggle; CREATE TABLE t (id int PRIMARY KEY)');
$_->wait_for_role('replica')->catch_up($one) for @standbys;

sub reload_to
{
	my ($level) = @_;
	my @started_at = map { $_->started_at } @members;

	$one->configure(wal_level => $level);
	$_->wait_until('SELECT configured_wal_level FROM logical_toggle_status()', $level)
	  for @members;
	$_->wait_for_round for @members;
	is_deeply([ map { $_->started_at } @members ],
		\@started_at, "a reload to $level restarts no member");
	is_deeply([ map { $_->name } grep { $_->report->{pending_restart} } @members ],
		[], 'and leaves no restart pending');
	return;
}

sub declare
{
	return $one->command(PATCH => '/config', { slots => { cdc => $_[0] } });
}

# Wait until Patroni has brought the other members' copies up to the slot.
sub wait_for_copies
{
	my ($primary) = @_;
	my $lsn = $primary->sql(
		"SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = 'cdc'");

	for my $member (grep { $_ != $primary } @members)
	{
		$member->wait_for_slot('cdc', "confirmed_flush_lsn >= '$lsn' AND NOT active");
		$member->wait_for_role('replica');
	}
	return;
}

# Returns the change, as ToggleNode::changes shows it.
sub insert
{
	$_[0]->sql('INSERT INTO t VALUES (' . ++$id . ')');
	return "+$id";
}

sub delivers
{
	my ($primary, $changes, $when) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($primary->changes('cdc'), $changes, "the permanent slot delivers $when");
	if ($reader)
	{
		$reader->catch_up($primary);
		is($reader->changes('own'), $changes, "and so does the standby's slot");
	}
	return;
}

# One row is written before the switchover and read after it.
sub switch_over
{
	my ($from, $to, $when) = @_;

	wait_for_copies($from);

	my $unread = insert($from);

	$from->switch_over_to($to);
	$reader->wait_for_role('replica') if $reader;
	delivers($to, "$unread " . insert($to), $when);
	return;
}

$_->settles_at('replica', $_->name . ' starts off') for @members;
reload_to('logical');
declare({ type => 'logical', database => 'postgres', plugin => 'test_decoding' });
$one->wait_for_slot('cdc', 'confirmed_flush_lsn IS NOT NULL AND NOT active');
wait_for_copies($one);

# Patroni restarts a standby to copy the slot, and then lists its slots.  If it
# finds one that the primary lacks, it never advances the copy.  So see the
# copies advance before the standby gets a slot of its own.
my $first = insert($one);
is($one->changes('cdc'), $first, 'Patroni makes the permanent slot');
wait_for_copies($one);

if ($reader)
{
	my $creator = $reader->session;

	$creator->start("SELECT pg_create_logical_replication_slot('own', 'test_decoding');");
	$reader->wait_for_slot('own', 'restart_lsn IS NOT NULL');
	$one->sql('SELECT pg_log_standby_snapshot()');
	$creator->finish;
}
delivers($one, insert($one), 'at logical');
switch_over($one, $two, 'across a switchover');

reload_to('replica');
ok( $two->poll_query_until(
		'postgres',
		"SELECT string_agg(DISTINCT kind, ' ') FROM logical_toggle_reasons",
		'slot standby'),
	'the slots alone keep decoding on');
delivers($two, insert($two), 'at replica');
switch_over($two, $one, 'across the way back');
wait_for_copies($one);

declare(undef);
$_->wait_until("SELECT count(*) = 0 FROM pg_replication_slots WHERE slot_name = 'cdc'")
  for @members;
if ($reader)
{
	my $change = insert($one);

	$one->wait_until('SELECT kind, name FROM logical_toggle_reasons', 'standby|reader');
	like($one->error('SELECT logical_toggle_disable()'),
		qr/55006/, "without the permanent slot, the standby's keeps decoding on");
	$reader->catch_up($one);
	is($reader->changes('own'), $change, 'and goes on delivering');
	$reader->drop_slot('own');
}

# A promoted server waits for its standbys before it goes off by itself.
$one->wait_until('SELECT kind FROM logical_toggle_reasons', 'wait');
$one->disable;
$_->settles_at('replica', $_->name . ' is off once the slots have gone') for @members;

done_testing();
