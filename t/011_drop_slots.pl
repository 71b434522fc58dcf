# Dropping slots on the way down, and the slots that cannot be checked.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my $node = ToggleNode->primary(
	'main',
	conf => "autovacuum = off
shared_preload_libraries = 'logical_toggle, $ENV{TESTDIR}/t/helper/toggle_test.so'");

sub refuses
{
	my ($arguments, $message, $name) = @_;
	my $slots = $node->logical_slots;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	like($node->error("SELECT logical_toggle_disable($arguments)"),
		qr/55006: .*$message/s, $name);
	is($node->logical_slots . $node->status('enabled, effective_wal_level'),
		"${slots}t|logical", 'and changes nothing');
	return;
}

$node->enable;
$node->create_slot('invalid');
$node->outrun_slots;
$node->set(max_slot_wal_keep_size => -1);
like(
	$node->error(q{SELECT logical_toggle_slot_pending('invalid')}),
	qr/55000: .*has been invalidated/,
	'an invalidated slot cannot be checked');
$node->sql('IDENTIFY_SYSTEM', replication => 'database');
$node->wait_until('SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = $$walsender$$');
is($node->disable, 't', 'it does not stand in the way, even after a walsender has left');
is($node->logical_slots, 'invalid', 'and is not dropped unasked');
$node->enable;

$node->sql('CREATE DATABASE other');
$node->create_slot('here');
$node->safe_psql(
	'other', q{
	SELECT pg_create_logical_replication_slot('there', 'test_decoding');
	CREATE TABLE t AS SELECT 1;
	SELECT pg_logical_emit_message(false, 'p', 'm')});
is( $node->sql(
		q{SELECT logical_toggle_slot_pending('here'), logical_toggle_slot_pending('there')}
	),
	'f|t',
	"a change is pending in its own database only");

refuses('', 'slot "here", logical slot "there"', 'disable names every slot');
refuses('force => true', 'slot "here"', 'force alone drops none');
refuses(
	'drop_slots => true',
	'pending for: logical slot "there"\.',
	'drop_slots names a slot with changes pending');
$node->safe_psql('other',
	q{SELECT pg_logical_slot_get_changes('there', NULL, NULL)});

my $writer = $node->session;
$writer->sql('BEGIN; INSERT INTO t VALUES (1)');
$node->changes('here');
refuses('drop_slots => true',
	'pending for: logical slot "here"', 'an open transaction is pending');
$node->crash;
is($node->sql(q{SELECT logical_toggle_slot_pending('here')}),
	'f', 'but not once a crash has ended it');
$node->sql('SELECT log_custom_record()');
is($node->sql(q{SELECT logical_toggle_slot_pending('here')}),
	't', 'a record that an extension decodes is pending');
$node->changes('here');
$node->safe_psql('other',
	q{SELECT pg_logical_slot_get_changes('there', NULL, NULL)});

my $consumer = IPC::Run::start(
	[
		qw(pg_recvlogical --start --no-loop --slot here --file - --dbname),
		$node->connstr('postgres')
	],
	'&>' => \my $output,
	IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
$node->wait_for_slot('here', 'active');
like(
	$node->error(q{SELECT logical_toggle_slot_pending('here')}),
	qr/55006: .*is active/,
	'an active slot cannot be checked');
refuses(
	'drop_slots => true',
	'slot "here" \(active for PID',
	'drop_slots names an active slot');

$node->sql(
	'CREATE ROLE operator REPLICATION;
	GRANT EXECUTE ON FUNCTION logical_toggle_disable TO operator');
like(
	$node->error('SET ROLE operator; SELECT logical_toggle_disable(true, true)'),
	qr/42501/,
	'force ends only the consumers that the caller may end');
$consumer->signal('INT');
$consumer->finish;

is($node->disable('drop_slots => true'), 't', 'drop_slots goes ahead');
is($node->logical_slots . $node->level,
	'replica', 'with idle and invalidated slots of every database');

# With force, nothing stands in the way.
$node->enable;
$node->create_slot('here');
$node->sql(q{SELECT pg_create_physical_replication_slot('physical')});
$consumer->start;
$node->wait_for_slot('here', 'active');
$node->create_slot('pending');
$node->sql('INSERT INTO t VALUES (2)');
my ($caller, $other) = map { $node->session } 1, 2;
$_->sql(
	"SELECT pg_create_logical_replication_slot('temp_@{[ $_->pid ]}', 'logical_toggle', true)"
) for $caller, $other;

my $log_start = -s $node->logfile;
is($caller->sql('SELECT logical_toggle_disable(true, true)'),
	't', 'force ends consumers and drops slots');
$consumer->finish;
is($node->sql('SELECT slot_name FROM pg_replication_slots') . ' ' . $node->level,
	'physical replica', 'except physical ones');
ok($node->log_contains(qr/dropped logical slot "$_", confirmed up to/, $log_start),
	"the log names slot $_")
  for 'here', 'pending', 'temp_' . $caller->pid;

# It takes the rights that the same steps would take by hand.
$node->enable;
$node->create_slot($_) for qw(one two);
$node->sql('ALTER ROLE operator LOGIN');
my $as_operator = $node->connstr('postgres') . ' user=operator';
my $sender = $node->session(user => 'operator', replication => 'database');

# Where a connection is no obstacle in itself, a slot makes it one.
$sender->sql(q{SELECT pg_create_logical_replication_slot('held', 'pgoutput', true)})
  if ToggleNode::core_switches();
my $slots = $node->logical_slots;
for my $function (qw(pg_terminate_backend pg_drop_replication_slot))
{
	$node->sql("REVOKE EXECUTE ON FUNCTION $function FROM PUBLIC");
	like(
		$node->error('SELECT logical_toggle_disable(true, true)', connstr => $as_operator),
		qr/42501: permission denied for function $function\n(?!DETAIL)/,
		"force needs $function");
	$node->sql("GRANT EXECUTE ON FUNCTION $function TO PUBLIC");
}
is($sender->sql('SELECT 1') . $node->logical_slots,
	"1$slots", 'and without them does nothing');

# A call that fails halfway says what it has done.
$other = $node->session;
$other->sql('BEGIN; LOCK pg_shseclabel IN SHARE MODE');
$caller->start('SELECT logical_toggle_disable(true, true);');
$node->worker_waiting_for('relation');
$node->sql("SELECT pg_cancel_backend(@{[ $caller->pid ]})");
is( ($caller->error =~ /57014: .*DETAIL:  ([^\n]*)/s)[0],
	"Already told to end: PID @{[ $sender->pid ]}."
	  . ' Already dropped: logical slot "one", logical slot "two".',
	'a cancelled call names the sessions and slots that are gone');
is($node->logical_slots . $node->status('enabled, effective_wal_level'),
	't|logical', 'and has done nothing else');

done_testing();
