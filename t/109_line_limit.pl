# A row or transaction whose line would exceed 1 GB stops the reader with an
# error that says how to get past it, and takes no other change with it.
use strict;
use warnings FATAL => 'all';

use PluginNode;
use Test::More;

my $node = PluginNode->launch('limit');
my $read = q{SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL};

$node->sql('CREATE TABLE small (n int); CREATE TABLE huge (j jsonb)');
$node->create_slot('s', 'logical_toggle');

# Each number takes 12 bytes before compression, and 256 digits to write out.
# A larger one would go through numeric_out(), and need its memory twice.
$node->sql(
	q{
	INSERT INTO small VALUES (1);
	BEGIN;
	INSERT INTO small VALUES (2);
	INSERT INTO huge
	SELECT jsonb_agg(numbers)
	FROM (SELECT jsonb_agg(1e255) FROM generate_series(1, 2050)) one (numbers),
		generate_series(1, 2050);
	INSERT INTO small VALUES (3);
	COMMIT;
	INSERT INTO small VALUES (4)});

my $error = $node->error("$read)");

like(
	$error,
	qr/ERROR:  54000: row of table public\.huge is too large to decode/,
	'a row over the limit is an error that names its table');
like($error, qr/HINT: .* "filter-tables"/, 'the hint names an option');

my $rest = $node->sql("$read, 'filter-tables', 'public.huge')");

is(join(' ', $rest =~ /^table public\.small: INSERT: .*:(\d+)$/mg),
	'1 2 3 4', 'with it, every other row arrives, even of the same transaction');

# With its default, each of these rows takes over 1 MB to write out.
$node->sql(
	"CREATE TABLE verbose_rows (n int, t text DEFAULT '@{[ 'x' x 2**20 ]}');
	INSERT INTO verbose_rows SELECT generate_series(1, 1025), NULL");

my $format_1 = q{pg_logical_slot_get_binary_changes('s', NULL, NULL,
	'format-version', '1', 'include-default', 'on'};

like(
	$node->error("SELECT FROM $format_1)"),
	qr/54000: transaction \d+ is too large.*HINT: .* "write-in-chunks"/s,
	'in format 1, a transaction over the limit is an error with a hint');
is( $node->sql(
		"SET work_mem = '2GB';
		SELECT count(*) FROM $format_1, 'write-in-chunks', 'on') WHERE length(data) > 2^20"
	),
	1025,
	'in chunks, all of it arrives');

done_testing();
