# Under Patroni, wal_level follows the cluster's configuration with no restart.
use strict;
use warnings FATAL => 'all';

use PatroniNode;
use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('wal_level takes a restart; see 052');

my $obstacle = PatroniNode::obstacle();
plan skip_all => $obstacle if $obstacle;

my $one = PatroniNode->member(
	'one',
	wal_level => 'replica',
	shared_preload_libraries => 'logical_toggle')->wait_for_role('primary');
my $two = PatroniNode->member('two');
my @both = ($one, $two);

$one->sql('CREATE EXTENSION logical_toggle; CREATE TABLE t (id int PRIMARY KEY)');
$two->wait_for_role('replica')->catch_up($one);

sub reasons
{
	return $_[0]->sql(
		"SELECT string_agg(kind, ' ' ORDER BY kind) FROM logical_toggle_reasons");
}

sub requests
{
	return $_[0]->sql(
		"SELECT name FROM logical_toggle_reasons WHERE kind = 'request'");
}

sub command_line_level
{
	my ($node) = @_;

	return slurp_file($node->data_dir . '/postmaster.opts') =~ /--wal_level=(\w+)/
	  ? $1
	  : undef;
}

# Patroni 3.0.2 drops output_plugin_libraries, so use a plugin that is allowed
# by default.
sub create_slot
{
	return $_[0]
	  ->sql("SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
}

sub wait_for_setting
{
	my ($level) = @_;

	$_->wait_until('SELECT configured_wal_level FROM logical_toggle_status()',
		$level)
	  for @both;
	return;
}

# Change the cluster's wal_level, and test that a reload was all it took.
sub reload_to
{
	my ($level) = @_;
	my %started_at = map { $_->name => $_->started_at } @both;

	$one->configure(wal_level => $level);
	wait_for_setting($level);
	for my $node (@both)
	{
		my $name = $node->name;

		$node->wait_for_round;
		ok(!$node->report->{pending_restart},
			"at $level, Patroni has no restart pending for $name");
		is($node->sql('SELECT name FROM pg_settings WHERE pending_restart'),
			'', 'nor has the server');
		is($node->started_at, $started_at{$name}, 'which was not restarted');
	}
	return;
}

for my $node (@both)
{
	is(command_line_level($node), 'replica',
		$node->name . ' has wal_level on its command line');
	$node->settles_at('replica', 'and is off');
}

reload_to('logical');
$_->settles_at('logical', $_->name . ' is on') for @both;
is(reasons($one), 'setting', 'because of the setting');
create_slot($one);
$one->sql('INSERT INTO t VALUES (1)');
is($one->changes('s'), '+1', 'a slot decodes');
$one->drop_slot('s');

$one->sql("SELECT logical_toggle_enable('migration', '1 hour')");
$one->switch_over_to($two);
is($_->level, 'logical', $_->name . ' is on after a switchover') for @both;
is(requests($two), 'migration', 'the request has reached the new primary');
is(reasons($two), 'request setting', 'and so has the setting');

create_slot($two);
$two->sql('INSERT INTO t VALUES (2)');
$two->crash;
is(reasons($two), 'request setting slot', 'all three reasons survive a crash');
$two->sql('INSERT INTO t VALUES (3)');
is($two->changes('s'), '+2 +3', 'the slot decodes from both sides of it');
$two->drop_slot('s');

# Both have been restarted by now, so this goes against their command lines.
is(command_line_level($_), 'logical', $_->name . ' was started at logical')
  for @both;
reload_to('replica');
is($two->settled_level, 'logical', 'decoding stays on');
is(reasons($two), 'request', 'for the request alone');

$two->sql("SELECT logical_toggle_release('migration')");
is($two->level, 'replica', 'releasing it turns decoding off');
$one->settles_at('replica', 'on the standby too');

# Patroni writes the file only if a setting differs from pg_settings, so it has
# to be shown the configured level even while a request keeps decoding on.
$two->sql("SELECT logical_toggle_enable('migration')");
$one->settles_at('logical', 'a request turns it on again');
$two->configure(wal_level => 'logical');
wait_for_setting('logical');
$two->sql("SELECT logical_toggle_release('migration')");
is(reasons($two), 'setting', 'the setting takes over from the request');

done_testing();
