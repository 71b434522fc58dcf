# The memory that the output plugin needs, and what it does at its limit.
package Bench::DecodeMemory;

use strict;
use warnings FATAL => 'all';

use List::Util qw(pairkeys pairs pairvalues);

use Bench::Reader;
use Bench::Rounds qw(scaled table thousands);

# The title, the procedure that writes it and the size of each load.
my @LOADS = (
	[ 'rows in a transaction', 'load_tiny', 1_000_000 ],
	[ 'rows in a transaction', 'load_tiny', 10_000_000 ],
	[ 'tables come and go', 'load_tables', 10_000 ],
	[ 'tables come and go', 'load_tables', 100_000 ]);

# A reader for each format, all of one slot.
sub formats
{
	my $text = Bench::Reader->new('logical_toggle', []);

	return (
		'Text' => $text,
		'Format 1 in chunks' => $text->with('format-version' => 1, 'write-in-chunks' => 'on'),
		'Format 2' => $text->with('format-version' => 2));
}

sub peaks
{
	my @columns = ('Nothing' => Bench::Reader->noop, formats());
	my @rows;

	push @columns, 'Format 2, all filtered out' => { @columns }->{'Format 2'}->with('filter-tables' => '*.*');
	my @readers = pairvalues @columns;

	# The server's own buffers for changes and results would hide the plugin's.
	Bench::Reader::start_server(logical => \@readers, work_mem => '1MB', logical_decoding_work_mem => '4MB');

	for my $load (@LOADS)
	{
		my ($title, $procedure, $size) = (@$load[ 0, 1 ], scaled($load->[2]));

		Bench::Reader::load(\@readers, "CALL $procedure($size)");
		push @rows, [ thousands($size) . " $title", map { sprintf '%.1f', $_->peak_mb } @readers ];
	}
	table('Peak resident memory of a session that decodes, in MB', [ 'Load', pairkeys @columns ], @rows);
	return;
}

# Each format must refuse the row by its table's name, and a filter must get
# the reader past it.
sub limit
{
	my @formats = formats();
	my @readers = pairvalues @formats;
	my @rows;

	Bench::Reader::start_server(logical => \@readers, work_mem => '2GB', logical_decoding_work_mem => '2GB');

	# The value fits in 1 GB, but not once it is escaped.
	Bench::Reader::load(\@readers, q{INSERT INTO wide VALUES (0, repeat(repeat('''"', 1000), 360000))});

	for my $format (pairs @formats)
	{
		my ($name, $reader) = @$format;

		die "$name did not refuse the row.\n" if eval { $reader->sql($reader->call('peek')); 1 };
		my ($error) = $@ =~ /^ERROR: +(.*\btable public\.wide\b.*)/m or die $@;

		$reader->sql($reader->with('filter-tables' => 'public.wide')->call('peek'));
		push @rows, [ $name, $error ];
	}
	table('A row of more than 1 GB', [ 'Format', 'Error' ], @rows);
	return;
}

1;
