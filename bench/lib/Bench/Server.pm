# A throwaway server, in one of the four modes that are compared.
package Bench::Server;

use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path getcwd);
use Exporter 'import';
use File::Path qw(remove_tree);
use File::Temp qw(tempdir);
use IPC::Open3;
use Time::HiRes qw(sleep time);

use Bench::Session;

our @EXPORT_OK = qw(build_baseline capture read_file wait_until write_file);

my $PRELOAD = "shared_preload_libraries = 'logical_toggle'";
my %MODES = (
	replica => { level => 'replica', conf => 'wal_level = replica' },
	logical => { level => 'logical', conf => 'wal_level = logical' },
	off => { level => 'replica', conf => $PRELOAD },
	on => { level => 'logical', conf => $PRELOAD });

my @servers;

# Runs a program and returns what it printed.
sub capture
{
	my @command = @_;
	my $pid = open3(my $in, my $out, undef, @command);

	close $in;
	my $output = join '', readline $out;
	waitpid $pid, 0;
	die "@command failed:\n$output" if $?;
	chomp $output;
	return $output;
}

# A file that is not there reads as empty.
sub read_file
{
	my ($path) = @_;

	open my $file, '<', $path or return '';
	my $text = join '', readline $file;
	close $file;
	return $text;
}

sub write_file
{
	my ($path, @text) = @_;

	open my $file, '>', $path or die "$path: $!\n";
	print $file @text;
	close $file or die "$path: $!\n";
	return;
}

sub wait_until
{
	my ($what, $condition) = @_;
	my $deadline = time + 120;

	until ($condition->())
	{
		die "Timed out waiting until $what.\n" if time > $deadline;
		sleep 0.001;
	}
	return;
}

# bench/run passes the source as a tar file on this descriptor.  Returns the
# folder of the library.
sub build_baseline
{
	return abs_path('baseline') if -d 'baseline';
	capture('sh', '-c', 'mkdir baseline && tar -x -C baseline <&4 && make -s -j"$(nproc)" -C baseline');
	return abs_path('baseline');
}

sub new
{
	my ($class, $mode, %settings) = @_;
	my $dir = tempdir('server.XXXX', DIR => getcwd);
	my $self = bless { mode => $mode, dir => $dir }, $class;

	push @servers, $self;
	capture(qw(initdb --no-sync --no-locale -E UTF8 -A trust -U postgres), $dir);

	# Vacuums and checkpoints would fall into some rounds and not others.
	%settings = (
		listen_addresses => '',
		unix_socket_directories => $dir,
		port => 5432,
		client_min_messages => 'warning',
		autovacuum => 'off',
		checkpoint_timeout => '1h',
		max_wal_size => '8GB',
		%settings);
	write_file("$dir/postgresql.auto.conf", "$MODES{$mode}{conf}\n",
		map { "$_ = '$settings{$_}'\n" } keys %settings);

	$self->pg_ctl('start');

	# In every mode, so that tables get the same OIDs and hash alike.
	$self->sql('CREATE EXTENSION logical_toggle');
	$self->sql('SELECT logical_toggle_enable()') if $mode eq 'on';
	$self->wait_for_level;
	return $self;
}

sub dir { return $_[0]{dir} }
sub log_text { return read_file("$_[0]{dir}/log") }

sub conninfo
{
	my ($self, $database) = @_;

	return "host=$self->{dir} port=5432 user=postgres dbname=" . ($database // 'postgres');
}

sub session
{
	my ($self, $database) = @_;

	return Bench::Session->new($self->conninfo($database));
}

sub pg_ctl_command
{
	my ($self, @arguments) = @_;

	return ('pg_ctl', '-D', $self->{dir}, '-l', "$self->{dir}/log", @arguments);
}

sub pg_ctl
{
	my ($self, @arguments) = @_;

	return capture($self->pg_ctl_command(@arguments));
}

sub sql
{
	my ($self, $sql) = @_;

	return capture(qw(psql -XAtq -c), $sql, $self->conninfo);
}

sub wait_for_level
{
	my ($self) = @_;
	my $level = $MODES{ $self->{mode} }{level};
	my $session = $self->session;

	wait_until("wal_level is $level", sub { $session->query('SHOW wal_level') eq $level });
	return;
}

# Makes pgbench's tables, and those of bench/workloads.
sub load
{
	my ($self, $scale) = @_;

	capture('pgbench', '--initialize', "--scale=$scale", $self->conninfo);
	$self->sql(read_file('bench/workloads/schema.sql'));
	return $self;
}

# A workload is one of pgbench's own, a name in bench/workloads, or a path.
sub pgbench_command
{
	my ($self, $workload, @options) = @_;
	my $file = $workload =~ m{/} ? $workload : "bench/workloads/$workload.sql";

	return (
		qw(pgbench --no-vacuum --protocol=prepared --random-seed=1),
		-e $file ? "--file=$file" : "--builtin=$workload",
		@options, $self->conninfo);
}

sub pgbench
{
	my ($self, @arguments) = @_;

	return capture($self->pgbench_command(@arguments));
}

# Runs until stop_clients().  Returns once every client is connected.
sub start_clients
{
	my ($self, $clients, $workload, @options) = @_;
	my $session = $self->session;

	open my $log, '>>', "$self->{dir}/pgbench.log" or die "$self->{dir}: $!\n";
	push @{ $self->{pgbenches} },
	  open3(my $in, '>&' . fileno $log, undef,
		$self->pgbench_command($workload, "--client=$clients", '--time=600', @options));
	close $log;

	wait_until("$clients clients are at work", sub { clients($session) == $clients });
	return;
}

# Counts pgbench's clients, but not the connection that it first looks around by.
sub clients
{
	my ($session) = @_;

	return $session->query(
		q{SELECT count(*) FROM pg_stat_activity
		  WHERE application_name = 'pgbench' AND query <> '' AND query !~ 'count\(|pg_catalog'});
}

sub stop_clients
{
	my ($self) = @_;

	for my $pid (splice @{ $self->{pgbenches} //= [] })
	{
		kill TERM => $pid;
		waitpid $pid, 0;
	}
	return;
}

sub stop_all
{
	for my $server (@servers)
	{
		$server->stop_clients;
		$server->pg_ctl(qw(stop -m immediate)) if -e "$server->{dir}/postmaster.pid";
	}
	return;
}

sub remove_all
{
	stop_all();
	remove_tree($_->{dir}) for splice @servers;
	return;
}

# After a failure the files stay, for their logs.
END
{
	local $? = 0;
	stop_all();
}

1;
