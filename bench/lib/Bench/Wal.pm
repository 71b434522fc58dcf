# WAL bytes for the same transactions in each mode.
package Bench::Wal;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';

use Bench::Rounds qw(alternate median table thousands);
use Bench::Server;

our @EXPORT_OK = qw(bytes_per_transaction);

my @MODES = qw(replica off logical on);

# Title, workload, transactions in a round.
my @WORKLOADS = (
	[ 'pgbench', 'tpcb-like', 2000 ],
	[ 'Wide-row updates', 'wide', 2000 ],
	[ 'REPLICA IDENTITY FULL', 'identity-full', 2000 ],
	[ 'COPY of 1,000 rows', 'copy', 20 ],
	[ 'Temporary tables', 'temporary', 100 ],
	[ 'COPY of 1,000 rows, hash-partitioned', 'copy-partitioned', 20 ],
	[ 'CREATE TABLE (LIKE), CREATE INDEX, DROP', 'create-like', 100 ]);

sub bytes_per_transaction
{
	my ($server, $workload, $transactions) = @_;
	my $start = $server->sql('SELECT pg_current_wal_insert_lsn()');

	$server->pgbench($workload, "--transactions=$transactions");
	return $server->sql("SELECT pg_current_wal_insert_lsn() - '$start'") / $transactions;
}

sub run
{
	my @rows;

	# Page images are the same in every mode, and would hide the differences.
	my %servers =
	  map { $_ => Bench::Server->new($_, fsync => 'off', full_page_writes => 'off')->load(1) } @MODES;

	for my $workload (@WORKLOADS)
	{
		my ($title, @how) = @$workload;
		my %rounds = alternate(3, \@MODES, sub { bytes_per_transaction($servers{ $_[0] }, @how) });
		my %bytes = map { $_ => median(@{ $rounds{$_} }) } @MODES;
		my @ratios = ($bytes{off} / $bytes{replica}, $bytes{on} / $bytes{logical});

		push @rows, [ $title, (map { thousands($_) } @bytes{@MODES}), map { sprintf '%.3f', $_ } @ratios ];
	}
	table('WAL bytes per transaction',
		[ 'Workload', 'Stock replica', 'Off', 'Stock logical', 'On', 'Off / replica', 'On / logical' ],
		@rows);
	return;
}

1;
