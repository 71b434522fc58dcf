# What other sessions and standbys do gets in the toggle's way as little as can be.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::RecursiveCopy;
use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('no login or slot needs a hold');

my $node = ToggleNode->primary('main', conf => 'autovacuum = off');
$node->sql('CREATE ROLE plain; GRANT CREATE ON SCHEMA public TO plain');

# A role with no right to the catalog queues for it, behind its own reader.
# Returns the two sessions.
sub jam_catalog
{
	my ($reader, $queuer) = map { $node->session } 1, 2;

	$_->sql('SET ROLE plain') for $reader, $queuer;
	$reader->sql('BEGIN; TABLE pg_shseclabel');
	$queuer->start('CREATE TABLE jam PARTITION OF pg_shseclabel DEFAULT;')
	  ->wait_for_event('relation');
	return ($reader, $queuer);
}

# The slot itself would wait for the XID of the session that queues.
sub consumers_get_in
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$node->error('IDENTIFY_SYSTEM', replication => 'database')
		  . $node->error(
			q{EXPLAIN SELECT pg_create_logical_replication_slot('s', 'pgoutput')}),
		'',
		"consumers get in $name");
}

my $caller = $node->session;
$node->enable;
my @jam = jam_catalog();
is($node->enable, 'f', 'an enable with nothing to store needs no catalog');
is($node->status('enabled'), 't', 'nor does status');

$caller->start('SELECT logical_toggle_disable();');
$node->sql("SELECT pg_cancel_backend(@{[ $node->worker_waiting_for('relation') ]})");
like($caller->error, qr/57014/, 'a disable waits for it, and fails');
consumers_get_in('after that');
$jam[0]->sql('COMMIT');

$node->disable;
$node->sql(q{SELECT create_slot_from_c('s')});
$node->settles_at('logical', 'a slot alone keeps decoding on');
@jam = jam_catalog();
$caller->start('SELECT logical_toggle_enable();');
my $worker = $node->worker_waiting_for('relation');
consumers_get_in('while an enable waits for the catalog');
is($node->worker_waiting_for('relation'), $worker, 'without waiting for it');
$node->sql("SELECT pg_cancel_backend($worker)");
like($caller->error, qr/57014/, 'the enable fails');
consumers_get_in('afterwards');

$node->drop_slot('s');
$node->settles_at('replica', 'the level still falls');
$node->set('logical_toggle.auto_enable' => 'on');
consumers_get_in('in automatic mode');
$node->set('logical_toggle.auto_enable' => 'off');
$jam[0]->sql('COMMIT');
$node->disable;

# DROP DATABASE keeps new sessions out while it waits for the old to go.
$node->sql('CREATE DATABASE app');
$node->safe_psql('app', 'CREATE EXTENSION logical_toggle');
my $user = $node->session(database => 'app');
my $dropper = $node->session;
$dropper->start('DROP DATABASE app;');
$node->wait_until(
	"SELECT granted FROM pg_locks WHERE pid = @{[ $dropper->pid ]} AND locktype = 'object'");
kill 'STOP', $dropper->pid;
my $answers =
  $user->sql('SELECT logical_toggle_enable(); SELECT logical_toggle_disable()');
kill 'CONT', $dropper->pid;
is($answers, "t\nt", 'toggles do not wait for DROP DATABASE');
undef $user;
$dropper->error;

SKIP:
{
	skip 'from PostgreSQL 18 an invalidated slot cannot be used again', 3
	  if $node->major >= 18;

	my $standby = $node->standby('standby');
	$standby->stop;
	$node->outrun_slots;
	$node->set(max_slot_wal_keep_size => -1);
	ok($node->slot_is_invalid('standby'), "a standby's slot is invalidated");

	$node->enable;
	$node->create_slot('s');
	my $rebuilt = $node->standby('rebuilt', conf => 'primary_slot_name = standby');
	$rebuilt->stop;
	PostgreSQL::Test::RecursiveCopy::copypath(
		map { $_->data_dir . '/pg_replslot/s' } $node, $rebuilt);
	$rebuilt->start;
	$node->drop_slot('s');
	$node->wait_for_slot('standby', 'active AND catalog_xmin IS NOT NULL');

	for my $state ('is connected', 'is away')
	{
		like(
			$node->error('SELECT logical_toggle_disable()'),
			qr/55006: .*physical slot "standby"/s,
			"it counts once used again, while its standby $state");
		$rebuilt->stop;
		$node->wait_for_slot('standby', 'NOT active');
	}
}

done_testing();
