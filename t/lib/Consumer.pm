# A client of pgoutput that reads only when told to, and sees keepalives.
package Consumer;

use strict;
use warnings FATAL => 'all';

use parent 'WireClient';

# Takes a slot, "streaming", and settings for the connection.  The publication
# is "p".
sub start
{
	my ($class, $node, $slot, %settings) = @_;
	my $protocol = delete $settings{streaming} ? "'2', streaming 'on'" : "'1'";
	my $self = $class->new($node, database => 'postgres', replication => 'database', %settings);

	$self->{node} = $node;
	$self->{pid} = $self->sql('SELECT pg_backend_pid()');
	$self->put(
		Q => "START_REPLICATION SLOT $slot LOGICAL 0/0"
		  . " (proto_version $protocol, publication_names 'p', messages 'on')\0");
	$self->get;
	return $self;
}

sub pid { return $_[0]->{pid}; }

sub wait_for_event
{
	my ($self, $event) = @_;

	$self->{node}->wait_until(
		"SELECT lower(wait_event) = lower('$event') FROM pg_stat_activity WHERE pid = $self->{pid}");
	return;
}

# Confirm a position, and perhaps ask for a keepalive.
sub confirm
{
	my ($self, $lsn, $ask) = @_;

	$self->put(d => pack 'a Q>4 C', 'r', ($lsn) x 3, 0, $ask // 0);
	return;
}

# Returns a type and an LSN.  The type is pgoutput's, or "k" for a keepalive.
# At the end it is the error, or "end".  Notes the first column of each insert.
sub next_message
{
	my ($self) = @_;
	my ($type, $body) = $self->get;

	return 'end' if !$type || $type eq 'C';
	return $self->next_message if $type eq 'c';
	return WireClient::error_in($body) if $type eq 'E';
	return unpack 'a Q>', $body if $body =~ /^k/;

	my ($lsn, $kind) = unpack 'x Q> x16 a', $body;

	$self->{in_block} = $kind eq 'S' if $kind =~ /[SE]/;
	push @{ $self->{ids} }, unpack $self->{in_block} ? 'x38 N/a' : 'x34 N/a', $body if $kind eq 'I';
	return ($kind, $lsn);
}

# Read up to a message of this type, or to the end.  Returns the last one read.
sub read_to
{
	my ($self, $wanted) = @_;
	my @message;

	do { @message = $self->next_message } until $message[0] eq $wanted || length $message[0] > 1;
	return wantarray ? @message : $message[0];
}

# The inserts since the last call, with each ascending run as in "1-500".
sub rows
{
	my ($self) = @_;
	my @runs;

	for my $id (@{ delete $self->{ids} // [] })
	{
		if (@runs && $runs[-1][1] == $id - 1) { $runs[-1][1] = $id; }
		else { push @runs, [ $id, $id ]; }
	}
	return join ' ', map { $_->[0] == $_->[1] ? $_->[0] : "$_->[0]-$_->[1]" } @runs;
}

1;
