# pgbench's transactions per second, against stock "replica" in the same round.
package Bench::Throughput;

use strict;
use warnings FATAL => 'all';

use Bench::Rounds qw(median ratio_cells shuffled table thousands);
use Bench::Variants qw($BASELINE start_variant);

# A second stock server shows how much of a difference is noise.
my %SERVERS = ($BASELINE => $BASELINE, 'Another stock replica' => $BASELINE, 'Off' => 'Off, 10 slots');

# Many short rounds average a shared machine's drift out best.
sub tps
{
	my ($server) = @_;

	return $server->pgbench('simple-update', qw(--client=4 --transactions=400)) =~ /^tps = ([\d.]+)/m;
}

sub run
{
	my ($cpus, $first) = Bench::Server::read_file('/proc/self/status') =~ /^Cpus_allowed_list:\s*((\d+).*)/m;

	# Wake-ups across the cores of a virtual machine vary by more than we cost.
	Bench::Server::capture(qw(taskset -cp), $first, $$);

	my %servers = map { $_ => start_variant($SERVERS{$_}, 4) } keys %SERVERS;

	# What the loading wrote would otherwise be flushed during the rounds.
	Bench::Server::capture(qw(sync --file-system .));
	tps($_) for values %servers;

	my %tps = shuffled(150, [ keys %servers ], sub { tps($servers{ $_[0] }) });

	Bench::Server::capture(qw(taskset -cp), $cpus, $$);
	table(
		'Throughput of `pgbench -N`',
		[ 'Server', 'Transactions/s', 'Of stock replica', '95% interval' ],
		map {
			[ $_, thousands(median(@{ $tps{$_} })), $_ eq $BASELINE ? (1, '') : ratio_cells(@tps{ $_, $BASELINE }) ]
		} $BASELINE, 'Another stock replica', 'Off');
	return;
}

1;
