# A psql session that stays open between statements.
package Bench::Session;

use strict;
use warnings FATAL => 'all';

use IPC::Open2;

sub new
{
	my ($class, $conninfo) = @_;
	my $pid = open2(my $out, my $in, qw(psql -XAtq -v ON_ERROR_STOP=1), $conninfo);

	return bless { pid => $pid, in => $in, out => $out }, $class;
}

# Does not wait for the statement to end.
sub begin_query
{
	my ($self, $sql) = @_;

	print { $self->{in} } "$sql;\n\\echo DONE\n";
	return;
}

sub query
{
	my ($self, $sql) = @_;
	my @rows;

	$self->begin_query($sql);
	while (defined(my $row = readline $self->{out}))
	{
		chomp $row;
		return join "\n", @rows if $row eq 'DONE';
		push @rows, $row;
	}
	die "This statement failed: $sql\n";
}

# The most memory that the backend has had resident so far, in MB.
sub peak_mb
{
	my ($self) = @_;
	my ($kb) = $self->query(q{SELECT pg_read_file('/proc/self/status')}) =~ /^VmHWM:\s*(\d+)/m;

	return $kb / 1024;
}

sub DESTROY
{
	my ($self) = @_;

	local $? = 0;
	kill TERM => $self->{pid};
	waitpid $self->{pid}, 0;
	return;
}

1;
