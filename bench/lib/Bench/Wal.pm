# WAL bytes for the same transactions in each mode.
package Bench::Wal;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';

use Bench::Rounds qw(alternate median table thousands);
use Bench::Server qw(wait_until);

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
	[ 'CREATE TABLE (LIKE), CREATE INDEX, DROP', 'create-like', 100 ],
	[ 'A schema migration', 'migration', 30 ]);

sub bytes_per_transaction
{
	my ($server, $workload, $transactions) = @_;
	my $start = $server->sql('SELECT pg_current_wal_insert_lsn()');

	$server->pgbench($workload, "--transactions=$transactions");
	return $server->sql("SELECT pg_current_wal_insert_lsn() - '$start'") / $transactions;
}

# The same for each subscriber, as it applies the publisher's updates.
sub bytes_per_applied_update
{
	my ($publisher, %subscribers) = @_;
	my $transactions = 2000;
	my $hits = 'SELECT sum(hits) FROM wide';
	my $caught_up = sub {
		my $expected = $publisher->sql($hits);

		for my $session (map { $_->session } values %subscribers)
		{
			wait_until('a subscriber has caught up', sub { $session->query($hits) eq $expected });
		}
	};
	my $lsn = 'pg_current_wal_insert_lsn()';
	my %start = map { $_ => $subscribers{$_}->sql("SELECT $lsn") } @MODES;

	$publisher->pgbench('wide', "--transactions=$transactions");
	$caught_up->();
	return map { $_ => $subscribers{$_}->sql("SELECT $lsn - '$start{$_}'") / $transactions } @MODES;
}

# Returns a new publisher of the table "wide".
sub subscribe
{
	my (%subscribers) = @_;
	my $publisher = Bench::Server->new('logical', fsync => 'off')->load(1);

	$publisher->sql('CREATE PUBLICATION updates FOR TABLE wide');
	for my $mode (@MODES)
	{
		$subscribers{$mode}->sql('UPDATE wide SET hits = 0');
		$subscribers{$mode}->sql('VACUUM wide');
		$subscribers{$mode}->sql(
			"CREATE SUBSCRIPTION at_$mode CONNECTION '@{[ $publisher->conninfo ]}'
			PUBLICATION updates WITH (copy_data = false)");
	}
	return $publisher;
}

sub row
{
	my ($title, %bytes) = @_;
	my @ratios = ($bytes{off} / $bytes{replica}, $bytes{on} / $bytes{logical});

	return [ $title, (map { thousands($_) } @bytes{@MODES}), map { sprintf '%.3f', $_ } @ratios ];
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

		push @rows, row($title, map { $_ => median(@{ $rounds{$_} }) } @MODES);
	}
	push @rows, row('Wide-row updates, applied by a subscriber', bytes_per_applied_update(subscribe(%servers), %servers));
	table('WAL bytes per transaction',
		[ 'Workload', 'Stock replica', 'Off', 'Stock logical', 'On', 'Off / replica', 'On / logical' ],
		@rows);
	return;
}

1;
