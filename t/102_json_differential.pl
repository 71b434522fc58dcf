# Both JSON formats are byte for byte wal2json's on a random workload: exactly
# under its name, and under ours once the differences that docs/plugin.md lists
# are taken out.  Against wal2json 2.5, so are those that PluginNode lists.
use strict;
use warnings FATAL => 'all';

use PluginNode;
use RandomWorkload;
use Test::More;

plan skip_all => 'wal2json is not installed for this server'
  unless PluginNode::has_wal2json();

my $node = PluginNode->launch('wal2json');
my $is_old;
my $string = qr/"(?:[^"\\]++|\\.)*+"/;

# Is this a change that wal2json leaves out?
sub is_extra
{
	my ($change) = @_;

	return $change =~ /^"kind": ?"truncate"/
	  || ( $change =~ /^"(?:action|kind)": ?"(?:U|D|update|delete)"/
		&& $change !~ /"(?:identity|oldkeys)":/);
}

# Returns each change, and what comes before the first of a line.  The layout
# between changes has to go, since the first may be missing.
sub without_differences
{
	my @lines = @_;
	my @parts;

	for (@lines)
	{
		tr/\n\t//d;
		s/"(?:NaN|-?Infinity)"/null/g;
		s/,"unchanged": ?\[$string(?:, ?$string)*\]//g;
		s/\]\}\z// if /"change":/ || !/"(?:action|kind)":/;

		my ($start, @changes) = map { s/,\z//r } split /\{(?="(?:action|kind)":)/;

		@changes = grep { !is_extra($_) } @changes;
		push @parts, $start, @changes if @changes || $start =~ /"change"/;
	}
	return @parts;
}

sub compare_format
{
	my ($version, $settings, @options) = @_;
	my %params = (
		settings => $settings,
		options => [ 'format-version' => $version, @options ],
		positions => 1);
	my @expected = $node->peek('theirs', %params, served_by => 'theirs');
	my @as_peer = $node->peek('theirs', %params, served_by => 'ours');
	my @own = without_differences($node->peek('ours', %params));

	if ($is_old && $version == 1)
	{
		@expected = map { PluginNode::without_stray_comma($_) } @expected;
		@as_peer = PluginNode::without_newer_keys(\@as_peer, \@expected);
		@own = PluginNode::without_newer_keys(\@own, \@expected);
	}
	PluginNode::same_lines(\@as_peer, \@expected, "format $version as wal2json: @options")
	  or diag $settings;
	PluginNode::same_lines(\@own, [ without_differences(@expected) ], "format $version: @options")
	  or diag $settings;
	return;
}

sub compare
{
	my @args = @_;

	compare_format($_, @args) for 1, 2;
	return;
}

$node->create_slot('ours', 'logical_toggle');
$node->create_slot('theirs', 'wal2json');
$is_old = $node->has_old_wal2json('theirs');
note 'comparing with wal2json ', $is_old ? '2.5' : '2.6';
$node->run_workload(250, tame => 1);
$node->sql(
	q{
	CREATE TYPE "Quoted" AS ENUM ('a');
	CREATE DOMAIN inner_domain AS varchar(7);
	CREATE DOMAIN outer_domain AS inner_domain;
	CREATE TABLE "odd, one" (
		a "Quoted", b "Quoted"[], c bpchar, d "bit",
		e inner_domain DEFAULT 'e', f outer_domain DEFAULT 'f',
		g integer GENERATED ALWAYS AS (1) STORED,
		h integer GENERATED ALWAYS AS IDENTITY,
		PRIMARY KEY (f, e) INCLUDE (a));
	INSERT INTO "odd, one" DEFAULT VALUES;
	UPDATE "odd, one" SET e = 'x';
	CREATE TABLE deferred (id integer PRIMARY KEY DEFERRABLE);
	INSERT INTO deferred VALUES (1);
	UPDATE deferred SET id = 3;
	ALTER TABLE deferred REPLICA IDENTITY FULL;
	UPDATE deferred SET id = 4;
	DELETE FROM deferred;
	CREATE TABLE no_columns ();
	INSERT INTO no_columns DEFAULT VALUES;
});

my @switches = qw(include-xids include-timestamp include-schemas include-types
  include-typmod include-type-oids include-domain-data-type
  include-column-positions include-origin include-not-null include-default
  include-pk include-lsn include-transaction pretty-print write-in-chunks);

push @switches, 'numeric-data-types-as-string' unless $is_old;

compare('');
compare('', map { $_ => 1 } @switches);
compare('', map { $_ => 0 } @switches);
compare_format($_, RandomWorkload::reader_locale(), RandomWorkload::switches(@switches))
  for 1, 2, 1, 2;

# Even 2.5's format 2 shows which changes must have a key in format 1.
my @keyed = map {
	my ($version, $server) = @$_;

	[   map { /^"table":($string).*"pk":(?:\{|\[\{)/s }
		  map { split /(?="table":)/ } $node->peek(
			'theirs',
			served_by => $server,
			options => [ 'format-version' => $version, 'include-pk' => 1 ])
	]
} [ 1, 'ours' ], [ 2, 'theirs' ];

PluginNode::same_lines(@keyed, 'format 1 has a key wherever format 2 has');

# These meet in format 1's layout, and in how it names a domain.
compare_format(1, '', 'pretty-print' => 1, 'include-not-null' => 1,
	'include-types' => 0, 'include-pk' => 1);
compare_format(1, '', 'write-in-chunks' => 1, 'include-typmod' => 0,
	'include-domain-data-type' => 1, 'include-type-oids' => 1);

compare('', 'actions' => 'update, truncate', 'add-msg-prefixes' => 'a,b');
compare('', 'filter-origins' => '0,1', 'filter-msg-prefixes' => 'a');
compare('', 'add-tables' => 'public.*', 'filter-tables' => '*.aside');

# The libraries take turns to consume the slot.
my @whole = $node->peek('theirs', served_by => 'ours');
my @pieces = map {
	$node->peek('theirs', served_by => $_, consume => 1 + int(@whole / 4))
} qw(theirs ours theirs ours);

@pieces = map { PluginNode::without_stray_comma($_) } @pieces if $is_old;
PluginNode::same_lines(\@pieces, \@whole,
	'nothing is lost or repeated when the library changes');

# A few changes are enough for the rest.
$node->sql(
	q{
	SELECT pg_replication_slot_advance('ours', confirmed_flush_lsn)
	FROM pg_replication_slots WHERE slot_name = 'theirs';
	INSERT INTO "odd, one" DEFAULT VALUES;
	INSERT INTO no_columns DEFAULT VALUES;
	DELETE FROM "odd, one";
	SELECT pg_logical_emit_message(true, prefix, '') FROM unnest('{a,b,c}'::text[]) prefix;
	SELECT pg_replication_origin_session_setup('elsewhere');
	INSERT INTO deferred VALUES (2)});

# Some lists add up when repeated, and some do not.
my %repeated = (
	'actions' => [qw(insert delete)],
	'add-tables' => [qw(*.deferred *.no_columns)],
	'filter-tables' => [qw(*.deferred *.no_columns)],
	'add-msg-prefixes' => [qw(a b)],
	'filter-msg-prefixes' => [qw(a b)],
	'filter-origins' => [ 1, 2 ]);
for my $name (sort keys %repeated)
{
	compare_format(2, '', map { $name => $_ } @{ $repeated{$name} });
}

# What pgcopydb and Meltano's tap-postgres send
compare_format(
	2, '',
	(   map { $_ => 'true' }
		  qw(include-xids include-schemas include-transaction include-types)),
	$is_old ? () : ('numeric-data-types-as-string' => 'true'),
	'filter-tables' => 'pgcopydb.*');
compare_format(2, '', 'include-transaction' => 'False',
	'add-tables' => 'public.odd\,\ one');

done_testing();
