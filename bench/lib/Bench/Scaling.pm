# Whether a disable's work grows with the number of slots that it drops.
package Bench::Scaling;

use strict;
use warnings FATAL => 'all';

use File::Temp;

use Bench::Rounds qw(alternate median milliseconds ratio_cells table thousands);
use Bench::Server;

my $SLOTS = 1000;
my $WAL_RECORDS = 100_000;

sub row
{
	my ($title, $times, $baseline) = @_;

	return [ $title, (map { thousands(median(@$_)) } $baseline, $times), ratio_cells($times, $baseline) ];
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

sub run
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

1;
