# JSON strings are escaped many bytes at a time.  They must come out as
# to_json() has them wherever a byte falls in a block or a chunk.
use strict;
use warnings FATAL => 'all';

use PluginNode;
use RandomWorkload;
use Test::More;

my $node = PluginNode->launch('escaping');

$node->sql('CREATE TABLE s (id serial, kind text, body text)');
$node->create_slot('ours', 'logical_toggle');

RandomWorkload::seed();
$node->sql(
	'SELECT setseed(' . rand() . ');' . q{
	-- No stretch repeats another, so a copy from the wrong place shows.
	CREATE FUNCTION plain(len integer) RETURNS text
	RETURN (SELECT left(coalesce(string_agg(md5(random()::text), ''), ''), len)
		FROM generate_series(1, len, 32));

	INSERT INTO s (kind, body)
	SELECT 'every length', plain(len) FROM generate_series(0, 200) len;

	INSERT INTO s (kind, body)
	SELECT 'every character', plain(before) || chr(c) || plain(after)
	FROM generate_series(1, 255) c, unnest('{0,15,70}'::int[]) before,
		unnest('{0,15,70}'::int[]) after;

	INSERT INTO s (kind, body)
	SELECT 'every position', plain(before) || '"' || plain(after)
	FROM generate_series(0, 130) before,
		unnest('{0,1,14,15,16,17,62,63,64,65}'::int[]) after;

	INSERT INTO s (kind, body)
	SELECT 'around the end of a chunk', plain(before) || c || plain(after)
	FROM generate_series(2030, 2066) before, unnest('{0,1,15,16}'::int[]) after,
		unnest(ARRAY['\', chr(1), chr(8364)]) c;

	INSERT INTO s (kind, body)
	SELECT 'the most growth', repeat(chr(1), len)
	FROM unnest('{15,16,64,2047,2048,2049,100000}'::int[]) len;

	INSERT INTO s (kind, body)
	SELECT 'random mixtures',
		string_agg(plain((random() * gap)::int) || chr(1 + (random() * 95)::int), '')
	FROM generate_series(0, 300) gap, generate_series(1, 30) GROUP BY gap;
	});

my $verdicts = $node->sql(
	q{
	SELECT kind, count(*), count(*) FILTER (WHERE body.value::text = to_json(s.body)::text)
	FROM s LEFT JOIN (
		SELECT (data::json #>> '{columns,0,value}')::integer, data::json #> '{columns,2,value}'
		FROM pg_logical_slot_peek_changes('ours', NULL, NULL, 'format-version', '2')
	) body (id, value) USING (id)
	GROUP BY kind ORDER BY min(id)});

for (split /\n/, $verdicts)
{
	my ($kind, $written, $same) = split /\|/;

	is($same, $written, "$kind ($written strings)");
}

done_testing(6);
