# A change of configuration that would keep the server from starting.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('a server at "replica" starts with logical slots');

my $node = ToggleNode->primary('main');
my ($libdir) = run_command([qw(pg_config --pkglibdir)]);
my $set = 'SET shared_preload_libraries';
my $refusal = qr/55000: the server would not start .*\nDETAIL: .*slot "s".*\nHINT: .*drop every logical slot/;

sub alter { return $node->error("ALTER SYSTEM $_[0]"); }

sub in_file
{
	my ($libraries) = @_;

	$node->adjust_conf('postgresql.conf', 'shared_preload_libraries', undef);
	$node->append_conf('postgresql.conf', "shared_preload_libraries = $libraries") if $libraries;
	return;
}

sub accepted { return is(alter($_[0]), '', "accepted: $_[1]"); }

sub refused
{
	my ($command, $name) = @_;
	my $file = $node->data_dir . '/postgresql.auto.conf';
	my $before = slurp_file($file);

	return like(alter($command) . (slurp_file($file) eq $before ? 'unchanged' : ''),
		qr/$refusal(?s:.*)unchanged$/, "refused: $name");
}

# Reload.  Returns how often the log then says that a start would fail.
sub complaints
{
	my $offset = -s $node->logfile;

	# The checkpointer reloads before it starts a checkpoint.
	$node->set(work_mem => (1 + $node->sql(q{SELECT setting FROM pg_settings WHERE name = 'work_mem'})) . 'kB');
	$node->sql('CHECKPOINT; CHECKPOINT');
	return scalar(() = slurp_file($node->logfile, $offset) =~
		  /LOG:  the server will not start .*\n.*DETAIL: .*slot "s".*\n.*HINT/g);
}

$node->enable;
$node->sql(q{SELECT pg_create_physical_replication_slot('physical')});
my $session = $node->session;
$session->sql(q{SELECT pg_create_logical_replication_slot('brief', 'pgoutput', true)});
accepted("$set = plpgsql", 'removal, with only a physical and a temporary slot');
is(complaints(), 0, 'nor does a reload complain');
alter('RESET ALL');
undef $session;

$node->create_slot('s');
refused($_, $_)
  for "$set = 'plpgsql'", "$set TO ''",
  q{SET "Shared_Preload_Libraries" = plpgsql},
  "$set = 'plpgsql, logical_toggle'", "$set = 'Logical_Toggle'",
  "$set = my_logical_toggle, 'logical_toggle/other'";
$node->sql('CREATE ROLE plain');
like($node->error("SET ROLE plain; ALTER SYSTEM $set = ''"), qr/42501/, "core's own refusals come first");

for my $list (
	'plpgsql ,  LOGICAL_TOGGLE', q{"logical_toggle", 'plpgsql'},
	q{'$libdir/logical_toggle'}, q{'logical_toggle.so'}, "'$libdir//logical_toggle.so'")
{
	accepted("$set = $list", $list);
	$node->restart;
	refused("$set = plpgsql", 'removal, after a start with that');
}

my @resets = ('RESET shared_preload_libraries', "$set TO DEFAULT", 'RESET ALL');
for my $reset (@resets)
{
	in_file(q{' plpgsql , "$libdir/logical_toggle" '});
	accepted($reset, "$reset, if postgresql.conf has the library");
	alter("$set = logical_toggle");
	in_file('plpgsql');
	refused($reset, "$reset, if not");
}

is(complaints(), 0, 'a reload is silent while postgresql.auto.conf has the library');
in_file('logical_toggle');
alter('RESET ALL');
$node->adjust_conf('postgresql.conf', 'wal_level', undef);
for my $list ('plpgsql', q{'logical_toggle,'}, undef)
{
	in_file($list);
	is(complaints(), 1, 'a reload logs once that the library is gone: ' . ($list // 'no line'));
}
accepted(q{SET work_mem = '5MB'}, 'other settings meanwhile');
$node->stop;
ok(!$node->start(fail_ok => 1), 'that server does fail to start');

# What the command line says will be said again.
sub start_with
{
	$node->stop;
	command_ok([ qw(pg_ctl start -D), $node->data_dir, '-l', $node->logfile, '-o', "--$_[0]" ],
		"started with $_[0]");
	$node->_update_pid(1);
	return;
}

start_with('shared_preload_libraries=logical_toggle');
accepted('RESET ALL', 'anything, with the library on the command line');
in_file('logical_toggle');
start_with('wal_level=logical');
accepted("$set = plpgsql", 'removal, with "logical" on the command line');
alter('RESET ALL');
$node->stop;
$node->start;

$node->outrun_slots;
ok($node->slot_is_invalid('s'), 'the slot is invalidated');
refused("$set = plpgsql", 'removal, which that slot would not survive either');

# The way out, and back into the trap from the other side.
alter(q{SET wal_level = 'LOGICAL'});
accepted("$set = plpgsql", 'removal at wal_level = logical');
is(complaints(), 0, 'which a reload takes in silence');
refused($_, "then $_") for 'SET wal_level = replica', 'SET wal_level = hot_standby', 'RESET wal_level';
$node->restart;
is($node->logical_slots, 's', 'the server starts');

done_testing();
