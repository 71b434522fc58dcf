# How long a reload of wal_level takes to have its effect.  fsync is on.
package Bench::Reload;

use strict;
use warnings FATAL => 'all';

use List::Util qw(max pairs);

use Bench::Rounds qw(alternate median milliseconds table);
use Bench::Server qw(wait_until);

# From pg_reload_conf() until the level has changed and $then has run.
sub time_reload
{
	my ($session, $level, $then) = @_;

	$session->query("ALTER SYSTEM SET wal_level = $level");
	return milliseconds(
		sub {
			$session->query('SELECT pg_reload_conf()');
			wait_until("wal_level is $level", sub { $session->query('SHOW wal_level') eq $level });
			$session->query($then) if $then;
		});
}

sub one_round
{
	my ($session) = @_;
	my $create = q{SELECT pg_create_logical_replication_slot('bench', 'pgoutput')};
	my $drop = q{SELECT pg_drop_replication_slot('bench')};
	my %round;

	$round{up} = time_reload($session, 'logical', $create);
	$session->query($drop);
	$round{slot} = milliseconds(sub { $session->query($create) });
	$session->query($drop);
	$round{down} = time_reload($session, 'replica');
	return \%round;
}

sub run
{
	my $session = Bench::Server->new('off')->session;
	my %results = alternate(30, ['rounds'], sub { one_round($session) });
	my @rows;

	for my $row (
		pairs
		up => 'From a reload at `logical` to a created slot',
		down => 'From a reload at `replica` to off',
		slot => 'Creating a slot while on')
	{
		my @times = map { $_->{ $row->key } } @{ $results{rounds} };

		push @rows, [ $row->value, map { sprintf '%.1f', $_ } median(@times), max(@times) ];
	}
	table('Reloading `wal_level`, in ms', [ 'Action', 'Median', 'Slowest' ], @rows);
	return;
}

1;
