# The main job on one server, and what it looks like from outside.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('core refuses no slot, and announces the level itself');

my $node = ToggleNode->primary('main');

sub level_is
{
	my ($level, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is_deeply(
		[
			$node->sql('SHOW wal_level'),
			$node->sql("SELECT setting FROM pg_settings WHERE name = 'wal_level'"),
			$node->control_file_level, $node->level
		],
		[ ($level) x 4 ],
		$name);
}

level_is('replica', 'a fresh server is off');

# Clients recognise a refusal by the words of a stock server.
my $stock = ToggleNode->new('stock')->init(conf => "shared_preload_libraries = ''");
$stock->start;
my ($words) =
  $stock->error(q{SELECT pg_create_logical_replication_slot('s', 'pgoutput')})
  =~ /55000: (logical decoding requires .*)/;
$stock->stop;

my $off =
  qr/\Q$words\E\n.*logical decoding is off.*HINT: .*logical_toggle_enable\(\)/s;
like(
	$node->error(
		q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle')}),
	qr/55000: .*$off/,
	'SQL cannot create a slot while off');
like(
	$node->error(
		'CREATE_REPLICATION_SLOT s LOGICAL logical_toggle',
		replication => 'database'),
	$off,
	'nor can the replication protocol');
is( $node->error(
		'CREATE_REPLICATION_SLOT p TEMPORARY PHYSICAL', replication => 'true'),
	'',
	'physical replication is untouched');

# The walk-through, with a session that is older than the enable.
my $old = $node->session;
$old->sql('INSERT INTO t VALUES (1)');
my $log_start = -s $node->logfile;
is($node->enable, 't', 'enable changes something');
is($node->enable, 'f', 'but only once');
level_is('logical', 'on after enable');
$old->sql(q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle')});
$old->sql('INSERT INTO t VALUES (2); UPDATE t SET id = 3 WHERE id = 1');
$old->sql('DELETE FROM t WHERE id = 2');
is($node->changes('s'), '+2 =3 -2', 'an old session is decoded');
$node->drop_slot('s');
is($node->disable, 't', 'disable changes something');
is($node->disable, 'f', 'but only once');
level_is('replica', 'off after disable');
is($old->sql('BEGIN; DELETE FROM t; SELECT is_lowered(); COMMIT'),
	't', 'the old session writes replica-level WAL again');

my $lsn = $node->status('changed_lsn');
my $user = $node->sql('SELECT user');
my @lines =
  slurp_file($node->logfile, $log_start) =~ /logical decoding (turned .*)/g;
is(scalar @lines, 2, 'each transition logs one line');
like(
	$lines[1],
	qr/^turned off at $lsn: logical_toggle_disable\(\), by user "$user"/,
	'with the LSN, why and who');

# The request is no part of the caller's transaction.
$old->sql(
	q{BEGIN; SELECT logical_toggle_enable();
	SELECT pg_create_logical_replication_slot('s', 'logical_toggle'); ROLLBACK});
$node->drop_slot('s');
is($node->status('enabled'), 't', 'ROLLBACK does not undo an enable');

# A replication connection keeps decoding on, but may be about to go.
my $sender = $node->session(replication => 'database');
like(
	$node->error('SELECT logical_toggle_disable()'),
	qr/55006: .*replication connection \(PID @{[ $sender->pid ]},.*HINT:  Close/s,
	'disable names a replication connection');
like($sender->error('SELECT logical_toggle_disable(true, true)'),
	qr/55006/, 'even if that is the caller');
is($node->status('enabled, effective_wal_level'),
	't|logical', 'and changes nothing');
$old->start(
	q{DO $$ BEGIN PERFORM logical_toggle_disable(); END $$;}
);
$node->wait_until(
	"SELECT wait_event = 'Extension' OR state = 'idle' FROM pg_stat_activity WHERE pid = @{[ $old->pid ]}"
);
undef $sender;
is($old->error, '', 'disable waits for a departing connection');
undef $old;

for my $restart (qw(restart crash))
{
	$node->enable;
	$node->$restart;
	is($node->settled_level, 'logical', "the request survives a $restart");
	is($node->status('enabled'), 't', 'and status shows it');

	$node->disable;
	$log_start = -s $node->logfile;
	$node->$restart;
	$node->wait_for_log(qr/logical decoding turned off/, $log_start);
	is($node->control_file_level, 'replica',
		"without one, the server settles after a $restart with no client");
}

$node->set(work_mem => '5MB');
is($node->sql('SELECT count(*) FROM pg_settings WHERE pending_restart'),
	0, 'a reload leaves no restart pending');
ok(!$node->log_contains(qr/parameter "wal_level"|contains errors/),
	'and logs nothing about wal_level');

SKIP:
{
	skip 'this minor release has no output_plugin_libraries', 3
	  unless $node->has_plugin_allowlist;

	is($node->error('SELECT logical_toggle_enable()'),
		'', 'no notice if the plugin is allowed');
	$node->allow_plugins('pgoutput', '"it\'\'s"');
	$node->restart;
	my ($line) = $node->error('SELECT logical_toggle_enable()') =~
	  /NOTICE: .*reload: ([^\n]*)/s;
	is( $line,
		q{output_plugin_libraries = 'pgoutput, "it''s", logical_toggle'},
		'otherwise enable gives the line to set');
	$node->append_conf('postgresql.conf', $line);
	$node->restart;
	$node->create_slot('s');
	is($node->logical_slots, 's', 'and that line works');
}

$node->disable('true, true');
like($node->error("SELECT $_"), qr/55000: logical decoding requires/, "$_ is refused while off")
  for q{pg_create_logical_replication_slot('s', 'pgoutput')},
  q{pg_copy_logical_replication_slot('s', 'copy')};
is( $node->status(
		'changed_at BETWEEN pg_postmaster_start_time() AND clock_timestamp(),
		changed_lsn <= pg_current_wal_flush_lsn()'),
	't|t',
	'status says when and where the level changed');

done_testing();
