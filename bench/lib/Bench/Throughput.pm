# pgbench's transactions per second, against stock "replica" in the same round.
package Bench::Throughput;

use strict;
use warnings FATAL => 'all';

use Bench::Rounds qw(alternate median median_interval table thousands verdict);
use Bench::Variants qw($BASELINE @VARIANTS start_variant);

my $TARGET = 0.99;

sub tps
{
	my ($server, $workload) = @_;

	return $server->pgbench($workload, qw(--client=4 --jobs=2 --time=1)) =~ /^tps = ([\d.]+)/m;
}

sub compare
{
	my ($name, $tps, $baseline) = @_;

	return (1, '', '') if $name eq $BASELINE;

	my @ratios = map { $tps->[$_] / $baseline->[$_] } keys @$tps;
	my ($low, $high) = median_interval(@ratios);
	my $verdict =
	    $name !~ /^Off, 100? slots/ ? ''
	  : $low < $TARGET && $high >= $TARGET ? "at least $TARGET: too noisy to tell"
	  : verdict("at least $TARGET", $low >= $TARGET);

	return (sprintf('%.3f', median(@ratios)), sprintf('%.3f to %.3f', $low, $high), $verdict);
}

sub run
{
	my %servers = map { $_ => start_variant($_, 4) } @VARIANTS;
	my @rows;

	# What the loading wrote would otherwise be flushed during the rounds.
	Bench::Server::capture(qw(sync --file-system .));

	for my $workload (qw(select-only tpcb-like))
	{
		tps($_, $workload) for values %servers;
		my %tps = alternate(18, \@VARIANTS, sub { tps($servers{ $_[0] }, $workload) });

		push @rows,
		  map { [ $workload, $_, thousands(median(@{ $tps{$_} })), compare($_, @tps{ $_, $BASELINE }) ] }
		  @VARIANTS;
	}
	table('Throughput',
		[ 'Workload', 'Server', 'Transactions/s', 'Of stock replica', '95% interval', 'Target' ], @rows);
	return;
}

1;
