# What logical_toggle.published_only saves in WAL, and what it costs.
package Bench::Published;

use strict;
use warnings FATAL => 'all';

use List::Util qw(pairkeys);

use Bench::Instructions qw(count_and_remove);
use Bench::Reader;
use Bench::Rounds qw(alternate median scaled table thousands);
use Bench::Server qw(read_file);
use Bench::Wal qw(bytes_per_transaction);

# The mode and the settings of each server.
my @SETUPS = (
	'Stock replica' => ['replica'],
	'Stock logical' => ['logical'],
	'Setting off' => ['on'],
	'Setting on' => [ 'on', 'logical_toggle.published_only' => 'on' ]);
my %SETUPS = @SETUPS;
my @SERVERS = pairkeys @SETUPS;

# Title, workload, transactions in a round.  The later ones have little or
# nothing to save, so a marker weighs most on them.
my @WAL_LOADS = (
	[ '1 kB rows, one a transaction', 'wide', 2000 ],
	[ '1 kB rows, 1,000 a statement', 'wide-bulk', 10 ],
	[ '1 kB rows, 100 with a savepoint each', 'wide-savepoints', 20 ],
	[ '1 kB rows under FULL', 'identity-full', 2000 ],
	[ '1 kB rows under FULL, deleted and inserted', 'identity-full-delete', 2000 ],
	[ 'pgbench', 'tpcb-like', 2000 ],
	[ '77-byte rows, 100 with a savepoint each', 'medium-savepoints', 20 ],
	[ '77-byte rows, one a prepared transaction', 'medium-prepared', 1000 ],
	[ '8-byte rows, one a transaction', 'counter', 2000 ],
	[ '8-byte rows, 129 a statement', 'counter-batch', 100 ],
	[ '8-byte rows, 100 with a savepoint each', 'counter-savepoints', 20 ],
	[ '1 kB rows that change wholly', 'wide-rewritten', 2000 ],
	[ '1 kB rows of a published table', 'wide-published', 2000 ],
	[ 'COPY of 1,000 rows', 'copy', 20 ]);

my @COUNTED = qw(tpcb-like wide counter wide-published insert select-only);

# Title, rows, the procedure that inserts them and the statement that updates them.
my @DECODED = (
	[ 'in one statement', 10_000_000, 'load_tiny', 'UPDATE tiny SET n = -n' ],
	[ 'with a savepoint each', 50_000, 'load_wide', 'CALL update_wide_in_savepoints()' ]);
my @DECODING_MEMORY = qw(4MB 64MB);

# Page images are the same in every mode, and would hide the differences.
sub start
{
	my ($name) = @_;
	my $server = Bench::Server->new(
		@{ $SETUPS{$name} },
		fsync => 'off',
		full_page_writes => 'off',
		max_prepared_transactions => 1)->load(1);

	$server->sql(read_file('bench/workloads/published-schema.sql'));
	$server->sql(q{SELECT pg_create_logical_replication_slot('consumer', 'pgoutput')})
	  if $name ne 'Stock replica';
	return $server;
}

sub spared_rows { return $_[0]->sql('SELECT spared_rows FROM logical_toggle_stats') }

sub wal
{
	my %servers = map { $_ => start($_) } @SERVERS;
	my @rows;

	for my $load (@WAL_LOADS)
	{
		my ($title, $workload, $transactions) = @$load;
		my $spared_before = spared_rows($servers{'Setting on'});
		my %rounds =
		  alternate(3, \@SERVERS, sub { bytes_per_transaction($servers{ $_[0] }, $workload, $transactions) });
		my $spared = (spared_rows($servers{'Setting on'}) - $spared_before) / @{ $rounds{'Setting on'} };
		my @bytes = map { median(@{ $rounds{$_} }) } @SERVERS;
		my ($replica, $logical, $off, $on) = @bytes;

		push @rows,
		  [
			$title,
			(map { thousands($_) } @bytes),
			(map { sprintf '%.3f', $_ } $off / $logical, $on / $replica, $on / $logical),
			sprintf('%.1f', $spared / $transactions)
		  ];
	}
	table('WAL bytes per transaction with `published_only`',
		[ 'Workload', @SERVERS, 'Off / logical', 'On / replica', 'On / logical', 'Rows spared' ], @rows);
	Bench::Server::remove_all();
	return;
}

sub instructions
{
	my %counts = map { $_ => { count_and_remove(start($_), @COUNTED) } } @SERVERS;
	my @rows;

	for my $workload (@COUNTED)
	{
		my ($replica, $logical, @ours) = map { $counts{$_}{$workload} } @SERVERS;

		push @rows,
		  [
			$workload,
			(map { thousands($_) } $replica, $logical, @ours),
			map { sprintf '%+.2f%%', 100 * ($_ / $logical - 1) } @ours
		  ];
	}
	table('Instructions per transaction with `published_only`',
		[ 'Workload', @SERVERS, 'Off over logical', 'On over logical' ], @rows);
	return;
}

# One session updates each of 3,000 unpublished tables in turn.
sub instructions_among_publications
{
	my @rows;

	for my $publications (10, 1000)
	{
		my %count;

		for my $name ('Setting off', 'Setting on')
		{
			my $server = start($name);

			$server->sql("CALL make_busy_tables(3000, $publications - 1)");
			(undef, $count{$name}) = count_and_remove($server, 'many-tables');
		}
		push @rows,
		  [ map { thousands($_) } $publications, @count{ 'Setting off', 'Setting on' }, $count{'Setting on'} - $count{'Setting off'} ];
	}
	table('Instructions per update among 3,000 tables', [ 'Publications', 'Setting off', 'Setting on', 'Added' ], @rows);
	return;
}

# Returns the rows that the server spared, and the peak of pgoutput at each
# logical_decoding_work_mem.
sub decode_updates
{
	my ($name, $rows, $procedure, $update) = @_;
	my ($mode, @settings) = @{ $SETUPS{$name} };
	my $reader = Bench::Reader->new('pgoutput', [ proto_version => 1, publication_names => 'one_table' ]);
	my $server = Bench::Reader::start_server($mode, [$reader], @settings);

	$server->sql('DROP PUBLICATION everything; CREATE PUBLICATION one_table FOR TABLE narrow');
	$server->sql("ALTER TABLE wide SET (fillfactor = 50); CALL $procedure($rows)");
	Bench::Reader::load([$reader], $update);

	my @results = (
		$mode eq 'on' ? spared_rows($server) : 0,
		map { sprintf '%.1f', $reader->peak_mb(logical_decoding_work_mem => $_) } @DECODING_MEMORY);
	Bench::Server::remove_all();
	return @results;
}

sub memory
{
	my @rows;

	for my $load (@DECODED)
	{
		my ($title, $size, @how) = @$load;

		for my $name ('Stock logical', 'Setting on')
		{
			my ($spared, @peaks) = decode_updates($name, scaled($size), @how);

			push @rows, [ thousands(scaled($size)) . " $title", $name, thousands($spared), @peaks ];
		}
	}
	table('Peak resident memory of `pgoutput` on updates of an unpublished table, in MB',
		[ 'Rows', 'Server', 'Rows spared', map { "`logical_decoding_work_mem` $_" } @DECODING_MEMORY ], @rows);
	return;
}

sub run
{
	wal();
	instructions();
	instructions_among_publications();
	memory();
	return;
}

1;
