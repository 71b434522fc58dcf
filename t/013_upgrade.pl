# pg_upgrade by itself, without logical_toggle_upgrade.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use UpgradePair;

my ($pair, $old, $new) = UpgradePair->create;

$old->start;
$old->sql('CREATE EXTENSION logical_toggle');
$old->create_table;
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

$pair->pg_upgrade;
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
is($new->sql(q{SELECT state FROM logical_toggle_slots WHERE slot_name = 's'}),
	'inactive', 'the view of slots has come along');

done_testing();
