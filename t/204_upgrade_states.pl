# Every cell of the table of states and commands in upgrade/steps.c, a save of
# release 1.1, and an old cluster that is disabled or gone.
use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use PostgreSQL::Test::Utils;
use Test::More;
use UpgradePair;

my ($pair, $old, $new) = UpgradePair->create;
my @run = qw(run -- --no-sync);
my %arguments = (run => \@run, check => [qw(save --check)], map { $_ => [$_] } qw(save restore cancel));

sub files { return $old->leftovers . '/' . $new->leftovers; }

# Test a state's row.  A cell is the exit status, the output and, if the command
# changes anything, the files that it leaves.  Ends in the state that it began in.
sub row
{
	my ($state, %cells) = @_;
	my $reset = $pair->snapshot;
	my $before = files();

	is(join(' ', sort keys %cells), join(' ', sort keys %arguments), "$state: the row is whole");
	for my $command (sort keys %cells)
	{
		my ($status, $pattern, $after) = @{ $cells{$command} };

		$pair->ends_with($status, $pair->command(@{ $arguments{$command} }), $pattern, "$state: $command");
		is(files(), $after // $before, "$state: the files after $command");
		$reset->() if defined $after;
	}
	return $reset;
}

sub all_but_cancel
{
	my @cell = @_;

	return map { $_ => \@cell } qw(run save restore check);
}

sub delivers
{
	my ($node, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$node->start;
	$node->sql('INSERT INTO t VALUES (2)');
	is($node->sql('SELECT min(id) FROM t') . $node->changes('read'), '1+2', $name);
	$node->stop;
	return;
}

$old->start;
$old->create_table;
$old->sql('INSERT INTO t VALUES (1); CREATE EXTENSION logical_toggle');
$old->enable;
$old->create_slot($_) for qw(idle read);
$old->stop;

my $new_as_made = $new->snapshot;
my %at_the_start = (
	run => [ 0, qr/Upgrade Complete.*restored 2 slots/s, 'old/restored' ],
	save => [ 0, qr/saved 2 slots/, 'old/new' ],
	check => [ 0, qr/can carry 2 slots/ ]);

row('unsaved', %at_the_start,
	restore => [ 1, qr/nothing has been saved/ ],
	cancel => [ 0, qr/nothing to cancel/ ]);

$pair->succeeds(['save'], qr/saved/, 'save');
my $saved = row('saved', %at_the_start,
	restore => [ 1, qr/pg_upgrade has not run/ ],
	cancel => [ 0, qr/old cluster can be started/, '/' ]);
my $new_as_saved = $new->snapshot;

$new_as_made->();
$pair->stops_pg_upgrade(qr/no current save.*Repeat/s, 'a new cluster that was made after the save is not upgraded');
$pair->succeeds([qw(run --check)], qr/Clusters are compatible/, 'but it can be checked');
$saved->();

my ($pid, $pipe) = $pair->hold(qr/Restoring global objects/, [ qw(pg_upgrade --no-sync), $pair->options ]);
$pair->fails($arguments{$_}, qr/: pg_upgrade is still at work/, "no $_ beside a pg_upgrade that was started by hand")
  for sort keys %arguments;
like(do { local $/ = undef; <$pipe> }, qr/Upgrade Complete/, 'which comes to its end');
waitpid $pid, 0;
$saved->();

$pair->kill_after(qr/Setting next transaction ID/, @run);
$pair->succeeds(['cancel'], qr/new cluster stays fenced/, 'an upgrade is given up while the new cluster is empty');
$pair->stops_pg_upgrade(qr/cannot commit a write/, 'and pg_upgrade cannot take that up again');
$saved->();

# The machine dies during the schema restore.
$pair->kill_after(qr/Restoring global objects/, @run);
system_or_bail('pg_ctl', 'stop', '-m', 'immediate', '-D', $new->data_dir);
ok($new->control('NextOID') > $old->control('NextOID'), "the new cluster's next OID cannot meet the old one's");
rename $new->path('pg_upgrade_output.d'), $new->path('logs') or BAIL_OUT("rename: $!");
$pair->fails(['restore'], qr/has not finished/, 'so half an upgrade shows even without its logs');
rename $new->path('logs'), $new->path('pg_upgrade_output.d') or BAIL_OUT("rename: $!");

# And the logs show it even if the OIDs do meet.
unlink $new->path('postmaster.pid');
system_or_bail('pg_resetwal', '-f', '-o', $old->control('NextOID'), $new->data_dir);
row('half upgraded', all_but_cancel(1, qr/did not finish.*afresh with initdb/s),
	cancel => [ 0, qr/new cluster stays fenced.*old cluster can be started/s, '/new' ]);

$saved->();
$pair->pg_upgrade('--retain');
my $upgraded = row(
	'upgraded',
	(map { $_ => [ 0, qr/\A(?!.*Performing).*restored 2 slots/s, 'old/restored' ] } qw(run restore)),
	(map { $_ => [ 1, qr/already finished.*restore/s ] } qw(save check)),
	cancel => [ 0, qr/new cluster stays fenced.*old cluster can be started/s, '/new' ]);

$pair->succeeds([ 'cancel', '-D', $new->basedir . '/mistyped' ], qr/new cluster stays fenced/,
	'cancel finds the new cluster by itself');
like($new->run_alone(''), qr/has given up this cluster/, 'which has no slots, and does not start');
row('abandoned', all_but_cancel(1, qr/an upgrade that was cancelled/), cancel => [ 0, qr/nothing to cancel/ ]);
delivers($old, 'the old cluster is as it was');

$upgraded->();
$pair->fails([ 'restore', '-d', $old->basedir . '/mistyped' ], qr/the old cluster of this upgrade is in/,
	'a slip in -d does not cost the way back');
$pair->succeeds(['restore'], qr/restored/, 'restore');
like($old->run_alone(''), qr/has replaced this cluster.*cancel/s, 'after a copy, the old cluster stays fenced');
delivers($new, 'a consumer reads from the new one');
$new->start;
$pair->fails(['cancel'], qr/new cluster's server is running/, 'no cancel while that is in use');
$new->backup('backup');
$pair->fails([ 'cancel', '-D', $new->backup_dir . '/backup' ], qr/the new cluster of this upgrade is/,
	'even if -D names a backup of it');
$new->stop;
row('restored', all_but_cancel(0, qr/done already/),
	cancel => [ 0, qr/\A(?!.*"idle").*slot "read" needs a new copy, since.*can be started/s, '/new' ]);

$new_as_saved->();
$pair->fails(\@run, qr/upgraded already/, 'another new cluster of the same save is not upgraded too');
$new_as_made->();
row('replaced', all_but_cancel(1, qr/upgraded already.*cancel/s),
	cancel => [ 0, qr/"idle" needs a new copy, if.*"read" needs a new copy, if.*can be started/s, '/' ]);

# Release 1.1 left the new cluster's next OID alone.
$saved->();
system_or_bail('pg_resetwal', '-o', 16384, $new->data_dir);
$pair->rewrite_as_release_1_1;
$pair->fails(['restore'], qr/pg_upgrade has not run/, 'saved by 1.1: restore waits for pg_upgrade');
$pair->succeeds(['cancel'], qr/old cluster can be started/, 'saved by 1.1: cancel');
is(files(), '/', 'which lifts both fences');

$upgraded->();
$pair->rewrite_as_release_1_1;
my $upgraded_by_1_1 = $pair->snapshot;
$pair->succeeds(['cancel'], qr/old cluster can be started/, 'saved by 1.1: cancel after pg_upgrade');
delivers($old, 'which leaves the old cluster as it was');

# The library of 1.1 lets this write through, as does a server without any.
$upgraded->();
my $fence = $new->replace_file('logical_toggle_upgrade.new', undef);
my $stop = $new->start_for_upgrade;
$new->sql('INSERT INTO t VALUES (3)');
$stop->();
$new->replace_file('logical_toggle_upgrade.new', $fence);
$pair->ends_with($old->major < 17 ? 1 : 0, $pair->command('restore'),
	$old->major < 17 ? qr/would miss rows/ : qr/restored/,
	'a write after pg_upgrade is refused, unless that has made the slots');

$upgraded_by_1_1->();
$pair->succeeds(['restore'], qr/restored 2 slots and 1 request/, 'saved by 1.1: restore');
delivers($new, 'and the slots work');

for my $mode ('--link', $new->major >= 18 ? '--swap' : ())
{
	$saved->();
	$pair->pg_upgrade($mode);
	$pair->fails(['cancel'], qr/has disabled the old cluster.*use "\w+ restore"/s, "$mode: cancel points to restore");
	is(files(), 'old/new', "$mode: and keeps the record");

	my $reset = $pair->snapshot;

	rename $old->path('global/pg_control.old'), $old->path('global/pg_control') or BAIL_OUT("rename: $!");
	$pair->fails(['cancel'], qr/has disabled the old cluster/, "$mode: pg_control does not bring the old cluster back")
	  if $mode eq '--swap';
	$pair->succeeds(['restore'], qr/restored 2 slots/, "$mode: restore");
	$pair->fails(['cancel'], qr/cannot be cancelled/, "$mode: no cancel after that, even with pg_control");
	$reset->();

	# This is what delete_old_cluster.sh does, which cannot quote our name.
	remove_tree($old->data_dir);
	$pair->fails(['cancel'], qr/old cluster is gone.*restore/s, "$mode: no cancel without the old cluster");
	$pair->succeeds([ 'restore', '-b', '/gone/too' ], qr/restored 2 slots/, "$mode: restore does without it");
	$pair->succeeds(\@run, qr/done already/, "$mode: as does a repeated run");
	delivers($new, "$mode: the rows and the slots have arrived");
}

done_testing();
