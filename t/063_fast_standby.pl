# fast_decoding in a walsender on a standby.
use strict;
use warnings FATAL => 'all';

use Consumer;
use Test::More;
use ToggleNode;

my $primary = ToggleNode->primary('primary', conf => 'autovacuum = off');

plan skip_all => 'standbys decode from PostgreSQL 16' if $primary->major < 16;

$primary->enable;
$primary->sql('CREATE TABLE a (id int, note text); CREATE PUBLICATION p FOR TABLE a');

my $standby = $primary->standby('standby');

sub insert
{
	$primary->sql("INSERT INTO a SELECT generate_series($_[0], $_[1]), repeat('x', 160)");
	return;
}

$standby->create_standby_slot($primary, 'first');
$standby->sql(q{SELECT pg_copy_logical_replication_slot('first', 's', false, 'pgoutput')});
$standby->drop_slot('first');
insert(1, 20_000);
$standby->catch_up($primary);

my $consumer = Consumer->start($standby, 's', logical_decoding_work_mem => '64kB');

$consumer->read_to('C');
is($consumer->rows, '1-20000', 'a standby delivers a transaction that has spilled');

# These commits reach the standby's disk, next to those that it has replayed.
$standby->sql('SELECT pg_wal_replay_pause()');
$standby->wait_until(q{SELECT pg_get_wal_replay_pause_state() = 'paused'});
insert($_, $_) for 1 .. 3;
$standby->wait_until("SELECT pg_last_wal_receive_lsn() >= '@{[ $primary->lsn('flush') ]}'");
$consumer->disconnect;
$consumer = Consumer->start($standby, 's');
$consumer->read_to('C');
$consumer->wait_for_event('WalSenderWaitForWal');
$consumer->next_message while $consumer->has_input;
is($consumer->rows, '1-20000', 'it sends nothing that it has not replayed');

$standby->sql('SELECT pg_wal_replay_resume()');
$consumer->read_to('C') for 1 .. 3;
is($consumer->rows, '1-3', 'and goes on with replay');

# A recovery conflict, while the walsender is within a pack.  If it followed
# replay, its keepalives could fill the socket before it came to the commit.
kill STOP => $consumer->pid;
insert(1, 20_000);
$standby->catch_up($primary);
kill CONT => $consumer->pid;
$consumer->wait_for_event('WalSenderWriteData');
$standby->set(hot_standby_feedback => 'off');
$primary->wait_for_slot('standby', 'xmin IS NULL AND catalog_xmin IS NULL');
$primary->sql('CREATE TABLE gone (); DROP TABLE gone; VACUUM pg_class; CREATE TABLE flushed ()');
$standby->wait_for_log(qr/terminating process \d+ to release replication slot "s"/);
like($consumer->read_to('C'), qr/conflict with recovery/, 'a recovery conflict stops the walsender');
like($consumer->rows, qr/^1-\d+$/, 'the rows before that are whole');
$standby->catch_up($primary);
ok($standby->slot_is_invalid('s'), 'and replay goes on without the slot');

done_testing();
