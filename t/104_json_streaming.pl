# A reader that follows docs/plugin.md ends up with exactly what was committed,
# given streamed and prepared transactions and savepoints.
use strict;
use warnings FATAL => 'all';

use JSON::PP 'decode_json';
use PluginNode;
use RandomWorkload;
use Test::More;

my $node = PluginNode->launch('streaming');
my (%held, %prepared, @committed, %seen);

# Holds each transaction's rows and messages until their fate is known.
sub apply
{
	my ($line) = @_;
	my ($action, $xid) = @$line{qw(action xid)};
	my %handlers = (
		'B|b' => sub { $held{$xid} = [] },
		'S' => sub { $held{$xid} = [] if $line->{first} },
		'I|M' => sub { push @{ $held{$xid} }, $line },
		'A' => sub {
			@{ $held{$xid} } =
			  grep { $xid != $line->{subxid} && $_->{subxid} != $line->{subxid} }
			  @{ $held{$xid} };
		},
		'C|c' => sub { push @committed, @{ delete $held{$xid} } },
		'P|p' => sub { $prepared{ $line->{gid} } = delete $held{$xid} },
		'K' => sub { push @committed, @{ delete $prepared{ $line->{gid} } // [] } },
		'r' => sub { delete $prepared{ $line->{gid} } });

	$seen{$action}++;
	$handlers{$_}->() for grep { $action =~ /^(?:$_)$/ } keys %handlers;
	return;
}

sub consume
{
	my ($slot, @options) = @_;
	my $options = join '', map { ", '$_'" } @options;

	apply(decode_json($_)) for split /\n/, $node->sql(
		qq{
		SET logical_decoding_work_mem = '64kB';
		SELECT data FROM pg_logical_slot_get_changes('$slot', NULL, NULL,
			'format-version', '2', 'include-xids', 'on', 'stream-changes', 'on',
			'include-types', 'off' $options)});
	return;
}

# Each message also leaves its number in a table that the reader filters out.
sub check_reader
{
	my ($name) = @_;
	my @numbers = sort { $a <=> $b }
	  map { $_->{content} // $_->{columns}[0]{value} } splice @committed;

	PluginNode::same_lines(
		\@numbers,
		[
			split /\n/,
			$node->sql('SELECT n FROM item UNION ALL SELECT n FROM said ORDER BY 1')
		],
		$name);
	return;
}

my $say = q{
	WITH s AS (INSERT INTO said DEFAULT VALUES RETURNING n)
	SELECT pg_logical_emit_message(true, 'p', n::text) FROM s;};

sub insert
{
	my ($rows) = @_;

	return "INSERT INTO item SELECT FROM generate_series(1, $rows);";
}

sub random_work
{
	my ($depth) = @_;

	return join "\n", map {
		$depth < 3 && rand() < 0.4
		  ? 'SAVEPOINT s;'
		  . random_work($depth + 1)
		  . RandomWorkload::pick('', 'ROLLBACK TO s;')
		  . 'RELEASE s;'
		  : RandomWorkload::pick($say, $say, insert(1), insert(120))
	} 1 .. 3;
}

$node->sql(
	q{
	CREATE SEQUENCE numbers;
	CREATE TABLE item (n integer DEFAULT nextval('numbers'), filler text);
	ALTER TABLE item ALTER filler SET STORAGE EXTERNAL;
	CREATE TABLE said (n integer DEFAULT nextval('numbers'))});
$node->create_slot($_, 'logical_toggle', two_phase => 1) for qw(all sparse);

# Some transactions are read while still open, and again in the next call.
my $writer = $node->background_psql('postgres');
my @filter = ('filter-tables' => 'public.said');

RandomWorkload::seed();
for my $ending (
	'COMMIT',
	'ROLLBACK',
	"PREPARE TRANSACTION 'g'; COMMIT PREPARED 'g'",
	"PREPARE TRANSACTION 'g'; ROLLBACK PREPARED 'g'")
{
	$writer->query_safe('BEGIN;' . insert(1) . $say . $ending);
	$writer->query_safe('BEGIN;' . insert(500) . random_work(1) . $ending);
	$writer->query_safe('BEGIN;' . insert(500) . $say . 'SAVEPOINT s;' . $say
		  . insert(600) . 'ROLLBACK TO s;' . insert(1) . $ending);

	$writer->query_safe(
		'BEGIN;' . random_work(1) . 'SAVEPOINT outer_one;' . random_work(1)
		  . $say . insert(600));
	$node->sql('CHECKPOINT');
	consume('all', @filter);
	$writer->query_safe(
		insert(600) . 'ROLLBACK TO outer_one;' . random_work(1) . $ending);
	$node->sql('CHECKPOINT');
	consume('all', @filter);
}
check_reader('read in many calls');
is(join('', sort keys %seen), 'ABCEIKMPSbcpr', 'every action occurred');

consume('sparse', @filter, 'skip-empty-xacts' => 'on');
check_reader('read in one call, skipping what is empty');

# A subtransaction that was spilled to disk before it was streamed
$node->sql('TRUNCATE item, said');
$writer->query_safe('BEGIN;' . insert(1) . 'SAVEPOINT s;' . insert(5000));
$node->sql('CHECKPOINT');
$node->sql("SELECT pg_replication_slot_advance('all', pg_current_wal_lsn())");
$writer->query_safe('SAVEPOINT inner_one;' . insert(600));
$writer->query_safe('ROLLBACK TO s; COMMIT');
consume('all', @filter);
check_reader('a spilled savepoint is undone');

# PostgreSQL 18 streams none of this, yet reports that the savepoint aborted.
%seen = ();
$writer->query_safe(
	'BEGIN; SAVEPOINT s;' . insert(1) . 'RELEASE s;' . insert(600) . 'ROLLBACK');
$node->sql('CHECKPOINT');
consume('all', @filter);
is(!!$seen{A}, !!$seen{S}, 'only what was streamed is aborted');

# Returns the lines of a slot, streamed.
sub streamed
{
	my ($slot, @options) = @_;

	return map { decode_json($_) } $node->peek(
		$slot,
		settings => "SET logical_decoding_work_mem = '64kB'",
		options => [ 'format-version' => 2, 'stream-changes' => 1, @options ]);
}

# Between two blocks comes a transaction that still sees the old names.
$node->sql(
	q{CREATE SCHEMA old; CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE old.t (m mood)});
$node->create_slot('renamed', 'logical_toggle');
$writer->query_safe(
	q{BEGIN; ALTER SCHEMA old RENAME TO new; ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';}
	  . insert(1000));
$node->sql(q{INSERT INTO old.t VALUES ('sad')});
$writer->query_safe(q{INSERT INTO new.t VALUES ('blue'); COMMIT});
is( join(' ',
		map { "$_->{schema}:$_->{columns}[0]{value}" }
		  grep { $_->{action} eq 'I' }
		  streamed('renamed', 'add-tables' => 'old.t, new.t')),
	'old:sad new:blue',
	'a streamed transaction keeps seeing its own catalog changes');

# Every block starts with something that has no origin of its own.
my $origin = $node->sql(q{SELECT pg_replication_origin_create('elsewhere')});
my $large_message = q{SELECT pg_logical_emit_message(true, 'p', repeat('x', 70000));};
my $small_message = q{SELECT pg_logical_emit_message(true, 'p', 'x');};

$node->create_slot('origin', 'logical_toggle');
$node->sql(q{SELECT pg_replication_origin_session_setup('elsewhere'); BEGIN;}
	  . $small_message . insert(1) . $large_message . $small_message . 'COMMIT');
is( join(' ',
		map { "$_->{action}=" . ($_->{origin} // 'null') }
		  grep { exists $_->{origin} } streamed('origin', 'include-origin' => 1)),
	"M=null I=$origin M=null M=null c=$origin",
	'streamed rows and their commit have the origin');

$writer->quit;
done_testing();
