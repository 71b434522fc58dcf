# Two clusters, and logical_toggle_upgrade between them.  The old one is of the
# installation in OLD_INSTALL, or else of this one.
package UpgradePair;

use strict;
use warnings FATAL => 'all';

use Carp;
use Fcntl qw(F_SETFL F_SETPIPE_SZ O_DIRECT);
use IO::Select;
use IPC::Run;
use POSIX ();
use Test::More;
use UpgradeNode;

# Takes the parameters of ToggleNode::init, for both.  Neither is started.
sub create
{
	my ($class, %params) = @_;
	my $old = UpgradeNode->new('old', install_path => $ENV{OLD_INSTALL});

	plan skip_all => 'upgrades start from 15 to 18, so set UPGRADE_FROM' if $old->major > 18;
	$old->init(%params);

	# On the same port, consumers find the new cluster by themselves.
	my $new = UpgradeNode->new('new', port => $old->port)->init(%params);
	my $sockets = $new->host . '/our söckets';

	note 'upgrading from ', $old->major, ' to ', $new->major;
	mkdir $sockets or croak "mkdir: $!";
	return (
		bless({
				old => $old,
				new => $new,
				options => {
					'-b' => $old->bindir,
					'-B' => $new->bindir,
					'-d' => $old->data_dir,
					'-D' => $new->data_dir,
					'-s' => $sockets
				}
			},
			$class),
		$old, $new);
}

sub options { return %{ $_[0]->{options} }; }

sub set_option { return $_[0]->{options}{ $_[1] } = $_[2]; }

sub command
{
	my ($self, $command, @more) = @_;

	return [ 'logical_toggle_upgrade', $command, $self->options, @more ];
}

# pg_upgrade leaves its scripts in the current directory.
sub enter_directory { return chdir($_[0]->{new}->basedir) || croak "chdir: $!"; }

# Returns the exit status and all output.
sub execute
{
	my ($self, $command) = @_;
	my $output = '';

	note "running @$command";
	IPC::Run::run(
		$command, '<', \undef, '>&', \$output,
		init => sub { $self->enter_directory },
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	print $output;
	return ($? & 127 ? -1 : $? >> 8, $output);
}

sub ends_with
{
	my ($self, $expected, $command, $pattern, $name) = @_;
	my ($status, $output) = $self->execute($command);

	local $Test::Builder::Level = $Test::Builder::Level + 2;
	ok($status == $expected && $output =~ $pattern, $name)
	  or diag "exit status $status, expected $expected and $pattern in:\n$output";
	return $output;
}

# Tests, which take arguments, a pattern and a name, and return the output.
sub succeeds
{
	my ($self, $arguments, @rest) = @_;

	return $self->ends_with(0, $self->command(@$arguments), @rest);
}

sub fails
{
	my ($self, $arguments, @rest) = @_;

	return $self->ends_with(1, $self->command(@$arguments), @rest);
}

sub pg_upgrade
{
	my ($self, @more) = @_;

	return $self->ends_with(0, [ 'pg_upgrade', '--no-sync', $self->options, @more ],
		qr/Upgrade Complete/, 'pg_upgrade succeeds');
}

# A test that a server turns "pg_upgrade --link" away, with the old cluster whole.
sub stops_pg_upgrade
{
	my ($self, $pattern, $name) = @_;
	my ($status) = $self->execute([ qw(pg_upgrade --no-sync --link), $self->options ]);
	my (undef, $log) = $self->execute([ 'find', $self->{new}->data_dir, qw(-name pg_upgrade_server.log -exec cat {} +) ]);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($status == 1 && $log =~ $pattern && -e $self->{old}->path('global/pg_control'), $name);
}

# The text of a saved file, with its checksum put right.
sub with_checksum
{
	my ($text) = @_;
	my $body = $text =~ s/^checksum .*\n//mr;
	my $crc = 0xFFFFFFFF;

	for my $byte (unpack 'C*', $body)
	{
		$crc ^= $byte;
		$crc = $crc >> 1 ^ ($crc & 1 ? 0x82F63B78 : 0) for 1 .. 8;
	}
	return sprintf "%schecksum %08X\n", $body, $crc ^ 0xFFFFFFFF;
}

# Turn a save into what release 1.1 would have written.
sub rewrite_as_release_1_1
{
	my ($self) = @_;

	for my $role (qw(old new))
	{
		my $name = "logical_toggle_upgrade.$role";
		my @lines = $self->{$role}->replace_file($name, undef) =~ /^(?:cluster|slot|request) .*\n/mg;

		$self->{$role}->replace_file($name, with_checksum(join '', "logical_toggle_upgrade 1\n", @lines));
	}
	return;
}

# Returns a function that takes both stopped clusters back to what they are now.
sub snapshot
{
	my ($self) = @_;
	my @resets = map { $self->{$_}->snapshot } qw(old new);

	return sub { $_->() for @resets };
}

# Start a command, and hold it once it has reported a step and done it.  Its
# output goes to a pipe with room for one write, so it blocks when it comes to
# report the next.  Returns its PID, which is also that of its process group,
# and the pipe.
sub hold
{
	my ($self, $pattern, $command) = @_;
	my $output = '';

	pipe my $reader, my $writer or croak "pipe: $!";
	fcntl $writer, F_SETPIPE_SZ, 1 or croak "fcntl: $!";
	fcntl $writer, F_SETFL, O_DIRECT or croak "fcntl: $!";

	my $pid = fork // croak "fork: $!";
	if ($pid == 0)
	{
		setpgrp;
		$self->enter_directory;
		POSIX::dup2(fileno $writer, $_) for 1, 2;
		exec @$command or POSIX::_exit(127);
	}
	close $writer;

	until ($output =~ $pattern)
	{
		sysread $reader, $output, 65536, length $output
		  or croak "the program ended before $pattern:\n$output";
	}
	IO::Select->new($reader)->can_read;
	print $output;
	return ($pid, $reader);
}

# The same for the program, which reports its steps if it is verbose.
sub hold_after
{
	my ($self, $pattern, $command, @more) = @_;

	return $self->hold($pattern, $self->command($command, '--verbose', @more));
}

# Kill the program there, and pg_upgrade too.  Any server lives on.
sub kill_after
{
	my ($self, @arguments) = @_;
	my ($pid, $pipe) = $self->hold_after(@arguments);

	kill KILL => -$pid;
	waitpid $pid, 0;
	croak "the program ended with status $?" if $? != POSIX::SIGKILL;

	# This ends once the whole group has gone.
	1 while <$pipe>;
	return;
}

1;
