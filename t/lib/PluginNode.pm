# A server at wal_level = logical that loads the plugin without preloading it.
package PluginNode;

use strict;
use warnings FATAL => 'all';

use parent 'ToggleNode';
use Carp;
use PostgreSQL::Test::Utils qw(run_command slurp_file);
use RandomWorkload;
use Test::More;

# The dynamic_library_path that has a peer's slots served by us, or by the peer
our %library_path = (
	ours => '$libdir/logical_toggle_as/wal2json:'
	  . '$libdir/logical_toggle_as/test_decoding:$libdir',
	theirs => '$libdir');

sub has_wal2json
{
	my ($libdir) = run_command([ 'pg_config', '--pkglibdir' ]);

	return -e "$libdir/wal2json.so";
}

# Given a process's memory map, says whose library it has loaded for a peer's
# slot: "ours", "theirs", or something else if it is neither or both.
sub whose_library
{
	my ($map) = @_;
	my %loaded =
	  map { m{/logical_toggle_as/} ? (ours => 1) : (theirs => 1) }
	  $map =~ m{\S+/(?:wal2json|test_decoding)\.so$}mg;

	$loaded{ours} = 1 if $map =~ m{/logical_toggle\.so$}m;
	return join ' and ', sort keys %loaded;
}

# Takes "next_oid", for the first object that is created.
sub launch
{
	my ($class, $name, %params) = @_;
	my $self = $class->new($name);

	$self->init(
		extra => [ '--encoding=UTF8', '--no-locale' ],
		conf => q{
shared_preload_libraries = ''
wal_level = logical
autovacuum = off
log_statement = none
});
	PostgreSQL::Test::Utils::system_or_bail('pg_resetwal', '--next-oid',
		$params{next_oid}, $self->data_dir)
	  if $params{next_oid};
	$self->start;
	return $self;
}

# Takes "two_phase" and "database".
sub create_slot
{
	my ($self, $slot, $plugin, %params) = @_;
	my $two_phase = $params{two_phase} ? 'true' : 'false';

	$self->safe_psql($params{database} // 'postgres',
		"SELECT pg_create_logical_replication_slot('$slot', '$plugin', false, $two_phase)"
	);
	return;
}

# Returns the bytes of each line in a slot, without consuming them.  Takes
# "options" (a list of names and values), "settings" (SQL to run first),
# "database", "positions" to put the LSN and XID before each line, and
# "consume" to take about that many lines out of the slot after all.
#
# For a peer's slot, "served_by" is a key of %library_path.  The session then
# has to prove it, so that no test compares a library with itself.
sub peek
{
	my ($self, $slot, %params) = @_;
	my $options = join '',
	  map { ", \$option\$$_\$option\$" } @{ $params{options} // [] };
	my $settings = $params{settings} // '';
	my $position =
	  $params{positions} ? "textsend(concat(lsn, ' ', xid, ' ')) || " : '';
	my $verb = $params{consume} ? 'get' : 'peek';
	my $limit = $params{consume} // 'NULL';
	my $server = $params{served_by};

	# Megabytes are much quicker to read from a file than through IPC::Run.
	my $file = $self->basedir . '/lines';
	my $map = $self->safe_psql(
		$params{database} // 'postgres', qq{
		SET client_min_messages = error;
		SET dynamic_library_path = '$library_path{ $server // 'theirs' }';
		$settings;
		SELECT encode($position data, 'hex')
		FROM pg_logical_slot_${verb}_binary_changes('$slot', NULL, $limit $options)
		\\g '$file'
		SELECT pg_read_file('/proc/self/maps')});

	croak "slot $slot was served by " . whose_library($map) . ", not $server"
	  if $server && whose_library($map) ne $server;
	return map { pack 'H*', $_ } split /\n/, slurp_file($file);
}

# Runs a random workload, given the parameters of RandomWorkload::new.
#
# PostgreSQL 18 discards an aborted transaction that outgrows its memory, in a
# way that can fail with any plugin and crash test_decoding.
sub run_workload
{
	my ($self, $transactions, %params) = @_;

	RandomWorkload::seed();
	$self->sql(
		RandomWorkload->new(%params, always_commit => $self->pg_version >= 18)
		  ->script($transactions));
	return;
}

# We model wal2json 2.6, and Debian may have 2.5.  That has three differences:
# it lacks this option, and has the two faults below.
sub has_old_wal2json
{
	my ($self, $slot) = @_;

	return $self->error(
		"SET dynamic_library_path = '$library_path{theirs}';
		SELECT pg_logical_slot_peek_changes('$slot', '0/1', NULL, 'numeric-data-types-as-string', 'on')"
	) =~ /22023: option .* is unknown/ ? 1 : 0;
}

# After a transaction of several changes, 2.5's format 1 puts a comma before a
# message that is not transactional.  That is invalid JSON.
sub without_stray_comma
{
	my ($line) = @_;

	return $line =~ s/(\{\s*"change": ?\[\s*),/$1/r;
}

# 2.5's format 1 has "pk" only under the default replica identity.  Given our
# lines and its lines, returns ours without "pk" in each change where it has none.
sub without_newer_keys
{
	my ($ours, $theirs) = @_;
	my $key = qr/,\s*"pk": ?\{(?:"(?:[^"\\]++|\\.)*+"|[^"}])*+\}/;
	my @has_key = map { /"pk":/ ? 1 : 0 } grep { /^"kind":/ } map { split /(?="kind":)/ } @$theirs;
	my $level = sub { $_[0] !~ /^"kind":/ || shift @has_key ? $_[0] : $_[0] =~ s/$key//r };

	return map {
		join '', map { $level->($_) } split /(?="kind":)/
	} @$ours;
}

# Passes if two lists of lines are equal and not empty.  Unlike is_deeply, it
# shows just the place where long lines part.
sub same_lines
{
	my ($got, $expected, $name) = @_;
	my $n = 0;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$n++ while $n < @$got && $n < @$expected && $got->[$n] eq $expected->[$n];
	return ok($n > 0, "$name ($n lines)") if $n == @$got && $n == @$expected;

	my ($ours, $theirs) = map { $_->[$n] // '(end)' } $got, $expected;
	my ($common) = ("$ours" ^ "$theirs") =~ /^(\0*)/;
	my $from = length $common > 150 ? length($common) - 150 : 0;

	return is(substr($ours, $from, 300), substr($theirs, $from, 300),
		"$name (line $n)");
}

1;
