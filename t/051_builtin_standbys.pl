# Where core switches the level, decoding never goes off under a standby's slot.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

plan skip_all => 'before PostgreSQL 19, see 006, 007 and 033'
  unless ToggleNode::core_switches();

my $one = ToggleNode->primary('one', conf => q{
autovacuum = off
restart_after_crash = on
wal_keep_size = 1GB
hot_standby_feedback = on
wal_receiver_status_interval = 1
wal_retrieve_retry_interval = 50ms});
my ($two, $reader) = map { $one->standby($_) } qw(two reader);
my $id = 0;

sub reasons { return $_[0]->sql(q{SELECT string_agg(DISTINCT kind, ' ') FROM logical_toggle_reasons}); }

# A moment off would have invalidated the reader's slot.  The checkpointer
# would go off between two checkpoints at the latest.
sub delivers
{
	my ($primary, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$id++;
	$primary->sql("CHECKPOINT; CHECKPOINT; INSERT INTO t VALUES ($id)");
	$reader->catch_up($primary);
	return is(eval { $reader->changes('s') } // $@, "+$id", $name);
}

sub attach
{
	my ($standby, $primary) = @_;
	my $name = $standby->name;

	$primary->sql("SELECT pg_create_physical_replication_slot('$name')");
	$standby->append_conf('postgresql.conf', "primary_slot_name = $name");
	$standby->follow($primary);
	$standby->start;
	return;
}

# The others are left stopped.
sub promote_in_place_of
{
	my ($new, $old) = @_;

	$new->wait_until(q{SELECT status = 'streaming' FROM pg_stat_wal_receiver});
	$_->stop for $reader, $old;
	$new->promote;
	$new->sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
	return;
}

# This one starts while decoding is off, and outlives a promotion.
my $veteran = $two->session;

# The standby's last restartpoint is before decoding went off and on.
$one->enable;
$one->disable;
$one->sql(q{SELECT logical_toggle_enable('a')});
$reader->create_standby_slot($one, 's');
$reader->restart;
delivers($one, 'a restarted standby keeps a slot that is newer than the last time off');

$one->restart;
delivers($one, 'a request holds across a restart');
$one->crash;
delivers($one, 'and a crash');

my $victim = $one->session;
my $log_start = -s $one->logfile;
kill 'KILL', $victim->pid;
$one->wait_for_log(qr/ready to accept connections/, $log_start);
$one->wait_until('SELECT true');
$one->create_slot('brief');
$one->drop_slot('brief');
delivers($one, 'and the crash of a session, and the end of the last slot');

$one->stop;
ok(run_log([ 'postgres', '--single', '-D', $one->data_dir, 'postgres' ], '<', \"SELECT 1\n"),
	'single-user mode starts');
$one->start;
delivers($one, 'and stays on too');

$one->append_conf('postgresql.conf', 'wal_level = logical');
$one->restart;
$one->append_conf('postgresql.conf', 'wal_level = replica');
$one->restart;
delivers($one, 'so does a change of wal_level and back');

promote_in_place_of($two, $one);
is(reasons($two), 'request', 'the request reaches a promoted standby');
is($veteran->sql('SHOW effective_wal_level'), 'logical', 'and its oldest session');
attach($_, $two) for $one, $reader;
delivers($two, 'and holds across the switchover');

promote_in_place_of($one, $two);
attach($_, $one) for $two, $reader;
delivers($one, 'and back');
is($one->sql(q{SELECT logical_toggle_enable('a'); SHOW effective_wal_level}),
	"f\nlogical", 'where it is still stored');

# With no request, the standby's slot is the only reason.
$one->wait_for_slot('reader', 'catalog_xmin IS NOT NULL');
$one->sql(q{SELECT logical_toggle_release('a')});
like($one->error('SELECT logical_toggle_disable()'), qr/55006: .*standby/s, "a standby's slot holds up disable");
$one->create_slot('brief');
$one->drop_slot('brief');
is(reasons($one), 'standby', 'and is a reason by itself');
delivers($one, "it outlasts the primary's last slot");
$one->restart;
delivers($one, 'and a restart');

promote_in_place_of($two, $one);
is(reasons($two), 'wait', 'a promoted server waits for standbys');
$two->sql('SELECT make_look_due()');
attach($reader, $two);
$two->wait_for_slot('reader', 'catalog_xmin IS NOT NULL');
$two->sql('SELECT end_standby_wait(), make_look_due()');
delivers($two, 'so it outlasts a switchover too');

is($two->disable('force => true'), 't', 'force overrides it');
$two->create_slot('brief');
$reader->catch_up($two);
ok($reader->slot_is_invalid('s'), 'and has it invalidated');
$reader->drop_slot('s');

# The wait ends.
$reader->create_standby_slot($two, 's');
$two->wait_for_slot('reader', 'catalog_xmin IS NOT NULL');
$two->drop_slot('brief');
$two->restart;
$reader->drop_slot('s');
$two->wait_until('SELECT kind FROM logical_toggle_reasons', 'wait');
$two->sql('SELECT end_standby_wait()');
$two->settles_at('replica', 'decoding goes off once the slot is dropped and the wait is over');
$two->crash;
is($two->level . reasons($two), 'replica', 'a server that was off does not wait');

done_testing();
