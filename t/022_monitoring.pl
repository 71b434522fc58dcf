# The views, logical_toggle.active and off_delay, and checking an active slot.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('there are no holds or counts; see 050');

my $node = ToggleNode->primary('main', conf => 'autovacuum = off');

$node->sql(
	q{CREATE DATABASE other;
	CREATE ROLE "team lead" SUPERUSER;
	CREATE ROLE watcher IN ROLE pg_monitor;
	CREATE ROLE outsider});

sub reason
{
	my ($kind, $columns) = @_;

	return $node->sql(
		"SELECT $columns FROM logical_toggle_reasons WHERE kind = '$kind' ORDER BY name");
}

sub stats { return $node->sql("SELECT $_[0] FROM logical_toggle_stats"); }

# A test of how far an action moves two counters.
sub moves
{
	my ($counters, $action, $expected, $name) = @_;
	my @before = split /\|/, stats(join ', ', @$counters);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$action->();
	return is(stats("$counters->[0] - $before[0], $counters->[1] - $before[1]"),
		$expected, $name);
}

sub counts
{
	my ($sql, @rest) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return moves([qw(lowered_xacts unlowered_xacts)], sub { $node->sql($sql) }, @rest);
}

sub transitions
{
	my @arguments = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return moves([qw(transitions_up transitions_down)], @arguments);
}

sub active { return $node->safe_psql('other', 'SET ROLE outsider; SHOW logical_toggle.active'); }

for my $view (qw(logical_toggle_reasons logical_toggle_stats))
{
	is($node->error("SET ROLE watcher; TABLE $view"), '', "pg_monitor reads $view");
	like($node->error("SET ROLE outsider; TABLE $view"), qr/42501/, 'and others do not');
}

# logical_toggle_reasons
is( $node->sql(
		q{SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute
		WHERE attrelid = 'logical_toggle_reasons'::regclass}),
	'kind name database pid requested_by since expires_at retained_bytes',
	'the columns of logical_toggle_reasons');
is($node->sql('TABLE logical_toggle_reasons'), '', 'it is empty while off');

my $before = $node->sql('SELECT now()');
$node->sql(
	q{SET SESSION AUTHORIZATION "team lead";
	SELECT logical_toggle_enable(), logical_toggle_enable('move', '1 hour')});
is( reason(
		'request',
		"name, name IS NULL, pid, requested_by, since BETWEEN '$before' AND now(),
		expires_at > now(), retained_bytes"),
	"move|f||team lead|t|t|\n|t||team lead|t||",
	'requests show who made them, and when');

$node->safe_psql('other', q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle')});
is(reason('slot', 'name, database, pid, requested_by, expires_at'),
	's|other|||', 'a slot shows with its database');
my $retained = reason('slot', 'retained_bytes');
$node->sql(q{SELECT pg_logical_emit_message(true, '', repeat('x', 100000))});
cmp_ok(reason('slot', 'retained_bytes'), '>=', $retained + 100_000, 'and the WAL that it retains');
$node->drop_slot('s');

{
	my $connection = $node->session(database => 'other', replication => 'database');

	is(reason('connection', 'database, pid, retained_bytes'),
		'other|' . $connection->pid . '|', 'a replication connection shows');
}
{
	my $creator = $node->session;

	$creator->sql(q{BEGIN; EXPLAIN SELECT pg_create_logical_replication_slot('s', 'logical_toggle')});
	is(reason('creation', 'database, pid, retained_bytes'),
		'postgres|' . $creator->pid . '|', 'so does a transaction about to create a slot');
	$creator->sql('ROLLBACK');
}

$node->set(wal_level => 'logical');
$node->wait_until('SELECT configured_wal_level FROM logical_toggle_status()', 'logical');
is(reason('setting', 'name, database, pid, retained_bytes'), 'wal_level|||', 'and the setting');

my $standby = $node->standby('standby');
is( $standby->sql('SELECT kind, name, requested_by FROM logical_toggle_reasons ORDER BY name'),
	"request|move|team lead\nrequest||team lead",
	'a standby lists just the stored requests');
is($standby->sql('SHOW logical_toggle.active'), 'on', 'and is active with its primary');
is(reason('standby', 'name'), '', 'a standby with no logical slots is no reason');
SKIP:
{
	skip 'core decodes on standbys from PostgreSQL 16', 1 if $node->major < 16;

	$standby->create_standby_slot($node, 's');
	$node->wait_for_slot('standby', 'catalog_xmin IS NOT NULL');
	is(reason('standby', 'name, database, retained_bytes >= 0'), 'standby||t', 'one with a slot is');
}
$standby->stop;
$node->wait_for_slot('standby', 'NOT active');
$node->drop_slot('standby');
$node->sql('ALTER SYSTEM RESET wal_level; SELECT pg_reload_conf()');
$node->wait_until(q{SELECT count(*) = 0 FROM logical_toggle_reasons WHERE kind <> 'request'});

# logical_toggle.active
is(active(), 'on', 'any role sees "active" in a database without the extension');
$node->disable('force => true');
is(active(), 'off', 'and sees it change');
like($node->error("$_ logical_toggle.active = on"), qr/55P02/, "$_ cannot change it")
  for 'SET', 'ALTER SYSTEM SET';
{
	my $session = $node->session;
	my $show = q{SELECT setting, vartype FROM pg_settings WHERE name = 'logical_toggle.active'};

	is($session->sql("BEGIN; $show"), 'off|bool', 'it is a boolean in pg_settings');
	$node->enable;
	is($session->sql("$show; COMMIT"), 'on|bool', 'and current inside a transaction');
	$node->disable;
}

# logical_toggle_stats
counts('INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)', '2|0', 'lowered transactions are counted');
counts('BEGIN; INSERT INTO t VALUES (3); SAVEPOINT a; DELETE FROM t; COMMIT', '1|0', 'once each');
counts('TABLE t; UPDATE t SET id = 0 WHERE id < 0', '0|0', 'those that write nothing are not');
$node->sql('CREATE SEQUENCE ids START 1000');
counts(q{INSERT INTO t VALUES (nextval('ids'))}, '1|0', 'also if a sequence logs first');
counts(q{SELECT lo_from_bytea(0, 'x')}, '0|1', 'a write of a large object is unlowered');
counts(q{BEGIN; SELECT lo_from_bytea(0, 'x'); INSERT INTO t VALUES (1); COMMIT},
	'0|1', 'even if its transaction is lowered later');
moves(
	[qw(lowered_xacts unlowered_xacts)],
	sub {
		$node->pgbench(
			'--no-vacuum --client=4 --transactions=50', 0,
			[qr{processed: 200/200}], [qr/^$/], 'writers run side by side',
			{ '022_write' => 'UPDATE t SET id = id' });
	},
	'200|0',
	'and no count is lost');

my $time_on = stats('time_on');
is(stats(q{time_on, time_on > '0'}), "$time_on|t", 'time_on stands still while off');
transitions(sub { $node->enable for 1, 2 }, '1|0', 'a transition up is counted');
counts(q{INSERT INTO t VALUES (2); SELECT lo_from_bytea(0, 'x')},
	'0|0', 'writers are not counted while on');
$time_on = stats('time_on');
is(stats("time_on > '$time_on'"), 't', 'time_on runs while on');
transitions(sub { $node->disable for 1, 2 }, '0|1', 'a transition down is counted');
is(stats("time_on > '$time_on'"), 't', 'and time_on keeps its total');
$node->restart;
is(stats('lowered_xacts, unlowered_xacts, transitions_up'), '0|0|0', 'a restart clears the counts');
$node->wait_until('SHOW wal_level', 'replica');

# logical_toggle.off_delay
is( $node->sql(
		q{SELECT setting, unit, context FROM pg_settings WHERE name = 'logical_toggle.off_delay'}),
	'0|ms|sighup',
	'off_delay is 0 by default');
like($node->error('ALTER SYSTEM SET logical_toggle.off_delay = -1'), qr/22023/, 'and never negative');
$node->set('logical_toggle.auto_enable' => 'on');
is(active(), 'off', 'automatic mode alone is not "active"');

sub check_level
{
	$node->sql('SELECT make_look_due()');
	$node->wait_until(
		q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'logical_toggle worker'});
	return;
}

# A consumer comes and goes, and the server then checks the level.
sub visit
{
	$node->create_slot('s');
	$node->drop_slot('s');
	return check_level();
}

transitions(
	sub {
		for (1 .. 2)
		{
			visit();
			$node->wait_until('SHOW logical_toggle.active', 'off');
		}
	},
	'2|2',
	'with no delay, each visit of a consumer makes two transitions');
$node->set('logical_toggle.off_delay' => '1h');
transitions(sub { visit() for 1 .. 5 }, '1|0', 'with one, five visits make one');
is($node->disable . $node->level, 'treplica', 'disable does not wait for the delay');
$node->sql(q{SELECT logical_toggle_enable('a'); SELECT logical_toggle_release('a')});
is($node->level, 'replica', 'nor does a release');
visit();
is($node->level, 'logical', 'the delay applies again afterwards');
$node->restart;
check_level();
is($node->level, 'logical', 'and after a start');
$node->set('logical_toggle.off_delay' => '300ms');
$node->settles_at('replica', 'a reload shortens a delay that is running');
visit();
$node->settles_at('replica', 'and decoding goes off when one has run out');

# logical_toggle_slot_pending() on an active slot
my $pending = q{SELECT logical_toggle_slot_pending('s', allow_active => true)};
$node->create_slot('s');
is($node->sql($pending), 'f', 'allow_active works on an idle slot');
{
	my $holder = $node->session;

	$holder->sql(q{SELECT acquire_slot('s')});
	is(reason('slot', 'pid'), $holder->pid, 'an active slot shows its PID');
	like($node->error("SELECT logical_toggle_slot_pending($_)"),
		qr/55006/, "slot_pending($_) refuses it")
	  for q{'s'}, q{'s', false};
	is($node->sql($pending), 'f', 'allow_active finds nothing pending');
	$node->sql('INSERT INTO t VALUES (3)');
	is($node->sql($pending), 't', 'and then a change');
	is(reason('slot', 'pid'), $holder->pid, 'and leaves the slot with its holder');
}
$node->wait_for_slot('s', 'NOT active');

my $stream = '';
my $timer = IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default);
my $consumer = IPC::Run::start(
	[
		qw(pg_recvlogical --start --no-loop --slot s --file - --status-interval 1),
		qw(--fsync-interval 1 --dbname), $node->connstr('postgres')
	],
	'>' => \$stream,
	$timer);
ok($node->poll_query_until('postgres', $pending, 'f'),
	'nothing is pending once a running consumer has confirmed it');
{
	my $writer = $node->session;

	$writer->sql('BEGIN; INSERT INTO t VALUES (4)');
	is($node->sql($pending), 't', 'an open transaction is');
	$writer->sql('COMMIT');
}
ok($node->poll_query_until('postgres', $pending, 'f'), 'until that is confirmed too');
like($node->error("SET ROLE watcher; $pending"), qr/42501/, 'asking takes REPLICATION');
ok(pump_until($consumer, $timer, \$stream, qr/id\[integer\]:3\n.*id\[integer\]:4\n/s),
	'the consumer has had both changes');
$consumer->kill_kill;

$node->sql(q{SELECT pg_create_physical_replication_slot('physical')});
like($node->error(q{SELECT logical_toggle_slot_pending('physical', true)}),
	qr/55000/, 'a physical slot is refused');
like($node->error(q{SELECT logical_toggle_slot_pending('missing', true)}),
	qr/42704/, 'and so is a missing one');

done_testing();
