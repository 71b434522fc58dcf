# A server at wal_level = logical that loads the plugin without preloading it.
package PluginNode;

use strict;
use warnings FATAL => 'all';

use parent 'ToggleNode';
use RandomWorkload;
use Test::More;

sub launch
{
	my ($class, $name) = @_;
	my $self = $class->new($name);

	$self->init(
		extra => [ '--encoding=UTF8', '--no-locale' ],
		conf => q{
shared_preload_libraries = ''
wal_level = logical
autovacuum = off
log_statement = none
});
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
# "database", and "positions" to put the LSN and XID before each line.
sub peek
{
	my ($self, $slot, %params) = @_;
	my $options = join '',
	  map { ", \$option\$$_\$option\$" } @{ $params{options} // [] };
	my $settings = $params{settings} // '';
	my $position =
	  $params{positions} ? "textsend(concat(lsn, ' ', xid, ' ')) || " : '';
	my $hex = $self->safe_psql(
		$params{database} // 'postgres', qq{
		SET client_min_messages = error;
		$settings;
		SELECT encode($position data, 'hex')
		FROM pg_logical_slot_peek_binary_changes('$slot', NULL, NULL $options)});

	return map { pack 'H*', $_ } split /\n/, $hex;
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
