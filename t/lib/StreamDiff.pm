# Compares what two runs of a SlotRead have returned.
#
# They must agree in every byte, unless they have read twin workloads.  Twins
# differ in their LSNs, and so in where streamed blocks end.  With that go which
# transactions are streamed at all, what is sent of work that is later rolled
# back, and how often a table is described.  Such streams must agree once they
# are assembled as a subscriber would do it.  Beware that stock's rows can depend
# on the blocks: see beyond_ddl().
package StreamDiff;

use strict;
use warnings FATAL => 'all';

use List::Util qw(first max);
use WireClient;

# An event has the form of a message.
sub event { return $_[0] . "\0" x 8 . $_[1]; }

my $NO_LSN = "\0" x 8;

# Deliver a transaction, which is a list of [subtransaction, LSN, data].  Each
# row gets the description of its table that is in force.
sub deliver
{
	my ($state, $changes, $end) = @_;
	my @events;

	for my $change (@$changes)
	{
		my (undef, $lsn, $data) = @$change;

		if ($data =~ /^([RY])(....)/s)
		{
			$state->{$1}{$2} = substr $data, 5;
		}
		elsif ($data =~ /^([IUD])(....)/s)
		{
			push @events, event($lsn, $1 . substr($data, 5) . ' in ' . ($state->{R}{$2} // '?'));
		}
		elsif ($data =~ /^T/)
		{
			my (undef, $flags, @tables) = unpack 'x N a (a4)*', $data;

			push @events, event($lsn, join ' ', "T$flags", map { $state->{R}{$_} // '?' } @tables);
		}
		else
		{
			push @events, event($lsn, $data);
		}
	}

	# pgoutput leaves out an empty transaction only if it has not streamed it.
	return if $end =~ /^.{16}C/s && !@events;
	return (@events, $end);
}

sub assemble
{
	my ($messages, $workload) = @_;
	my (%state, %open, $xid, $in_block, @events);

	for my $message (@$messages)
	{
		my ($lsn, $type, $body) = unpack 'a8 x8 a a*', $message;

		# Whether a streamed transaction has an origin depends on its first block.
		next if $type eq 'O';
		if ($type =~ /[IUDTRYM]/)
		{
			my $subxid = $in_block ? substr $body, 0, 4, '' : '';

			if (defined $xid) { push @{ $open{$xid} }, [ $subxid, $lsn, $type . $body ]; }
			else { push @events, event($lsn, $type . $body); }
			next;
		}
		$in_block = $type eq 'S';
		if ($type =~ /[SBb]/)
		{
			$xid = substr $body, { S => 0, B => 16, b => 24 }->{$type}, 4;
			next;
		}
		if ($type eq 'A')
		{
			my ($top, $subxid) = unpack 'a4 a4', $body;
			my $changes = $open{$top} // [];
			my $from = $top eq $subxid ? 0 : first { $changes->[$_][0] eq $subxid } 0 .. $#$changes;

			splice @$changes, $from if defined $from;
		}
		elsif ($type =~ /[CcPp]/)
		{
			$xid = substr $body, 0, 4, '' if $type eq 'c';
			$xid = substr $body, 25, 4 if $type eq 'p';

			my $changes = delete $open{$xid} // [];

			# Core stops sending a transaction once it notices the rollback.
			@$changes = grep { $_->[2] =~ /^[RY]/ } @$changes
			  if uc $type eq 'P' && $workload->was_rolled_back(unpack 'x29 Z*', $body);
			$body .= $xid if uc $type eq 'C';
			push @events, deliver(\%state, $changes, event($lsn, uc($type) . $body));
		}
		elsif ($type ne 'E')
		{
			push @events, event($lsn, $type . $body);
		}
		undef $xid;
	}
	return @events;
}

# Once core has met an aborted savepoint in a block, it decodes the rest of that
# transaction with stale catalogs.  So which rows it sends of a table that has
# seen DDL depends on the blocks, and twins never have the same ones.  This keeps
# of pgoutput's events the rest: messages, and the rows of the table "lasting".
sub beyond_ddl
{
	my (@events) = @_;

	return grep { /^.{16}(?:[MPKr]|[IUD].* in public\0lasting\0)/s } @events;
}

# An event of pgoutput without its LSNs, XID and time.
sub without_identity
{
	my ($event) = @_;
	my %fixed_part = (P => 29, K => 29, r => 37, M => 9);
	my ($type, $body) = unpack 'x16 a a*', $event;

	return event($NO_LSN, $type . ($type eq 'C' ? '' : substr $body, $fixed_part{$type} // 0));
}

sub show
{
	my ($message, $offset) = @_;

	return 'nothing more' unless defined $message;

	my ($high, $low, $other, $data) = unpack 'N N H16 a*', $message;
	my $from = max(0, $offset - 16 - 60);

	$data = substr($data, 0, 1) . '...' . substr($data, $from) if $from;
	return sprintf '%X/%X (%s) %s', $high, $low, $other =~ s/^0+(?=.)//r,
	  substr($data, 0, 160) =~ s/([^ -~])/sprintf '\\x%02x', ord $1/ger;
}

# Returns an empty string if two lists are equal.
sub first_difference
{
	my ($what, $ours, $stock) = @_;
	my $i = first { ($ours->[$_] // '') ne ($stock->[$_] // '') } 0 .. max($#$ours, $#$stock);

	return '' unless defined $i;

	# The first byte that differs
	my $offset = (($ours->[$i] // '') ^ ($stock->[$i] // '')) =~ /[^\0]/ ? $-[0] : 0;

	return sprintf "%s %d, of %d and %d:\n  after: %s\n   ours: %s\n  stock: %s", $what, $i + 1,
	  scalar @$ours, scalar @$stock, $i ? show($ours->[ $i - 1 ], 0) : 'the start',
	  map { show($_->[$i], $offset) } $ours, $stock;
}

# Takes "read", and for each of "ours" and "stock" the "parts" that it returned,
# whether it "crashed", and the "workload" that it read.  If those are twins,
# only the order and the contents of their changes can agree.  Returns the first
# difference, or an empty string.
sub difference
{
	my (%params) = @_;
	my ($read, @sides) = @params{qw(read ours stock)};
	my $twins = $sides[0]{workload} != $sides[1]{workload};

	for my $i (0 .. max(map { $#{ $_->{parts} } } @sides))
	{
		my ($ours, $stock) = map { $_->{parts}[$i] } @sides;
		my $where = 'connection ' . ($i + 1);
		my @errors = map { $_->{error} || 'no error' } $ours, $stock;
		my @gists = map { $twins ? s{(?<=[ /])\d+}{}gr : $_ } @errors;

		# Some minor releases crash on a Stream Abort that nobody has asked for.
		last if WireClient::is_lost($errors[1]) && !$read->{streaming};

		# Where both crash, one client may have hung up before it could notice.
		last if WireClient::is_lost($errors[0]) && !$stock->{error} && $params{stock}{crashed};

		# Whether stale catalogs lead to this depends on the blocks too.
		last if $twins && $read->{streaming} && grep { /could not map file/ } @errors;

		return "$where:\n   ours: $errors[0]\n  stock: $errors[1]" if $gists[0] ne $gists[1];

		# A crash takes with it whatever was still buffered.
		next if WireClient::is_lost($errors[0]);

		my @streams = map { $_->{messages} } $ours, $stock;
		my $found = first_difference("$where, message", @streams) or next;

		if ($twins)
		{
			@streams = map { [ assemble($streams[$_], $sides[$_]{workload}) ] } 0, 1;
			@streams = map { [ beyond_ddl(@$_) ] } @streams if $read->{streaming};
			@streams = map { [ map { without_identity($_) } @$_ ] } @streams;
			$found = first_difference("$where, assembled message", @streams);
		}
		elsif ($read->is_pgoutput && !$read->{streaming})
		{
			# Some minor releases send Stream Abort unasked, once memory runs out.
			@streams = map { [ grep { !/^.{16}A/s } @$_ ] } @streams;
			$found = first_difference("$where, message", @streams);
		}
		return $found if $found;
	}
	return '';
}

1;
