# Two servers with a database "app", and the steps that the runbooks for
# migrations share.
package Migration;

use strict;
use warnings FATAL => 'all';

use Carp;
use IPC::Run;
use Manual qw(blocks);
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;
use ToggleNode;

# Returns the migration, its source, and its target, which is a stock server.
sub create
{
	my ($class) = @_;
	my $source = ToggleNode->primary('source');
	my $target = ToggleNode->new('target')->init(
		conf => "shared_preload_libraries = ''
wal_retrieve_retry_interval = 50ms
wal_writer_delay = 10ms");
	my $self = bless { source => $source, target => $target, folder => $target->basedir }, $class;

	$target->start;
	$_->sql('CREATE DATABASE app') for $source, $target;
	(my $checksums, $self->{compare}) = blocks('runbooks', 'Comparing the data', 2);
	append_to_file("$self->{folder}/checksums.sql", $checksums);
	return ($self, $source, $target);
}

sub uri { return "postgresql:///app?host=@{[ $_[0]->host ]}&port=@{[ $_[0]->port ]}"; }

# Start shell commands, whose output goes to the reference.  They get a process
# group of their own, because pgcopydb signals its whole group when it fails.
sub start
{
	my ($self, $commands, $output) = @_;

	local @ENV{qw(SOURCE PGCOPYDB_SOURCE_PGURI)} = (uri($self->{source})) x 2;
	local @ENV{qw(TARGET PGCOPYDB_TARGET_PGURI)} = (uri($self->{target})) x 2;
	local @ENV{qw(TMPDIR XDG_DATA_HOME)} = ($self->{folder}, "$self->{folder}/share");
	return IPC::Run::start(
		[ 'bash', '-c', $commands ], '<', \undef, '>&', $output,
		init => sub { setpgrp; chdir $self->{folder} or croak "chdir: $!" },
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
}

# Returns whether the commands succeeded, and their output.
sub shell
{
	my ($self, $commands) = @_;
	my $output = '';
	my $succeeded = $self->start($commands, \$output)->finish;

	print "$commands\n$output";
	return ($succeeded, $output);
}

sub succeeds
{
	my ($self, $commands, $name) = @_;
	my ($succeeded, $output) = $self->shell($commands);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($succeeded, $name) || diag $output;
}

sub copy_the_rest { return (blocks('runbooks', 'Copying what decoding leaves out', 1))[0]; }

# A test that the rest is not copied after these shell commands.
sub refuses
{
	my ($self, $mistake, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like(($self->shell("$mistake\n" . $self->copy_the_rest))[1], qr/not the target/, $name);
}

# "same", or the names that differ, or else the error.  Any commands that are
# given run first.
sub compare
{
	my ($self, @before) = @_;
	my ($succeeded, $output) = $self->shell(join "\n", @before, $self->{compare});

	return 'same' if $succeeded && $output eq "The data is the same.\n";
	return join(', ', $output =~ /^< (.*?)\|/mg) || $output;
}

1;
