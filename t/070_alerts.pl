# logical_toggle_slots, and the runbooks' alerts, each raised by its incident.
use strict;
use warnings FATAL => 'all';

use Manual qw(blocks);
use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my %headings = (
	lost => 'A slot is lost',
	endangered => 'A slot is about to be lost',
	unread => 'Nobody reads a slot',
	unconfirmed => 'A consumer is connected and does not confirm',
	held => 'A transaction holds a slot back',
	vacuum => 'A slot holds vacuum back',
	forgotten => 'A request was forgotten');

# Only the thresholds differ from the page.
my %alerts = map {
	$_ => (blocks('runbooks', $headings{$_}, 1))[0] =~ s/'1 GB'/'1 MB'/r =~ s/\b100000000\b/500/r
} keys %headings;

my $node = ToggleNode->primary('main', extra => ['--wal-segsize=1'],
	conf => "autovacuum = off\nmax_wal_size = 128MB");
$node->sql('CREATE ROLE watcher IN ROLE pg_monitor; CREATE ROLE outsider; CREATE DATABASE other');

# A test that the alerts come to be just these, such as "lost:a unread:b".
sub raises
{
	my ($expected, $name, $server) = @_;
	my $script = join '', map { "\\echo =$_\n$alerts{$_}" } sort keys %alerts;
	my $raised;

	ToggleNode::poll(
		sub {
			my (undef, %rows) = split /^=(\w+)\n?/m, ($server // $node)->sql("SET ROLE watcher;\n$script"), -1;

			$raised = join ' ', sort map {
				my $alert = $_;
				map { "$alert:$_" } $rows{$alert} =~ /^(\w*)\|/mg
			} keys %rows;
			return $raised eq $expected;
		});
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($raised, $expected, $name);
}

sub slot
{
	my ($name, $columns, $server) = @_;

	return ($server // $node)
	  ->sql("SET ROLE watcher; SELECT $columns FROM logical_toggle_slots WHERE slot_name = '$name'");
}

sub write_mb
{
	return $node->sql(
		"SET synchronous_commit = on; SELECT pg_logical_emit_message(true, '', repeat('x', $_[0] << 20));
		INSERT INTO t SELECT count(*) FROM t");
}

sub spend_xids
{
	return $node->sql(
		'DO $$ BEGIN FOR i IN 1 .. 600 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$');
}

# A slot's restart_lsn and catalog_xmin trail its consumer by a checkpoint or two.
sub consume
{
	return $node->sql(
		"CHECKPOINT; SELECT count(*) FROM pg_logical_slot_get_changes('s', NULL, NULL);" x 3);
}

my $holdings = 'num_nonnulls(unconfirmed_bytes, retained_bytes, bytes_until_lost, xmin_age,
	catalog_xmin_age, oldest_xid, oldest_xact_pid, oldest_xact_gid, oldest_xact_since)';

is( $node->sql(
		q{SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = 'logical_toggle_slots'::regclass}) =~ s/timestamp with time zone/timestamptz/r,
	join(', ',
		(slurp_file('docs/reference.md') =~ /^## `logical_toggle_slots`(.*?)^## /ms)[0] =~
		  s/^\| `(\w+)` \| `(\w+)`/<$1 $2>/mgr =~ /<(.*?)>/g),
	'the view has the columns that the reference lists');
like($node->error("SET ROLE outsider; SELECT FROM $_"), qr/42501/, "reading $_ takes pg_monitor")
  for 'logical_toggle_slots', 'logical_toggle_get_slots(NULL)';

$node->sql(
	q{SELECT logical_toggle_enable('team'), logical_toggle_enable('timed', '30 days');
	SELECT pg_create_physical_replication_slot('unused')});
$node->create_slot('s');
raises('', 'a healthy server raises nothing');
is(slot('s', 'slot_type, database, state, pid, bytes_until_lost, xmin_age, oldest_xid'),
	'logical|postgres|inactive||||', 'a new slot shows');

$node->sql(q{SELECT pg_create_physical_replication_slot('moving', true), pg_switch_wal(); CREATE TABLE onward ()});
is( $node->sql(
		q{SELECT overlook_slots();
		SELECT wal_status, state FROM logical_toggle_slots JOIN pg_replication_slots USING (slot_name)
		WHERE slot_name = 'moving'}),
	"\nunreserved|inactive",
	'a healthy slot that core takes for unreserved is not lost');
$node->drop_slot('moving');

{
	local $alerts{forgotten} = $alerts{forgotten} =~ s/'7 days'/'1 ms'/r;
	raises('forgotten:team', 'an old request with no end');
	$node->sql(q{SELECT logical_toggle_release('team')});
	raises('', 'is released');
}

write_mb(2);
raises('unread:s', 'a consumer is down');
is(slot('s', 'unconfirmed_bytes >> 20, retained_bytes >> 20'), '2|2', 'and 2 MB behind');

{
	# With no fsync, pg_recvlogical reads everything and confirms nothing.
	my $consumer = IPC::Run::start(
		[
			qw(pg_recvlogical --start --no-loop --slot s --fsync-interval 0 --status-interval 0),
			'--file', $node->basedir . '/stream', '--dbname', $node->connstr('postgres')
		]);
	my $end = $node->lsn('flush');

	$node->wait_until("SELECT sent_lsn >= '$end' FROM pg_stat_replication");
	raises('unconfirmed:s', 'a consumer reads and does not confirm');
	is(slot('s', 'state, pid'), $node->sql(q{SELECT 'active', pid FROM pg_stat_replication}),
		'its process shows');
	$consumer->kill_kill;
	$node->wait_for_slot('s', 'NOT active');
}
consume();
raises('', 'a consumer catches up');

{
	my $old = $node->session(database => 'other');
	my $young = $node->session;
	my $xid = $old->sql('BEGIN; CREATE TABLE u (); SELECT xid(pg_current_xact_id())');
	my $since = $old->sql('SELECT now()');
	my $oldest = 'oldest_xid, oldest_xact_pid, oldest_xact_gid, oldest_xact_since';

	$young->sql('BEGIN; SELECT pg_current_xact_id()');
	write_mb(2);
	consume();
	raises('held:s', 'a transaction stays open in another database');
	is(slot('s', $oldest), "$xid|@{[ $old->pid ]}||$since", 'the oldest is named');
	$old->sql(q{PREPARE TRANSACTION 'stray'});
	is(slot('s', "$oldest > '$since'"), "$xid||stray|t", 'also once it is prepared');
	$young->sql('COMMIT');

	my $creator = $node->session;
	$creator->start(q{SELECT pg_create_logical_replication_slot('new', 'pgoutput', true);})
	  ->wait_for_event('transactionid');
	write_mb(2);
	spend_xids();
	consume();
	raises('held:new held:s vacuum:new vacuum:s', 'it holds back vacuum, and a slot being created');
	$old->sql(q{ROLLBACK PREPARED 'stray'});
	$creator->finish;
	$creator->sql(q{SELECT pg_drop_replication_slot('new')});
}
consume();
raises('', 'the transaction ends');

my $standby = $node->standby('standby');
$node->wait_for_slot('standby', 'xmin IS NOT NULL');
$standby->sql(q{SELECT pg_create_physical_replication_slot('cascade', true)});
write_mb(2);
consume();
raises('', 'a standby keeps up');
raises('unread:cascade', 'a dead slot shows on the standby itself', $standby);
$standby->set(max_slot_wal_keep_size => '2MB');
raises('endangered:cascade unread:cascade', 'and so does its limit there', $standby);
$standby->drop_slot('cascade');
SKIP:
{
	skip 'core decodes on standbys from PostgreSQL 16', 2 if $node->major < 16;

	$standby->create_standby_slot($node, 'there');
	$node->drop_slot('s');
	$node->disable('force => true');
	raises('lost:there', 'a slot on a standby is lost to a forced disable', $standby);
	is(slot('there', $holdings, $standby), 0, 'and holds nothing back');
	$node->sql(q{SELECT logical_toggle_enable('timed', '30 days')});
	$node->create_slot('s');
}
$standby->stop;
write_mb(2);
spend_xids();
consume();
raises('unread:standby vacuum:standby', 'a standby is down');
{
	my $writer = $node->session;

	$writer->sql('BEGIN; SELECT pg_current_xact_id()');
	is(slot('standby', 'slot_type, unconfirmed_bytes = retained_bytes, xmin_age >= 600, oldest_xid'),
		'physical|t|t|', 'no transaction here is to blame for that');
}
$node->drop_slot('standby');

my ($limit) = blocks('operations', 'Limiting the WAL that slots retain', 1);
$node->sql(q{SELECT pg_create_physical_replication_slot('dead', true)});
$node->sql($limit =~ s/50GB/8MB/r);
$node->wait_until('SHOW max_slot_wal_keep_size', '8MB');
raises('', 'a limit on retained WAL raises nothing');
is( $node->sql("SELECT bool_and($holdings = 0) FROM logical_toggle_slots WHERE slot_name NOT IN ('s', 'dead')"),
	't', 'and does not apply to slots with no position');

my $endangered = 'endangered:dead endangered:s unread:dead unread:s';
write_mb(5);
raises($endangered, 'slots use more than half of it');
$node->set(wal_keep_size => '9MB');
ok( $node->poll_query_until(
		'postgres', q{SELECT bool_and(bytes_until_lost = safe_wal_size) FROM logical_toggle_slots
		JOIN pg_replication_slots USING (slot_name) WHERE restart_lsn IS NOT NULL}),
	'core counts the same bytes until they are lost');
$node->set(wal_keep_size => 0);
write_mb(5);
is(slot($_, 'state, bytes_until_lost < 0'), 'inactive|t', "and then \"$_\" uses all") for qw(s dead);
$node->set(max_slot_wal_keep_size => '32MB');
$node->sql('CHECKPOINT');
raises('unread:dead unread:s', 'raising it before a checkpoint saves them');
$node->set(max_slot_wal_keep_size => '8MB');
$node->sql('CHECKPOINT');
raises('lost:dead lost:s', 'otherwise they are lost');
is(slot($_, $holdings), 0, "lost slot \"$_\" holds nothing back") for qw(s dead);

$node->sql(q{SELECT logical_toggle_release('timed')});
$node->restart;
raises('lost:dead lost:s', 'the alert outlasts the request, and a restart');
SKIP:
{
	skip 'only PostgreSQL 16 and 17 stream from a slot that stays invalid', 1
	  if $node->major != 16 && $node->major != 17;

	my $receiver = IPC::Run::start(
		[
			qw(pg_receivewal --no-loop --synchronous --slot dead --directory), $node->backup_dir,
			'--dbname', $node->connstr('postgres')
		]);

	$node->wait_for_slot('dead', 'active AND restart_lsn IS NOT NULL');
	raises('lost:dead lost:s', 'and a standby that goes on using its lost slot');
	$receiver->kill_kill;
	$node->wait_for_slot('dead', 'NOT active');
}
$node->drop_slot($_) for qw(s dead);
raises('', 'until the slots are dropped');
SKIP:
{
	skip 'slots time out from PostgreSQL 18', 1 if $node->major < 18;

	$node->sql(q{SELECT pg_create_physical_replication_slot('idle', true)});
	$node->set(idle_replication_slot_timeout => '1s');
	$node->wait_until([ 'CHECKPOINT', 'SELECT count(invalidation_reason) FROM pg_replication_slots' ], 1);
	raises('lost:idle', 'a slot is lost to a timeout');
}

done_testing();
