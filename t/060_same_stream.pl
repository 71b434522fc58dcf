# A server with the library and one without it read the same random WAL.  They
# must send the same stream, and fail only where both do.
#
#   TEST_SEED   the first seed, by default 1
#   TEST_SEEDS  how many to run: by default 8, or 1 if TEST_SEED is set
#
# Stock cannot read past a spared row.  So every fourth seed is written twice,
# with published_only for us and without it for stock.  Such twins can,
# rarely, differ in a change that was made before a publication changed and
# committed after it.  Whether pgoutput sends that depends on when other rows
# have filled its caches, and it never sees the spared ones.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use InterleavedWorkload;
use List::Util qw(min);
use PostgreSQL::Test::Utils;
use SlotRead;
use StreamDiff;
use Test::More;
use ToggleNode;
use WireClient;

my $first_seed = $ENV{TEST_SEED} // 1;
my $last_seed = $first_seed - 1 + ($ENV{TEST_SEEDS} // (defined $ENV{TEST_SEED} ? 1 : 8));

# The seeds that share one copy of the data directory
my $batch_size = 20;

# Small segments make transactions and their spill files span several.  Any live
# invalidation would make pgoutput describe a table again, so autovacuum is off.
my $ours = ToggleNode->new('ours')->init(
	extra => ['--wal-segsize=1'],
	conf => qq{
autovacuum = off
checkpoint_timeout = 1d
min_wal_size = 2MB
max_wal_size = 10GB
max_replication_slots = @{[ 8 * $batch_size + 10 ]}
wal_log_hints = off
log_statement = none
log_replication_commands = off
log_min_messages = log
});
my $stock = ToggleNode->new('stock');
my $can_spare = !ToggleNode::core_switches();
my %seen;

sub control { return WireClient->new($ours, database => $_[0] // 'postgres'); }

sub set_published_only
{
	my ($value) = @_;
	my $client = control();

	$client->sql("ALTER SYSTEM SET logical_toggle.published_only = $value");
	$client->sql('SELECT pg_reload_conf()');

	# The postmaster has the value before this session does, and it takes no time.
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	until ($client->sql('SHOW logical_toggle.published_only') eq $value)
	{
		BAIL_OUT('the reload timed out') if time > $deadline;
	}
	$client->disconnect;
	return;
}

# pgoutput reads in each mode, and test_decoding in two of them.
sub plan_reads
{
	my ($seed, $spares) = @_;
	my @modes = (
		[ memory => '64MB' ],
		[ memory => RandomWorkload::pick(qw(64kB 64kB 200kB)) ],
		[ memory => '64kB', streaming => 1 ],
		[
			memory => RandomWorkload::pick(qw(64kB 64kB 64kB 64MB)),
			streaming => rand() < 0.7,
			two_phase => 1
		]);
	my @reads = map { [ plugin => 'pgoutput', @$_ ] } @modes;

	# A slot of another plugin would keep rows from being spared.
	push @reads, map { [ plugin => 'test_decoding', @{ $modes[$_] } ] } $seed % 2, 2 + $seed % 2
	  unless $spares;
	return map { SlotRead->new(@$_, walsender => rand() < 0.7, major => $ours->major) } @reads;
}

sub create_slots
{
	my ($workload, $prefix, $reads) = @_;
	my $client = control($workload->{database});

	$reads->[$_]->create_slot($client, "${prefix}_$_") for 0 .. $#$reads;
	$client->disconnect;
	return { workload => $workload, prefix => $prefix };
}

# Returns the reads of a seed, and what each server is to read.
sub write_seed
{
	my ($seed) = @_;
	my $spares = $can_spare && $seed % 4 == 0;

	srand $seed;

	my @reads = plan_reads($seed, $spares);
	my $workload = InterleavedWorkload->new(
		node => $ours,
		database => $spares ? 'sparing' : 'whole',
		all_tables => !$spares && rand() < 0.3);
	my %case = (seed => $seed, reads => \@reads);

	set_published_only('on') if $spares;
	$case{ours} = $case{stock} = create_slots($workload->set_up, "seed$seed", \@reads);
	$workload->play;
	return \%case unless $spares;

	set_published_only('off');
	$case{stock} = create_slots($workload->twin->set_up, "twin$seed", \@reads);
	$case{stock}{workload}->repeat($workload);
	return \%case;
}

# Start the stock server on a copy of our files.  Ours restarts too, so that
# neither has anything in memory that the other lacks.
sub clone
{
	$ours->stop;
	rmtree($stock->data_dir);
	system_or_bail('cp', '-a', $ours->data_dir, $stock->data_dir);
	$stock->append_conf('postgresql.conf',
		"shared_preload_libraries = ''\nwal_level = logical\nport = " . $stock->port);
	$_->start for $ours, $stock;
	return;
}

sub read_on
{
	my ($node, $read, $source, $number) = @_;
	my $crashes = $node->{crashes} // 0;
	my $parts = $read->perform($node, "$source->{prefix}_$number", $source->{workload});

	return { parts => $parts, workload => $source->{workload}, crashed => ($node->{crashes} // 0) > $crashes };
}

# A crash loses the statistics, and may have left the server down.
sub spilled_bytes
{
	my ($node, $seed) = @_;
	my (undef, $bytes) = $node->psql('postgres',
		"SELECT sum(spill_bytes) FROM pg_stat_replication_slots WHERE slot_name ~ '^seed${seed}_'");

	return $bytes || 0;
}

sub check_seed
{
	my ($case) = @_;
	my @failures;

	for my $number (0 .. $#{ $case->{reads} })
	{
		my $read = $case->{reads}[$number];
		my $expected = read_on($stock, $read, $case->{stock}, $number);
		my $difference = StreamDiff::difference(
			read => $read,
			ours => read_on($ours, $read, $case->{ours}, $number),
			stock => $expected);

		push @failures, "read $number (@{[ $read->name ]})\n$difference" if $difference;
		for my $part (@{ $expected->{parts} })
		{
			note "seed $case->{seed}, read $number: stock fails with $part->{error}" if $part->{error};
			$seen{ substr $_, 16, 1 }++ for $read->is_pgoutput ? @{ $part->{messages} } : ();
		}
	}

	my ($our_spill, $stock_spill) = map { spilled_bytes($_, $case->{seed}) } $ours, $stock;

	$seen{spilled} += $stock_spill;
	$seen{packed} += $our_spill > 0 && $our_spill < $stock_spill;
	return if ok(!@failures, "seed $case->{seed}");

	my $script = "$PostgreSQL::Test::Utils::log_path/seed_$case->{seed}.txt";

	append_to_file($script, $case->{ours}{workload}->script);
	diag join "\n", @failures, "The statements are in $script.",
	  "To repeat: TEST_SEED=$case->{seed} scripts/test t/060_same_stream.pl";
	return;
}

# Name the seed if the test itself dies.
sub for_seed
{
	my ($seed, $function, $argument) = @_;
	my $result;

	eval { $result = $function->($argument); 1 } or BAIL_OUT("seed $seed: $@");
	return $result;
}

$ours->start;
$ours->sql('CREATE EXTENSION logical_toggle; SELECT logical_toggle_enable()');
InterleavedWorkload::create_database($ours, $_) for qw(whole sparing elsewhere);

for (my $from = $first_seed; $from <= $last_seed; $from += $batch_size)
{
	my @cases = map { for_seed($_, \&write_seed, $_) } $from .. min($from + $batch_size - 1, $last_seed);

	$seen{spared} += $ours->sql('SELECT spared_rows FROM logical_toggle_stats') if $can_spare;
	clone();
	for_seed($_->{seed}, \&check_seed, $_) for @cases;
	$stock->stop('immediate');
	last if $from + $batch_size > $last_seed;

	$ours->sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
	$ours->safe_psql($_, 'VACUUM; CHECKPOINT') for qw(whole sparing elsewhere);
}

ok(!$ours->{crashes} || $stock->{crashes}, 'our server has not crashed, unless stock has');

# The default seeds must keep their reach when the workload changes.
unless (defined $ENV{TEST_SEED} || defined $ENV{TEST_SEEDS})
{
	is(join(' ', grep { !$seen{$_} } qw(B C I U D T R Y M O S E c A b P K r p spilled)),
		'', 'pgoutput has sent every kind of message, and transactions have spilled');
	ok($seen{packed}, 'rows have been packed');
	ok($seen{spared}, 'rows have been spared') if $can_spare;
}

done_testing();
