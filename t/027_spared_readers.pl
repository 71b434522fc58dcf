# Every reader of WAL with spared rows: one that is owed such a row stops, and
# the others are not troubled.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SparingNode;
use Test::More;

ToggleNode::needs_hooks('no row is spared');

my $node = SparingNode->primary('main', conf => "wal_consistency_checking = 'heap, heap2'");
my $standby = $node->standby('standby');
my $update = 'UPDATE w SET n = n + 1 WHERE id = 1';
my $small = q{SET logical_decoding_work_mem = '64kB';};
my $stops = qr/55000: replication slot "\w+" cannot decode transaction .*DETAIL:  A change to table "public\.w" /s;

sub copy_slot
{
	my ($name, $plugin) = @_;

	return $node->sql("SELECT pg_copy_logical_replication_slot('sub', '$name', false, '$plugin')");
}

sub read_slot
{
	my ($server, $name) = @_;

	return $server->error("SELECT pg_logical_slot_get_changes('$name', NULL, NULL)");
}

$node->sql($node->wide_table('w', 50)
	  . 'ALTER TABLE w REPLICA IDENTITY FULL; ALTER PUBLICATION p ADD TABLE t');
my $start = $node->lsn('insert');

# A copy with another plugin.
for my $sql ($update, 'DELETE FROM w WHERE id = 50', "BEGIN; SAVEPOINT s; $update; COMMIT")
{
	$node->skip_ahead;
	is($node->spares($sql), 1, "$sql is spared");
	for my $plugin (qw(test_decoding logical_toggle))
	{
		copy_slot('copy', $plugin);
		like(read_slot($node, 'copy'), $stops, "a copy with $plugin stops there");
		$node->drop_slot('copy');
	}
}
copy_slot('copy', 'test_decoding');
$node->set('logical_toggle.published_only' => 'off');
like(read_slot($node, 'copy'), $stops, 'also once the setting is off');
$node->set('logical_toggle.published_only' => 'on');
is($node->sql(q{SELECT logical_toggle_slot_pending('copy')}), 't', 'such a slot is not drained');
$node->skip_ahead('copy');
$node->sql('INSERT INTO t VALUES (1)');
is($node->changes('copy'), '+1', 'it can be advanced past the change');
$node->drop_slot('copy');

$node->skip_ahead;
$node->sql("BEGIN; SAVEPOINT s; $update; ROLLBACK TO s; INSERT INTO t VALUES (2); COMMIT");
copy_slot('copy', 'test_decoding');
is($node->changes('copy'), '+2', 'a spared row that was rolled back stops nothing');
$node->drop_slot('copy');

$node->sql("SELECT pg_stat_reset_replication_slot('sub'); BEGIN;" . 'UPDATE w SET n = 0;' x 50 . 'COMMIT');
$node->sql($small . $node->sent_query);
$node->wait_until(q{SELECT total_txns > 0 FROM pg_stat_replication_slots WHERE slot_name = 'sub'});
is($node->sql(q{SELECT spill_count FROM pg_stat_replication_slots WHERE slot_name = 'sub'}),
	0, 'spared rows take no room in the reorder buffer');

# pgoutput gets all that is published, in each of its modes.
$node->sql(q{SELECT pg_create_logical_replication_slot('steps', 'pgoutput', false, true)});
$node->skip_ahead;
my ($before, $after) =
  map { join '', map { "SAVEPOINT s; $update; INSERT INTO t VALUES ($_);" } $_ .. $_ + 99 } 100, 200;
$node->sql(
	"BEGIN; $before INSERT INTO t SELECT generate_series(1000, 1999);
	$after ROLLBACK TO s; PREPARE TRANSACTION 'x'; COMMIT PREPARED 'x'");
copy_slot('streamed', 'pgoutput');
is($node->sql($small . $node->sent_query), 'I' x 1199, 'a transaction that spills is sent whole');
is($node->sent(slot => 'steps'), 'I' x 1199, 'and a prepared one');
like($node->sql($small . $node->sent_query(slot => 'streamed', options => q{, 'streaming', 'on'})),
	qr/^I{1199,1200}$/, 'and a streamed one');

# Reading pg_publication_rel marks what was rolled back as dead.
$node->sql('ALTER PUBLICATION p ADD TABLE w');
$node->sql(
	"BEGIN; SAVEPOINT s; ALTER PUBLICATION p DROP TABLE w; $update; PREPARE TRANSACTION 'x';
	ROLLBACK PREPARED 'x'; TABLE pg_publication_rel; ALTER PUBLICATION p DROP TABLE w");
is($node->sent(slot => 'steps'), '', 'a prepared transaction that was rolled back stops nothing');
$node->wait_until(q{SELECT stream_txns = 1 FROM pg_stat_replication_slots WHERE slot_name = 'streamed'});
$node->drop_slot($_) for qw(steps streamed);

# A publisher that writes to the catalog itself gets past the gate.
my $writer = $node->session;
for my $options ('', q{, 'streaming', 'on'})
{
	$writer->sql("BEGIN; $update; $update");
	$node->sql(
		q{INSERT INTO pg_publication_rel SELECT 99999, oid, 'w'::regclass FROM pg_publication});
	$writer->sql("SELECT set_lowered(true); $update; SELECT set_lowered(false); UPDATE t SET id = id; COMMIT");
	like($node->error($small . $node->sent_query(options => $options)),
		$stops, "pgoutput$options stops at a spared row of a published table");
	$node->sql('DELETE FROM pg_publication_rel WHERE oid = 99999');
	$node->skip_ahead;
}

# A delete without its row looks the same as one from a table that has no key.
$node->sql('DELETE FROM w WHERE id = 49; ALTER TABLE w SET (autovacuum_enabled = off)');
copy_slot('copy', 'test_decoding');
like(read_slot($node, 'copy'), $stops, 'another plugin stops at a spared delete whatever the catalogs prove');
$node->drop_slot('copy');

# The first insert fills the caches, or core would notice the rollback itself.
$node->skip_ahead;
$node->sql(
	"INSERT INTO w VALUES (51); BEGIN; INSERT INTO w VALUES (52); SAVEPOINT s; $update;
	INSERT INTO w SELECT generate_series(100, 1999); ROLLBACK TO s; COMMIT");
copy_slot('copy', 'test_decoding');
is($node->error("$small SELECT pg_logical_slot_get_changes('copy', NULL, NULL, 'stream-changes', 'on')"),
	'', 'but not at a spared row that is streamed and was rolled back');
$node->drop_slot('copy');
$node->skip_ahead;

SKIP:
{
	skip 'standbys cannot decode before 16', 2 if $node->major < 16;

	$standby->create_standby_slot($node, 'there');
	$standby->sql(q{SELECT pg_copy_logical_replication_slot('there', 'there_sub', false, 'pgoutput')});
	$node->sql("$update; INSERT INTO t VALUES (3)");
	$standby->catch_up($node);
	like(read_slot($standby, 'there'), $stops, 'a slot of another plugin stops on a standby');
	is($standby->sent(slot => 'there_sub'), 'I', 'and one of pgoutput does not');
}

# Physical readers.  Replay compares each page with the writer's.
my $contents = q{SELECT md5(string_agg(w::text, '' ORDER BY id)) FROM w};
my $expected = $node->sql($contents);
$standby->catch_up($node);
is($standby->sql($contents), $expected, 'a standby replays spared rows');
$standby->stop;
command_like(
	[ 'pg_waldump', '-p', $node->data_dir, '-r', 'XLOG', '-s', $start, '-e', $node->lsn('flush') ],
	qr/UNKNOWN \(c0\)/, 'pg_waldump reads past the markers');

$node->skip_ahead;
$node->sql('CHECKPOINT');
is($node->spares($update), 1, 'one more row is spared');
$expected = $node->sql($contents);
copy_slot('copy', 'test_decoding');
$node->append_conf('postgresql.conf', "shared_preload_libraries = ''\nwal_level = logical");
$node->crash;
is($node->sql($contents), $expected, 'crash recovery needs no library');
like(read_slot($node, 'copy'), qr/ERROR: .*unexpected RM_XLOG_ID record/,
	'without it, core stops a slot at the marker');

done_testing();
