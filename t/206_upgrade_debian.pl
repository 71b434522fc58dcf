# The package's hook, under Debian's pg_upgradecluster.  Debian's tools run from
# a copy in which every path of theirs leads into a directory of ours.
use strict;
use warnings FATAL => 'all';

use File::Path qw(make_path);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use UpgradeNode;

my @installations = (UpgradeNode->new('old', install_path => $ENV{OLD_INSTALL}), UpgradeNode->new('new'));
my ($from, $to) = map { $_->major } @installations;

plan skip_all => "Debian's PostgreSQL $from is not installed" unless -d "/usr/lib/postgresql/$from";

# Between them, the two kinds of pair take both ways through the hook.
my @old = ($from, 'main');
my @new = ($to, $from == $to ? 'next' : 'main');
my @options = $from == $to ? qw(--method=link --rename next --no-start) : '--method=upgrade';

my $root = PostgreSQL::Test::Utils::tempdir_short;
my $hook = "etc/postgresql-common/pg_upgradecluster.d/logical-toggle-$to";
my $port = $installations[0]->port;

sub relocate
{
	my ($source, $target) = @_;
	my $text = slurp_file($source);

	$text =~ s{(?=/(?:etc|usr/lib|var/lib|var/log|var/run)/postgresql)}{$root}g;
	$text =~ s{\$ENV\{'PATH'\} = '\K}{$root/bin:}g;
	$text =~ s{^(?=use PgCommon)}{use lib '$root/bin'; }m;
	$text =~ s{\$defaultport = \K5432}{$port};
	append_to_file("$root/$target", $text);
	chmod 0755, "$root/$target";
	return;
}

# Returns "ok" or "failed", and all output.
sub tool
{
	my ($name, @arguments) = @_;
	my $output;

	local %ENV = (PATH => "$root/bin:/usr/bin:/bin", LANG => 'C');
	note "running $name @arguments";
	my $ok = IPC::Run::run([ $name, @arguments ], '<', \undef, '>&', \$output);

	print $output;
	return ($ok ? 'ok' : 'failed') . "\n$output";
}

sub sql
{
	my ($sql) = @_;
	my ($output, $errors) = run_command(
		[ 'psql', '-XqAt', '-h', "$root/var/run/postgresql", '-p', $port, '-c', $sql, 'postgres' ]);

	return $output . $errors;
}

sub upgrade { return tool('pg_upgradecluster', '-v', $to, @options, @old); }

sub configuration { return "$root/etc/postgresql/$_[0]/$_[1]"; }

# What the hook has left in the configuration of any cluster.
sub traces
{
	return join ' ', glob("$root/etc/postgresql/*/*/logical_toggle*"),
	  grep { slurp_file($_) =~ /logical_toggle/ } glob "$root/etc/postgresql/*/*/pg_ctl.conf";
}

END
{
	local $? = 0;
	run_log([ 'pg_ctl', 'stop', '-m', 'immediate', '-D', s{/postmaster.pid}{}r ])
	  for $root ? glob "$root/var/lib/postgresql/*/*/postmaster.pid" : ();
}

make_path(
	map { "$root/$_" } qw(bin etc/postgresql etc/postgresql-common/pg_upgradecluster.d),
	"usr/lib/postgresql/$from", "usr/lib/postgresql/$to", map { "var/$_/postgresql" } qw(lib log run));
symlink $_->bindir, "$root/usr/lib/postgresql/@{[ $_->major ]}/bin" for @installations;
relocate("/usr/bin/pg_$_", "bin/pg_$_") for qw(createcluster ctlcluster dropcluster lsclusters upgradecluster);
relocate('/usr/share/perl5/PgCommon.pm', 'bin/PgCommon.pm');
relocate('upgrade/pg_upgradecluster-hook', $hook);
relocate('upgrade/pg_upgradecluster-hook', $hook =~ s/\d+$/$from/r) if $from != $to;
append_to_file(
	"$root/etc/postgresql-common/createcluster.conf", q{
add_include_dir = 'conf.d'
initdb_options = '--no-sync --data-checksums --wal-segsize=1'
listen_addresses = ''
fsync = off
autovacuum = off
shared_buffers = 16MB
});

like(tool('pg_createcluster', @old), qr/^ok/, 'a cluster is made');
is(tool("$root/$hook", @old, $to, $_), "ok\n", "without the library, $_ does nothing") for qw(init finish);

append_to_file(configuration(@old) . '/conf.d/ours.conf',
	"shared_preload_libraries = 'logical_toggle'\nmax_replication_slots = 12\n"
	  . "dynamic_library_path = '\$libdir/logical_toggle_as/wal2json:\$libdir'\n"
	  . ($installations[0]->has_plugin_allowlist ? "output_plugin_libraries = 'wal2json'\n" : ''));
like(tool("$root/$hook", @old, 99, 'init'), qr/^failed.*install postgresql-99-logical-toggle/s,
	'with it, the new major needs the package too');

tool('pg_ctlcluster', @old, 'start');
sql(q{CREATE EXTENSION logical_toggle; CREATE TABLE t (id int); CREATE TABLE unfit (f regproc)});
sql(q{SELECT logical_toggle_enable('kept')});
sql(q{SELECT pg_create_logical_replication_slot('json', 'wal2json')});

sub write_row { return sql("INSERT INTO t VALUES ($_[0])"); }

sub changes
{
	return join ' ', sql(q{SELECT data FROM pg_logical_slot_get_changes('json', NULL, NULL)}) =~ /"columnvalues":\[(\d+)\]/g;
}

# Some releases of pg_upgradecluster start the old cluster again, and some do not.
sub restarts_as_before
{
	my ($failure) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	like(tool('pg_ctlcluster', @old, 'start'), qr/^ok|already running/, "after $failure, the old cluster starts");
	is(traces(), '', 'and its configuration is as before');
	return;
}

write_row(1);
like(upgrade(), qr/^failed.*slot "json" has changes pending/s, 'a pending change stops the upgrade');
restarts_as_before('that');
is(changes(), '1', 'the change is still there');

like(upgrade(), qr/^failed.*saved 1 slot.*pg_upgrade run failed/s, 'pg_upgrade fails');
restarts_as_before('that too');
sql('DROP TABLE unfit');
write_row(2);
is(changes(), '2', 'the slot works');

# The next hook interrupts pg_upgradecluster, which then tidies nothing up.
my $interrupter = "$root/$hook-z";
append_to_file($interrupter, "#!/bin/sh\nkill -KILL 0\n");
chmod 0755, $interrupter;
like(tool('setsid', '--wait', 'pg_upgradecluster', '-v', $to, @options, @old), qr/^failed.*saved 1 slot/s, 'an interruption');
unlink $interrupter;
like(tool("$root/usr/lib/postgresql/$to/bin/logical_toggle_upgrade", 'cancel',
		'-b', "$root/usr/lib/postgresql/$from/bin", '-d', configuration(@old), '-s', "$root/var/run/postgresql"),
	qr/^ok/, 'is cancelled');
like(tool('pg_ctlcluster', @old, 'start'), qr/^ok/, 'and the old cluster starts');
tool('pg_dropcluster', @new);

like(upgrade(), qr/^ok.*Success/s, "pg_upgradecluster @options");
is(traces(), '', 'the hook has tidied up');
tool('pg_ctlcluster', @new, 'start') if grep { $_ eq '--no-start' } @options;
is(sql('SHOW data_directory'), "$root/var/lib/postgresql/$new[0]/$new[1]", 'the new cluster has the port');
write_row(3);
is(changes(), '3', 'the wal2json slot goes on');
like(sql('SHOW dynamic_library_path'), qr/logical_toggle_as/, 'with the same plugin');
is(sql(q{SELECT name FROM logical_toggle_reasons WHERE kind = 'request'}), 'kept', 'the request has arrived');
is(sql(q{SELECT min(setting) FROM pg_settings WHERE name IN ('max_replication_slots', 'max_active_replication_origins')}),
	12, 'and so has the room for slots and origins');

if ($from != $to)
{
	like(tool('pg_ctlcluster', @old, 'start'), qr/^failed.*has replaced this cluster/s, 'the old cluster stays fenced');

	# Only --method=dump calls the hook while the new cluster runs.
	like(tool("$root/$hook", @old, $to, 'init'), qr/^ok.*dump carries no replication slot/s, 'a dump gets a warning');
}

done_testing();
