# The worker, its callers, and what happens when either is stopped or missing.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('a transition takes other locks; see 050');

my $node = ToggleNode->primary('main',
	conf => "max_worker_processes = 2\nmax_logical_replication_workers = 0");
my ($caller, $blocker) = map { $node->session } 1 .. 2;

sub state_is
{
	my ($state, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($node->status('enabled, effective_wal_level'), $state, $name);
}

# Stop a transition at its write to the catalog.  Returns the worker's PID.
sub start_blocked
{
	my ($function) = @_;

	$blocker->sql('BEGIN; LOCK pg_shseclabel IN SHARE MODE');
	$caller->start("SELECT logical_toggle_$function();");
	return $node->worker_waiting_for('relation');
}

for my $case ([ 'enable', 'f|replica' ], [ 'disable', 't|logical' ])
{
	my ($function, $unchanged) = @$case;

	my $worker = start_blocked($function);
	like(
		$node->sql("SELECT query FROM pg_stat_activity WHERE pid = $worker"),
		qr/^logical_toggle_$function\(\), by user .*PID @{[ $caller->pid ]}/,
		"$function runs in a worker that shows in pg_stat_activity");
	$node->sql("SELECT pg_terminate_backend($worker)");
	like($caller->error, qr/55000: logical_toggle worker exited/,
		'the caller hears of a killed worker');
	$blocker->sql('COMMIT');
	state_is($unchanged, 'and nothing has changed');

	for my $signal (qw(cancel terminate))
	{
		$worker = start_blocked($function);
		$node->sql("SELECT pg_${signal}_backend(@{[ $caller->pid ]})");
		$node->wait_until(
			"SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $worker");
		$blocker->sql('COMMIT');
		state_is($unchanged, "$signal a caller of $function: no change");
		$caller = $node->session;
	}

	is($node->$function, 't', 'a later call is not stuck');
}

# A worker that is told to stop in mid-announcement finishes first, even if
# its commit looks for signals, as logging does.
$node->enable;
$node->set(log_min_messages => 'debug5');
my $release = $node->hold_lwlock('ControlFile');
$caller->start('SELECT logical_toggle_disable();');
kill 'TERM', $node->worker_waiting_for('ControlFile');
$release->()->finish;
is($caller->finish, 't', 'a late SIGTERM does not split a transition');
state_is('f|replica', 'request and level agree');
$node->set(log_min_messages => 'warning');

# So a cancel can come too late, and the error then says so.
for my $case ([qw(enable on t|logical)], [qw(disable off f|replica)])
{
	my ($function, $word, $state) = @$case;

	$release = $node->hold_lwlock('ControlFile');
	$caller->start("SELECT logical_toggle_$function();");
	$node->worker_waiting_for('ControlFile');
	$node->sql("SELECT pg_cancel_backend(@{[ $caller->pid ]})");
	$release->()->finish;
	like(
		$caller->error,
		qr/57014: .*DETAIL:  The call took effect: logical decoding is $word\./s,
		"a cancelled $function says that it took effect");
	state_is($state, 'as it did');
}

# Calls queue up, and each sees what the one before did.
start_blocked('enable');
my @queue = map {
	$node->session->start('SELECT logical_toggle_enable();')
	  ->wait_for_event('object')
} 1 .. 3;
$blocker->sql('COMMIT');
is(join('', map { $_->finish } $caller, @queue),
	'tfff', 'of concurrent enables, one changes something');
@queue = ();

$node->pgbench(
	'--no-vacuum --client=4 --transactions=15',
	0,
	[qr{processed: 60/60}],
	[qr/^$/],
	'concurrent enables and disables all succeed',
	{
		'004_toggle' =>
		  'SELECT logical_toggle_enable(); SELECT logical_toggle_disable();'
	});
state_is('f|replica', 'and the last one wins');

like(
	$caller->error(
		'BEGIN; LOCK pg_shseclabel IN SHARE MODE; SELECT logical_toggle_enable(); ROLLBACK'
	),
	qr/55P03: .*CONTEXT:  logical_toggle worker/s,
	"a worker behind its caller's lock gives up, and its error is passed on");

$node->sql(
	q{ALTER DATABASE postgres SET default_transaction_isolation = serializable;
	ALTER DATABASE postgres SET default_transaction_read_only = on});
is($node->enable . $node->disable, 'tt', 'database settings do not get in the way');
$caller->sql('ALTER DATABASE postgres RESET ALL');

# A caller gets its answer while the worker still has the only free slot.  One
# that had to do the work itself would be left with an XID.
undef $_ for $caller, $blocker;
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->restart;
$node->wait_until('SELECT logical_toggle_disable() IS NOT NULL AND logical_toggle_enable()
	AND pg_current_xact_id_if_assigned() IS NULL');
is( $node->sql(
		'BEGIN;'
		  . 'SELECT FROM logical_toggle_enable(); SELECT FROM logical_toggle_disable();' x 20
		  . 'SELECT pg_current_xact_id_if_assigned() IS NULL'),
	't',
	'toggles in a row each get the one free worker');

done_testing();
