# One of the two clusters of an upgrade.
package UpgradeNode;

use strict;
use warnings FATAL => 'all';

use parent 'ToggleNode';
use Carp;
use File::Path qw(remove_tree);
use IPC::Run;
use PostgreSQL::Test::Utils qw(append_to_file run_command run_log slurp_file system_or_bail);
use Test::More;

my @nodes;

# The program may leave a server running that Cluster.pm knows nothing of.
END
{
	local $? = 0;
	$_->teardown_node for @nodes;
	run_log([ 'pg_ctl', 'stop', '-m', 'immediate', '-D', $_->data_dir ])
	  for grep { $_->is_running } @nodes;
}

# pg_upgrade wants checksums to match, and the default depends on the major.
# Small WAL segments make a snapshot quick.
sub init
{
	my ($self, %params) = @_;

	push @nodes, $self;
	$self->SUPER::init(%params,
		extra => [ qw(--data-checksums --encoding=UTF8 --no-locale --wal-segsize=1), @{ $params{extra} // [] } ],
		conf => "autovacuum = off\n" . ($params{conf} // ''));

	# The Cluster.pm of 19 sets this whatever the server's version.
	$self->adjust_conf('postgresql.conf', autovacuum_worker_slots => undef);
	return $self;
}

# Every command that names it has to quote it.
sub data_dir { return $_[0]->basedir . "/it's the dàta; & more"; }

sub path { return $_[0]->data_dir . "/$_[1]"; }

sub bindir { return $_[0]->{bindir} //= $_[0]->config_data('--bindir'); }

sub control
{
	my ($self, $field) = @_;
	my ($output) = run_command([ $self->bindir . '/pg_controldata', $self->data_dir ]);

	return $output =~ /\Q$field\E:\s+(.*)/ ? $1 : croak "no $field in:\n$output";
}

sub is_running { return -e $_[0]->path('postmaster.pid'); }

# The names of the files that the program has left here.
sub leftovers
{
	my ($self) = @_;

	opendir my $directory, $self->data_dir or croak "opendir: $!";
	return join ' ', sort map { /^logical_toggle_upgrade\.(.*)/ } readdir $directory;
}

# Writes a file in the data directory, or with undef removes it.  Returns what
# it held.
sub replace_file
{
	my ($self, $name, $text) = @_;
	my $before = -e $self->path($name) ? slurp_file($self->path($name)) : undef;

	unlink $self->path($name);
	append_to_file($self->path($name), $text) if defined $text;
	return $before;
}

# Returns a function that takes this stopped cluster back to what it is now.
sub snapshot
{
	my ($self) = @_;
	my $copy = $self->basedir . '/snapshot' . ++$self->{snapshots};

	system_or_bail('cp', '-a', $self->data_dir, $copy);
	return sub {
		remove_tree($self->data_dir);
		system_or_bail('cp', '-a', $copy, $self->data_dir);
	};
}

# Run SQL in single-user mode.  Returns the messages.
sub run_alone
{
	my ($self, $sql) = @_;

	IPC::Run::run([ $self->bindir . '/postgres', '--single', '-D', $self->data_dir, 'postgres' ],
		\$sql, \my $output, \my $messages);
	return $messages;
}

# A test that the fence turns a start away.
sub is_fenced
{
	my ($self, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like($self->run_alone(''), qr/cannot start the server \w+ logical_toggle_upgrade/, $name);
}

# Start as pg_upgrade does.  Returns a function that stops the server.
sub start_for_upgrade
{
	my ($self) = @_;
	my @pg_ctl = ($self->bindir . '/pg_ctl', '-D', $self->data_dir, '-l', $self->logfile);

	system_or_bail(@pg_ctl, '-o', '-b', 'start');
	return sub { system_or_bail(@pg_ctl, 'stop') };
}

# Start with the last command line.  Returns a function that stops the server.
sub repeat_last_start
{
	my ($self) = @_;
	my @pg_ctl = ($self->bindir . '/pg_ctl', '-D', $self->data_dir, '-l', $self->logfile);

	system_or_bail(@pg_ctl, 'restart');
	return sub { system_or_bail(@pg_ctl, 'stop') };
}

# The messages of SQL, run in whichever server is up in the data directory.
sub attempt
{
	my ($self, $sql) = @_;
	my ($port, $host) = (split /\n/, slurp_file($self->path('postmaster.pid')))[ 3, 4 ];

	return (run_command([ 'psql', '-X', '-h', $host, '-p', $port, '-c', $sql, 'postgres' ]))[1];
}

# The new major may be an older minor release, which rejects the column options
# that the latest ones record.
sub create_table
{
	my ($self, $database) = @_;

	$self->safe_psql(
		$database // 'postgres', q{CREATE TABLE t (id serial PRIMARY KEY);
		UPDATE pg_attribute SET attoptions = NULL WHERE attrelid = 't'::regclass});
	return;
}

1;
