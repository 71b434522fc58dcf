# The time that logical_toggle_upgrade adds to pg_upgrade.  Both clusters are of
# the version measured and have no tables, and fsync is on.
package Bench::Upgrade;

use strict;
use warnings FATAL => 'all';

use File::Path qw(remove_tree);
use List::Util qw(max min);

use Bench::Rounds qw(alternate median milliseconds table thousands);
use Bench::Server qw(capture);

my %COMMANDS = (alone => ['pg_upgrade'], carried => [qw(logical_toggle_upgrade run)]);

# Stops a server.  Returns a function that takes it back to that moment.
sub keep
{
	my ($server) = @_;
	my $copy = $server->dir . '.kept';

	$server->pg_ctl('stop');
	capture('cp', '-a', $server->dir, $copy);
	return sub {
		my ($for_good) = @_;

		remove_tree($server->dir);
		capture($for_good ? 'mv' : qw(cp -a), $copy, $server->dir);
	};
}

sub measure
{
	my ($slots) = @_;
	my ($old, $new) = map { Bench::Server->new($_, max_replication_slots => 110) } qw(on off);
	my $bindir = capture(qw(pg_config --bindir));

	$new->sql('DROP EXTENSION logical_toggle');
	$old->sql("SELECT pg_create_logical_replication_slot('s' || n, 'pgoutput') FROM generate_series(1, $slots) n");

	my @resets = map { keep($_) } $old, $new;
	my %times = alternate(
		9,
		[ sort keys %COMMANDS ],
		sub {
			my ($name) = @_;

			$_->() for @resets;
			capture(qw(sync --file-system), $new->dir);
			return milliseconds(
				sub {
					capture(@{ $COMMANDS{$name} }, '-b', $bindir, '-B', $bindir,
						'-d', $old->dir, '-D', $new->dir, '-s', $new->dir, '-U', 'postgres');
				});
		});
	my @added = map { $times{carried}[$_] - $times{alone}[$_] } keys @{ $times{alone} };

	$_->(1) for @resets;
	return [
		$slots,
		(map { thousands(median(@$_)) } @times{qw(alone carried)}, \@added),
		join(' to ', map { thousands($_) } min(@added), max(@added))
	];
}

sub run
{
	table(
		'A major upgrade, in ms',
		[ 'Slots', '`pg_upgrade`', '`logical_toggle_upgrade run`', 'Added', 'Range of added' ],
		map { measure($_) } 1, 100);
	return;
}

1;
