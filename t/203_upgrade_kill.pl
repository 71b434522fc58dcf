# Killed after any step, "logical_toggle_upgrade run" can be cancelled, and can
# be run again.
use strict;
use warnings FATAL => 'all';

use Test::More;
use UpgradePair;

my ($pair, $old, $new) = UpgradePair->create;
my @run = qw(run -- --no-sync);

# Each step, by the output that leads up to it.
my $writes = qr/writing "[^"]*upgrade\./;
my $removes = qr/removing "[^"]*upgrade\./;
my @saving = (
	[ 'fencing the old cluster', qr/${writes}old"\n/ ],
	[ 'fencing the new cluster', qr/${writes}new"\n/ ],
	[ 'starting the old server', qr/starting the old.*\n/ ],
	[ 'stopping the old server', qr/starting the old.*stopping the old server\n/s ],
	[ 'starting the new server', qr/starting the old.*starting the new[^\n]*\n/s ],
	[ 'stopping the new server', qr/starting the old.*stopping the new server\n/s ],
	[ 'saving in the old cluster', qr/starting the old.*${writes}old"\n/s ],
	[ 'saving in the new cluster', qr/starting the old.*${writes}new"\n/s ]);
my @restoring = (
	[ 'starting the new server', qr/starting the new[^\n]*\n/s ],
	[ 'noting the upgrade', qr/${writes}new"\n/ ],
	$old->major < 17 ? [ 'making a slot', qr/creating replication slot "one"\n/ ] : (),
	[ 'storing the requests', qr/storing the requests\n/ ],
	[ 'stopping the new server', qr/storing the requests.*stopping the new server\n/s ],
	[ 'noting the restore in the old cluster', qr/${writes}old"\n/ ],
	[ 'noting it in the new cluster', qr/${writes}old".*${writes}new"\n/s ]);

sub cancels
{
	my ($name) = @_;
	my ($status) = $pair->execute($pair->command('cancel'));

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(join('', $status, map { ($_->leftovers, $_->is_running ? 'running' : ()) } $old, $new),
		'0', "cancel after $name leaves no fence and no server");
}

sub both_are_fenced
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($old->leftovers =~ /\bold\b/ && $new->leftovers =~ /\bnew\b/, "a run gets as far as $name, fenced");
}

$old->start;
$old->create_table;
$old->sql(q{CREATE EXTENSION logical_toggle; SELECT logical_toggle_enable('kept')});
$old->create_slot($_) for qw(one two);
$old->stop;

for my $step (@saving)
{
	$pair->kill_after($step->[1], @run);
	cancels($step->[0]);
}

# Cancel is two steps itself.  The new cluster goes first, or it could be
# restored after the old one had been in use.
$pair->kill_after($saving[1][1], @run);
$pair->fails([ 'cancel', '-d', $new->data_dir, '-D', $old->data_dir ],
	qr/is the new cluster of an upgrade/, 'the directories must not be swapped');
$pair->kill_after(qr/${removes}new"\n/, 'cancel');
$old->is_fenced('a cancel that is killed leaves the old cluster fenced');
cancels('half a cancel');

# pg_upgradecluster removes the new cluster when it fails.
$pair->kill_after($saving[0][1], @run);
$pair->succeeds([ 'cancel', '-D', $new->basedir . '/gone' ],
	qr/old cluster can be started/, 'cancel needs no new cluster');

$old->start;
$old->sql('INSERT INTO t VALUES (1)');
is($old->changes($_), '+1', "the old cluster is as before, with slot $_") for qw(one two);
$old->stop;

# From here on, each run starts from what the one before has left.
my $new_as_made = $new->snapshot;
$pair->kill_after($saving[0][1], @run);
for my $step (@saving[ 1 .. $#saving ])
{
	$pair->kill_after($step->[1], @run);
	both_are_fenced($step->[0]);
}

# This is the latest point at which pg_upgrade's work is not whole.
$pair->kill_after(qr/Linking user relation files/, @run, '--link');
both_are_fenced("pg_upgrade's linking");
$pair->fails([$_], qr/did not finish/, "$_ refuses half an upgrade") for qw(restore run);
$pair->fails(['cancel'], qr/remove the ".old" suffix/, 'cancel says how to get the old cluster back');
rename $old->path('global/pg_control.old'), $old->path('global/pg_control') or BAIL_OUT("rename: $!");
$pair->succeeds(['cancel'], qr/afresh with initdb.*old cluster can be started/s, 'and then frees it');
$new->is_fenced('but not the new one, which shares its files');
$new_as_made->();

# Kill the program alone, so that pg_upgrade goes on.
my ($pid, $pipe) = $pair->hold_after(qr/Performing Upgrade/, @run);
$pair->fails(['cancel'], qr/another logical_toggle_upgrade is still at work/, 'no cancel under a live run');
kill KILL => $pid;
waitpid $pid, 0;
$pair->fails([$_], qr/: pg_upgrade is still at work/, "no $_ under a live pg_upgrade") for qw(run cancel);
like(do { local $/ = undef; <$pipe> }, qr/Upgrade Complete/, 'which finishes by itself');

for my $step (@restoring)
{
	$pair->kill_after($step->[1], @run);
	both_are_fenced($step->[0]);
}

# The run after this one takes over from a server that has crashed.
$pair->kill_after(qr/storing the requests\n/, 'run');
PostgreSQL::Test::Utils::system_or_bail('pg_ctl', 'stop', '-m', 'immediate', '-D', $new->data_dir);

$pair->kill_after(qr/${writes}restored"\n/, @run);
$old->is_fenced("the old cluster's fence outlasts the new one's");
$new->start;
$new->sql('INSERT INTO t VALUES (2)');
$pair->succeeds(\@run, qr/done already/, 'the last run leaves the server alone');

is($new->changes($_), '+2', "slot $_ has lost and repeated nothing") for qw(one two);
is($new->sql(q{SELECT name FROM logical_toggle_reasons WHERE kind = 'request'}), 'kept', 'the request is there');

done_testing();
