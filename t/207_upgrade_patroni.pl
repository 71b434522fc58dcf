# The manual's upgrade of a Patroni cluster of two, with a declared slot, an
# ignored slot and a request.
use strict;
use warnings FATAL => 'all';

use File::Copy qw(copy);
use File::Path qw(remove_tree);
use PostgreSQL::Test::Utils;
use Test::More;
use UpgradeNode;
use UpgradePatroni;

my $old = UpgradeNode->new('old', install_path => $ENV{OLD_INSTALL});
my $new = UpgradeNode->new('new');
my $obstacle = $old->major > 15 ? 'the upgrades from 15 cover this' : PatroniNode::obstacle();

plan skip_all => $obstacle if $obstacle;

my $primary = UpgradePatroni->member('a', shared_preload_libraries => 'logical_toggle', wal_level => 'replica');
$primary->wait_for_role('primary');
$primary->sql('CREATE EXTENSION logical_toggle; CREATE TABLE t (id int)');
$primary->sql(q{SELECT logical_toggle_enable('kept')});
$primary->command(
	PATCH => '/config',
	{
		slots => { declared => { type => 'logical', database => 'postgres', plugin => 'test_decoding' } },
		ignore_slots => [ { name => 'ignored' } ]
	});
$primary->wait_for_slot('declared', 'confirmed_flush_lsn IS NOT NULL');
$primary->sql(q{SELECT pg_create_logical_replication_slot('ignored', 'test_decoding')});
my $replica = UpgradePatroni->member('b')->wait_for_role('replica');

my $data = $primary->basedir . '/upgraded';
my @run = (
	qw(logical_toggle_upgrade run -b), $old->bindir, '-d', $primary->data_dir, '-D', $data, '-s', $primary->host);

chdir $primary->basedir or BAIL_OUT("chdir: $!");
system_or_bail(qw(initdb --no-sync --data-checksums --locale=C), $data);
append_to_file("$data/postgresql.conf", "shared_preload_libraries = 'logical_toggle'\n");
$primary->sql('INSERT INTO t VALUES (1)');
command_ok([ @run, '--check' ], 'the check passes under Patroni');

is($primary->changes($_), '+1', "slot $_ is drained") for qw(declared ignored);
$_->stop_patroni for $replica, $primary;
command_ok([ @run, qw(-- --link --no-sync) ], 'the primary is upgraded');

copy($primary->data_dir . '/patroni.dynamic.json', $data) or BAIL_OUT("copy: $!");
ok($primary->remove_cluster, 'patronictl remove');
$primary->start_patroni(bin_dir => $new->bindir, data_dir => $data);
$primary->wait_for_role('primary');
$primary->sql('INSERT INTO t VALUES (2)');

remove_tree($replica->data_dir);
$replica->start_patroni(bin_dir => $new->bindir);
$replica->wait_for_role('replica');

is($primary->sql('SHOW data_directory'), $data, 'Patroni runs the new cluster');
is($primary->changes($_), '+2', "slot $_ has lost and repeated nothing") for qw(declared ignored);
ok($replica->poll_query_until('postgres', 'SELECT count(*) = 2 FROM t'), 'the replica has the rows');
is($replica->sql(q{SELECT name FROM logical_toggle_reasons WHERE kind = 'request'}), 'kept', 'and the request');

done_testing();
