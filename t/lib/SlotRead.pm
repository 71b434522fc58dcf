# One way to read a workload from a slot: the plugin and its options, the
# memory, walsender or SQL, and whether the consumer reconnects.
package SlotRead;

use strict;
use warnings FATAL => 'all';

use List::Util qw(pairmap);
use RandomWorkload;
use WireClient;

sub pick { return RandomWorkload::pick(@_); }

# Takes "plugin", "walsender", "memory", "streaming", "two_phase" and "major".
# Draws the rest with rand().
sub new
{
	my ($class, %params) = @_;
	my $self = bless {%params}, $class;

	$self->{options} = [ $self->is_pgoutput ? $self->pgoutput_options : $self->text_options ];
	$self->{break_at} = rand() if rand() < 0.4;
	$self->{advances} = rand() < 0.5;
	return $self;
}

sub is_pgoutput { return $_[0]->{plugin} eq 'pgoutput'; }

sub pgoutput_options
{
	my ($self) = @_;
	my $newer = $self->{major} >= 16;
	my $parallel = $self->{streaming} && $newer && rand() < 0.3;

	return (
		proto_version => $parallel ? 4 : $self->{two_phase} ? 3 : $self->{streaming} ? 2 : 1,
		publication_names => pick('lasting,changes', ('lasting,changes,inserts') x 2),
		binary => pick(qw(on off)),
		messages => pick(qw(on on off)),
		$self->{streaming} ? (streaming => $parallel ? 'parallel' : 'on') : (),
		$self->{two_phase} ? (two_phase => 'on') : (),
		$newer ? (origin => pick(qw(any any none))) : ());
}

sub text_options
{
	my ($self) = @_;

	# Before 17, a message may come with no BEGIN if empty transactions are skipped.
	return (
		'skip-empty-xacts' => pick($self->{streaming} ? 'off' : 'on', 'off'),
		'only-local' => pick(qw(on off off)),
		'include-rewrites' => pick(qw(on off off)),
		'stream-changes' => $self->{streaming} ? 'on' : 'off');
}

sub name
{
	my ($self) = @_;

	return join ', ', "$self->{plugin} through " . ($self->{walsender} ? 'a walsender' : 'SQL'),
	  $self->{memory}, $self->{two_phase} ? 'two-phase slot' : (),
	  defined $self->{break_at} ? 'reconnecting' : (),
	  pairmap { "$a $b" } @{ $self->{options} };
}

sub create_slot
{
	my ($self, $client, $slot) = @_;

	$client->sql(
		sprintf q{SELECT pg_create_logical_replication_slot('%s', '%s', false, %s)},
		$slot, $self->{plugin}, $self->{two_phase} ? 'true' : 'false');
	return;
}

sub lsn_text { return sprintf '%X/%X', $_[0] >> 32, $_[0] & 0xFFFF_FFFF; }

sub by_sql
{
	my ($self, $client, $slot, $end) = @_;
	my ($error, $rows) = $client->attempt(
		sprintf q{SELECT lsn - '0/0', xid, data FROM pg_logical_slot_get_%s('%s', '%s', NULL, %s)},
		$self->is_pgoutput ? 'binary_changes' : 'changes',
		$slot, lsn_text($end), join ', ', map { "'$_'" } @{ $self->{options} });
	my $format = $self->is_pgoutput ? 'Q> Q> H*' : 'Q> Q> a*';

	substr $_->[2], 0, 2, '' for $self->is_pgoutput ? @$rows : ();
	return { error => $error, messages => [ map { pack $format, @$_ } @$rows ] };
}

# A consumer that is cut off hangs up a few messages past its stop.  It keeps
# what came before, and is later sent again the transactions that were open.
sub by_walsender
{
	my ($self, $client, $slot, $start, $stop, $end) = @_;
	my (@messages, $dropped);
	my $error = $client->replicate(
		sprintf(
			'START_REPLICATION SLOT %s LOGICAL %s (%s)',
			$slot, lsn_text($start),
			join ', ', pairmap { qq{"$a" '$b'} } @{ $self->{options} }),
		sub {
			my ($message) = @_;
			my $lsn = unpack 'Q>', $message;

			return 0 if $lsn > $end;
			return ++$dropped < 3 if $dropped || $lsn > $stop;
			return push @messages, $message;
		});

	return { error => $dropped ? '' : $error, messages => \@messages };
}

# Some releases crash on some WAL by themselves.
sub revive
{
	my ($node) = @_;

	$node->{crashes}++;
	$node->stop('immediate', fail_ok => 1);
	$node->start;
	return;
}

# The last walsender may have met such WAL after its client had hung up.
sub connect_to
{
	my ($self, $node, $database) = @_;
	my @params = (
		database => $database,
		logical_decoding_work_mem => $self->{memory},
		$self->{walsender} ? (replication => 'database') : ());
	my $client = eval { WireClient->new($node, @params) };

	return $client if $client;
	revive($node);
	return WireClient->new($node, @params);
}

# Returns a list with an entry for each connection: its "messages", and the
# "error" that ended it.  A message is 8 bytes of LSN, 8 more with a walsender's
# second LSN or SQL's XID, and the data.
sub perform
{
	my ($self, $node, $slot, $workload) = @_;
	my $end = $workload->lsn_at(1);
	my $start = 0;
	my @parts;

	for my $stop ((map { $workload->lsn_at($_) } $self->{break_at} // ()), $end)
	{
		my $client = $self->connect_to($node, $workload->{database});

		# This moves restart_lsn as feedback would, but to the same place each time.
		my ($error) = $start && $self->{walsender} && $self->{advances}
		  && $client->attempt("SELECT pg_replication_slot_advance('$slot', '@{[ lsn_text($start) ]}')");

		push @parts,
		    $error ? { error => $error, messages => [] }
		  : $self->{walsender} ? $self->by_walsender($client, $slot, $start, $stop, $end)
		  : $self->by_sql($client, $slot, $stop);
		$client->disconnect;

		revive($node) if WireClient::is_lost($parts[-1]{error});
		last if $parts[-1]{error};
		$start = $stop;
	}
	return \@parts;
}

1;
