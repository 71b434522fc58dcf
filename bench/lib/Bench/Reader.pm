# A consumer of one slot: a plugin, the folder that it comes from, and options.
#
# Several libraries go by one plugin name here: a peer and our stand-in for it,
# or this tree's build and an earlier one.  A reader's sessions have its folder
# first in dynamic_library_path, and no session serves two readers.
package Bench::Reader;

use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use List::Util qw(pairmap uniq);

use Bench::Rounds qw(milliseconds);
use Bench::Server qw(capture read_file wait_until);
use Bench::Session;

my $slots_named = 0;

# The folder is PostgreSQL's own unless one is given.
sub new
{
	my ($class, $plugin, $options, $folder) = @_;

	return bless {
		plugin => $plugin,
		options => $options,
		folder => $folder // capture(qw(pg_config --pkglibdir)),
		slot => 'reader' . ++$slots_named
	}, $class;
}

# Builds decode_noop.c, and returns a reader of it.
sub noop
{
	my ($class) = @_;
	my $pgxs = capture(qw(pg_config --pgxs));

	capture(qw(make -s -C bench -f), $pgxs, "PGXS=$pgxs", 'MODULES=decode_noop');
	return $class->new('decode_noop', [], abs_path('bench'));
}

# A reader of the same slot, with more options.
sub with
{
	my ($self, @options) = @_;

	return bless { %$self, options => [ @{ $self->{options} }, @options ] }, ref $self;
}

sub library { return "$_[0]{folder}/$_[0]{plugin}.so" }

# Starts a server for these readers, with the tables and loads of
# decode-schema.sql.  Shared buffers count as resident memory, so they are few.
sub start_server
{
	my ($mode, $readers, %settings) = @_;

	# Older minor releases refuse to start with this set.
	$settings{output_plugin_libraries} = join ', ', uniq map { $_->{plugin} } @$readers
	  if capture(qw(postgres --describe-config)) =~ /^output_plugin_libraries/m;

	my $server = Bench::Server->new(
		$mode,
		fsync => 'off',
		shared_buffers => '16MB',
		max_replication_slots => @$readers + 1,
		%settings);

	$server->sql(read_file('bench/workloads/decode-schema.sql'));
	$_->{server} = $server for @$readers;
	return $server;
}

# Gives the readers new slots, which hold what $sql writes and nothing else.
sub load
{
	my ($readers, $sql) = @_;
	my $server = $readers->[0]{server};
	my %by_slot = map { $_->{slot} => $_ } @$readers;

	$server->sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
	$server->sql('CHECKPOINT');
	$_->sql("SELECT pg_create_logical_replication_slot('$_->{slot}', '$_->{plugin}')")
	  for values %by_slot;
	$server->sql($sql);
	$server->sql('CHECKPOINT');

	my $end = $server->sql('SELECT pg_current_wal_flush_lsn()');
	$_->{end} = $end for @$readers;
	return;
}

sub conninfo
{
	my ($self) = @_;

	return $self->{server}->conninfo . " options='-c dynamic_library_path=$self->{folder}:\$libdir'";
}

# Runs a statement in a new session.
sub sql
{
	my ($self, $sql) = @_;

	return capture(qw(psql -XAtq -c), $sql, $self->conninfo);
}

# A statement that reads the load by a peek function of decode-schema.sql.
sub call
{
	my ($self, $function) = @_;
	my $options = join ',', map { qq{"$_"} } @{ $self->{options} };

	return "SELECT $function('$self->{slot}', '$self->{end}', '{$options}')";
}

# A library that the path had passed over would be compared with itself.
sub require_own_library
{
	my ($self, $session) = @_;
	my $library = abs_path($self->library);

	die "The slot was not served by $library.\n"
	  if $session->query(q{SELECT pg_read_file('/proc/self/maps')}) !~ / \Q$library\E$/m;
	return;
}

# Returns the milliseconds of a new session's first call and of its second.
sub time_peeks
{
	my ($self) = @_;
	my $session = Bench::Session->new($self->conninfo);
	my @times = map { $session->query($self->call('peek_ms')) } 1, 2;

	$self->require_own_library($session);
	return @times;
}

# Returns the milliseconds of CPU that a new session's first call takes, and
# the mean of its later ones.
sub cpu_of_polls
{
	my ($self, $polls) = @_;
	my $session = Bench::Session->new($self->conninfo);
	my $pid = $session->query('SELECT pg_backend_pid()');
	my $call = $self->call('peek');
	my $cpu = sub { (split ' ', read_file("/proc/$pid/schedstat"))[0] / 1e6 };
	my @marks = $cpu->();

	$session->query($call);
	push @marks, $cpu->();
	$session->query("$call FROM generate_series(1, $polls)");
	push @marks, $cpu->();

	$self->require_own_library($session);
	return ($marks[1] - $marks[0], ($marks[2] - $marks[1]) / $polls);
}

# Streaming consumes a slot, so this reads a copy.
sub time_stream
{
	my ($self) = @_;
	my $server = $self->{server};

	$self->sql("SELECT pg_copy_logical_replication_slot('$self->{slot}', 'copy')");
	my $time = milliseconds(
		sub {
			capture(
				qw(pg_recvlogical --start --no-loop --slot=copy --file=/dev/null --fsync-interval=0),
				"--endpos=$self->{end}",
				'--dbname=' . $self->conninfo,
				pairmap { "--option=$a=$b" } @{ $self->{options} });
		});
	wait_until('the walsender has let go of its slot',
		sub { $server->sql('SELECT bool_or(active) FROM pg_replication_slots') eq 'f' });
	$server->sql(q{SELECT pg_drop_replication_slot('copy')});
	return $time;
}

# The peak resident memory of a new session that reads the load, in MB.
sub peak_mb
{
	my ($self, %settings) = @_;
	my $session = Bench::Session->new($self->conninfo);

	$session->query("SET $_ = '$settings{$_}'") for keys %settings;
	$session->query($self->call('peek'));
	return $session->peak_mb;
}

1;
