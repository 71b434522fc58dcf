# The stored request follows the data: promotion, backup, recovery and rewind.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my $primary = ToggleNode->primary('primary', has_archiving => 1);

# Both standbys are cloned before there is a request.
my $on = $primary->standby('promoted_on');
my $off = $primary->standby('promoted_off');
$primary->backup('base');

$primary->enable;
$primary->sql(q{SELECT pg_create_restore_point('while_on')});
$primary->backup('enabled');
$on->catch_up($primary);
$on->stop;

$primary->disable;
$primary->sql(q{SELECT pg_create_restore_point('while_off')});
my $segment = $primary->sql('SELECT pg_walfile_name(pg_switch_wal())');
$primary->wait_until("SELECT last_archived_wal >= '$segment' FROM pg_stat_archiver");
$off->catch_up($primary);

sub is_on
{
	my ($node, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$node->create_slot('s');
	$node->sql('INSERT INTO t VALUES (1)');
	is($node->status('enabled') . $node->changes('s'), 't+1', $name);
	return;
}

sub restored
{
	my ($backup, $target) = @_;
	my $node = ToggleNode->new($target // $backup);

	$node->init_from_backup($primary, $backup,
		has_restoring => defined $target, standby => 0);
	$node->append_conf('postgresql.conf', 'archive_mode = off');
	$node->append_conf('postgresql.conf',
		"recovery_target_name = $target\nrecovery_target_action = promote")
	  if $target;
	$node->start;
	$node->wait_until('SELECT NOT pg_is_in_recovery()');
	return $node;
}

$_->append_conf('postgresql.conf', 'archive_mode = off') for $on, $off;
$on->append_conf('postgresql.conf', "primary_conninfo = ''");
$on->start;
$on->promote;
is_on($on, 'the request survives promotion');
is_on(restored('enabled'), 'and a base backup');
is_on(restored('base', 'while_on'), 'and point-in-time recovery');
restored('base', 'while_off')
  ->settles_at('replica', 'recovery to a time without one ends off');

# The old primary crashes with a slot and some WAL of its own.
$off->restart;
$off->promote;
$off->settles_at('replica', 'a promoted server with no request settles');
$off->sql('INSERT INTO t VALUES (2); CHECKPOINT');

$primary->set(wal_keep_size => '1GB');
$primary->enable;
$primary->create_slot('s');
$primary->sql('INSERT INTO t VALUES (3)');
$primary->stop('immediate');

my $port = $primary->port;
command_ok(
	[
		'pg_rewind', '--no-sync',
		'--target-pgdata' => $primary->data_dir,
		'--source-server' => $off->connstr('postgres')
	],
	'pg_rewind recovers and rewinds a crashed primary that has a slot');
$primary->append_conf('postgresql.conf', "port = $port\nprimary_slot_name = ''");
$primary->follow($off);
$primary->start;
$primary->catch_up($off);
is( $primary->sql('SELECT id, enabled, effective_wal_level FROM t, logical_toggle_status()'),
	'2|f|replica',
	'which then follows the new primary');

done_testing();
