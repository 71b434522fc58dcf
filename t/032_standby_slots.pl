# The primary knows of a slot on a standby by the time that its creation
# returns.  Where it could not, there is no slot.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('core decides who may create a slot');

plan skip_all => 'core decodes on standbys from PostgreSQL 16'
  if ToggleNode->new('version')->major < 16;

# Left to itself, no standby would send feedback while this test runs.
my $rarely = 'wal_receiver_status_interval = 1h';
my $primary = ToggleNode->primary('primary', conf => 'autovacuum = off');
my $middle = $primary->standby('middle', conf => $rarely);
my $leaf = $middle->standby('leaf', conf => $rarely);

my $call = q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle');};
my $command = 'CREATE_REPLICATION_SLOT s LOGICAL logical_toggle;';
my $in_use = qr/55006: .*physical slot "middle"/s;
my $id = 0;

sub delivers
{
	my ($standby, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$id++;
	$primary->sql("INSERT INTO t VALUES ($id)");
	$standby->catch_up($primary);
	return like($standby->error(q{SELECT pg_logical_slot_peek_changes('s', NULL, NULL)})
		  || $standby->changes('s'),
		qr/\+$id$/, $name);
}

sub forget_slot
{
	my ($standby) = @_;

	$standby->drop_slot('s') if $standby;
	$leaf->reload;
	$middle->wait_for_slot('leaf', 'catalog_xmin IS NULL');
	$middle->reload;
	$primary->wait_for_slot('middle', 'catalog_xmin IS NULL');
	return;
}

# Start a creation that can finish with no more WAL from the primary, and stop
# the primary's walsender.  Returns the session and the walsender's PID.
sub create_while_unheard
{
	my ($standby, $sql) = @_;
	my $session = $standby->session($sql eq $command ? (replication => 'database') : ());
	my $sender = $primary->sql('SELECT pid FROM pg_stat_replication');

	$standby->catch_up($primary);
	$standby->sql('SELECT pg_wal_replay_pause()');
	$standby->wait_until(q{SELECT pg_get_wal_replay_pause_state() = 'paused'});
	$session->start($sql);
	$standby->wait_for_slot('s', 'catalog_xmin IS NOT NULL');
	$primary->sql(q{SELECT pg_log_standby_snapshot(), pg_logical_emit_message(true, '', '')});
	$standby->wait_until("SELECT pg_last_wal_receive_lsn() >= '@{[ $primary->lsn('flush') ]}'");
	kill 'STOP', $sender;
	$standby->sql('SELECT pg_wal_replay_resume()');
	$standby->wait_until(
		"SELECT wait_event = 'Extension' OR state = 'idle' FROM pg_stat_activity WHERE pid = "
		  . $session->pid);
	return ($session, $sender);
}

for my $standby ($middle, $leaf)
{
	for my $sql ($call, $command)
	{
		$primary->sql(q{SELECT logical_toggle_enable('brief')});
		my ($session, $sender) = create_while_unheard($standby, $sql);
		my $finished = $standby->sql('SELECT confirmed_flush_lsn IS NOT NULL FROM pg_replication_slots WHERE database IS NOT NULL');
		kill 'CONT', $sender;
		is($finished, 'f', $standby->name . " waits for the primary in $sql");
		$session->finish;

		$primary->sql(q{SELECT logical_toggle_release('brief')});
		like($primary->error('SELECT logical_toggle_disable()'),
			$in_use, 'a disable straight afterwards is refused');
		delivers($standby, 'and neither that nor a release loses the slot');
		undef $session;
		forget_slot($standby);
	}
}

# The leaf cannot tell from its own settings that the primary will not hear.
$primary->enable;
$leaf->set(wal_receiver_timeout => '1s');
$middle->set(hot_standby_feedback => 'off');
ok(!eval { $leaf->create_standby_slot($primary, 's'); 1 } && $@ =~ /55000: could not report/,
	'creation fails behind a standby that sends no feedback');
$middle->set(hot_standby_feedback => 'on');
forget_slot();

my ($cut_off, $upstream) = create_while_unheard($leaf, $call);
my $refusal = $cut_off->error;
kill 'CONT', $upstream;
like($refusal, qr/55000: could not report/, 'or behind one that gets no answer');
$leaf->set(wal_receiver_timeout => '1min');

# Reporting is no reload.
$leaf->sql('ALTER SYSTEM SET hot_standby_feedback = off');
ok(eval { $leaf->create_standby_slot($primary, 's'); 1 }, 'a setting that has not been reloaded has no effect');
$leaf->sql('ALTER SYSTEM RESET hot_standby_feedback');
forget_slot($leaf);

# Crashes before the next checkpoint, while the standby with the slot is away.
$primary->enable;
$leaf->create_standby_slot($primary, 's');
$leaf->stop;
$_->stop('immediate') for $middle, $primary;
$primary->start;
like($primary->error('SELECT logical_toggle_disable()'),
	$in_use, 'the primary remembers the slot after a crash');
$middle->start;
is($middle->sql('SELECT catalog_xmin IS NOT NULL FROM pg_replication_slots'),
	't', 'and so does the middle of a cascade');
$leaf->start;
delivers($leaf, 'the slot goes on');
forget_slot($leaf);
$leaf->stop;

$primary->enable;
$middle->set(wal_receiver_timeout => '2s');
my ($session, $sender) = create_while_unheard($middle, $call);
my $error = $session->error;
kill 'CONT', $sender;
like($error, qr/55000: could not report/, 'with no answer, creation fails');
is($middle->logical_slots, '', 'and leaves no slot');
$middle->set(wal_receiver_timeout => '1min');

# A standby that the primary cannot see.
$middle->create_standby_slot($primary, 's');
my $copy = q{SELECT pg_copy_logical_replication_slot('s', 'copy');};
is($middle->error("$copy SELECT pg_drop_replication_slot('copy')"), '', 'a slot can be copied');

$middle->set(wal_receiver_create_temp_slot => 'on');
my @missing;
for my $setting ([ hot_standby_feedback => 'off' ], [ primary_slot_name => '' ])
{
	$middle->set(@$setting);
	unshift @missing, $setting->[0];
	my $names = join ', ', @missing;

	like(
		$middle->error(s/'s', 'l/'new', 'l/r =~ s/SLOT s/SLOT new/r, replication => 'database'),
		qr/55000: cannot create .*HINT: [^:]*: $names\.$/ms,
		"without $names, this is refused: $_") for $call, $command, $copy;
}
is($middle->logical_slots, 's', 'the refusals leave no slot');
delivers($middle, 'the one that exists goes on working');
$middle->drop_slot('s');

$middle->sql('ALTER SYSTEM SET wal_level = logical; SELECT pg_reload_conf()');
$middle->wait_until('SELECT configured_wal_level FROM logical_toggle_status()', 'logical');
$middle->create_standby_slot($primary, 's');
delivers($middle, 'a standby at "logical" refuses nothing');

done_testing();
