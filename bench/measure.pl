# Runs the named parts against the PostgreSQL on PATH.  Start it by bench/run.
use strict;
use warnings FATAL => 'all';

use List::Util qw(pairkeys);

use Bench::Decode;
use Bench::DecodeMemory;
use Bench::Instructions;
use Bench::Latency;
use Bench::Published;
use Bench::Reload;
use Bench::Scaling;
use Bench::Server qw(capture);
use Bench::Throughput;
use Bench::Timeline;
use Bench::Upgrade;
use Bench::Wal;
use Bench::Walsender;

my @parts = (
	wal => \&Bench::Wal::run,
	throughput => \&Bench::Throughput::run,
	instructions => \&Bench::Instructions::run,
	scaling => \&Bench::Scaling::run,
	latency => \&Bench::Latency::by_sessions,
	crowd => \&Bench::Latency::in_a_crowd,
	reload => \&Bench::Reload::run,
	timeline => \&Bench::Timeline::run,
	decode => \&Bench::Decode::run,
	'decode-memory' => \&Bench::DecodeMemory::peaks,
	'decode-limit' => \&Bench::DecodeMemory::limit,
	walsender => \&Bench::Walsender::backlog,
	'walsender-large' => \&Bench::Walsender::large,
	'walsender-calls' => \&Bench::Walsender::system_calls,
	'walsender-network' => \&Bench::Walsender::network,
	'walsender-live' => \&Bench::Walsender::caught_up,
	published => \&Bench::Published::run,
	upgrade => \&Bench::Upgrade::run);
my %parts = @parts;
my @names = @ARGV ? map { lc } @ARGV : pairkeys @parts;

for my $name (grep { !$parts{$_} } @names)
{
	die qq{There is no part "$name".  The parts are: @{[ pairkeys @parts ]}\n};
}
die "BENCH_ROUNDS must be a positive integer.\n"
  if ($ENV{BENCH_ROUNDS} // 1) !~ /^[1-9][0-9]*$/;
die "BENCH_SCALE must be a positive number.\n"
  if ($ENV{BENCH_SCALE} // 1) !~ /^(?=.*[1-9])[0-9]*\.?[0-9]+$/;

# Dying, unlike a signal's default action, stops the servers.
local @SIG{qw(HUP INT PIPE TERM)} = (sub { die "Stopped by SIG$_[0].\n" }) x 4;
local $ENV{LC_ALL} = 'C';
local $| = 1;

printf "Measured on %s; %d cores of %s; %.0f GiB; %s; load average %s at the start.\n",
  capture(qw(pg_config --version)), capture('nproc'),
  capture('lscpu') =~ /^Model name:\s*(.*)/m,
  (capture(qw(cat /proc/meminfo)) =~ /(\d+)/)[0] / 2**20,
  capture(qw(findmnt --noheadings --output FSTYPE --target .)),
  capture(qw(cat /proc/loadavg)) =~ /(\S+)/;

for my $name (@names)
{
	$parts{$name}->();
	Bench::Server::remove_all();
}
