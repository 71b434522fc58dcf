# Standbys follow the primary, and decode while it is on.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('core takes the level to standbys');

# Automatic mode must not fool clients of a standby.
my $primary = ToggleNode->primary('primary', conf => 'autovacuum = off');
my $standby =
  $primary->standby('standby', conf => 'logical_toggle.auto_enable = on');
my $cascade = $standby->standby('cascaded');
my $stock = $primary->standby('stock', conf => "shared_preload_libraries = ''");

for my $step ([qw(enable t logical)], [qw(disable f replica)])
{
	my ($function, $enabled, $level) = @$step;

	$primary->$function;
	$primary->sql('INSERT INTO t SELECT count(*) FROM t');
	$_->catch_up($primary) for $standby, $cascade, $stock;
	is( $_->sql('SHOW wal_level') . ' '
		  . $_->status('enabled, effective_wal_level, changed_lsn'),
		"$level $enabled|$level|" . $primary->status('changed_lsn'),
		$_->name . " follows $function") for $standby, $cascade;
	like(
		$standby->error("SELECT logical_toggle_$function()"),
		qr/55000: .*during recovery.*HINT: .*primary/s,
		"$function on a standby is refused");
}
is($stock->sql('SELECT count(*) FROM t'),
	2, 'a standby without the module replays through toggles');
like(
	$stock->error('SELECT logical_toggle_status()'),
	qr/55000: .*not preloaded/,
	'and the functions that it received say what is missing');
$_->stop for $cascade, $stock;
$standby->drop_slot('cascaded');
$primary->drop_slot('stock');

my $create = q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle')};
if ($primary->major < 16)
{
	$primary->enable;
	$standby->catch_up($primary);
	like($standby->error($create), qr/0A000: .*in recovery/,
		"core's refusal to decode on a standby stands");
  SKIP: { skip 'core decodes on standbys from PostgreSQL 16', 1; }
	done_testing();
	exit;
}

my $off =
  qr/logical decoding on standby requires .*HINT: .*logical_toggle_enable\(\) on the primary/s;
like($standby->error($create), $off, 'a standby cannot decode while off');
like(
	$standby->error(
		'CREATE_REPLICATION_SLOT s LOGICAL logical_toggle',
		replication => 'database'),
	$off,
	'by either route');

sub delivers
{
	my ($id, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$primary->sql("INSERT INTO t VALUES ($id)");
	$standby->catch_up($primary);

	# A slot may go back to where it was last saved.
	return like($standby->changes('s'), qr/\+$id$/, $name);
}

# No writer can see a slot on a standby, so only the announcement protects it.
$primary->enable;
$standby->create_standby_slot($primary, 's');
delivers(10, 'it can after enable');
$primary->crash;
delivers(11, 'its slot survives a crash of the primary');
$primary->restart;
delivers(12, 'and a restart');

$primary->wait_for_slot('standby', 'catalog_xmin IS NOT NULL');
like(
	$primary->error('SELECT logical_toggle_disable()'),
	qr/55006: .*physical slot "standby".*HINT: .*force => true/s,
	'disable names a standby that has logical slots');

like(
	$primary->error(
		q{CREATE ROLE operator;
		GRANT EXECUTE ON FUNCTION logical_toggle_disable TO operator;
		SET ROLE operator; SELECT logical_toggle_disable(force => true)}),
	qr/42501/,
	'overriding it takes the right to drop slots');

my ($stream, $complaint) = ('', '');
my $consumer = IPC::Run::start(
	[
		qw(pg_recvlogical --start --no-loop --slot s --file - --dbname),
		$standby->connstr('postgres')
	],
	'>' => \$stream,
	'2>' => \$complaint,
	IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
$standby->wait_for_slot('s', 'active');
is($primary->disable('force => true'), 't', 'force goes ahead');
$primary->sql('INSERT INTO t VALUES (13)');
$standby->catch_up($primary);
$consumer->finish;
like($complaint, qr/conflict with recovery/, 'the consumer gets an error');
ok($standby->slot_is_invalid('s'), 'and the slot is invalidated');
ok($standby->wait_for_log(qr/invalidating obsolete replication slot "s"/), "in core's words");
$standby->drop_slot('s');

# With no checkpoint since, a restarted standby replays the "replica" record
# again.
for my $restart (qw(crash restart))
{
	$primary->disable('force => true');
	$primary->enable;
	$standby->create_standby_slot($primary, 's');
	$standby->$restart;
	delivers($restart eq 'crash' ? 14 : 15,
		"a slot made after an off and on survives a $restart of the standby");
	$standby->drop_slot('s');
}

# A standby's slots keep decoding on without a request, but never turn it on.
$primary->disable('force => true');
$primary->set('logical_toggle.auto_enable' => 'on');
$primary->create_slot('local');
$standby->create_standby_slot($primary, 's');
$primary->wait_for_slot('standby', 'catalog_xmin IS NOT NULL');
$primary->drop_slot('local');
$primary->set('logical_toggle.auto_enable' => 'off');
$primary->restart;
is($primary->settled_level, 'logical', 'a standby slot keeps decoding on');
is( $primary->status('kept_on_by[1]'),
	'standby with logical slots (physical slot "standby")',
	'and status says so');
delivers(16, 'and it delivers');

$standby->stop;
$primary->disable('force => true');
is($primary->disable, 'f', 'once off, the standby is no obstacle');
$standby->start;
$standby->catch_up($primary);
$standby->drop_slot('s');

# Catalog conflicts are core's business, and it must still notice them.
$primary->enable;
$standby->create_standby_slot($primary, 's');
$standby->set(hot_standby_feedback => 'off');
$primary->wait_for_slot('standby', 'catalog_xmin IS NULL AND xmin IS NULL');
$primary->sql('CREATE TABLE gone (); DROP TABLE gone; VACUUM pg_class');
$primary->sql('DELETE FROM t');
$standby->catch_up($primary);
ok($standby->slot_is_invalid('s'),
	'removing catalog rows that a standby slot needs invalidates it');

done_testing();
