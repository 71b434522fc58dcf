# Under a peer's name we take the options that it takes, refuse the others with
# its SQLSTATE, and have the quirks that our own name corrects.  The real
# library reads the same slot to say what those are.
use strict;
use warnings FATAL => 'all';

use JSON::PP 'decode_json';
use PluginNode;
use PostgreSQL::Test::Utils;
use RandomWorkload;
use Test::More;

my $node = PluginNode->launch('quirks', next_oid => 2**31);
my $wal2json = PluginNode::has_wal2json();
my $longest = 'n' x 63;

$node->create_slot($_, $_) for 'test_decoding', $wal2json ? 'wal2json' : ();
$node->sql(
	qq{
	CREATE TABLE a AS SELECT 1 n;
	CREATE TABLE "b.c" AS SELECT 1 n;
	CREATE TABLE """a""" AS SELECT 1 n;
	CREATE TABLE "*" AS SELECT 1 n;
	CREATE TABLE $longest AS SELECT 1 n;
	CREATE TABLE root (n integer) PARTITION BY RANGE (n);
	CREATE TABLE leaf PARTITION OF root DEFAULT;
	INSERT INTO root VALUES (1);
	SELECT pg_logical_emit_message(true, prefix, '')
	FROM unnest(ARRAY['p', '"p"', 'p q', 'p\\ q']) prefix;
	SELECT pg_replication_origin_create('elsewhere');
	SELECT pg_replication_origin_session_setup('elsewhere');
	INSERT INTO a VALUES (2)});

# Each case is a list of names and values, and its outcome is a digest or a
# SQLSTATE.  Core would not release the slot if a function caught the error.
sub compare_options
{
	my ($slot, @cases) = @_;
	my $calls = join '', map {
		"SELECT md5(string_agg(data, ' '))
		FROM pg_logical_slot_peek_changes('$slot', NULL, NULL, "
		  . join(', ', map { RandomWorkload::literal($_) } @$_) . ');
		\if :ERROR \echo :SQLSTATE \endif
		'
	} @cases;
	my %outcomes;

	for my $server (qw(ours theirs))
	{
		my ($outcomes, $map) = split /^map$/m, $node->sql(
			qq{
			SET client_min_messages = error;
			SET dynamic_library_path = '$PluginNode::library_path{$server}';
			\\set ON_ERROR_STOP off
			$calls SELECT 'map' || chr(10) || pg_read_file('/proc/self/maps')});

		is(PluginNode::whose_library($map), $server, "$slot is served by $server");
		$outcomes{$server} = [ $outcomes =~ /(.*)\n/g ];
		is(@{ $outcomes{$server} }, @cases, 'each case has an outcome');
	}
	is($outcomes{ours}[$_], $outcomes{theirs}[$_], "$slot: @{ $cases[$_] }")
	  for 0 .. $#cases;
	return;
}

# Only the replication protocol can leave a value out.  Reads a copy of a slot.
sub compare_bare_options
{
	my ($slot, @options) = @_;
	my $end = $node->lsn('flush');
	my @outputs;

	for my $server (qw(ours theirs))
	{
		local $ENV{PGOPTIONS} =
		  "-c dynamic_library_path=$PluginNode::library_path{$server}";
		$node->sql("SELECT pg_copy_logical_replication_slot('$slot', 'copy')");

		my ($output) = run_command(
			[
				'pg_recvlogical', '--no-loop', '--start', '--file=-',
				'--slot=copy', "--endpos=$end",
				'--dbname=' . $node->connstr('postgres'),
				map { "--option=$_" } @options
			]);

		push @outputs, [ split /\n/, $output ];
		$node->psql('postgres', 'DROP_REPLICATION_SLOT copy WAIT',
			replication => 'database');
	}
	PluginNode::same_lines(@outputs, "$slot, over the protocol: @options");
	return;
}

sub each_of
{
	my ($name, @values) = @_;

	return map { [ $name, $_ ] } @values;
}

my @for_both = (
	(   map { [ $_, 'on' ] }
		  qw(include-xids include-timestamp force-binary skip-empty-xacts
		  only-local include-rewrites stream-changes include-lsn
		  include-unchanged-toast Include-Xids),
		' include-xids'),
	each_of('include-xids', 'OFF', 'of', ' off', '', '2'),
	each_of('format-version', 1, 2, 0, 3, -1, '02', '+2', ' 2 ', '0x2', '1.6', 'two', ''),
	each_of('actions', 'insert', 'Insert', '', 'insert,', 'insert update', '"insert"'),
	[qw(force-binary on force-binary off)],
	[qw(pretty-print on pretty-print off)],
	[qw(format-version 3 format-version 1)],
	[qw(format-version 2 format-version 1)]);

my @as_strings = each_of('numeric-data-types-as-string', 'on', 'off', 'maybe');

compare_options('test_decoding', @for_both, @as_strings);

# What depends on the server's version needs no real library to check.
$node->sql('CREATE DATABASE versions');
$node->safe_psql(
	'versions', qq{
	SET dynamic_library_path = '$PluginNode::library_path{ours}';
	SELECT pg_create_logical_replication_slot('own', 'logical_toggle');
	SELECT pg_create_logical_replication_slot('peer', 'wal2json');
	CREATE TABLE deferred (id integer PRIMARY KEY DEFERRABLE);
	INSERT INTO deferred VALUES (1)});
for my $slot (qw(own peer))
{
	my @keys = map { /"pk":(.*?\]\}?)\}/ } map {
		$node->peek(
			$slot,
			database => 'versions',
			settings => "SET dynamic_library_path = '$PluginNode::library_path{ours}'",
			options => [ 'format-version' => $_, 'include-pk' => 1, 'include-types' => 0 ])
	} 1, 2;

	is_deeply(
		\@keys,
		$node->major >= 18 ? [ '{"pknames":["id"],"pktypes":[]}', '[{"name":"id"}]' ] : ['[]'],
		"$slot: a deferrable key is shown from 18 on");
}

# Reads twice in one session, whose client is in LATIN1.
sub read_twice
{
	my $read = q{SELECT encode(data, 'escape') FROM pg_logical_slot_peek_binary_changes('peer', NULL, NULL);};

	return $node->psql(
		'versions', "SET dynamic_library_path = '$PluginNode::library_path{ours}';
		SET client_encoding = LATIN1; $read $read");
}

$node->safe_psql('versions', q{CREATE TABLE U&"\8868" AS SELECT 'NaN'::real r});
like(
	(read_twice())[2],
	qr/\A(?!.*ERROR).*WARNING:  .* sends NaN .* table public\."\\u8868"/s,
	"a name that the client's encoding lacks does not make a warning an error");

if ($node->major >= 18)
{
	$node->safe_psql(
		'versions', q{
		CREATE TABLE virtual (a integer, b integer GENERATED ALWAYS AS (a + 1));
		INSERT INTO virtual VALUES (1), (2)});

	my (undef, $lines, $warnings) = read_twice();

	like($lines, qr/"columnvalues":\[1,null\]/, 'a virtual column is null');
	is_deeply([ $warnings =~ /sends virtual generated columns as null\nDETAIL: .* table (.*)\./g ],
		['public.virtual'], 'with one warning for the session');
}

if (!$wal2json)
{
	note 'wal2json is not installed for this server';
	done_testing();
	exit;
}

my $is_old = $node->has_old_wal2json('wal2json');
my @tables = (
	'', ' ', 'a', 'public.a,', ',public.a', ' public.a , public.leaf ',
	'public.a public.leaf', 'public. a', 'public.b.c', 'public.b\.c',
	'public."a"', 'public.*', 'public.\*', '\*.a', '*.*', '*', 'public.', '.a',
	'public.root', 'public.A', "public.$longest", "public.${longest}n");
my @prefixes = ('', 'p', '"p"', 'p q', 'p\ q', 'p,', ' p , q ', 'P');

compare_options(
	'wal2json', @for_both, $is_old ? () : @as_strings,
	(map { each_of($_, @tables) } qw(add-tables filter-tables)),
	(map { each_of($_, @prefixes) } qw(add-msg-prefixes filter-msg-prefixes)),
	each_of('filter-origins', 1, '1,', ',1', '2,,1', '1x', '+1', '-1', '2 1',
		'elsewhere', 65537, 4294967297));
compare_bare_options('wal2json', qw(format-version include-xids actions=insert actions),
	qw(filter-tables=*.a filter-tables filter-origins=1 filter-origins),
	qw(add-msg-prefixes=p add-msg-prefixes));
compare_bare_options('wal2json', 'add-tables');
compare_bare_options('wal2json', 'numeric-data-types-as-string') unless $is_old;

# Where the lines differ, wal2json's must be invalid JSON and ours valid.
sub is_json
{
	my ($line) = @_;

	return eval { decode_json($line =~ s/^\s*,//r); 1 };
}

sub compare_output
{
	my ($name, $slot, %params) = @_;
	my @ours = $node->peek($slot, %params, served_by => 'ours');
	my @theirs = $node->peek($slot, %params, served_by => 'theirs');

	@ours = PluginNode::without_newer_keys(\@ours, \@theirs) if $is_old;
	for my $n (0 .. ($#ours < $#theirs ? $#ours : $#theirs))
	{
		$theirs[$n] = $ours[$n]
		  if $params{may_be_invalid}
		  && $ours[$n] ne $theirs[$n]
		  && !is_json($theirs[$n])
		  && is_json($ours[$n]);
	}
	PluginNode::same_lines(\@ours, \@theirs, "$name: @{ $params{options} }")
	  or diag $params{settings};
	return;
}

# What a random workload would not hit on, or not always
$node->sql('CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0');
$node->create_slot('latin', 'wal2json', database => 'latin', two_phase => 1);
$node->safe_psql(
	'latin', q{
	CREATE TYPE "back\bslash" AS ENUM ('a');
	CREATE TABLE t (
		k text PRIMARY KEY, u integer NOT NULL UNIQUE, e "back\bslash",
		b bytea[], d text DEFAULT 'a\nb\\\\\u00e9');
	ALTER TABLE t ALTER k SET STORAGE EXTERNAL, REPLICA IDENTITY USING INDEX t_u_key;
	INSERT INTO t VALUES (repeat(chr(233), 2500), 1, 'a', '{abc}');
	UPDATE t SET e = NULL;
	UPDATE t SET u = 2;
	ALTER TABLE t REPLICA IDENTITY FULL;
	BEGIN;
	UPDATE t SET u = 3;
	PREPARE TRANSACTION 'p';
	SELECT pg_logical_emit_message(true, 'p', '\xe900e9'::bytea);
	COMMIT PREPARED 'p';
	DELETE FROM t});
compare_output(
	'quirks', 'latin',
	database => 'latin',
	settings => 'SET bytea_output = escape',
	options => [
		'format-version' => $_,
		map { $_ => 1 } qw(include-pk include-default include-type-oids)
	]) for 1, 2;

# With escape output, wal2json garbles a bytea, so that setting stays as it is.
$node->sql("SELECT pg_replication_origin_drop('elsewhere')");
$node->run_workload(120);
for my $version (1, 2, 1, 2)
{
	compare_output(
		'random', 'wal2json',
		may_be_invalid => 1,
		settings => RandomWorkload::reader_settings()
		  . RandomWorkload::reader_locale()
		  . 'RESET bytea_output',
		options => [
			'format-version' => $version,
			'write-in-chunks' => 1,
			RandomWorkload::switches(
				qw(include-timestamp include-types include-typmod include-default
				  include-domain-data-type include-pk pretty-print),
				$is_old ? () : 'numeric-data-types-as-string')
		]);
}

done_testing();
