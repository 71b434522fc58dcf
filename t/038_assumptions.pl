# A server that differs from what the library assumes is refused at start.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('the library takes nothing over from core');

my $node = ToggleNode->primary('main');
my $helpers = "$ENV{TESTDIR}/t/helper";

sub start_with
{
	my ($libraries, $takes) = @_;

	$node->stop;
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = '$libraries'\nrival.takes = '$takes'");
	return $node->start(fail_ok => 1);
}

sub refused
{
	my ($libraries, $takes, $detail) = @_;
	my $offset = -s $node->logfile;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like(
		start_with($libraries, $takes) ? 'started' : slurp_file($node->logfile, $offset),
		qr/FATAL:  logical_toggle cannot run on this server\n.*DETAIL: .*$detail.*\n.*HINT: /,
		"refused: $detail $takes");
}

$node->enable;
$node->create_slot($_) for qw(one two);
$node->sql('INSERT INTO t VALUES (1)');

refused("$helpers/larger_$_", '', "struct $_") for qw(ReplicationSlot PGPROC ControlFileData);
refused("$helpers/rival, logical_toggle", $_, 'wal_level')
  for qw(check_hook assign_hook show_hook variable);
refused($_, 'code', '0xC0') for "$helpers/rival, logical_toggle", "logical_toggle, $helpers/rival";

ok(start_with("$helpers/rival, logical_toggle", 'nothing'), 'a harmless neighbour is no obstacle');
is($node->changes('one') . $node->changes('two'), '+1+1', 'and the refusals left the slots whole');

done_testing();
