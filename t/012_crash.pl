# A crash at any point leaves WAL, pg_control, standby and request in agreement.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('core announces the level; see 051');

my $node = ToggleNode->primary('main',
	conf => "restart_after_crash = on\nautovacuum = off");
my $standby = $node->standby('standby');

# The level in the last record that announces one.
sub level_in_wal
{
	my ($start) = @_;
	my ($records) = run_command(
		[
			'pg_waldump', '--rmgr=XLOG',
			'--path' => $node->data_dir,
			'--start' => $start,
			'--end' => $node->lsn('flush')
		]);

	return ($records =~ /PARAMETER_CHANGE .*wal_level=(\w+)/g)[-1];
}

# Each of these starts a call, and returns the worker at that point of it.
my @held;
my @points = (
	'before anything' => sub {
		push @held, $node->session;
		$held[-1]->sql('BEGIN; LOCK pg_shseclabel IN SHARE MODE');
		$_[0]->();
		return $node->worker_waiting_for('relation');
	},
	'with the record unflushed' => sub {
		push @held, $node->hold_lwlock('WALWrite');
		$_[0]->();
		return $node->worker_waiting_for('WALWrite');
	},
	'between the record and pg_control' => sub {
		push @held, $node->hold_lwlock('ControlFile');
		$_[0]->();
		my $worker = $node->worker_waiting_for('ControlFile');
		is($node->sql('SELECT checkpoint_is_delayed()'),
			't', 'no checkpoint can complete between the two');
		return $worker;
	},
	'between pg_control and the commit' => sub {
		my $release = $node->hold_lwlock('ControlFile');
		$_[0]->();
		$node->worker_waiting_for('ControlFile');
		push @held, $node->hold_lwlock('WALWrite');
		$release->()->finish;
		return $node->worker_waiting_for('WALWrite');
	});

while (my ($point, $reach) = splice @points, 0, 2)
{
	for my $case ([qw(enable disable f replica)], [qw(disable enable t logical)])
	{
		my ($function, $opposite, $enabled, $level) = @$case;
		my $start = $node->lsn('insert');

		$node->$function;
		$node->$opposite;
		my $caller = $node->session;
		my $worker =
		  $reach->(sub { $caller->start("SELECT logical_toggle_$function();") });

		my $log_start = -s $node->logfile;
		kill 'KILL', $worker;
		$node->wait_for_log(qr/ready to accept connections/, $log_start);
		@held = ();

		$node->sql('SELECT end_standby_wait(), make_look_due()');
		$node->settled_level;
		$standby->catch_up($node);
		is_deeply(
			[
				level_in_wal($start), $node->control_file_level,
				map { $_->status('enabled, effective_wal_level') } $node, $standby
			],
			[ $level, $level, "$enabled|$level", "$enabled|$level" ],
			"kill -9 in $function, $point");
	}
}
$standby->stop;
$node->drop_slot('standby');

# A checkpoint invalidates a slot but cannot save that, so a crash revives it.
$node->disable;
$node->sql(q{SELECT create_slot_from_c('s')});
$node->settles_at('logical', 'a slot alone keeps decoding on');
$node->sql('CHECKPOINT');
my $obstacle = $node->data_dir . '/pg_replslot/s/state.tmp';
mkdir $obstacle or BAIL_OUT("$obstacle: $!");
like($node->outrun_slots, qr/checkpoint request failed/,
	'its invalidation is not saved');
like($node->error('SELECT logical_toggle_disable()'),
	qr/55006: .*slot "s"/s, 'so it still counts');
$node->sql('INSERT INTO t VALUES (1)');
$node->sql('ALTER SYSTEM RESET max_slot_wal_keep_size');
$node->stop('immediate');
rmdir $obstacle or BAIL_OUT("$obstacle: $!");
$node->start;
is($node->changes('s'), '+1', 'and comes back with no hole');

# The same, once the process that tried has let go of the slot.
$node->sql(q{CHECKPOINT; SELECT invalidate_unsaved('s')});
like($node->error('SELECT logical_toggle_disable()'),
	qr/55006: .*slot "s"/s, 'an idle slot counts until its invalidation is saved');
$node->sql('INSERT INTO t VALUES (2)');
$node->crash;
is($node->changes('s'), '+2', 'and comes back with no hole');

done_testing();
