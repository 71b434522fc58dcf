# The types that the plugin writes by itself come out as their output functions
# have them, over far more values than a random workload reaches.
use strict;
use warnings FATAL => 'all';

use PluginNode;
use RandomWorkload;
use Test::More;

my $node = PluginNode->launch('values');

$node->sql('CREATE TABLE v (id serial, n numeric, d date, t timestamp, z timestamptz, j jsonb)');
$node->create_slot('ours', 'logical_toggle');
$node->create_slot('theirs', 'test_decoding');

RandomWorkload::seed();
$node->sql(
	'SELECT setseed(' . rand() . ');' . q{
	-- Every weight and scale of the short form, and some beyond
	INSERT INTO v (n)
	SELECT (digits || 'e' || exponent)::numeric
	FROM unnest('{0,1,-1,10000,-100000001,123456789}'::text[]) digits,
		generate_series(-70, 262) exponent;
	INSERT INTO v (n)
	SELECT round(((random() - 0.5) * 10 ^ (random() * 30 - 15))::numeric, scale)
	FROM generate_series(0, 66) scale, generate_series(1, 10);

	-- Both ends of the four-digit years, and old offsets that have seconds
	INSERT INTO v (d, t, z)
	SELECT t, t, t
	FROM unnest('{0001-01-01,1883-11-18,1970-01-01,2024-03-10,10000-01-01}'::timestamp[]) near,
		unnest('{1 day,1000 days}'::interval[]) spread,
		generate_series(0, 6) places, generate_series(1, 10),
		LATERAL (SELECT date_bin(interval '1 s' / 10 ^ places,
			near + (random() - 0.5) * spread, near - spread)) times (t);

	-- Every ASCII character at each end of short and long strings
	INSERT INTO v (j)
	SELECT jsonb_build_object(chr(c) || pad, jsonb_build_array(pad || chr(c), c / 7.0))
	FROM generate_series(1, 128) c, unnest('{0,8,15,31,32}'::int[]) len, repeat('x', len) pad;
	});

for my $zone (qw(UTC America/New_York Asia/Kathmandu XYZ+0:30 XYZ-120))
{
	my $settings = "SET TimeZone = '$zone'";

	PluginNode::same_lines(
		[ $node->peek('ours', settings => $settings) ],
		[ $node->peek('theirs', settings => $settings) ],
		"text in $zone");
}

is( $node->sql(
		q{
		SELECT count(*) = (SELECT count(*) FROM v)
		FROM pg_logical_slot_peek_changes('ours', NULL, NULL, 'format-version', '2'),
			jsonb_path_query_array(data::jsonb, '$.columns[*].value') c, v
		WHERE id = (c ->> 0)::integer
			AND ARRAY[c ->> 1, c ->> 2, c ->> 3, c ->> 4, c ->> 5] =
				ARRAY[n::text, d::text, t::text, z::text, j::text]}),
	't',
	'JSON has every value');

done_testing();
