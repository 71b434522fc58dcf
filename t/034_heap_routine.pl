# The change to heap's routine, and a system that refuses it.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks("heap's routine is left alone");

my $node = ToggleNode->primary('main', conf => 'autovacuum = off');
my $first_row = 'INSERT INTO t SELECT count(*) FROM t RETURNING is_lowered()';
my $complaint = qr/could not intercept writes to tables: Permission denied/;

# How many bytes of the server's program have each set of permissions.
sub permissions
{
	my ($pid) = slurp_file($node->data_dir . '/postmaster.pid') =~ /(\d+)/;
	my %bytes;

	no warnings 'portable';    ## no critic (ProhibitNoWarnings)
	for (split /\n/, slurp_file("/proc/$pid/maps"))
	{
		$bytes{$3} += hex($2) - hex($1) if m{^(\w+)-(\w+) (\S+) .*/postgres$};
	}
	return \%bytes;
}

is($node->sql($first_row), 't', "a transaction's first row is lowered");
my $changed = permissions();

{
	local $ENV{LD_PRELOAD} = "$ENV{TESTDIR}/t/helper/no_mprotect.so";
	$node->restart;
}
is_deeply($changed, permissions(), 'and the program has the permissions that it was loaded with');
$node->wait_until('SHOW wal_level', 'replica');
is($node->sql("BEGIN; $first_row; $first_row; COMMIT"),
	"f\nt", 'if the system refuses, a transaction is lowered from its second statement');

$node->enable;
$node->create_slot('s');
$node->sql('INSERT INTO t VALUES (9)');
is($node->changes('s'), '+9', 'decoding works');
is(scalar(() = slurp_file($node->logfile) =~ /$complaint/g), 1, 'and the log says so once');

done_testing();
