# Under Patroni, a request holds while Patroni drops the slots that it does not know.
use strict;
use warnings FATAL => 'all';

use PatroniNode;
use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

plan skip_all => 'before PostgreSQL 19, see 040' unless ToggleNode::core_switches();

my $obstacle = PatroniNode::obstacle();
plan skip_all => $obstacle if $obstacle;

my $one = PatroniNode->member(
	'one',
	wal_level => 'replica',
	hot_standby_feedback => 'on',
	shared_preload_libraries => 'logical_toggle')->wait_for_role('primary');
my ($two, $reader) = map { PatroniNode->member($_) } qw(two reader);
my $id = 0;

$one->command(PATCH => '/config', { ignore_slots => [ { name => 's' } ] });
$one->sql('CREATE EXTENSION logical_toggle; CREATE TABLE t (id int PRIMARY KEY)');
$_->wait_for_role('replica')->wait_for_round for $two, $reader;
$one->sql("SELECT logical_toggle_enable('migration')");

# Patroni drops output_plugin_libraries, so use a plugin that is allowed by
# default.
$reader->catch_up($one);
my $creator = $reader->session;
$creator->start("SELECT pg_create_logical_replication_slot('s', 'test_decoding');");
$reader->wait_for_slot('s', 'restart_lsn IS NOT NULL');
$one->sql('SELECT pg_log_standby_snapshot()');
$creator->finish;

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

# Patroni reads the slots again after a restart.
$one->sql("SELECT pg_create_logical_replication_slot('unknown', 'pgoutput')");
$one->command(POST => '/restart', {});
$one->wait_for_role('primary');
$one->wait_until("SELECT count(*) = 0 FROM pg_replication_slots WHERE slot_type = 'logical'");
delivers($one, 'decoding stays on when Patroni restarts it and drops the last slot');

$one->switch_over_to($two);
$reader->wait_for_role('replica');
delivers($two, 'and across a switchover');
$two->switch_over_to($one);
$reader->wait_for_role('replica');
delivers($one, 'and back');

$reader->drop_slot('s');
$one->wait_until('SELECT kind FROM logical_toggle_reasons', 'request');
is($one->sql("SELECT logical_toggle_release('migration'); SHOW effective_wal_level"),
	"t\nreplica", 'until the request is released');

done_testing();
