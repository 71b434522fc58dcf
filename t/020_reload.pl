# wal_level follows a reload between "replica" and "logical".
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('wal_level takes a restart');

my $lsn = qr{[0-9A-F]+/[0-9A-F]+};
my %other = (replica => 'logical', logical => 'replica');
my $node = ToggleNode->primary('main',
	conf => "autovacuum = off\nrestart_after_crash = on");

$node->sql(
	q{CREATE FUNCTION pid() RETURNS int PARALLEL SAFE AS 'pg_backend_pid' LANGUAGE internal});

# An undefined level takes the line out.
sub write_level
{
	my ($server, $level) = @_;

	$server->adjust_conf('postgresql.conf', 'wal_level', $level);
	return;
}

# Returns once the postmaster has read the file.
sub reload_at
{
	my ($server, $level) = @_;
	my $loaded = $server->sql('SELECT pg_conf_load_time()');

	write_level($server, $level);
	$server->reload;
	$server->wait_until("SELECT pg_conf_load_time() > '$loaded'");
	return;
}

# A test that a reload changes the level while no session is there to help.
sub follows_when_idle
{
	my ($level, $name) = @_;
	my $word = $level eq 'logical' ? 'on' : 'off';
	my $offset = -s $node->logfile;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	write_level($node, $level);
	$node->reload;
	$node->wait_for_log(
		qr/logical decoding turned $word at $lsn: wal_level = $level in the configuration/,
		$offset);
	return is($node->control_file_level, $level, $name);
}

# The configured level, the effective one, and whether a restart is pending.
sub levels
{
	my ($server) = @_;

	return $server->status(
		q{configured_wal_level, effective_wal_level,
		(SELECT pending_restart FROM pg_settings WHERE name = 'wal_level')});
}

# Start as Patroni does, with the level on the command line too.
sub start_with_option
{
	my ($level) = @_;

	PostgreSQL::Test::Utils::system_or_bail('pg_ctl', '-D', $node->data_dir,
		'-l', $node->logfile, '-o', "--wal_level=$level", 'start');
	$node->_update_pid(1);
	$node->wait_until('SHOW wal_level', $level);
	return;
}

sub parallel_session
{
	my $session = $node->session;

	$session->sql('SET '
		  . ($node->major >= 16 ? 'debug_parallel_query' : 'force_parallel_mode')
		  . ' = on');
	return $session;
}

sub worker_sees
{
	my ($session, $level, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		join(
			'',
			$session->attempt(
				"SELECT current_setting('wal_level'), pid() <> " . $session->pid)),
		"$level|t",
		$name);
}

for my $first (qw(logical replica))
{
	write_level($node, $first);
	$node->restart;
	$node->wait_until('SHOW wal_level', $first);
	my $session = parallel_session();

	for my $level ($other{$first}, $first)
	{
		my $on = $level eq 'logical';

		follows_when_idle($level, "started at $first, an idle server goes to $level");
		is( $node->sql(
				q{SELECT setting, context, pending_restart FROM pg_settings WHERE name = 'wal_level'}),
			"$level|sighup|f",
			'with no restart pending');
		worker_sees($session, $level, 'a parallel query runs after it');
		is($node->sql('BEGIN; INSERT INTO t VALUES (0); SELECT is_lowered(); ROLLBACK'),
			$on ? 'f' : 't', "a writer works at $level");
		like(
			$node->error(
				q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle');
				SELECT pg_drop_replication_slot('s')}),
			$on ? qr/^$/ : qr/55000: logical decoding requires/,
			$on ? 'a slot can be created' : 'a slot is refused');
	}
}

# Only a reload acts on the setting.
like($node->error('SET wal_level = logical'), qr/55P02/, 'SET is refused');
like($node->error('ALTER SYSTEM SET wal_level = high'),
	qr/22023/, 'and so is a level that does not exist');
$node->sql('ALTER SYSTEM SET wal_level = logical');
is( $node->sql(
		q{SELECT setting, error FROM pg_file_settings WHERE name = 'wal_level' AND applied}),
	'logical|',
	'pg_file_settings accepts a new level');
is($node->settled_level, 'replica', 'which waits for the reload');
$node->sql('SELECT pg_reload_conf()');
$node->settles_at('logical', 'ALTER SYSTEM and a reload turn decoding on');

like($node->status('kept_on_by'), qr/wal_level/, 'status gives the setting as a reason');

$node->set('logical_toggle.off_delay' => '1h');
$node->sql('ALTER SYSTEM RESET wal_level; SELECT pg_reload_conf()');
$node->settles_at('replica', 'RESET turns it off, and does not wait for off_delay');
$node->set('logical_toggle.off_delay' => 0);

follows_when_idle('logical', 'on again');
reload_at($node, 'high');
is(levels($node), 'logical|logical|f', 'a bad value in the file changes nothing');
reload_at($node, undef);
$node->settles_at('replica', 'with the line gone, the default applies');
$node->append_conf('postgresql.conf', 'wal_level = replica');

# Writers that straddle a reload.
{
	my ($early, $late, $creator) = map { $node->session } 1 .. 3;

	is($early->sql('BEGIN; INSERT INTO t VALUES (1); SELECT is_lowered()'),
		't', 'a writer is lowered before the reload');
	$late->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t');
	follows_when_idle('logical', 'which does not wait for it');
	$creator->start(
		q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle');})
	  ->wait_for_event('transactionid');
	$early->sql('INSERT INTO t VALUES (2); COMMIT');
	is($creator->error, '', 'a new slot does');
	$late->sql('INSERT INTO t VALUES (3); COMMIT');
	$early->sql('DELETE FROM t WHERE id = 1');
	is($node->changes('s'), '+3 -1', 'and has all that commits after it');

	my $offset = -s $node->logfile;
	$early->sql('BEGIN; INSERT INTO t VALUES (4)');
	reload_at($node, 'replica');
	ok( $node->wait_for_log(
			qr/logical decoding stays on at $lsn: wal_level = replica in the configuration.*\n.*DETAIL:  It is kept on by: logical slot "s"/,
			$offset),
		'a reload down logs the slot that it waits for');
	is(levels($node), 'replica|logical|f', 'and leaves decoding on');
	$early->sql('INSERT INTO t VALUES (5); COMMIT');
	$late->sql('DELETE FROM t WHERE id = 2');
	is($node->changes('s'), '+4 +5 -2', 'the slot loses nothing');
}
$node->sql('INSERT INTO t VALUES (6)');
$node->crash;
$node->sql('INSERT INTO t VALUES (7)');
like($node->changes('s'), qr/\+6 \+7$/, 'nor in a crash');
$node->drop_slot('s');
$node->settles_at('replica', 'the level falls when the slot goes');

# Requests outlast the setting.
{
	reload_at($node, 'logical');
	is($node->enable . $node->enable, 'tf', 'at a configured "logical", enable stores its request');
	like($node->error("SELECT logical_toggle_disable($_)"),
		qr/55000.*HINT: .*reload.* call this again/s, "disable($_) fails, and says how to remove it")
	  for '', 'true, true';
	$node->sql(q{SELECT logical_toggle_enable('team')});

	my $offset = -s $node->logfile;
	reload_at($node, 'replica');
	ok( $node->wait_for_log(
			qr/stays on at $lsn: wal_level = replica .*\n.*DETAIL:  It is kept on by: .*request "team"/,
			$offset),
		'a reload down logs the request that it waits for');
	$node->sql(q{SELECT logical_toggle_release('team')});
	is($node->status('enabled, effective_wal_level'),
		't|logical', 'the unnamed request keeps decoding on after the reload');
	is($node->disable . $node->level, 'treplica', 'the level falls with the last one');
}

# After a backend's crash the postmaster lives on, with new shared memory.
for my $level (qw(logical replica))
{
	follows_when_idle($level, "reloaded to $level");

	my $victim = $node->session;
	my $offset = -s $node->logfile;
	kill 'KILL', $victim->pid;
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	$node->settled_level;
	is(levels($node), "$level|$level|f", 'which holds after a backend is killed');
	$node->crash;
	$node->settled_level;
	is(levels($node), "$level|$level|f", 'and after a crash of the server');
}

# "minimal" is not reached by a reload.
for my $level (qw(logical replica))
{
	my ($session, $older) = (parallel_session(), $node->session);

	follows_when_idle($level, "at $level");
	reload_at($node, 'minimal');
	$node->settled_level;
	is(levels($node), "$level|$level|t", '"minimal" waits for a restart');
	worker_sees($session, $level, 'parallel queries run meanwhile');
	is( $older->sql(q{SELECT pending_restart FROM pg_settings WHERE name = 'wal_level'}),
		't', 'an older session sees it as pending too');
	reload_at($node, $level);
	is(levels($node), "$level|$level|f", 'until it is taken back');
}

# The command line yields to later edits of a file that agreed with it.
for my $first (qw(logical replica))
{
	$node->stop;
	write_level($node, $first);
	start_with_option($first);
	follows_when_idle($other{$first}, "--wal_level=$first and the file agree, so a reload works");
	worker_sees(parallel_session(), $other{$first}, 'for parallel workers too');
	follows_when_idle($first, 'and so does the way back');

	$node->stop;
	write_level($node, $other{$first});
	start_with_option($first);
	reload_at($node, $other{$first});
	$node->settled_level;
	is(levels($node), "$first|$first|f", "--wal_level=$first stands if the file differed");
}
$node->stop;
write_level($node, 'replica');
$node->start;
$node->wait_until('SHOW wal_level', 'replica');

# A standby's level is its primary's.  Its own setting counts once it is promoted.
my %standby = map { $_ => $node->standby("to_$_") } qw(logical replica);

reload_at($standby{logical}, 'logical');
is(levels($standby{logical}), 'logical|replica|f', 'a reload on a standby changes only its setting');
follows_when_idle('logical', 'a primary with standbys goes on');
$_->catch_up($node) for values %standby;
is(levels($standby{replica}), 'replica|logical|f', 'and a standby follows it');

SKIP:
{
	skip 'core decodes on standbys from PostgreSQL 16', 4 if $node->major < 16;
	my $standby = $standby{logical};

	$standby->create_standby_slot($node, 's');
	$node->wait_for_slot('to_logical', 'catalog_xmin IS NOT NULL');

	my $offset = -s $node->logfile;
	reload_at($_, 'replica') for $standby, $node;
	ok( $node->wait_for_log(qr/It is kept on by: standby .*"to_logical"/, $offset),
		"a reload down waits for a standby's slot");
	$node->sql('INSERT INTO t VALUES (8)');
	$standby->catch_up($node);
	is($standby->changes('s'), '+8', 'which delivers with "replica" on both servers');
	$standby->drop_slot('s');
	$node->settles_at('replica', 'the level falls when it goes');
	reload_at($standby, 'logical');
	follows_when_idle('logical', 'on again');
	$_->catch_up($node) for values %standby;
}

$standby{replica}->promote;
$standby{replica}->sql('SELECT end_standby_wait()');
$standby{replica}->settles_at('replica', 'promoted at "replica", a standby goes off');
reload_at($standby{replica}, 'logical');
$standby{replica}->settles_at('logical', 'and follows its own reloads');
$standby{replica}->stop;

reload_at($node, 'replica');
$node->settles_at('replica', 'the primary goes off');
$standby{logical}->catch_up($node);
is(levels($standby{logical}), 'logical|replica|f', 'and a standby at "logical" with it');
$standby{logical}->promote;
$standby{logical}->settles_at('logical', 'promoted, that one goes on');
$standby{logical}->create_slot('p');
$standby{logical}->sql('INSERT INTO t VALUES (9)');
is($standby{logical}->changes('p'), '+9', 'and decodes');
$standby{logical}->stop;
$node->drop_slot("to_$_") for keys %standby;

# With no worker, the sessions that commit do the work.
$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
$node->restart;
$node->wait_until('SHOW wal_level', 'replica');
reload_at($node, 'logical');
$node->create_slot('s');
$node->sql('INSERT INTO t VALUES (10)');
is($node->changes('s'), '+10', 'with no worker, a slot can follow a reload at once');
$node->drop_slot('s');
for my $level (qw(replica logical))
{
	reload_at($node, $level);
	$node->settles_at($level, "and a reload to $level takes effect");
}

reload_at($node, 'replica');
$node->sql(q{SELECT logical_toggle_enable('team')});
is( $node->sql(
		q{SHOW wal_level; SET application_name = 'Patroni';
		SELECT setting FROM pg_settings WHERE name = 'wal_level'}),
	"logical\nreplica",
	'Patroni is shown the configured level');
$node->sql(q{SELECT logical_toggle_release('team')});

# "minimal" is not left by a reload.
$node->append_conf('postgresql.conf', 'max_wal_senders = 0');
write_level($node, 'minimal');
$node->restart;
is(levels($node), 'minimal|minimal|f', 'a restart reaches "minimal"');
for my $level (qw(replica logical))
{
	reload_at($node, $level);
	is(levels($node), 'minimal|minimal|t', "from there, $level waits for a restart");
}
like($node->error("SELECT logical_toggle_enable($_)"), qr/55000/, "enable($_) fails meanwhile")
  for '', q{'team'};
is($node->sql('SHOW logical_toggle.active'), 'off', 'and decoding shows as off');
$node->restart;
is(levels($node), 'logical|logical|f', 'the restart applies it');

done_testing();
