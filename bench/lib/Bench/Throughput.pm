# pgbench's transactions per second, against stock "replica" in the same round.
package Bench::Throughput;

use strict;
use warnings FATAL => 'all';

use Bench::Rounds qw(alternate median ratio_cells table thousands);
use Bench::Variants qw($BASELINE @VARIANTS start_variant);

sub tps
{
	my ($server, $workload) = @_;

	return $server->pgbench($workload, qw(--client=4 --jobs=2 --time=1)) =~ /^tps = ([\d.]+)/m;
}

sub compare
{
	my ($name, $tps, $baseline) = @_;

	return $name eq $BASELINE ? (1, '') : ratio_cells($tps, $baseline);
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
		[ 'Workload', 'Server', 'Transactions/s', 'Of stock replica', '95% interval' ], @rows);
	return;
}

1;
