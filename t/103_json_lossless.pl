# Every JSON line is valid UTF-8 JSON that holds the data as it was written,
# whatever the reader's settings and the database's encoding.
use strict;
use warnings FATAL => 'all';

use JSON::PP 'decode_json';
use PluginNode;
use RandomWorkload;
use Test::More;

my $node = PluginNode->launch('lossless');
my @everything = (
	'format-version' => 2,
	map { $_ => 1 }
	  qw(include-xids include-timestamp include-type-oids include-origin
	  include-column-positions include-not-null include-default include-pk
	  include-lsn stream-changes));

$node->create_slot('random', 'logical_toggle', two_phase => 1);
$node->create_slot('whole', 'logical_toggle');
$node->run_workload(200);

my $options = join ', ', map { "'$_'" } @everything;
for my $settings ('', "SET logical_decoding_work_mem = '64kB'")
{
	is( $node->sql(
			qq{
			$settings;
			SELECT bool_and(convert_from(data, 'UTF8')::jsonb ? 'action')
			FROM pg_logical_slot_peek_binary_changes('random', NULL, NULL, $options)}
		),
		't',
		"a random workload gives valid JSON $settings");
}

my %params = (options => \@everything);
my @expected = $node->peek('random', %params);
for my $settings (map { RandomWorkload::reader_settings() } 1 .. 4)
{
	PluginNode::same_lines(
		[ $node->peek('random', %params, settings => $settings) ],
		\@expected, $settings);
}

# Format 1 says what format 2 does.  These put a change of each in one form.
sub pairs
{
	my ($names, $values) = @_;

	return $names && [ map { [ $names->[$_], $values->[$_] ] } 0 .. $#$names ];
}

sub from_format_1
{
	my ($change) = @_;

	return [
		uc substr($change->{kind}, 0, 1),
		@$change{qw(schema table unchanged prefix content content_hex)},
		pairs(@$change{qw(columnnames columnvalues)}),
		pairs(@{ $change->{oldkeys} }{qw(keynames keyvalues)})
	];
}

sub from_format_2
{
	my ($change) = @_;
	my ($columns, $identity) = @$change{qw(columns identity)};

	return [
		@$change{qw(action schema table unchanged prefix content content_hex)},
		$columns && [ map { [ @$_{qw(name value)} ] } @$columns ],
		$identity
		  && [ map { defined $_->{value} ? [ @$_{qw(name value)} ] : () } @$identity ]
	];
}

my @brief = ('include-types' => 0, 'include-transaction' => 0, 'filter-tables' => '*.aside');
my @format_1 = $node->peek(
	'whole',
	options => [ 'format-version' => 1, @brief ],
	settings => RandomWorkload::reader_settings());

is_deeply(
	[ map { from_format_1($_) } map { @{ decode_json($_)->{change} } } @format_1 ],
	[
		map { from_format_2(decode_json($_)) }
		  $node->peek('whole', options => [ 'format-version' => 2, @brief ])
	],
	'format 1 has the changes of format 2');
is( join('',
		$node->peek('whole', options => [ 'format-version' => 1, 'write-in-chunks' => 1, @brief ])),
	join('', @format_1),
	'its chunks add up to the same');

# Each case has the bytes of some text, what they mean, and bytes that are not
# Unicode text.
my %encodings = (
	UTF8 => [ 'c3a9f09f9098', "\x{e9}\x{1f418}", 'c328' ],
	LATIN1 => [ 'e9ff80', "\x{e9}\x{ff}\x{80}", 'e900' ],
	WIN1252 => [ '80e9', "\x{20ac}\x{e9}", '81' ],
	EUC_JIS_2004 => [ 'a4f7aea2', "\x{304b}\x{309a}\x{2000b}", 'a4' ],
	SQL_ASCII => [ 'c3a9', "\x{e9}", 'e9' ]);

for my $encoding (sort keys %encodings)
{
	my ($hex, $meaning, $invalid) = @{ $encodings{$encoding} };
	my $database = lc $encoding;
	my $ascii = join '', map { chr } 1 .. 127;

	$node->sql("CREATE DATABASE $database ENCODING $encoding TEMPLATE template0");
	$node->create_slot($database, 'logical_toggle', database => $database);
	$node->safe_psql(
		$database, qq{
		DO \$\$
		DECLARE
			word text := convert_from('\\x$hex', '$encoding') || '"\\';
			ascii text := string_agg(chr(g), '') FROM generate_series(1, 127) g;
		BEGIN
			EXECUTE format('CREATE SCHEMA %1\$I;
				CREATE DOMAIN public.%2\$I AS text;
				CREATE TABLE %1\$I.%1\$I (%1\$I %2\$I)', word, word || 't');
			EXECUTE format('INSERT INTO %1\$I.%1\$I VALUES (\$1)', word)
				USING ascii || word;
			PERFORM pg_logical_emit_message(true, word, word);
			PERFORM pg_logical_emit_message(true, 'p', '\\x$invalid'::bytea);
		END \$\$});

	my $word = $meaning . '"\\';
	my @lines = $node->peek(
		$database,
		database => $database,
		options => [ 'format-version' => 2, 'include-transaction' => 0 ]);
	my %message = (action => 'M', transactional => JSON::PP::true);

	is_deeply(
		[ map { decode_json($_) } @lines ],
		[
			{
				action => 'I',
				schema => $word,
				table => $word,
				columns => [
					{ name => $word, type => "${word}t", value => $ascii . $word }
				]
			},
			{ %message, prefix => $word, content => $word },
			{ %message, prefix => 'p', content_hex => $invalid }
		],
		"names, values and messages in $encoding");

	my ($transaction) = $node->peek(
		$database,
		database => $database,
		options => [ 'format-version' => 1 ]);

	is_deeply(
		[ map { from_format_1($_) } @{ decode_json($transaction)->{change} } ],
		[ map { from_format_2(decode_json($_)) } @lines ],
		"the same in format 1 for $encoding");
}

my %no_break_space = (latin1 => '\xA0', sql_ascii => '\xC2\xA0');

for my $database (sort keys %no_break_space)
{
	my $escaped = $no_break_space{$database};

	like(
		$node->error(
			"SET client_encoding = UTF8;
			SELECT FROM pg_logical_slot_peek_changes('$database', '0/1', NULL,
				'add-tables', E'${escaped}public.t')",
			dbname => $database),
		qr/WARNING: .* "\Q$escaped\Epublic\.t" .*\nDETAIL: .* invisible/,
		"a warning shows an invisible character in $database");
}

SKIP:
{
	skip 'virtual columns need PostgreSQL 18', 2 if $node->pg_version < 18;

	$node->create_slot('virtual', 'logical_toggle');
	$node->sql(
		q{
		CREATE TABLE virtual (a integer, b integer GENERATED ALWAYS AS (a + 1));
		ALTER TABLE virtual REPLICA IDENTITY FULL;
		INSERT INTO virtual VALUES (1);
		UPDATE virtual SET a = 2});

	my $update = decode_json(
		($node->peek('virtual', options => [ 'format-version' => 2 ]))[-2]);

	is( join(' ',
			map { "$_->{name}=$_->{value}" } @{ $update->{identity} },
			@{ $update->{columns} }),
		'a=1 a=2',
		'a virtual column is left out, not given as null');
	like(
		($node->peek('virtual', options => [ 'format-version' => 1 ]))[-1],
		qr/"columnnames":\["a"\],.*"columnvalues":\[2\],"oldkeys":\{"keynames":\["a"\]/,
		'also in format 1');
}

done_testing();
