# Whether the module's work grows with the size of a plan, or with the number
# of slots that a disable drops.
package Bench::Scaling;

use strict;
use warnings FATAL => 'all';

use File::Temp;

use Bench::Rounds qw(alternate median milliseconds ratio_cells table thousands);
use Bench::Server;

my @MODES = qw(off replica);

my $PARTITIONS = 5000;
my $PARTITIONS_IN_GROUP = 100;
my $FOREIGN_ROWS = 4000;
my $CTES = 2000;
my $ROWS_IN_CTE = 100;
my $SLOTS = 1000;
my $WAL_RECORDS = 100_000;

# The condition on "random()" cannot be sent to the foreign server, so every
# row comes back through the local plan.  It prunes no partition either.
my $UPDATE = 'UPDATE parted SET hits = hits + 1 WHERE random() < 2';
my $INSERT = "INSERT INTO parted SELECT $PARTITIONS, 0 FROM generate_series(1, $FOREIGN_ROWS)";

# A trigger skips every row, so all reach a writing node and none is written.
my $MANY_CTES = sprintf 'WITH %s SELECT',
  join ', ', map { "w$_ AS (INSERT INTO skipped SELECT generate_series(1, $ROWS_IN_CTE))" } 1 .. $CTES;

my @STATEMENTS = (
	[ 'UPDATE, ' . thousands($PARTITIONS) . ' partitions', $UPDATE ],
	[ 'INSERT, ' . thousands($PARTITIONS) . ' partitions', $INSERT ],
	[ thousands($CTES) . ' writing CTEs', $MANY_CTES ]);

# Adding a partition reads the bounds of all its siblings, so two levels are
# much quicker to make than one.  The foreign partition is the last, which a
# search of the plan finds latest.
sub create_partitions
{
	my ($session) = @_;

	$session->query('CREATE TABLE parted (LIKE remote) PARTITION BY RANGE (id)');
	for my $group (1 .. $PARTITIONS / $PARTITIONS_IN_GROUP)
	{
		my $end = $group * $PARTITIONS_IN_GROUP + 1;
		my $start = $end - $PARTITIONS_IN_GROUP;
		my @sql = "CREATE TABLE group_$group PARTITION OF parted
				   FOR VALUES FROM ($start) TO ($end) PARTITION BY LIST (id)";

		for my $id ($start .. $end - 1)
		{
			my $table = "TABLE parted_$id PARTITION OF group_$group FOR VALUES IN ($id)";

			push @sql, $id < $PARTITIONS
			  ? "CREATE $table"
			  : "CREATE FOREIGN $table SERVER itself OPTIONS (table_name 'remote')";
		}
		$session->query(join ';', @sql);
	}
	return;
}

# The foreign table leads back to this server, where another backend writes.
sub create_tables
{
	my ($server, $session) = @_;
	my $socket_dir = $server->dir;

	$session->query(<<~"END");
		CREATE TABLE skipped (id int);
		CREATE FUNCTION skip_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER skip_row BEFORE INSERT ON skipped FOR EACH ROW EXECUTE FUNCTION skip_row();

		CREATE EXTENSION postgres_fdw;
		CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '$socket_dir', port '5432', dbname 'postgres');
		CREATE USER MAPPING FOR CURRENT_USER SERVER itself OPTIONS (user 'postgres');

		CREATE TABLE remote (id int, hits int);
		INSERT INTO remote SELECT $PARTITIONS, 0 FROM generate_series(1, $FOREIGN_ROWS)
		END
	create_partitions($session);
	return;
}

# With another plan, the UPDATE would be fast whatever the module does.
sub check_update_plan
{
	my ($session) = @_;
	my $plan = $session->query("EXPLAIN (VERBOSE, COSTS OFF) $UPDATE");
	my @partitions = $plan =~ /Update on public\.parted_(\d+)/g;

	die "The UPDATE is pushed down.\n" if $plan !~ /Remote SQL: UPDATE .* WHERE ctid = \$1$/m;
	die "The UPDATE does not have every partition, with the foreign one last.\n"
	  if @partitions != $PARTITIONS || $partitions[-1] != $PARTITIONS;
	return;
}

sub open_loaded_session
{
	my ($mode) = @_;

	# Compiling so large a plan would take longer than running it.
	my $server = Bench::Server->new($mode, fsync => 'off', jit => 'off', max_locks_per_transaction => 256);
	my $session = $server->session;

	create_tables($server, $session);
	check_update_plan($session);
	return $session;
}

# The module watches rows only until the transaction has an XID, so a run that
# takes one measures nothing.  Leaves the tables as it found them.
sub time_prepared
{
	my ($session) = @_;

	$session->query('BEGIN');
	my $time = milliseconds(sub { $session->query('EXECUTE measured') });

	die "The statement took an XID.\n" if $session->query('SELECT pg_current_xact_id_if_assigned()');
	$session->query('ROLLBACK; VACUUM remote');
	return $time;
}

sub row
{
	my ($title, $times, $baseline) = @_;

	return [ $title, (map { thousands(median(@$_)) } $baseline, $times), ratio_cells($times, $baseline) ];
}

sub large_plans
{
	my %sessions = map { $_ => open_loaded_session($_) } @MODES;
	my @rows;

	for my $statement (@STATEMENTS)
	{
		my ($title, $sql) = @$statement;

		# The first run plans, which would hide the work for each row.
		for my $session (values %sessions)
		{
			$session->query("DEALLOCATE ALL; PREPARE measured AS $sql");
			time_prepared($session);
		}
		my %times = alternate(12, \@MODES, sub { time_prepared($sessions{ $_[0] }) });

		push @rows, row($title, @times{qw(off replica)});
	}
	table('Large plans, in ms', [ 'Statement', 'Stock replica', 'Off', 'Off / replica', '95% interval' ], @rows);
	return;
}

# The WAL is another database's, so the slots have nothing pending, but only
# reading all of it can show that.
sub create_drained_slots
{
	my ($session, $other) = @_;

	$session->query(<<~"END");
		SELECT logical_toggle_enable();
		SELECT pg_create_logical_replication_slot('s1', 'pgoutput');
		SELECT count(pg_copy_logical_replication_slot('s1', 's' || i)) FROM generate_series(2, $SLOTS) i
		END
	$other->query("TRUNCATE filler; INSERT INTO filler SELECT generate_series(1, $WAL_RECORDS)");
	return;
}

sub time_dropping
{
	my ($session, $other, $sql) = @_;

	create_drained_slots($session, $other);
	my $time = milliseconds(sub { $session->query($sql) eq 't' or die "This was not true: $sql\n" });

	die "Slots are left after: $sql\n" if $session->query('SELECT count(*) FROM pg_replication_slots');
	return $time;
}

# On a disk, removing the slots' files takes long and varies enough to hide the
# reading of WAL.  The directory lasts as long as the object that is returned.
sub keep_slots_in_memory
{
	my ($server) = @_;
	my $memory = File::Temp->newdir('logical_toggle.XXXXXX', DIR => '/dev/shm');
	my $slots = $server->dir . '/pg_replslot';

	rmdir $slots or die "$slots: $!\n";
	symlink $memory->dirname, $slots or die "$slots: $!\n";
	return $memory;
}

sub many_slots
{
	my $server = Bench::Server->new('off', fsync => 'off', max_replication_slots => $SLOTS);
	my $slot_dir = keep_slots_in_memory($server);
	my $session = $server->session;

	$session->query('CREATE DATABASE other');
	my $other = $server->session('other');

	$other->query('CREATE TABLE filler (id int)');

	# With "force", a disable drops as many slots but reads no WAL.
	my %ways = (
		checked => 'SELECT logical_toggle_disable(drop_slots => true)',
		one_pass => q{SELECT logical_toggle_disable(drop_slots => true, force => true)
					  WHERE NOT logical_toggle_slot_pending('s1')});
	my %times = alternate(6, [ sort keys %ways ], sub { time_dropping($session, $other, $ways{ $_[0] }) });

	table(
		'Dropping drained slots, in ms',
		[ 'Slots', 'One pass', '`drop_slots`', '`drop_slots` / one pass', '95% interval' ],
		row(thousands($SLOTS), @times{qw(checked one_pass)}));
	return;
}

sub run
{
	large_plans();
	Bench::Server::remove_all();
	many_slots();
	return;
}

1;
