# WAL rate and throughput across an enable and a disable, for timeline.gp.
package Bench::Timeline;

use strict;
use warnings FATAL => 'all';

use Time::HiRes qw(sleep);

use Bench::Rounds qw(median table thousands);
use Bench::Server;

my $INTERVAL = 0.5;
my $SAMPLES_IN_PHASE = 20;

# Title, whether decoding is on, and the statement that starts the phase.
my @PHASES = (
	[ 'Off', 0, 'SELECT' ],
	[ 'After the enable', 1, 'SELECT logical_toggle_enable()' ],
	[ 'After the disable', 0, 'SELECT logical_toggle_disable()' ]);

# Seconds, WAL bytes and transactions, each of which takes one XID.
sub counters
{
	my ($session) = @_;

	return split /\|/, $session->query(
		q{SELECT extract(epoch FROM clock_timestamp()), pg_current_wal_insert_lsn() - '0/0',
				 pg_snapshot_xmax(pg_current_snapshot())});
}

sub run
{
	my $server = Bench::Server->new('off')->load(1);
	my $session = $server->session;
	my (@samples, @rows);

	$server->start_clients(4, 'wide');
	sleep 2;    # to warm up
	my @before = counters($session);
	my $start = $before[0];

	for my $phase (@PHASES)
	{
		my ($title, $on, $statement) = @$phase;
		my (@megabytes, @tps);

		$session->query($statement);
		for (1 .. $SAMPLES_IN_PHASE)
		{
			sleep $INTERVAL;
			my @now = counters($session);
			my ($seconds, $bytes, $transactions) = map { $now[$_] - $before[$_] } keys @now;

			push @megabytes, $bytes / 1e6 / $seconds;
			push @tps, $transactions / $seconds;
			push @samples, join ' ', $before[0] - $start, $now[0] - $start, $on, $megabytes[-1], $tps[-1];
			@before = @now;
		}
		push @rows, [ $title, sprintf('%.1f', median(@megabytes)), thousands(median(@tps)) ];
	}

	open my $chart, '>&=', 3 or die "bench/run opens descriptor 3: $!\n";
	print $chart map { "$_\n" } @samples;
	close $chart or die "Cannot write the samples: $!\n";

	table('Across an enable and a disable', [ 'Phase', 'WAL, MB/s', 'Transactions/s' ], @rows);
	return;
}

1;
