# The JSON format is byte for byte wal2json's on a random workload, once the
# differences that docs/plugin.md lists are taken out.
use strict;
use warnings FATAL => 'all';

use PluginNode;
use PostgreSQL::Test::Utils;
use RandomWorkload;
use Test::More;

my ($libdir) = run_command([ 'pg_config', '--pkglibdir' ]);
plan skip_all => 'wal2json is not installed for this server'
  unless -e "$libdir/wal2json.so";

my $node = PluginNode->launch('wal2json');
my $string = qr/"(?:[^"\\]++|\\.)*+"/;

sub without_differences
{
	my @lines = @_;

	return map {
		s/"value":"(?:NaN|-?Infinity)"/"value":null/gr =~
		  s/,"unchanged":\[$string(?:,$string)*\]\}$/}/r
	} grep { !/^\S+ \S+ \{"action":"[UD]"/ || /,"identity":\[/ } @lines;
}

sub compare
{
	my ($settings, @options) = @_;
	my %params = (
		settings => $settings,
		options => [ 'format-version' => 2, @options ],
		positions => 1);
	my @lines =
	  map { [ without_differences($node->peek($_, %params)) ] } qw(ours theirs);

	PluginNode::same_lines(@lines, "@options") or diag $settings;
	return;
}

$node->create_slot('ours', 'logical_toggle');
$node->create_slot('theirs', 'wal2json');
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
	CREATE TABLE no_columns ();
	INSERT INTO no_columns DEFAULT VALUES;
});

my @switches = qw(include-xids include-timestamp include-schemas include-types
  include-typmod include-type-oids include-domain-data-type
  include-column-positions include-origin include-not-null include-default
  include-pk include-lsn include-transaction pretty-print write-in-chunks);

compare('');
compare('', map { $_ => 1 } @switches);
compare('', map { $_ => 0 } @switches);
compare(RandomWorkload::reader_locale(), RandomWorkload::switches(@switches))
  for 1 .. 3;

compare('', 'actions' => 'update, truncate', 'add-msg-prefixes' => 'a,b');
compare('', 'filter-origins' => '0,1', 'filter-msg-prefixes' => 'a');
compare('', 'add-tables' => 'public.*', 'filter-tables' => '*.aside');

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
	compare('', map { $name => $_ } @{ $repeated{$name} });
}

# What pgcopydb and Meltano's tap-postgres send
compare(
	'',
	(   map { $_ => 'true' }
		  qw(include-xids include-schemas include-transaction include-types)),
	'filter-tables' => 'pgcopydb.*');
compare('', 'include-transaction' => 'False',
	'add-tables' => 'public.odd\,\ one');

done_testing();
