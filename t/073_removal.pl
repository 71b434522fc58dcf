# The manual's steps for removing the extension from a primary and its standby.
use strict;
use warnings FATAL => 'all';

use Manual qw(blocks);
use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my ($set_logical, $configured, $drop_extension, $list_settings, $delete_requests, $list_slots) =
  blocks('operations', 'Removal', 6);
my ($drop_slots) = blocks('operations', 'Leaving at `replica`', 1);

my $primary = ToggleNode->primary('primary');
$primary->sql(q{SELECT logical_toggle_enable(), logical_toggle_enable('team')});
$primary->create_slot('ours');
$primary->sql(
	q{SELECT pg_create_logical_replication_slot('served', 'test_decoding');
	ALTER SYSTEM SET shared_preload_libraries = logical_toggle;
	ALTER SYSTEM SET logical_toggle.auto_enable = on;
	ALTER SYSTEM SET dynamic_library_path = '$libdir/logical_toggle_as/test_decoding:$libdir';
	ALTER DATABASE template1 SET dynamic_library_path = '$libdir/logical_toggle_as/wal2json:$libdir';
	SELECT pg_reload_conf()});
my $standby = $primary->standby('standby');
my $standby_decodes = $standby->major >= 16;
$standby->create_standby_slot($primary, 'there') if $standby_decodes;

# Steps 3 to 6.  Removes just the settings that the page's query lists.
sub remove
{
	$primary->sql($drop_extension);
	for my $node ($primary, $standby)
	{
		for (split /\n/, $node->sql($list_settings))
		{
			my ($place, $name) = split /\|/;

			next if $name eq 'output_plugin_libraries';
			if ($place =~ /auto\.conf$/) { $node->sql("ALTER SYSTEM RESET $name"); }
			elsif ($place =~ /^ROLE /) { $primary->sql("ALTER $place RESET $name"); }
			else { $node->adjust_conf('postgresql.conf', $name, undef); }
		}
	}
	$_->restart for $standby, $primary;
	$primary->sql($delete_requests);
	$standby->catch_up($primary);
	return;
}

sub is_stock
{
	my ($node, $level) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$node->sql(
			q{SHOW wal_level; SHOW dynamic_library_path;
			SHOW shared_preload_libraries;
			SELECT current_setting('logical_toggle.auto_enable', true) IS NULL;
			TABLE pg_shseclabel; TABLE pg_db_role_setting}),
		"$level\n\$libdir\n\nt",
		$node->name . " is a stock server at $level");
}

$primary->sql('INSERT INTO t VALUES (1)');
$_->sql($set_logical) for $primary, $standby;
$standby->catch_up($primary);
$_->wait_until($configured, $_->major >= 19 ? 'replica' : 'logical') for $primary, $standby;
$primary->sql('INSERT INTO t VALUES (2)');
remove();
is_stock($_, 'logical') for $primary, $standby;
is($primary->sql($list_slots), 'ours', 'the slot that needs our files is listed');
is( $primary->sql(
		q{BEGIN; CREATE EXTENSION logical_toggle;
		SELECT state FROM logical_toggle_slots WHERE slot_name = 'ours'; ROLLBACK}),
	'inactive',
	'the view of slots needs no preloading');

$primary->sql('INSERT INTO t VALUES (3)');
$standby->catch_up($primary);
is($primary->changes($_), '+1 +2 +3', "slot \"$_\" has every change") for qw(ours served);
is($standby->changes('there'), '+1 +2 +3', "so has the standby's") if $standby_decodes;

# The other way out, from a cluster that is configured at "logical"
$primary->sql('CREATE ROLE "The consumer"; ALTER ROLE "The consumer" SET logical_toggle.fast_decoding = off');
for my $node ($standby, $primary)
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = 'logical_toggle'");
	$node->restart;
}
$primary->sql('CREATE EXTENSION logical_toggle');
is($primary->sql(q{SELECT count(*) FROM logical_toggle_reasons WHERE kind = 'request'}),
	0, 'no request comes back with the library');
$primary->enable;

if ($primary->major >= 19)
{
	for my $node ($primary, $standby)
	{
		$node->sql('ALTER SYSTEM RESET wal_level');
		$node->restart;
	}
	$primary->sql('INSERT INTO t VALUES (4)');
	remove();
	$primary->sql('INSERT INTO t VALUES (5)');
	$standby->catch_up($primary);
	is($primary->changes('ours'), '+4 +5', 'core keeps a slot at "replica"');
	is($standby->changes('there'), '+4 +5', "and the standby's with it");
}
else
{
	my $synchronizes = $standby->major >= 17;

	if ($synchronizes)
	{
		$primary->create_slot('copied', ', failover => true');
		$standby->set(sync_replication_slots => 'on');
		$standby->wait_for_slot('copied', 'synced');
	}
	$primary->sql($drop_slots);

	# A reload cuts short the pause between two synchronizations.
	ok(ToggleNode::poll(sub { $standby->error("SELECT pg_reload_conf(); $drop_slots") eq '' }),
		"the standby's slots are dropped");
	$standby->set(sync_replication_slots => 'off') if $synchronizes;
	remove();
	is($primary->sql($list_slots) . $standby->sql($list_slots), '', 'no slot needs our files');
}
is_stock($_, 'replica') for $primary, $standby;

done_testing();
