# Workers find the library, wherever dynamic_library_path leads.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my $node = ToggleNode->primary('main');
my ($libdir) = run_command([qw(pg_config --pkglibdir)]);

sub workers_start
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($node->sql('SELECT logical_toggle_enable(), pg_current_xact_id_if_assigned()'),
		't|', "a worker does an enable: $name");
	is($node->disable, 't', 'and a disable');
	return;
}

# From 18, SQL functions are looked for along the path too.
$node->sql(q{ALTER ROLE CURRENT_USER SET dynamic_library_path = '$libdir'});
$node->append_conf('postgresql.conf', q{dynamic_library_path = '/nowhere'});
$node->set(work_mem => '6MB');
workers_start('after a reload to a path without $libdir');

# The second is more than a worker's library name can hold before 17.
my $long = 'x' x (88 - length '$libdir/.so');
symlink "$libdir/logical_toggle.so", "$libdir/$long.so" if -w $libdir;
for my $library ('$libdir/logical_toggle', -e "$libdir/$long.so" ? "$libdir/$long" : ())
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$library'");
	$node->restart;
	$node->settles_at('replica', 'a worker settles the level after a start');
	workers_start("preloaded as $library");
}
unlink "$libdir/$long.so";

done_testing();
