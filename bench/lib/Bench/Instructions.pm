# Instructions that a backend executes for a transaction, counted by callgrind.
package Bench::Instructions;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';

use Bench::Rounds qw(median table thousands);
use Bench::Server qw(capture read_file write_file);
use Bench::Variants qw($BASELINE @VARIANTS start_variant);

our @EXPORT_OK = qw(count_and_remove);

my @WORKLOADS = qw(select-only tpcb-like insert copy-one-row);

# The size and number of batches, and pgbench's options.  The last visits each
# table once in a batch.
my %SPECIAL = ('tpcb-like' => [ 300, 1 ], 'many-tables' => [ 3000, 1, '--protocol=simple' ]);

# The postmaster runs under callgrind, as the module never lowers the level in
# single-user mode.  A backend writes its count to a file, and starts again
# from zero, whenever it calls pg_backend_pid().  Flushing statistics goes by
# the clock, so it is left out.
sub restart_under_callgrind
{
	my ($server, $counts) = @_;

	$server->pg_ctl('stop');
	mkdir $counts or die "$counts: $!\n";
	capture(
		qw(valgrind --quiet --tool=callgrind --trace-children=yes --dump-before=pg_backend_pid),
		qw(--toggle-collect=pgstat_report_stat --collect-atstart=yes),
		"--callgrind-out-file=$counts/%p",
		$server->pg_ctl_command('start'));
	$server->wait_for_level;
	return;
}

sub script_in_batches
{
	my ($workload, $size) = @_;
	my $script = read_file("bench/workloads/$workload.sql")
	  || capture('pgbench', "--show-script=$workload");

	return <<~"END";
		$script
		\\set done :done + 1
		\\if :done % $size = 0
		SELECT pg_backend_pid();
		\\endif
		END
}

# The first batch connects, plans and fills the caches, so it is left out.
# The others differ by whether the backend or the WAL writer clears WAL pages.
sub per_transaction
{
	my ($server, $counts, $workload) = @_;
	my ($size, $batches, @options) = @{ $SPECIAL{$workload} // [ 300, 5 ] };
	my $script = $server->dir . '/batches.sql';

	write_file($script, script_in_batches($workload, $size));
	$server->pgbench($script, '--define=done=0', '--transactions=' . ($batches + 1) * $size, @options);

	my ($second) = glob "$counts/*.2" or die "callgrind did not see pg_backend_pid().\n";
	my @files = map { $second =~ s/2$/$_/r } 2 .. $batches + 1;
	my @totals = map { read_file($_) =~ /^totals: (\d+)/m } @files;

	unlink @files;
	return median(@totals) / $size;
}

# Returns a hash of each workload's instructions per transaction.  The server
# must be the only one.
sub count_and_remove
{
	my ($server, @workloads) = @_;
	my $dir = $server->dir . '/callgrind';

	restart_under_callgrind($server, $dir);
	my %counts = map { $_ => per_transaction($server, $dir, $_) } @workloads;

	# Exiting processes would write here while the server is being removed.
	rename $dir, "$dir.done" or die "$dir: $!\n";
	Bench::Server::remove_all();
	return %counts;
}

# Share and growth are both fractions of stock replica's count.
sub row
{
	my ($workload, $name, $counts) = @_;
	my ($count, $baseline) = @$counts{ $name, $BASELINE };
	my $share = ($count - $baseline) / $baseline;
	my $growth = ($count - $counts->{'Off, 10 slots'}) / $baseline;

	return [ $workload, $name, thousands($count), ('') x 3 ] if $name eq $BASELINE;

	return [
		$workload, $name, thousands($count), thousands($count - $baseline),
		sprintf('%+.2f%%', 100 * $share),
		$name =~ /^Off, (?!10 )/ ? sprintf('%+.2f%%', 100 * $growth) : ''
	];
}

sub run
{
	my (%counts, @rows);

	for my $name (@VARIANTS)
	{
		my %of_workload = count_and_remove(start_variant($name, 1), @WORKLOADS);

		$counts{$_}{$name} = $of_workload{$_} for @WORKLOADS;
	}
	for my $workload (@WORKLOADS)
	{
		push @rows, map { row($workload, $_, $counts{$workload}) } @VARIANTS;
	}
	table('Instructions per transaction',
		[ 'Workload', 'Server', 'Instructions', 'Over stock replica', 'Share', 'Growth from 10 slots' ],
		@rows);
	return;
}

1;
