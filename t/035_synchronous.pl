# A toggle waits for a synchronous standby as its caller's commit would.
use strict;
use warnings FATAL => 'all';

use Test::More;
use ToggleNode;

my $node = ToggleNode->primary('main', conf => 'autovacuum = off');
my $standby = $node->standby('standby', conf => 'wal_receiver_status_interval = 1000');
my $requests = q{SELECT string_agg(coalesce(name, '-'), ' ' ORDER BY name)
	FROM logical_toggle_reasons WHERE kind = 'request'};
my $caller = $node->session;

# Start a call, and see it wait.
sub waiting
{
	my ($session, $call) = @_;

	return $session->start("SELECT logical_toggle_$call;")->wait_for_event('SyncRep');
}

sub cancelled
{
	my ($session) = @_;

	$node->sql("SELECT pg_cancel_backend(@{[ $session->pid ]})");
	return join ' ', $session->attempt;
}

sub unsynchronized { return $node->sql("SET synchronous_commit = local; $_[0]"); }

$node->set(synchronous_standby_names => 'standby');
$node->wait_until(q{SELECT sync_state = 'sync' FROM pg_stat_replication});
is($node->sql(q{SELECT logical_toggle_enable('a')}), 't', 'with the standby there, an enable returns');

$standby->sql('SELECT pg_wal_replay_pause()');
is($node->sql(q{SELECT logical_toggle_enable('b')}), 't', 'without waiting for replay');
$caller->sql('SET synchronous_commit = remote_apply');
waiting($caller, q{release('b')});
$standby->sql('SELECT pg_wal_replay_resume()');
is($caller->finish . $standby->sql($requests), 'ta', 'unless its caller asks for remote_apply');
$caller->sql('RESET synchronous_commit');

$standby->stop;
unsynchronized('INSERT INTO t VALUES (1)');
is($node->sql(q{SELECT logical_toggle_enable('a')}), 'f', 'a request that the standby has needs no wait');

my $warning = qr/WARNING: .* canceling wait for synchronous replication/;
for my $call (q{release('a')}, 'enable()', 'disable()', q{enable('c')})
{
	like(cancelled(waiting($caller, $call)), qr/^t .*$warning/, "$call waits, and a cancel gives core's warning");
	like(cancelled(waiting($caller, $call)), qr/^f .*$warning/s, 'so does a repeat');
}

waiting($caller, 'enable()');
is(unsynchronized(q{SELECT logical_toggle_enable('d'), logical_toggle_release('c')}),
	't|t', 'meanwhile, callers at synchronous_commit = local toggle at once');
is($node->sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'logical_toggle worker'
	AND wait_event = 'SyncRep'}), '0', 'no worker waits');
$node->sql("SELECT pg_terminate_backend(@{[ $caller->pid ]}, 180000)");
is($node->sql($requests), 'd -', 'a waiting caller can be ended, and its request stays');

like($node->error(q{SET statement_timeout = '1s'; SELECT logical_toggle_enable('d')}),
	qr/ERROR:  57014: .*statement timeout/, 'a statement timeout is an error');

$node->append_conf('postgresql.conf',
	"max_worker_processes = 1\nmax_logical_replication_workers = 0\nwal_writer_delay = 10s");
$node->restart;
$caller = $node->session;
like(cancelled(waiting($caller, q{enable('d')})), qr/^f .*$warning/, 'a repeat waits after a restart too');

waiting($caller, q{enable('e')});
$standby->start;
is($caller->finish, 't', 'the wait ends when the standby is back');

# With no worker slot free, the change is in the caller's transaction.
my $hog = $node->session;
my $parallel = $node->major >= 16 ? 'debug_parallel_query' : 'force_parallel_mode';
$node->wait_until(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'logical_toggle worker'});
$hog->start("SET $parallel = on; SELECT pg_sleep(1000);");
$node->wait_until(q{SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'parallel worker'});
$standby->catch_up($node);
$standby->stop;

$caller->sql(q{SET synchronous_commit = off; SELECT logical_toggle_enable('f'); RESET synchronous_commit});
like(cancelled(waiting($caller, q{enable('f')})), qr/^f .*$warning/, 'a repeat waits for such a change too');
is($caller->sql(q{BEGIN; SELECT logical_toggle_enable('g')}), 't', 'a call that makes one does not wait');
$caller->start('COMMIT;')->wait_for_event('SyncRep');
$standby->start;
$caller->finish;

$node->stop('immediate');
$standby->promote;
is($standby->sql($requests), 'd e f g -', 'and a failover keeps the requests');

done_testing();
