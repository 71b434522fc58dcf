# A connection that speaks PostgreSQL's protocol itself.  Unlike psql, it costs
# no fork, and it shows the LSN of each message that a walsender sends.
package WireClient;

use strict;
use warnings FATAL => 'all';

use Carp;
use IO::Select;
use IO::Socket::UNIX;
use PostgreSQL::Test::Utils ();

my $LOST = '08006: the connection was lost';

# Takes the parameters of the startup packet: "database", "replication", and
# any setting.
sub new
{
	my ($class, $node, %params) = @_;
	my $path = $node->host . '/.s.PGSQL.' . $node->port;
	my $socket = IO::Socket::UNIX->new(Peer => $path) or croak "$path: $!";
	my $self = bless { socket => $socket, input => '' }, $class;

	$self->put('', pack 'N (Z*)*', 3 << 16, user => scalar getpwuid($>), %params, '');

	my ($error) = $self->results;

	croak $error if $error;
	return $self;
}

sub put
{
	my ($self, $type, $body) = @_;

	# A lost connection shows at the next read.
	$self->{socket}->send($type . pack('N', 4 + length $body) . $body, MSG_NOSIGNAL);
	return;
}

# Returns false once the server has closed the connection.
sub fill
{
	my ($self) = @_;

	IO::Select->new($self->{socket})->can_read($PostgreSQL::Test::Utils::timeout_default)
	  or croak 'timed out waiting for the server';
	return sysread $self->{socket}, $self->{input}, 1 << 18, length $self->{input};
}

sub has_input
{
	my ($self) = @_;

	return length $self->{input} || IO::Select->new($self->{socket})->can_read(0);
}

# The type and body of the next message, or nothing at the end.
sub get
{
	my ($self) = @_;
	my $input = \$self->{input};
	my $length;

	while (length $$input < 5 || length $$input <= ($length = unpack 'x N', $$input))
	{
		$self->fill or return;
	}
	return unpack 'a x4 a*', substr $$input, 0, 1 + $length, '';
}

sub error_in
{
	my ($body) = @_;
	my %field = $body =~ /(.)([^\0]*)\0/gs;

	return "$field{C}: $field{M}";
}

sub results
{
	my ($self, $copy_data) = @_;
	my ($error, @rows) = ('');

	while (my ($type, $body) = $self->get)
	{
		if ($type eq 'D')
		{
			push @rows, [ unpack 'n/(N/a)', $body ];
		}
		elsif ($type eq 'E')
		{
			$error = error_in($body);
		}
		elsif ($type eq 'G')
		{
			$self->put(d => $copy_data);
			$self->put(c => '');
		}
		elsif ($type eq 'Z')
		{
			return ($error, \@rows);
		}
	}
	return ($LOST, []);
}

# Returns "SQLSTATE: message" or an empty string, and the rows, which must have
# no nulls.  COPY FROM STDIN takes its data from the second argument.
sub attempt
{
	my ($self, $sql, $copy_data) = @_;

	$self->put(Q => "$sql\0");
	return $self->results($copy_data);
}

# The first value of SQL that must succeed.
sub sql
{
	my ($self, $sql, $data) = @_;
	my ($error, $rows) = $self->attempt($sql, $data);

	croak "$error, in: $sql" if $error;
	return @$rows ? $rows->[0][0] : undef;
}

sub is_lost { return $_[0] eq $LOST; }

# Run START_REPLICATION, and pass each message to a function until it returns
# false.  A message is its two LSNs and its data, without the send time.
# Keepalives are left out.  Returns the error, if any.
sub replicate
{
	my ($self, $command, $take) = @_;

	$self->put(Q => "$command\0");
	while (my ($type, $body) = $self->get)
	{
		return error_in($body) if $type eq 'E';
		next unless $type eq 'd' && $body =~ /^w/;
		return '' unless $take->(substr($body, 1, 16) . substr($body, 25));
	}
	return $LOST;
}

# Returns once the server's process has exited, and so holds no lock or slot.
sub disconnect
{
	my ($self) = @_;

	$self->put(X => '');
	$self->{input} = '' while $self->fill;
	return;
}

1;
