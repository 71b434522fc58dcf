# A session that stays open, and can leave a statement running.
package ToggleSession;

use strict;
use warnings FATAL => 'all';

use Carp;

# Takes "database", "user", and the parameters of background_psql.
sub new
{
	my ($class, $node, %params) = @_;
	my $self = bless { node => $node }, $class;
	my $database = delete $params{database} // 'postgres';
	my @user = $params{user} ? ('-U', delete $params{user}) : ();

	$self->{psql} = $node->background_psql(
		$database,
		on_error_stop => 0,
		extra_params => [ '-v', 'VERBOSITY=verbose', @user ],
		%params);
	$self->{pid} = $self->sql('SELECT pg_backend_pid()');
	return $self;
}

sub pid { return $_[0]->{pid}; }

# Send SQL without waiting for it.  It must end in a semicolon.
sub start
{
	my ($self, $sql) = @_;

	$self->{psql}->query_until(qr/started\n/, "\\echo started\n$sql\n");
	return $self;
}

sub wait_for_event
{
	my ($self, $event) = @_;

	$self->{node}->wait_until(
		"SELECT wait_event = '$event' FROM pg_stat_activity WHERE pid = $self->{pid}"
	);
	return $self;
}

# Run SQL, or wait for what was started.  Returns output and messages.
sub attempt
{
	my ($self, $sql) = @_;
	my $output = $self->{psql}->query($sql // '');
	my $messages = $self->{psql}->{stderr};

	$self->{psql}->{stderr} = '';
	return ($output, $messages);
}

sub sql
{
	my ($self, $sql) = @_;
	my ($output, $messages) = $self->attempt($sql);

	croak $messages if $messages =~ /ERROR|FATAL/;
	return $output;
}

sub error
{
	my ($self, $sql) = @_;

	return ($self->attempt($sql))[1];
}

sub finish { return $_[0]->sql; }

# Also works if the server has ended the session.
sub DESTROY
{
	my ($self) = @_;

	local ($?, $@) = (0, '');
	$self->{psql}->{run}->kill_kill(grace => 1) if $self->{psql}->{run};
	return;
}

1;
