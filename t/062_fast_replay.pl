# With fast_decoding, rows are queued in packs and repeated invalidations are
# left out.  The same slot, read with the setting off, is the oracle.
use strict;
use warnings FATAL => 'all';

use Consumer;
use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my $node = ToggleNode->primary('main', plugin => 'show_change', conf => 'autovacuum = off');
my %OPTIONS = (
	show_change => q{'unused', ''},
	test_decoding => q{'include-rewrites', 'on'},
	pgoutput => q{'proto_version', '1', 'publication_names', 'p', 'messages', 'on'});

$node->enable;
$node->sql(
	q{CREATE TABLE a (id int PRIMARY KEY, note text); ALTER TABLE a ALTER note SET STORAGE EXTERNAL;
	CREATE TABLE b (id int, note text); ALTER TABLE b REPLICA IDENTITY FULL;
	CREATE TABLE unpublished (id int, note text);
	CREATE PUBLICATION p FOR TABLE a, b; CREATE ROLE reader LOGIN REPLICATION;
	SELECT pg_replication_origin_create('elsewhere')});

sub start_over
{
	$node->sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots; TRUNCATE a, b');
	$node->sql("SELECT pg_create_logical_replication_slot('$_', '$_')") for keys %OPTIONS;
	return;
}

sub insert
{
	my ($table, $from, $to, $note) = @_;

	return "INSERT INTO $table SELECT g, @{[ $note // 'NULL' ]} FROM generate_series($from, $to) g;";
}

sub client
{
	my ($fast, $memory) = @_;
	my $client = WireClient->new($node, database => 'postgres', logical_decoding_work_mem => $memory);

	$client->sql("SET ROLE reader; SET logical_toggle.fast_decoding = $fast");
	return $client;
}

sub peek
{
	my ($client, $slot, $options) = @_;

	return $client->sql(
		"SELECT count(*) || ' ' || md5(coalesce(string_agg(c::text, ''), ''))
		FROM pg_logical_slot_peek_binary_changes('$slot', NULL, NULL, @{[ $options // $OPTIONS{$slot} ]}) c");
}

sub same_as_stock
{
	my ($name) = @_;
	my %streams;

	for my $fast (qw(on off))
	{
		for my $memory (qw(64kB 64MB))
		{
			my $client = client($fast, $memory);

			$streams{$fast} .= peek($client, @$_) . "\n"
			  for (map { [$_] } sort keys %OPTIONS), [ 'test_decoding', q{'only-local', 'on'} ];
		}
	}
	return is($streams{on}, $streams{off}, $name);
}

# The bytes that a function makes the slot "pgoutput" spill or stream
sub bytes
{
	my ($kind, $read) = @_;
	my $query = "SELECT ${kind}_bytes FROM pg_stat_replication_slots WHERE slot_name = 'pgoutput'";
	my $before = $node->sql($query);

	$read->();
	return $node->sql($query) - $before;
}

# The setting
start_over();
$node->sql(insert('a', 1, 10_000));
{
	my (%session, %connection, %streamed);

	for my $fast (qw(on off))
	{
		$session{$fast} = bytes(spill => sub { peek(client($fast, '64kB'), 'pgoutput') });
		$connection{$fast} = bytes(
			spill => sub {
				my $consumer = Consumer->start($node, 'pgoutput',
					options => "-c logical_decoding_work_mem=64kB -c logical_toggle.fast_decoding=$fast");

				$consumer->read_to('C');
				$consumer->disconnect;
			});
		$streamed{$fast} = peek(client($fast, '64kB'),
			'pgoutput', q{'proto_version', '2', 'publication_names', 'p', 'streaming', 'on'});
	}
	is($node->sql('SHOW logical_toggle.fast_decoding'), 'on', 'it is on by default');
	cmp_ok($session{on}, '<', 0.7 * $session{off}, 'less is spilled, unless a session turns it off');
	cmp_ok($connection{on}, '<', 0.7 * $connection{off}, 'or a connection string does');
	is($streamed{on}, $streamed{off}, 'streamed blocks end where they do on stock');
}

# What must close a pack, and what must stay out of one
start_over();
{
	my $writer = WireClient->new($node, database => 'postgres');
	my $toasted = 'repeat(md5(g::text), 300)';

	$writer->sql('BEGIN;' . insert('a', 1, 600) . insert('b', 1, 600));
	$node->sql('ALTER PUBLICATION p SET (publish = \'insert, update\')');
	$writer->sql('DELETE FROM a WHERE id < 20');
	$node->sql('ALTER PUBLICATION p SET (publish = \'insert, update, delete, truncate\')');
	$writer->sql($_)
	  for 'DELETE FROM a WHERE id < 40',
	  insert('a', 601, 900, "CASE WHEN g % 50 < 2 THEN $toasted END"),
	  "UPDATE a SET id = -id WHERE id > 590",
	  "UPDATE a SET note = note || '.' WHERE id < 0",
	  insert('a', 500, 700) =~ s/;/ ON CONFLICT (id) DO UPDATE SET note = 'again'/r,
	  insert('b', 1, 40, q{repeat('x', 40 * g)}),
	  'UPDATE b SET id = id + 1; DELETE FROM b WHERE id % 2 = 0',
	  'SAVEPOINT s;' . insert('b', 1, 400) . 'ROLLBACK TO s;' . insert('b', 401, 800) . 'RELEASE s',
	  insert('b', 801, 810) . 'SAVEPOINT s;' . insert('b', 811, 812) . 'RELEASE s;' . insert('b', 813, 820);
	$writer->sql('COPY a FROM STDIN',
		join '', map { "$_\t" . ($_ % 1400 ? 'short' : 'long' x 3000) . "\n" } 1001 .. 4000);
	$writer->sql($_)
	  for 'TRUNCATE b;' . insert('b', 1, 300) . 'ALTER TABLE b ALTER id TYPE bigint;' . insert('b', 1, 9),
	  "SELECT pg_replication_origin_session_setup('elsewhere');" . insert('b', 10, 20),
	  'SELECT pg_replication_origin_session_reset();' . insert('b', 21, 30),
	  'COMMIT';
}
same_as_stock('packs keep their place among DDL, TOAST, upserts, savepoints, COPY, rewrites and origins');

# Messages that imitate a pack, down to the prefix that an earlier reader used
start_over();
{
	my $writer = $node->session;
	my $consumer = Consumer->start($node, 'pgoutput', logical_decoding_work_mem => '64kB');
	my ($prefix, $pack);

	$writer->sql('BEGIN;' . insert('a', 1, 5000));
	$node->sql(insert('b', 1, 1));
	$consumer->read_to('C');
	for my $file (glob $node->data_dir . '/pg_replslot/pgoutput/*.spill')
	{
		($prefix, $pack) = ($1, $2) if slurp_file($file) =~ m{([0-9a-f]{24})\0.{8}(.{200})}s;
	}
	$consumer->disconnect;
	ok($prefix, 'packs are spilled');

	$writer->sql(
		sprintf(q{SELECT pg_logical_emit_message(t, '%s', '\x%s'::bytea) FROM unnest('{t,f}'::bool[]) t},
			$_, unpack 'H*', $pack))
	  for $prefix, '', '0' x 24;
	$writer->sql('COMMIT');
	$node->sql(q{SELECT pg_logical_emit_message(true, '', '')});
}
same_as_stock('a message that imitates a pack is delivered as a message');

# Each row must be described by the DDL before it.
start_over();
for my $in_savepoints (0, 1)
{
	my $row = "INSERT INTO b (id) VALUES (1);";

	$row = "SAVEPOINT s; $row RELEASE s;" if $in_savepoints;
	$node->sql(
		    "BEGIN; $row"
		  . join('', map { "ALTER TABLE b ADD c$_ int; ALTER TABLE b RENAME c$_ TO d$_; $row" } 1 .. 3)
		  . join('', map { "ALTER TABLE b DROP d$_;" } 1 .. 3)
		  . "COMMIT; $row" =~ s/SAVEPOINT s;|RELEASE s;//gr);
}
same_as_stock('no invalidation is left out that a row needs');

# Core reads 4096 changes of each subtransaction back at a time.
sub peak_mb
{
	my $client = client(@_);

	peek($client, 'pgoutput');
	return (slurp_file('/proc/' . $client->sql('SELECT pg_backend_pid()') . '/status') =~
		  /^VmHWM:\s*(\d+)/m)[0] / 1024;
}

for my $savepoints (1, 10)
{
	start_over();
	$node->sql('BEGIN;'
		  . ('SAVEPOINT s;' . insert('unpublished', 1, 100_000 / $savepoints, q{repeat('x', 400)})) x $savepoints
		  . 'COMMIT');
	cmp_ok(peak_mb(on => '8MB'), '<', peak_mb(off => '8MB') + 8,
		"packs in $savepoints savepoint(s) take no more than logical_decoding_work_mem");
}

# Messages close each pack early, at another size in each transaction.
start_over();
for my $size (1030, 520, 260)
{
	$node->sql(
		"DO \$\$ BEGIN FOR i IN 1 .. 13e6 / ($size + 200) LOOP
			@{[ insert('unpublished', 1, 2, qq{repeat('x', $size)}) ]}
			PERFORM pg_logical_emit_message(true, '', '');
		END LOOP; END \$\$");
}
cmp_ok(peak_mb(on => '32MB'), '<', peak_mb(off => '32MB') + 8, 'nor do packs of many sizes');

# The check passes over a lowered transaction as if the slot did not stream.
SKIP:
{
	skip 'no writer is lowered', 1 if ToggleNode::core_switches();

	$node->safe_psql('template1', 'CREATE DATABASE other TEMPLATE postgres');
	$node->set('logical_toggle.fast_decoding' => 'off');
	start_over();

	my $lowered = WireClient->new($node, database => 'other');
	my $admin = WireClient->new($node, database => 'postgres');
	my $consumer = Consumer->start($node, 'pgoutput', streaming => 1, logical_decoding_work_mem => '64kB');

	$lowered->sql('BEGIN; SELECT pg_current_xact_id(), set_lowered(true); TRUNCATE a');
	$admin->sql(insert('a', 0, 0));
	$consumer->read_to('C');
	$node->set('logical_toggle.fast_decoding' => 'on');
	$lowered->sql('COMMIT');
	$admin->sql(insert('a', 1, 5000));
	$consumer->read_to('c');
	is($consumer->rows, '0-5000', 'a streaming slot gets no packs if the setting goes on just then');
}

done_testing();
