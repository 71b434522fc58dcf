# What logical_toggle_upgrade refuses before pg_upgrade runs, and --check.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use UpgradePair;

program_help_ok('logical_toggle_upgrade');
program_version_ok('logical_toggle_upgrade');
program_options_handling_ok('logical_toggle_upgrade');

my ($pair, $old, $new) = UpgradePair->create(extra => ['--allow-group-access']);

# Each case is the arguments, and what they are refused with.
for my $case (
	[ ['carry'], qr/first argument must be/ ],
	[ [qw(run --link)], qr/Try "logical_toggle_upgrade --help"/ ],
	[ [qw(run extra)], qr/too many command-line arguments/ ],
	[ [qw(run -p 0)], qr/must be in range/ ],
	[ [qw(restore --check)], qr/cannot be used with "restore"/ ],
	[ [ 'run', '-d', '' ], qr/--old-datadir is required/ ],
	[ [ 'run', '-D', '/a/$(b)' ], qr/contains the character "\$"/ ],
	[ [ 'run', '-D', $new->basedir ], qr/is not a data directory/ ],
	[ [ 'run', '-D', $old->data_dir ], qr/same data directory/ ],
	[ [ 'run', '-b', $old->basedir ], qr/could not execute ".*pg_ctl"/ ],
	[ [qw(run -U stranger)], qr/role "stranger" does not exist/ ],
	[ [qw(run -o --unheard-of=1)], qr/could not start the old server.*unheard/s ],
	[ ['restore'], qr/nothing has been saved/ ])
{
	$pair->fails(@$case, "refused: @{ $case->[0] }");
}
is($old->leftovers . $new->leftovers, '', 'none of those leaves a fence');

my $version = $old->replace_file('PG_VERSION', "14\n");
$pair->fails(['run'], qr/cannot carry slots from PostgreSQL 14/, 'too old a cluster');
$old->replace_file('PG_VERSION', $version);

$old->replace_file('standby.signal', '');
$pair->fails(['run'], qr/is a standby/, 'a standby');
$old->replace_file('standby.signal', undef);

# The extension is in no database, and the level is configured.
$old->append_conf('postgresql.conf', 'wal_level = logical');
$old->start;
$pair->fails(['run'], qr/old cluster's server is running/, 'a running server');
$old->create_table;
$old->create_slot('lost');
$old->outrun_slots;
$old->set(max_slot_wal_keep_size => -1);
$old->sql(
	q{CREATE DATABASE closed;
	CREATE SUBSCRIPTION sub CONNECTION 'host=/nonexistent' PUBLICATION p WITH (connect = false);
	ALTER SUBSCRIPTION sub ENABLE});
$old->safe_psql('closed', q{SELECT pg_create_logical_replication_slot('shut_in', 'pgoutput')});
$old->sql('ALTER DATABASE closed ALLOW_CONNECTIONS false');
$old->create_slot($_) for qw(behind_1 behind_2);
$old->create_slot('two_phase', ', false, true');
$old->sql('INSERT INTO t VALUES (1)');
$old->sql(
	q{SELECT pg_create_logical_replication_slot('text_' || n, 'test_decoding')
	FROM generate_series(1, 2) n});
$old->sql(q{BEGIN; PREPARE TRANSACTION 'undecided'});
$old->changes('two_phase');

$old->stop;

# In the new cluster the name test_decoding finds a library that is no plugin.
my $libraries = $new->basedir . '/libraries';
mkdir $libraries or BAIL_OUT("mkdir: $!");
symlink $new->config_data('--pkglibdir') . '/plpgsql.so', "$libraries/test_decoding.so"
  or BAIL_OUT("symlink: $!");
$new->start;
$new->sql(q{SELECT pg_create_physical_replication_slot('behind_1'); CREATE TABLE stray ()});
$new->stop;
my $settings = $new->replace_file('postgresql.auto.conf',
	"max_replication_slots = 7\ndynamic_library_path = '$libraries:\$libdir'\n");

my @faults = (
	'replication slot "behind_1" has changes pending',
	'replication slot "behind_2" has changes pending',
	'replication slot "lost" is invalidated',
	'replication slot "shut_in" is in database "closed", which does not allow connections',
	'replication slot "two_phase" has changes pending',
	'the old cluster has prepared transaction "undecided"',
	$old->major < 17 ? 'the old cluster has enabled subscription "sub"' : (),
	'database "postgres" of the new cluster is not empty',
	'the new cluster already has replication slot "behind_1"',
	'max_replication_slots is 7 in the new cluster, but must be at least 8',
	map { qq{replication slot "text_$_" needs output plugin "test_decoding", which the new cluster cannot load} } 1, 2);

sub errors_in { return [ $_[0] =~ /^logical_toggle_upgrade: error: (.*?)(?::.*)?$/mg ]; }

sub command_lines
{
	return join '', map { (slurp_file($_), (stat)[2]) } map { $_->path('postmaster.opts') } $old, $new;
}

$old->start;
my $output = $pair->fails([qw(run --check)], qr/note: replication slot "behind_1" has .* pending, and no consumer/,
	'while the old cluster runs, pending changes are a note');
is_deeply(errors_in($output), [ (grep { !/pending/ } @faults), 'pg_upgrade failed' ],
	'and every other fault is named, with those that pg_upgrade finds');
$old->stop;

my $command_line = slurp_file($old->path('postmaster.opts'));
$output = $pair->fails(['run'], qr/pg_replication_slot_advance.*the old cluster can be started as before/s,
	'many faults at once');
is_deeply(errors_in($output), \@faults, 'each is named, and nothing else');
is(slurp_file($old->path('postmaster.opts')), $command_line, '"pg_ctl restart" would start it as before');
$new->run_alone('DROP TABLE stray');

$old->start;
is($old->changes('behind_1'), '+1', 'the old cluster starts, and the slots are as they were');
$old->sql(
	q{COMMIT PREPARED 'undecided'; ALTER SUBSCRIPTION sub DISABLE;
	ALTER DATABASE closed ALLOW_CONNECTIONS true;
	SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name <> 'behind_2'});
$old->changes('behind_2');
$old->stop;

# Loading the library for this start alone would not make the fence hold.
$_->replace_file('postgresql.auto.conf', "shared_preload_libraries = ''\n") for $old, $new;
$old->start;
$pair->fails(
	[ qw(save --check -O), "--dynamic_library_path=/nonexistent" ],
	qr/old cluster does not preload.*new cluster does not preload.*needs output plugin/s,
	'a missing preload does not hide a missing plugin');
$old->stop;
$pair->fails(
	[qw(save -O --shared_preload_libraries=logical_toggle)],
	qr/old cluster does not preload.*new cluster does not preload/s,
	'clusters that do not preload the library');
$_->replace_file('postgresql.auto.conf', $settings) for $old, $new;

$new->replace_file('pg_replslot/behind_1/state', undef);
rmdir $new->path('pg_replslot/behind_1') or BAIL_OUT("rmdir: $!");
$pair->fails(
	[ qw(run --check -o --shared_preload_libraries= -O), '--wal_level=minimal --max_wal_senders=0' ],
	qr/old cluster has not loaded.*wal_level is "minimal"/s,
	'--check reports a library that is not loaded, and too low a level');

SKIP:
{
	skip 'this minor release has no output_plugin_libraries', 1 unless $new->has_plugin_allowlist;
	$pair->fails(
		[qw(save --check -O --output_plugin_libraries=pgoutput)],
		qr/slot "behind_2" needs output plugin "logical_toggle".*may not be used/,
		'a plugin that is not allowed');
}

sub counters
{
	return join ' ', map { ($_->control('NextXID'), $_->control('NextOID')) } $old, $new;
}

$old->start;
$old->sql('INSERT INTO t VALUES (2)');
my $started = $old->sql('SELECT pg_postmaster_start_time()');
$pair->succeeds(
	[qw(run --check)],
	qr/note: .*"behind_2".*Clusters are compatible.*can carry 1 slot, once no changes are pending/s,
	'a running cluster passes the check with changes pending');
is($old->sql('SELECT pg_postmaster_start_time()') . $old->changes('behind_2'), "$started+2", 'and is left alone');
$old->stop;

my $command_lines = command_lines();
my $before = counters();
$pair->succeeds(
	[qw(run -- -kc)],
	qr/Clusters are compatible.*can carry 1 slot and 0 requests/s,
	"a check among pg_upgrade's options is one for us too");
is(counters(), $before, 'a check takes no XID or OID');
is($old->leftovers . $new->leftovers, '', 'and leaves no file');
is(command_lines(), $command_lines, 'postmaster.opts keeps its text and its mode');
is((stat $old->path('postmaster.opts'))[2] & oct 777, oct 640, 'which has group access');

$pair->fails(
	[qw(run -- --unheard-of)],
	qr/pg_upgrade failed.*the old cluster can be started as before/s,
	'a refusal by pg_upgrade');
$new->start;
is($new->logical_slots, '', 'the new cluster is as it was');
$new->stop;
$old->start;
is($old->logical_slots, 'behind_2', 'so is the old one');

done_testing();
