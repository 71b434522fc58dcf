# The servers whose cost per transaction is compared, by time or by count.
package Bench::Variants;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use List::Util qw(pairkeys);

use Bench::Server;

our @EXPORT_OK = qw($BASELINE @VARIANTS start_variant);

# The mode and max_replication_slots of each.
my @SETUPS = (
	'Stock replica' => [ replica => 10 ],
	'Off, 10 slots' => [ off => 10 ],
	'Off, 100 slots' => [ off => 100 ],
	'Off, 1,000 slots' => [ off => 1000 ],
	'Stock logical' => [ logical => 10 ],
	'On' => [ on => 10 ]);

our @VARIANTS = pairkeys @SETUPS;
our $BASELINE = $VARIANTS[0];

# Without fsync, no wait for the disk hides what the module costs.
sub start_variant
{
	my ($name, $scale, %settings) = @_;
	my ($mode, $slots) = @{ +{@SETUPS}->{$name} };

	return Bench::Server->new($mode, fsync => 'off', max_replication_slots => $slots, %settings)
	  ->load($scale);
}

1;
