# After recovery, a server gives standbys time to report their logical slots.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('no reload or hold settles the level; see 051');

my $old = ToggleNode->primary('old', conf => "autovacuum = off\nwal_keep_size = 1GB");

sub is_waiting
{
	my ($node, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$node->settled_level
		  . $node->sql(
			q{SELECT kind, expires_at - now() BETWEEN '1 min' AND '5 min',
				kept_on_by::text ~ 'waiting until .* for standbys'
			FROM logical_toggle_reasons, logical_toggle_status()}),
		'logicalwait|t|t',
		$name);
}

# Restart a server that was on, and has no reason to be so afterwards.
sub crash_while_on
{
	$old->sql(q{SELECT logical_toggle_enable('brief', '1 hour')});
	my $session = $old->session;
	$session->sql(q{SELECT pg_create_logical_replication_slot('s', 'pgoutput', true);
		SELECT logical_toggle_release('brief')});
	$old->crash;
	return;
}

crash_while_on();
is($old->settled_level, 'replica', 'a server with no standby never waits');

my ($heir, $sibling) = map { $old->standby($_) } qw(heir sibling);
$old->crash;
is($old->settled_level, 'replica', 'nor does one that was off');

crash_while_on();
is_waiting($old, 'one that was on and has physical slots waits');
$old->sql(q{SELECT logical_toggle_release('unknown')});
is_waiting($old, 'also after a release of nothing');
$old->sql('SELECT end_standby_wait()');
$old->settles_at('replica', 'until the time is up');

crash_while_on();
is($old->disable . $old->level, 'treplica', 'a disable does not wait');
$old->sql(q{SELECT logical_toggle_enable('brief')});
$old->create_slot('s');
$old->sql(q{SELECT logical_toggle_release('brief')});
$old->drop_slot('s');
$old->settles_at('replica', 'and going off ends the wait');

crash_while_on();
$old->sql(q{SELECT logical_toggle_enable('brief'), logical_toggle_release('brief')});
is($old->level, 'replica', 'nor does a release wait');

crash_while_on();
for my $level (qw(logical replica))
{
	$old->sql("ALTER SYSTEM SET wal_level = $level; SELECT pg_reload_conf()");
	$old->wait_until('SELECT configured_wal_level FROM logical_toggle_status()', $level);
}
$old->settles_at('replica', 'nor a reload');

# A switchover with no request.  The primary and the sibling each have a slot.
$old->sql(q{SELECT logical_toggle_enable('brief')});
$old->create_slot('s');
my @followers = ($old);
if ($old->major >= 16)
{
	$sibling->create_standby_slot($old, 's');
	push @followers, $sibling;
}
$old->sql(q{SELECT logical_toggle_release('brief')});
$heir->catch_up($old);
$heir->wait_until(q{SELECT status = 'streaming' FROM pg_stat_wal_receiver});
$_->stop for $sibling, $old;
$heir->promote;
is_waiting($heir, 'a promoted server waits, though it has no physical slot yet');
$heir->crash;
is_waiting($heir, 'also after a crash');
$heir->restart;
is_waiting($heir, 'or a restart');
$heir->sql('INSERT INTO t VALUES (1)');

for my $node (@followers)
{
	my $name = $node->name;

	$heir->sql("SELECT pg_create_physical_replication_slot('$name')");
	$node->append_conf('postgresql.conf',
		"primary_slot_name = $name\nhot_standby_feedback = on\nwal_receiver_status_interval = 1");
	$node->follow($heir);
	$node->start;
	$heir->wait_for_slot($name, 'catalog_xmin IS NOT NULL');
}
$heir->sql('SELECT end_standby_wait(), make_look_due()');
is($heir->settled_level, 'logical', 'their slots keep decoding on after the wait');

$heir->sql('INSERT INTO t VALUES (2)');
$_->catch_up($heir) for @followers;
$heir->stop;

SKIP:
{
	skip 'core decodes on standbys from PostgreSQL 16', 1 if $old->major < 16;
	is($sibling->changes('s'), '+1 +2', "the sibling's slot has missed nothing");
}
$old->promote;
is($old->changes('s'), '+1 +2', "nor has the demoted primary's");

$old->sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
utime 0, time - 6 * 60, glob $old->data_dir . '/pg_wal/*.history';
crash_while_on();
is($old->settled_level, 'replica', 'a promotion of long ago is no reason to wait');

done_testing();
