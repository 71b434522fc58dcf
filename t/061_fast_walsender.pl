# With fast_decoding, a walsender holds messages and decodes several records in
# one turn.  Nobody may wait longer for that, and nothing may overtake a row.
use strict;
use warnings FATAL => 'all';

use Consumer;
use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my $node = ToggleNode->primary(
	'main',
	plugin => 'show_change',
	conf => "autovacuum = off\nsynchronous_commit = local");
my $slots = 0;
my $MUCH_WAL = q{INSERT INTO unpublished SELECT generate_series(1, 20000);};

$node->enable;
$node->sql(
	q{CREATE TABLE a (id int, note text); CREATE TABLE b (id int);
	CREATE TABLE unpublished (id int); CREATE TABLE unpublished2 (id int);
	CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE moods (m mood);
	CREATE PUBLICATION p FOR TABLE a, b, moods});

sub new_slot
{
	my ($more) = @_;
	my $slot = 's' . ++$slots;

	$node->sql(
		"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active;
		SELECT pg_create_logical_replication_slot('$slot', 'pgoutput'@{[ $more // '' ]})");
	return $slot;
}

sub insert { return "INSERT INTO $_[0] SELECT generate_series($_[1], $_[2]);"; }

# A consumer that has not read its backlog of 4 MB, in so many transactions
sub stalled
{
	my ($transactions, %settings) = @_;
	my $slot = new_slot();
	my $rows = 20_000 / $transactions;

	$node->sql(
		"DO \$\$ BEGIN FOR i IN 0 .. $transactions - 1 LOOP
			INSERT INTO a SELECT i * $rows + g, repeat('x', 160) FROM generate_series(1, $rows) g;
			COMMIT;
		END LOOP; END \$\$; INSERT INTO b VALUES (20001); TRUNCATE b");

	my $consumer = Consumer->start($node, $slot, %settings);

	$consumer->wait_for_event('WalSenderWriteData')
	  if $transactions == 1 && !$settings{wal_sender_timeout};
	return $consumer;
}

# A consumer that is caught up, and whose walsender knows "a" and "unpublished"
sub caught_up
{
	my (%settings) = @_;
	my $consumer = Consumer->start($node, new_slot(), %settings);

	$node->sql(insert('unpublished', 0, 0) . insert('a', 0, 0));
	$consumer->confirm(($consumer->read_to('C'))[1]);
	$consumer->rows;
	$consumer->wait_for_event('WalSenderWaitForWal');
	return $consumer;
}

# The walsender gets all this WAL at once, and stops at the first table that it
# does not know.  Returns the session whose lock it waits for.
sub block_in
{
	my ($consumer, $sql) = @_;
	my $locker = $node->session;

	kill STOP => $consumer->pid;
	$node->sql($sql);
	$locker->sql('BEGIN; LOCK pg_publication_rel');
	kill CONT => $consumer->pid;
	$consumer->wait_for_event('relation');
	return $locker;
}

sub commits_arrive_at_once
{
	my ($consumer, $before, $after, $name) = @_;
	my $locker = block_in($consumer,
		$before . join('', map { insert('a', $_, $_) } 1 .. 3) . insert('b', 4, 4) . $after);

	$consumer->read_to('C') for 1 .. 3;
	is($consumer->rows, '1-3', $name);
	$locker->sql('COMMIT');
	$consumer->read_to('C');
	$consumer->rows;
	return;
}

my $consumer = caught_up();

commits_arrive_at_once($consumer, '', $MUCH_WAL, 'a consumer gets the first commits of a burst at once');
$consumer->disconnect;

$consumer = caught_up();
commits_arrive_at_once($consumer, $MUCH_WAL, '', 'and the last');
{
	my $locker = block_in($consumer,
		"SELECT pg_switch_wal(); BEGIN; INSERT INTO unpublished2 VALUES (1);
		SELECT pg_logical_emit_message(false, '', ''); COMMIT");

	is(scalar $consumer->read_to('M'), 'M', 'and a message that is outside any transaction');
	$locker->sql('COMMIT');
}
$consumer->disconnect;

# The first commit fills the caches, so that the second is quick to decode.
{
	my $locker = $node->session;

	$node->sql(q{SELECT pg_create_logical_replication_slot('lingering', 'show_change')});
	$consumer = Consumer->start($node, 'lingering');
	$node->sql(insert('a', 0, 0));
	$consumer->read_to('C');
	$locker->sql('BEGIN; LOCK pg_enum');
	$node->sql(insert('a', 1, 1));
	is(scalar $consumer->read_to('C'), 'C', 'a commit does not wait for the clean-up after it');
	$locker->sql('COMMIT');
	$consumer->disconnect;
}

# One that is behind may wait for a batch, but not for rows that are passed over.
$consumer = caught_up();
{
	my $locker = block_in($consumer,
		    'BEGIN;'
		  . insert('unpublished', 1, 200_000)
		  . insert('b', 2, 2)
		  . "PREPARE TRANSACTION 'long';"
		  . insert('a', 1, 1)
		  . "COMMIT PREPARED 'long'; $MUCH_WAL");

	$consumer->read_to('C');
	is($consumer->rows, 1, 'a commit is not held throughout a long transaction');
	$locker->sql('COMMIT');
}
$consumer->disconnect;

# Two transactions that end in one page of WAL, and each take long
$consumer = caught_up();
{
	my $enum_locker = $node->session;
	my $locker = block_in($consumer,
		'SELECT pg_switch_wal();' . insert('unpublished2', 1, 1) . "INSERT INTO moods VALUES ('calm')");
	my $lsn = $node->sql(q{SELECT sent_lsn - '0/0' FROM pg_stat_replication});

	$enum_locker->sql('BEGIN; LOCK pg_enum');
	$consumer->confirm($lsn);
	$locker->sql('COMMIT');
	$node->wait_until(q{SELECT NOT granted FROM pg_locks WHERE relation = 'pg_enum'::regclass AND pid = }
		  . $consumer->pid);
	is($node->sql(q{SELECT flush_lsn - '0/0' FROM pg_stat_replication}),
		$lsn, 'replies are read between slow transactions');
	$enum_locker->sql('COMMIT');
}
$consumer->disconnect;

# A consumer ends the stream just as a page of commits arrives.
$node->sql('SELECT pg_switch_wal()');
$consumer = caught_up();
kill STOP => $consumer->pid;
$node->sql(join '', map { insert('a', $_, $_) } 1 .. 3);
$consumer->put(c => '');
kill CONT => $consumer->pid;
is($consumer->read_to('C') . $consumer->rows, 'end', 'no transaction follows the end of the stream');
$consumer->disconnect;

# Synchronous replication
$node->set(synchronous_standby_names => 'waited_for');
$consumer = caught_up(application_name => 'waited_for');
commits_arrive_at_once($consumer, $MUCH_WAL, $MUCH_WAL, 'a synchronous consumer gets every commit at once');
{
	my $writer = $node->session;

	$writer->start('SET synchronous_commit = on;' . insert('a', 5, 5))->wait_for_event('SyncRep');
	$consumer->confirm(($consumer->read_to('C'))[1]);
	$writer->finish;
	is($consumer->rows, 5, 'a synchronous commit waits for the consumer, and then returns');
}
$consumer->disconnect;
$node->set(synchronous_standby_names => '');

# Once half of the timeout has passed, core reads replies as it passes over rows.
{
	$consumer = caught_up(wal_sender_timeout => '6s');

	my $locker = block_in($consumer,
		    'BEGIN;'
		  . insert('unpublished', 1, 310)
		  . insert('unpublished2', 1, 2000)
		  . insert('a', 1, 1)
		  . 'COMMIT');
	my $blocked_at = $node->sql('SELECT now()');
	my $types = '';

	$consumer->get while $consumer->has_input;
	$consumer->confirm(0, 1);
	$node->wait_until("SELECT now() > timestamptz '$blocked_at' + '3s'");
	$locker->sql('COMMIT');
	$types .= ($consumer->next_message)[0] until $types =~ /C|..../;
	like($types, qr/^k+B/, 'keepalives go on while packed rows are passed over');
	$consumer->disconnect;
}

# Back-pressure
$consumer = stalled(1);
$consumer->read_to('T');
is($consumer->rows, '1-20001', 'a consumer that has made its walsender wait gets every row');
$consumer->disconnect;

# A consumer may confirm the position in any keepalive.
{
	my ($promised, $keepalives, $overtaken) = (0, 0, 0);

	$consumer = stalled(4000);
	while (my ($type, $lsn) = $consumer->next_message)
	{
		last if $type eq 'T' || length $type > 1;
		($promised, $keepalives) = ($lsn, $keepalives + 1) if $type eq 'k';
		next unless $type eq 'C';
		$overtaken++ if $lsn <= $promised;
		$consumer->confirm(0, 1);
	}
	cmp_ok($keepalives, '>', 10, 'a walsender answers while it catches up');
	is($overtaken, 0, 'no keepalive overtakes a commit');
	is($consumer->rows, '1-20001', 'and every row arrives');
	$consumer->disconnect;
}

# Timeouts
for my $transactions (1, 4000)
{
	my $offset = -s $node->logfile;

	$consumer = stalled($transactions, wal_sender_timeout => '200ms');
	ok($node->wait_for_log(qr/terminating walsender process due to replication timeout/, $offset),
		"a consumer that does not read $transactions transaction(s) times out");
}

# Cancels
$consumer = stalled(1);
$node->sql('SELECT pg_cancel_backend(' . $consumer->pid . ')');
like($consumer->read_to('T'), qr/^57014/, 'a walsender can be cancelled in mid-transaction');
like($consumer->rows, qr/^1-\d{1,4}$/, 'it had waited with the rest, and the rows before are whole');
$consumer->results;
is( $consumer->sql(
		"SELECT count(*) FROM pg_logical_slot_peek_binary_changes('s$slots', NULL, NULL,
			'proto_version', '1', 'publication_names', 'p') WHERE get_byte(data, 0) = ascii('I')"),
	20001,
	'and the same process can then decode through SQL');
$consumer->disconnect;

$consumer = stalled(1);
$node->sql('SELECT pg_terminate_backend(' . $consumer->pid . ')');
like($consumer->read_to('T') . ' ' . $consumer->rows, qr/^57P01.* 1-\d+$/, 'or terminated');

# A reload takes effect in mid-transaction.
$consumer = stalled(1);
$node->set('logical_toggle.fast_decoding' => 'off');
$consumer->read_to('T');
is($consumer->rows, '1-20001', 'the setting can go off under a walsender');
$consumer->disconnect;
$node->set('logical_toggle.fast_decoding' => 'on');

SKIP:
{
	skip 'synchronized_standby_slots is new in 17', 2 if $node->major < 17;

	my $slot = new_slot(', failover => true');

	$node->sql(q{SELECT pg_create_physical_replication_slot('standby', true)});
	$node->set(synchronized_standby_slots => 'standby');
	$node->sql(insert('a', 1, 1) . insert('a', 2, 2));
	$consumer = Consumer->start($node, $slot);
	$consumer->wait_for_event('WaitForStandbyConfirmation');
	$consumer->next_message while $consumer->has_input;
	is($consumer->rows, '', 'nothing is sent that a synchronized standby lacks');

	$node->sql(q{SELECT pg_replication_slot_advance('standby', pg_current_wal_lsn())});
	$consumer->read_to('C') for 1, 2;
	is($consumer->rows, '1-2', 'until it has it');
	$consumer->disconnect;
	$node->set(synchronized_standby_slots => '');
}

# Shutdown
$consumer = stalled(4000);
$node->wait_until(q{SELECT state = 'catchup' FROM pg_stat_replication WHERE pid = } . $consumer->pid);
system_or_bail('pg_ctl', 'stop', '--no-wait', '--silent', '-D', $node->data_dir);
while (my ($type, $lsn) = $consumer->read_to('k'))
{
	last if $type ne 'k';
	$consumer->confirm($lsn);
}
is($consumer->rows, '1-20001', 'a shutdown first delivers the backlog');
ok($node->wait_for_log(qr/database system is shut down/), 'and then completes');
$node->stop('fast', fail_ok => 1);

done_testing();
