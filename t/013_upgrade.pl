# pg_upgrade, from the installation in OLD_INSTALL or else from this one.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my $old = ToggleNode->new('old', install_path => $ENV{OLD_INSTALL})->init;
my $new = ToggleNode->new('new');

# pg_upgrade wants checksums to match, and 18 has them on by default.
$new->init(extra => $new->major >= 18 && $old->major < 18 ? ['--no-data-checksums'] : []);
note 'upgrading from ', $old->major, ' to ', $new->major;

$old->start;
$old->sql('CREATE EXTENSION logical_toggle; CREATE TABLE t (id int PRIMARY KEY)');

# The new major may be an older minor release, which rejects the column options
# that the latest ones record.
$old->sql(q{UPDATE pg_attribute SET attoptions = NULL WHERE attrelid = 't'::regclass});

$old->enable;
$old->create_slot('s');
$old->sql('INSERT INTO t VALUES (1)');

# Writes have stopped.  See that the consumer has everything.
my $pending = q{SELECT logical_toggle_slot_pending('s')};
is($old->sql($pending), 't', 'a change is pending');
is($old->changes('s'), '+1', 'it is consumed');
is($old->sql($pending), 'f', 'and then nothing is');
command_like(
	[ 'pg_dumpall', '--dbname', $old->connstr('postgres') ],
	qr/\A(?!.*SECURITY LABEL).*CREATE EXTENSION/s,
	'pg_dumpall leaves the request out');
$old->stop;

chdir $new->basedir or BAIL_OUT("chdir: $!");
command_ok(
	[
		'pg_upgrade', '--no-sync',
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-bindir' => $old->config_data('--bindir'),
		'--new-bindir' => $new->config_data('--bindir'),
		'--socketdir' => $new->host,
		'--old-port' => $old->port,
		'--new-port' => $new->port
	],
	'pg_upgrade succeeds');
chdir $ENV{TESTDIR} or BAIL_OUT("chdir: $!");
$new->start;
is($new->status('enabled'), 'f', 'it drops the request');

if ($old->major >= 17)
{
	is($new->settled_level, 'logical', 'a carried slot keeps decoding on');
}
else
{
	$new->settles_at('replica', 'core carries no slot from before 17');
	$new->enable;
	$new->create_slot('s');
}
$new->sql('INSERT INTO t VALUES (2)');
is($new->changes('s'), '+2', 'decoding goes on, with nothing lost or repeated');

done_testing();
