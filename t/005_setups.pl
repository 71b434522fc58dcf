# Servers on which the toggle cannot work say why.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('core decides who may create a slot');

my $node = ToggleNode->primary('main');

sub restart_with
{
	$node->stop;
	$node->append_conf('postgresql.conf', join "\n", @_);
	return $node->start(fail_ok => 1);
}

sub fails
{
	my ($function, $message, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like($node->error("SELECT logical_toggle_$function()"),
		qr/55000: .*$message/s, "$function $name");
}

$node->enable;
$node->create_slot('s');
$node->stop;
my ($output, $messages);
IPC::Run::run(
	[ 'postgres', '--single', '-D', $node->data_dir, 'postgres' ],
	\"SELECT logical_toggle_enable()\nSELECT logical_toggle_disable()
	INSERT INTO t VALUES (1)\n", \$output, \$messages);
is(scalar(() = $messages =~ /ERROR: .* in single-user/g),
	2, 'enable and disable refuse in single-user mode');
$node->start;
is($node->changes('s'), '+1', 'whose writes are decoded');

# Removing the library from under a slot, and the way out of that.
ok(!restart_with("shared_preload_libraries = ''"),
	'without the library, a slot keeps the server from starting');
ok(restart_with('wal_level = logical'), 'it starts at wal_level = logical');
$node->sql('INSERT INTO t VALUES (2)');
is($node->sql(q{SELECT logical_toggle_slot_pending('s')}),
	't', 'the check for pending changes needs no preloading');
is($node->changes('s'), '+2', 'nor does the plugin');
$node->drop_slot('s');
ok(restart_with('wal_level = replica'), 'and with no slot, at replica');
fails($_, 'shared_preload_libraries', 'needs preloading')
  for qw(enable disable status);

restart_with("shared_preload_libraries = logical_toggle", 'wal_level = logical');
fails('disable', 'wal_level = logical.*HINT', 'explains wal_level = logical');
is( $node->status('effective_wal_level, configured_wal_level, kept_on_by[1]'),
	'logical|logical|wal_level = logical in the configuration',
	'and so does status');
is($node->sql('BEGIN; DELETE FROM t; SELECT is_lowered()'),
	'f', 'no writer is lowered');

ok(restart_with('wal_level = minimal', 'max_wal_senders = 0'),
	'the server starts at wal_level = minimal');
fails($_, 'wal_level = minimal.*HINT', 'explains wal_level = minimal')
  for qw(enable disable);
is($node->sql('SHOW wal_level') . ' ' . $node->level,
	'minimal minimal', 'and stays there');
is( $node->sql(
		q{SELECT setting, spared, (SELECT count(*) FROM logical_toggle_reasons), transitions_up
		FROM pg_settings, logical_toggle_spared('t'), logical_toggle_stats
		WHERE name = 'logical_toggle.active'}),
	'off|f|0|0',
	'all that reports works there');

restart_with('wal_level = replica', 'max_replication_slots = 0');
is($node->disable . $node->enable, 'tt', 'toggling needs no slots to exist');

# A failed login, or a role that core turns away, learns and moves nothing.
$node->disable;
$node->sql('CREATE ROLE plain LOGIN; CREATE ROLE barred LOGIN REPLICATION;
	CREATE ROLE idle NOLOGIN REPLICATION; CREATE ROLE valid LOGIN REPLICATION;
	CREATE DATABASE closed; REVOKE CONNECT ON DATABASE closed FROM PUBLIC');
$node->sql(
	q{CREATE ROLE shunned LOGIN REPLICATION;
	CREATE FUNCTION shun() RETURNS event_trigger LANGUAGE plpgsql AS
		'BEGIN ASSERT session_user <> ''shunned'', ''shunned''; END';
	CREATE EVENT TRIGGER shun ON login EXECUTE FUNCTION shun()})
  if $node->major >= 17;
my $hba = $node->data_dir . '/pg_hba.conf';
unlink $hba;
append_to_file($hba, "local all barred peer\nlocal all all trust\n");
restart_with('max_wal_senders = 2');
for my $auto (qw(off on))
{
	$node->set('logical_toggle.auto_enable' => $auto);
	$node->settles_at('replica', "off, with auto_enable $auto");
	my $changed = $node->status('changed_lsn');
	my %refusal = (
		'user=barred' => qr/authentication failed/,
		'user=plain' => qr/to start (WAL sender|walsender)/,
		'user=idle' => qr/not permitted to log in/,
		'user=valid dbname=missing' => qr/does not exist/,
		'user=valid dbname=closed' => qr/permission denied for database/,
		'user=valid options=-cwork_mem=x' => qr/invalid value/);
	$refusal{'user=shunned'} = qr/FATAL:  shunned/ if $node->major >= 17;

	for my $login (sort keys %refusal)
	{
		like(
			$node->error(
				'IDENTIFY_SYSTEM',
				connstr => $node->connstr('postgres') . " $login",
				replication => 'database'),
			$refusal{$login},
			"core's refusal of $login stands");
	}
	like(
		$node->error(
			q{SET ROLE plain; SELECT pg_create_logical_replication_slot('s', 'pgoutput')}
		),
		qr/42501/,
		'in SQL too');
	is($node->status('changed_lsn'), $changed, 'and the level never moved');
	is( $node->error('IDENTIFY_SYSTEM', replication => 'database')
		  . ($node->status('changed_lsn') eq $changed ? 'off' : 'on'),
		$auto,
		'a login that passes turns decoding on only in automatic mode');
}

for my $version (140000, 200000)
{
	command_fails_like(
		[ 'cc', '-E', '-MG', '-M', "-DPG_VERSION_NUM=$version", 'compat.h' ],
		qr/logical_toggle needs PostgreSQL 15 to 19/,
		"a build against version $version says what is supported");
}

done_testing();
