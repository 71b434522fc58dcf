# Taking measurements in alternating rounds, and reporting them.
package Bench::Rounds;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use List::Util qw(shuffle);
use POSIX qw(ceil);
use Time::HiRes qw(time);

our @EXPORT_OK = qw(alternate median milliseconds ratio_cells scaled shuffled table thousands);

# Calls $measure with each name in each round, starting one name later every
# time.  Returns a hash of the results of each name.
sub alternate
{
	my ($rounds, $names, $measure) = @_;
	my @order = @$names;
	my %results;

	for (1 .. $ENV{BENCH_ROUNDS} // $rounds)
	{
		push @{ $results{$_} }, $measure->($_) for @order;
		push @order, shift @order;
	}
	return %results;
}

# The same in a random order, so that no name always follows the same other.
sub shuffled
{
	my ($rounds, $names, $measure) = @_;
	my %results;

	for (1 .. $ENV{BENCH_ROUNDS} // $rounds)
	{
		push @{ $results{$_} }, $measure->($_) for shuffle @$names;
	}
	return %results;
}

# The size of a load, after BENCH_SCALE.
sub scaled
{
	my ($size) = @_;

	return ceil($size * ($ENV{BENCH_SCALE} // 1));
}

sub milliseconds
{
	my ($action) = @_;
	my $start = time;

	$action->();
	return 1000 * (time - $start);
}

sub median
{
	my @sorted = sort { $a <=> $b } @_;

	return ($sorted[ $#sorted / 2 ] + $sorted[ @sorted / 2 ]) / 2;
}

# The 95% confidence interval of the median, from the ranks alone.
sub median_interval
{
	my @sorted = sort { $a <=> $b } @_;
	my $outside = int((@sorted - 1 - 1.96 * sqrt @sorted) / 2);

	$outside = 0 if $outside < 0;
	return @sorted[ $outside, $#sorted - $outside ];
}

# Divides each round's result by the baseline's in the same round.  Returns the
# median of those ratios and its interval, as two cells of a table.
sub ratio_cells
{
	my ($results, $baseline) = @_;
	my @ratios = map { $results->[$_] / $baseline->[$_] } keys @$results;

	return (sprintf('%.3f', median(@ratios)), sprintf('%.3f to %.3f', median_interval(@ratios)));
}

sub thousands
{
	my ($number) = @_;

	return sprintf('%.0f', $number) =~ s/(?<=\d)(?=(?:\d{3})+$)/,/gr;
}

# Prints a Markdown table.
sub table
{
	my ($title, $header, @rows) = @_;

	print "\n### $title\n\n";
	print '| ', join(' | ', @$_), " |\n" for $header, [ ('---') x @$header ], @rows;
	return;
}

1;
