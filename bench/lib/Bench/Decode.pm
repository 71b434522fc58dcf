# The speed of the output plugin, beside its peers and an earlier build.
package Bench::Decode;

use strict;
use warnings FATAL => 'all';

use List::Util qw(pairkeys pairs product);

use Bench::Reader;
use Bench::Rounds qw(alternate median ratio_cells scaled table thousands);
use Bench::Server qw(build_baseline capture);

my $ROUNDS = 15;

# The title, the procedure that writes it and the rows of each load.
my @LOADS = (
	[ 'Narrow', 'load_narrow', 50_000 ],
	[ 'Mixed', 'load_mixed', 20_000 ],
	[ 'Wide', 'load_wide', 10_000 ],
	[ 'One-row', 'load_one_row', 10_000 ]);
my @BULK = qw(Narrow Mixed Wide);
my $MEAN = 'Geometric mean of these';
my $STREAMED = 'Mixed, through `pg_recvlogical`';

# Each reader is compared with the one after it.
my @COMPARISONS = (
	'Text' => '`test_decoding`',
	'Text' => 'Text, baseline',
	'As `test_decoding`' => '`test_decoding`',
	'Format 1' => 'wal2json, format 1',
	'Format 1' => 'Padding, format 1',
	'As wal2json, format 1' => 'wal2json, format 1',
	'Padding, format 1' => 'wal2json, format 1',
	'Format 2' => 'wal2json, format 2',
	'Format 2' => 'Padding, format 2',
	'Format 2' => 'Format 2, baseline',
	'As wal2json, format 2' => 'wal2json, format 2',
	'Padding, format 2' => 'wal2json, format 2');

# Readers that are compared stand close together, since they take their turns
# in this order and a machine's speed drifts.
sub readers
{
	my $as = capture(qw(pg_config --pkglibdir)) . '/logical_toggle_as';
	my $baseline = $ENV{BENCH_BASELINE} && build_baseline();
	my ($format1, $format2) = map { [ 'format-version' => $_ ] } 1, 2;
	my $reader = sub { Bench::Reader->new(@_) };

	return (
		$baseline ? ('Text, baseline' => $reader->('logical_toggle', [], $baseline)) : (),
		'Text' => $reader->('logical_toggle', []),
		'`test_decoding`' => $reader->('test_decoding', []),
		'As `test_decoding`' => $reader->('test_decoding', [], "$as/test_decoding"),
		'Padding, format 1' => Bench::Reader->noop,
		'Format 1' => $reader->('logical_toggle', $format1),
		'wal2json, format 1' => $reader->('wal2json', $format1),
		'As wal2json, format 1' => $reader->('wal2json', $format1, "$as/wal2json"),
		'Padding, format 2' => Bench::Reader->noop,
		$baseline ? ('Format 2, baseline' => $reader->('logical_toggle', $format2, $baseline)) : (),
		'Format 2' => $reader->('logical_toggle', $format2),
		'wal2json, format 2' => $reader->('wal2json', $format2),
		'As wal2json, format 2' => $reader->('wal2json', $format2, "$as/wal2json"),
		'`pgoutput`' => $reader->('pgoutput', [ proto_version => 1, publication_names => 'everything' ]),
		'Nothing' => Bench::Reader->noop);
}

sub is_installed
{
	my ($name, $reader) = @_;

	return 1 if -e $reader->library;
	print "\nLeft out, as its library is not installed: $name.\n";
	return 0;
}

# Returns the readers, with each padding set to send as many bytes for a row as
# its format does on this load.
sub match_padding
{
	my ($rows, %readers) = @_;
	my $bytes_per_row = sub { int($_[0]->sql($_[0]->call('peek_bytes')) / $rows) };
	my $format1 = $bytes_per_row->($readers{'Format 1'});
	my $format2 = $bytes_per_row->($readers{'Format 2'}->with('include-transaction' => 'off'));

	return (
		%readers,
		'Padding, format 1' => $readers{'Padding, format 1'}->with('by-transaction' => $format1),
		'Padding, format 2' => $readers{'Padding, format 2'}->with('by-row' => $format2));
}

# Adds a load whose time in each round is the geometric mean of the bulk loads'
# times.  Its ratios then get their interval as any other load's do.
sub add_mean
{
	my ($times, $names) = @_;

	for my $name (@$names)
	{
		for my $round (keys @{ $times->{ $BULK[0] }{$name} })
		{
			$times->{$MEAN}{$name}[$round] = product(map { $times->{$_}{$name}[$round] } @BULK)**(1 / @BULK);
		}
	}
	return;
}

# $times has the rounds' times by load, and then by reader.
sub report
{
	my ($title, $times, $names) = @_;
	my @loads = (@BULK, $MEAN, grep { $times->{$_} } 'One-row', $STREAMED);
	my %is_measured = map { $_ => 1 } @$names;
	my (@medians, @factors);

	add_mean($times, $names);
	for my $name (@$names)
	{
		push @medians, [ $name, map { sprintf '%.1f', median(@{ $times->{$_}{$name} }) } @loads ];
	}
	for my $pair (grep { $is_measured{ $_->key } && $is_measured{ $_->value } } pairs @COMPARISONS)
	{
		my ($name, $other) = @$pair;

		push @factors,
		  [ $name, $other, map { sprintf '%s (%s)', ratio_cells(@{ $times->{$_} }{ $other, $name }) } @loads ];
	}
	table("$title, in ms", [ 'Reader', @loads ], @medians);
	table("$title: times as fast, with the 95% interval", [ 'Reader', 'Against', @loads ], @factors);
	return;
}

# Two things that a reader pays for besides its rows: a long filter at each
# call, and the invalidations of tables that it does not read.
sub run_overheads
{
	my (%readers) = @_;
	my @names = map { ("Format $_", "wal2json, format $_", "As wal2json, format $_") } 1, 2;

	return if grep { !$readers{$_} } @names;

	my @readers = @readers{@names};
	my $transactions = scaled(5000);

	Bench::Reader::load(\@readers, "CALL load_beside_truncate($transactions)");
	my %peeks = alternate($ROUNDS, \@names, sub { ($readers{ $_[0] }->time_peeks)[0] });

	my $list = $readers[0]->sql('SELECT create_listed(1000)');

	Bench::Reader::load(\@readers, 'SELECT');
	my %polls =
	  alternate($ROUNDS, \@names, sub { [ $readers{ $_[0] }->with('add-tables' => $list)->cpu_of_polls(100) ] });
	my %first = map { $_ => [ map { $_->[0] } @{ $polls{$_} } ] } @names;
	my %later = map { $_ => [ map { $_->[1] } @{ $polls{$_} } ] } @names;

	my $peer = sub { 'wal2json, format ' . substr $_[0], -1 };
	my $cells = sub { sprintf '%s (%s)', ratio_cells(@_) };

	table(
		thousands($transactions) . ' transactions of a 61-column row and a TRUNCATE of a temporary table',
		[ 'Reader', 'ms', 'Times as fast as wal2json' ],
		map { [ $_, sprintf('%.1f', median(@{ $peeks{$_} })), $cells->(@peeks{ $peer->($_), $_ }) ] } @names);
	table(
		'CPU of an empty poll with 1,000 tables in `add-tables`',
		[ 'Reader', 'ms', "Times wal2json's", "A session's first, in ms", "Times wal2json's" ],
		map {
			[
				$_,
				sprintf('%.3f', median(@{ $later{$_} })), $cells->(@later{ $_, $peer->($_) }),
				sprintf('%.3f', median(@{ $first{$_} })), $cells->(@first{ $_, $peer->($_) })
			]
		} @names);
	return;
}

sub run
{
	my @installed = map { @$_ } grep { is_installed(@$_) } pairs readers();
	my @names = pairkeys @installed;
	my %readers = @installed;
	my (%first, %second);

	# With this much memory, neither the changes nor the results spill to disk.
	Bench::Reader::start_server(logical => [ values %readers ], work_mem => '2GB', logical_decoding_work_mem => '2GB');

	for my $load (@LOADS)
	{
		my ($title, $procedure, $rows) = (@$load[ 0, 1 ], scaled($load->[2]));

		Bench::Reader::load([ values %readers ], "CALL $procedure($rows)");
		my %matched = match_padding($rows, %readers);
		my %calls = alternate($ROUNDS, \@names, sub { [ $matched{ $_[0] }->time_peeks ] });

		for my $name (@names)
		{
			$first{$title}{$name} = [ map { $_->[0] } @{ $calls{$name} } ];
			$second{$title}{$name} = [ map { $_->[1] } @{ $calls{$name} } ];
		}
		$first{$STREAMED} = { alternate($ROUNDS, \@names, sub { $matched{ $_[0] }->time_stream }) }
		  if $title eq 'Mixed';
	}

	table('Loads', [ 'Load', 'Rows' ], map { [ $_->[0], thousands(scaled($_->[2])) ] } @LOADS);
	print "\nThe baseline is $ENV{BENCH_BASELINE}.\n" if $ENV{BENCH_BASELINE};
	report("A session's first call", \%first, \@names);
	report('Its second call', \%second, \@names);
	run_overheads(%readers);
	return;
}

1;
