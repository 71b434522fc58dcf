# All that is installed resolves its symbols.  scripts/test-minors runs this on
# an older minor release than it was built against.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my $node = ToggleNode->primary('main');
my ($libdir) = run_command([qw(pg_config --libdir)]);

note $node->sql('SELECT version()');
is($node->error("LOAD '\$libdir/logical_toggle_as/$_/$_'"), '', "the alias for $_ loads")
  for qw(test_decoding wal2json);

# The program may name the folder of the libpq that it was linked with.
local $ENV{LD_PRELOAD} = -e "$libdir/libpq.so.5" ? "$libdir/libpq.so.5" : '';
local $ENV{LD_BIND_NOW} = 1;
command_like([qw(logical_toggle_upgrade --version)],
	qr/logical_toggle_upgrade/, "the upgrade program starts with this server's libpq");

done_testing();
