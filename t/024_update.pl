# The library under the SQL objects of 1.0 and 1.1, and the updates from them.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my $node = ToggleNode->new('main')->init(conf => 'autovacuum = off');
my $version = q{SELECT extversion FROM pg_extension WHERE extname = 'logical_toggle'};

# Leave the request as release 1.0 stored it.
sub store_old_request
{
	$node->sql(
		q{INSERT INTO pg_shseclabel
		VALUES (0, 'pg_database'::regclass, 'logical_toggle', 'enabled')});
	$node->restart;
	return;
}

# Every member of the extension, with its definition, privileges and comment.
sub objects
{
	my ($database) = @_;

	return $node->safe_psql(
		$database, q{
		SELECT pg_describe_object(classid, objid, 0), pg_get_functiondef(p.oid),
			pg_get_viewdef(c.oid), proacl, relacl,
			obj_description(objid, classid::regclass::name)
		FROM pg_depend
			JOIN pg_extension e ON e.oid = refobjid AND extname = 'logical_toggle'
			LEFT JOIN pg_proc p ON p.oid = objid AND classid = p.tableoid
			LEFT JOIN pg_class c ON c.oid = objid AND classid = c.tableoid
		WHERE deptype = 'e' ORDER BY 1});
}

$node->start;
$node->sql(
	q{CREATE EXTENSION logical_toggle VERSION '1.0';
	CREATE TABLE t (id int PRIMARY KEY);
	CREATE ROLE operator;
	CREATE DATABASE fresh});
$node->safe_psql('fresh', 'CREATE EXTENSION logical_toggle');
is($node->safe_psql('fresh', $version), '1.2', 'a new installation is 1.2');

store_old_request();
$node->settles_at('logical', 'a request stored by 1.0 turns decoding on');
is($node->status('enabled, configured_wal_level'), 't|replica', "1.0's status shows it");
is($node->enable, 'f', "1.0's enable finds it there");
$node->create_slot('s');
$node->sql('INSERT INTO t VALUES (1)');
my $pending = q{SELECT logical_toggle_slot_pending('s')};
is($node->sql($pending) . $node->changes('s') . $node->sql($pending),
	't+1f', "1.0's slot_pending works");
is($node->disable('drop_slots => true') . $node->level, 'treplica', "1.0's disable removes it");
is($node->enable . $node->level, 'tlogical', "1.0's enable stores a new one");

$node->safe_psql('fresh', q{SELECT logical_toggle_enable('team')});
like($node->error('SELECT logical_toggle_disable()'),
	qr/55006: .*request "team"/s, "1.0's disable respects a request from another database");
is($node->disable('force => true') . $node->level, 'treplica', 'unless it is forced');

my $functions = 'FUNCTION logical_toggle_enable(), logical_toggle_disable, logical_toggle_status';
store_old_request();
$node->sql(
	"GRANT EXECUTE ON $functions TO operator;
	CREATE VIEW dependent AS SELECT *, logical_toggle_slot_pending('s') FROM logical_toggle_status();
	ALTER EXTENSION logical_toggle UPDATE");
is($node->sql($version), '1.2', 'the update succeeds under a view of the old functions');
is( $node->sql('SELECT kind, name, requested_by, since, expires_at FROM logical_toggle_reasons'),
	'request||||',
	'the old request shows, by nobody and with no time');
is( $node->sql(
		'SET ROLE operator; SELECT logical_toggle_disable(); SELECT logical_toggle_enable();
		SELECT enabled FROM logical_toggle_status()'),
	"t\nt\nt",
	'grants are kept');
like($node->error(q{SET ROLE operator; SELECT logical_toggle_enable('team')}),
	qr/42501/, 'and do not extend to new functions');
$node->sql("REVOKE EXECUTE ON $functions FROM operator");
like(objects('postgres'), qr/^view logical_toggle_stats/m, 'the update adds objects');
is(objects('postgres'), objects('fresh'), 'the same as a new installation has');

$node->sql(
	q{DROP EXTENSION logical_toggle CASCADE;
	CREATE EXTENSION logical_toggle VERSION '1.1';
	CREATE VIEW dependent AS TABLE logical_toggle_reasons;
	SELECT logical_toggle_enable('team')});
$node->create_slot('s');
my $named = 'SELECT kind, name FROM dependent WHERE name IS NOT NULL ORDER BY 1';
is($node->sql($named), "request|team\nslot|s", "1.1's requests and view work");
$node->sql('ALTER EXTENSION logical_toggle UPDATE');
is($node->sql($named), "request|team\nslot|s", 'and outlast the update');
is($node->sql(q{SELECT state FROM logical_toggle_slots WHERE slot_name = 's'}),
	'inactive', 'which adds the view of slots');
is(objects('postgres'), objects('fresh'), 'and gives the same objects too');
is( $node->sql(
		q{SELECT DISTINCT refobjid::regclass FROM pg_depend
		WHERE refclassid = 'pg_class'::regclass AND objid >= 16384 AND refobjid < 16384}),
	'',
	'none of which depends on a view that another major may change');

my $dump = $node->basedir . '/dump';
$node->sql('CREATE VIEW watched AS TABLE logical_toggle_slots; CREATE DATABASE restored');
command_ok([ qw(pg_dump --format=custom --file), $dump, $node->connstr('postgres') ], 'the database is dumped');
command_ok([ qw(pg_restore --exit-on-error --dbname), $node->connstr('restored'), $dump ], 'and restored');
is($node->safe_psql('restored', 'SELECT slot_name FROM watched'), 's', 'with a view that is built on ours');

my ($directory) = run_command([ $node->installed_command('pg_config'), '--pkglibdir' ]);
my ($symbols) = run_command([ qw(nm -D --defined-only), "$directory/logical_toggle.so" ]);

# Some toolchains export _init and _fini from every library.
my @exported = grep { !/^_(?:init|fini)$/ } $symbols =~ /(\S+)$/mg;
ok(scalar(grep { $_ eq '_PG_init' } @exported), 'nm lists the exported symbols');
is(join(' ', grep { !/^(?:logical_toggle_|pg_finfo_|_PG_|Pg_magic_func$)/ } @exported),
	'', 'and each has a prefix');

done_testing();
