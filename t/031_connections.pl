# While off, all works as on a stock server at "replica": only making a slot is
# refused.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('core admits every connection');

my $node = ToggleNode->primary('main', conf => 'autovacuum = off');
my $stock = ToggleNode->new('stock')->init(conf => "shared_preload_libraries = ''");
$stock->start;

my $create = q{pg_create_logical_replication_slot('s', 'pgoutput')};
my $command = 'CREATE_REPLICATION_SLOT s LOGICAL logical_toggle';

# The SQLSTATE and text of each message, and the logical slots that are left.
sub outcome
{
	my ($server, $sql) = @_;
	my $messages = $server->error($sql, replication => 'database');

	return [ $messages =~ /^(?:ERROR|FATAL|NOTICE):.*/mg, $server->logical_slots ];
}

my $changed = $node->status('changed_lsn');
is_deeply(outcome($node, $_), outcome($stock, $_), 'as on stock: ' . s/\s+/ /gr)
  for 'IDENTIFY_SYSTEM', 'SHOW wal_level',
  'CREATE TABLE made AS SELECT 1',
  'DROP_REPLICATION_SLOT missing',
  'CREATE_REPLICATION_SLOT p TEMPORARY PHYSICAL',
  'CREATE_REPLICATION_SLOT s LOGICAL pgoutput',
  'CREATE_REPLICATION_SLOT s TEMPORARY LOGICAL pgoutput',
  "SELECT $create", "EXPLAIN SELECT $create",
  "SELECT $create WHERE NOT EXISTS (TABLE made)",
  qq{DO \$\$ BEGIN FOR i IN 1 .. 2 LOOP BEGIN
		PERFORM pg_create_logical_replication_slot('s', 'pgoutput', i = 1);
	EXCEPTION WHEN OTHERS THEN RAISE NOTICE '% %', SQLERRM,
		(SELECT count(*) FROM pg_replication_slots); END; END LOOP; END \$\$};
is($node->error("SELECT $create WHERE NOT EXISTS (TABLE made)"),
	'', 'an ordinary session runs a statement whose call is not reached');

my $early = $node->session(replication => 'database');
like($early->error("$command;"), qr/55000: logical decoding requires.*HINT: .*enable/s,
	'a refusal has a hint, and leaves the connection open');

# A walsender that has made its slot, and has yet to decode a record.
sub start_creation
{
	my ($session) = @_;
	my $release = $node->hold_lwlock('WALWrite');

	$session->start("$command;")->wait_for_event('WALWrite');
	kill 'STOP', $session->pid;
	$release->()->finish;
	return;
}

start_creation($early);
my $writer = $node->session;
$writer->sql('SELECT make_look_due()');
is($node->settled_level, 'replica', 'a slot that is about to be refused turns nothing on');
kill 'CONT', $early->pid;
like($early->error, qr/55000/, 'and is refused');
is($node->status('changed_lsn'), $changed, 'none of this has moved the level');

sub starts_after_announcement
{
	my ($id, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$node->sql("INSERT INTO t VALUES ($id)");
	is( $node->status(
			q{effective_wal_level, changed_lsn <= (SELECT restart_lsn FROM pg_replication_slots)})
		  . $node->changes('s'),
		"logical|t+$id",
		$name);
	$node->drop_slot('s');
	return;
}

$node->enable;
is($node->disable, 't', 'a connection from before an enable is no obstacle');
$node->enable;
$early->sql("$command;");
starts_after_announcement(1, 'it can create a slot after an enable');
like($node->error('SELECT logical_toggle_disable()'),
	qr/55006: .*replication connection/s, 'and counts from then on');
undef $early;
$node->disable;

$early = $node->session(replication => 'database');
start_creation($early);
$node->enable;
kill 'CONT', $early->pid;
$early->finish;
starts_after_announcement(2, 'a slot that an enable overtakes starts after it');
undef $early;
$node->disable;

$node->sql("SELECT logical_toggle_enable(), $create" =~ s/pgoutput/logical_toggle/r);
starts_after_announcement(3, 'one statement can enable and create');
$node->disable;

# The slot's snapshot is usable, whether the hold needs a transaction or not.
for my $snapshot (qw(export use))
{
	$early = $node->session(replication => 'database');
	$node->set('logical_toggle.auto_enable' => 'on');
	$early->sql('BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ;') if $snapshot eq 'use';
	$early->sql("$command (SNAPSHOT '$snapshot');");
	starts_after_announcement(length($snapshot) + 10,
		"automatic mode serves an older connection, with SNAPSHOT '$snapshot'");
	is($early->sql('SELECT count(*) FROM t WHERE id > 10;'),
		1, 'whose snapshot is that of the slot')
	  if $snapshot eq 'use';
	undef $early;
	$node->set('logical_toggle.auto_enable' => 'off');
	$node->settles_at('replica', 'the level falls afterwards');
}

# A disable must not wait for the slot of a process that waits for the disable.
$early = $node->session(replication => 'database');
$writer->sql('BEGIN; SELECT block_transitions()');
$node->set('logical_toggle.auto_enable' => 'on');
$early->start("$command;")->wait_for_event('object');
is( $writer->error(
		q{SET LOCAL statement_timeout = '20s'; SELECT logical_toggle_disable(true, true); COMMIT}),
	'',
	'a disable passes over a slot that waits for its hold');
$early->finish;
starts_after_announcement(4, 'which then gets it');
undef $early;
$node->set('logical_toggle.auto_enable' => 'off');

# A subscription's slot is lost, and decoding goes off.
$node->enable;
$node->sql('CREATE PUBLICATION p');
$stock->sql(
	"CREATE SUBSCRIPTION sub CONNECTION '@{[ $node->connstr ]} dbname=postgres'
	PUBLICATION p WITH (enabled = false)");
$node->outrun_slots;
my $start = 'START_REPLICATION SLOT sub LOGICAL 0/0';
my $lost = outcome($node, $start);
like($lost->[0], qr/55000: .*(no longer|cannot read).*"sub"/, 'a lost slot says so while on');
$node->disable;
is_deeply(outcome($node, $start), $lost, 'and the same while off');
$stock->sql('DROP SUBSCRIPTION sub');
is($node->logical_slots . $node->level, 'replica', 'DROP SUBSCRIPTION drops it while off');

done_testing();
