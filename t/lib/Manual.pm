# The statements that the manual gives, for tests to run.
package Manual;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter 'import';
use PostgreSQL::Test::Utils qw(slurp_file);

our @EXPORT_OK = qw(blocks);

# The fenced blocks between a heading of docs/PAGE.md and the next, in order.
# The caller says how many it runs, so that none goes untested.
sub blocks
{
	my ($page, $heading, $count) = @_;
	my ($section) = slurp_file("docs/$page.md") =~ /^\#+ \Q$heading\E\n(.*?)(?=^\#+ |\z)/ms
	  or croak "$page.md has no heading \"$heading\"";
	my @blocks;

	while ($section =~ /^( *)```\w+\n(.*?)^\1```$/msg)
	{
		my ($indent, $block) = ($1, $2);

		push @blocks, $block =~ s/^$indent//mgr;
	}
	croak "\"$heading\" has @{[ scalar @blocks ]} blocks, not $count" if @blocks != $count;
	return @blocks;
}

1;
