# How long a toggle takes, beside a restart.  fsync is on throughout.
package Bench::Latency;

use strict;
use warnings FATAL => 'all';

use List::Util qw(max pairkeys sum);

use Bench::Rounds qw(alternate median milliseconds ratio_cells table thousands);
use Bench::Server qw(build_baseline read_file wait_until);

my @SESSIONS = (1, 100, 1000);

# What pgbench's clients do meanwhile.
my @LOADS = (
	'Idle' => ['idle'],
	'500 writes/s' => [ 'simple-update', '--rate=500' ],
	'Writing flat out' => ['simple-update']);

sub ms { return sprintf '%.1f', $_[0] }

sub time_toggle
{
	my ($session, $verb) = @_;

	return milliseconds(
		sub {
			$session->query("SELECT logical_toggle_$verb()") eq 't'
			  or die "logical_toggle_$verb() changed nothing.\n";
		});
}

sub time_restart
{
	my ($server) = @_;

	return milliseconds(sub { $server->pg_ctl(qw(restart -m fast)) });
}

# pg_ctl looks only ten times a second.  This looks a thousand times.
sub time_bare_restart
{
	my ($server) = @_;
	my $pid_file = $server->dir . '/postmaster.pid';

	return milliseconds(
		sub {
			$server->pg_ctl(qw(stop -m fast --no-wait));
			wait_until('the server has stopped', sub { !-e $pid_file });
			$server->pg_ctl(qw(start --no-wait));
			wait_until('the server is ready', sub { read_file($pid_file) =~ /^ready/m });
		});
}

# Every failed statement and every session that is cut off leaves such a line.
sub failures
{
	my ($server) = @_;

	return scalar(() = $server->log_text =~ /\] (?:ERROR|FATAL|PANIC):/g);
}

# Connects the clients, toggles among them, and restarts under them.
sub one_round
{
	my ($server, $clients, $load) = @_;
	my %round;

	$server->start_clients($clients, @$load);
	my $session = $server->session;
	my $earlier_failures = failures($server);

	for (1 .. 7)
	{
		push @{ $round{$_} }, time_toggle($session, $_) for qw(enable disable);
		push @{ $round{insert} },
		  milliseconds(sub { $session->query('INSERT INTO narrow VALUES (0)') });
	}
	$round{failed} = [ failures($server) - $earlier_failures ];
	$round{restart} = [ time_restart($server) ];

	$server->stop_clients;
	$server->wait_for_level;
	return \%round;
}

sub pooled
{
	my ($rounds, $what) = @_;

	return map { @{ $_->{$what} } } @$rounds;
}

sub by_sessions
{
	my $server = Bench::Server->new('off', max_connections => max(@SESSIONS) + 10)->load(4);
	my %loads = @LOADS;
	my @rows;

	for my $load (pairkeys @LOADS)
	{
		my %rounds = alternate(3, \@SESSIONS, sub { one_round($server, $_[0], $loads{$load}) });
		my %toggle = map { $_ => median(pooled($rounds{$_}, 'enable'), pooled($rounds{$_}, 'disable')) } @SESSIONS;

		for my $sessions (@SESSIONS)
		{
			my $failed = sum pooled($rounds{$sessions}, 'failed');
			my $growth = $toggle{$sessions} / $toggle{1};

			push @rows,
			  [
				$load, thousands($sessions),
				(map { ms(median(pooled($rounds{$sessions}, $_))) } qw(enable disable insert restart)),
				$sessions == 1 ? '' : sprintf('%.1f times', $growth),
				$failed
			  ];
		}
	}
	table(
		'Toggle latency, in ms',
		[
			'Load', 'Sessions', 'Enable', 'Disable', 'One-row insert', 'Restart',
			'Toggle against 1 session', 'Failed transactions'
		],
		@rows);
	return;
}

# Opens the sessions that a toggle might wait for.  Returns the PID of the one
# to stop, and the sessions.
sub open_awkward_sessions
{
	my ($server) = @_;
	my @sessions = map { $server->session } 1 .. 4;
	my ($writer, $reader, $preparer, $stopped) = @sessions;
	my $write = 'BEGIN; INSERT INTO narrow VALUES (0)';

	$writer->query($write);
	$reader->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM wide');
	$reader->begin_query('SELECT pg_sleep(3600)');
	$preparer->query("$write; PREPARE TRANSACTION 'bench'");
	return ($stopped->query("$write; SELECT pg_backend_pid()"), @sessions);
}

# An enable and a disable on an idle server, with this tree and with another.
sub against_baseline
{
	my $folder = build_baseline();
	my %sessions = (
		ours => Bench::Server->new('off')->session,
		baseline => Bench::Server->new('off', dynamic_library_path => "$folder:\$libdir")->session);

	# The extension's functions name $libdir, which holds this tree's library.
	$sessions{baseline}->query(q{UPDATE pg_proc SET probin = 'logical_toggle' WHERE probin ~ 'logical_toggle'});
	my %times = alternate(200, [ sort keys %sessions ], sub {
		my $session = $sessions{ $_[0] };

		return sum(map { time_toggle($session, $_) } qw(enable disable)) / 2;
	});

	table(
		'A toggle against the baseline, in ms',
		[ 'Baseline', 'This tree', 'Of the baseline', '95% interval' ],
		[ (map { ms(median(@$_)) } @times{qw(baseline ours)}), ratio_cells(@times{qw(ours baseline)}) ]);
	Bench::Server::remove_all();
	return;
}

sub in_a_crowd
{
	against_baseline() if $ENV{BENCH_BASELINE};

	my $server = Bench::Server->new('off', max_connections => 210, max_prepared_transactions => 1)->load(1);
	my $empty = Bench::Server->new('replica');
	my $session = $server->session;
	my ($stopped_pid, @awkward) = open_awkward_sessions($server);

	$server->start_clients(200 - @awkward, 'idle');
	kill STOP => $stopped_pid or die "Cannot stop backend $stopped_pid: $!\n";

	# Each entry leaves decoding off, so that they can come in any order.
	my %measure = (
		toggle => sub { +{ map { $_ => [ time_toggle($session, $_) ] } qw(enable disable) } },
		restart => sub { time_restart($empty) },
		bare_restart => sub { time_bare_restart($empty) });
	my %times = alternate(30, [ sort keys %measure ], sub { $measure{ $_[0] }->() });
	kill CONT => $stopped_pid;

	my %median = map { $_ => median(@{ $times{$_} }) } qw(restart bare_restart);
	my @rows;

	for my $verb (qw(enable disable))
	{
		my @times = pooled($times{toggle}, $verb);
		my $median = median(@times);

		push @rows,
		  [
			ucfirst $verb, ms($median), ms(max @times),
			map { sprintf '%.3f', $median / $_ } @median{qw(restart bare_restart)}
		  ];
	}
	table(
		'A toggle among 200 sessions, in ms',
		[ 'Action', 'Median', 'Slowest', 'Of `pg_ctl restart`', 'Of a bare restart' ],
		@rows,
		[ '`pg_ctl restart`, empty server', ms($median{restart}), ms(max @{ $times{restart} }), '', '' ],
		[ 'Bare restart, empty server', ms($median{bare_restart}), ms(max @{ $times{bare_restart} }), '', '' ]);
	return;
}

1;
