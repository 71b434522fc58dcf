# Debezium's PostgreSQL connector, set up as docs/debezium.md says.
package Debezium;

use strict;
use warnings FATAL => 'all';

use parent 'ShopConsumer';
use Manual 'blocks';
use PostgreSQL::Test::Utils qw(append_to_file);
use Shop;
use Test::More;

my %recipe;
@recipe{qw(admit enable settings)} = blocks('debezium', 'Starting', 3);
@recipe{qw(failover_settings is_synced)} = blocks('debezium', 'Failover', 2);
@recipe{qw(upgrade_settings is_drained)} = blocks('debezium', 'A major upgrade', 2);
($recipe{remove}) = blocks('debezium', 'Stopping for good', 1);

my $password = join '', map { ('a' .. 'z')[ rand 26 ] } 1 .. 20;

# Settings for its server.  JDBC cannot use a Unix socket.
our $conf = $Shop::conf . qq{
listen_addresses = '127.0.0.1'
hba_file = '$ENV{TESTDIR}/t/consumers/pg_hba.conf'
};

sub recipe { return $recipe{ $_[0] }; }

# Make its role and its publication.
sub admit
{
	my ($node) = @_;

	$node->sql(recipe('admit') . "ALTER ROLE debezium PASSWORD '$password'");
	return;
}

sub has_fast_decoding
{
	my ($node) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$node->sql('SHOW logical_toggle.fast_decoding', extra_params => ['--username=debezium']),
		'on', 'fast decoding is on');
}

# From the next start on, use these besides the usual ones.
sub with_settings
{
	my ($self, $settings) = @_;

	$self->{settings} = $settings;
	return $self;
}

# The test adds where to connect, what the embedded engine needs in place of
# Kafka, and shorter intervals.
sub command
{
	my ($self) = @_;
	my $file = "$self->{output}.properties";

	unlink $file;
	append_to_file($file, recipe('settings') . ($self->{settings} // '') . <<~"END");
		database.hostname=127.0.0.1
		database.port=@{[ $self->{node}->port ]}
		database.dbname=postgres
		database.password=$password
		name=test
		offset.storage=org.apache.kafka.connect.storage.FileOffsetBackingStore
		offset.storage.file.filename=$self->{output}.offsets
		offset.flush.interval.ms=0
		converter.schemas.enable=false
		status.update.interval.ms=200
		poll.interval.ms=50
		retriable.restart.connector.wait.ms=500
		END

	# A short run does not repay the optimizing compiler.
	return qw(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData Engine), $file;
}

sub changes
{
	return q{
		SELECT n, line->'source'->>'table',
			coalesce(line->'after'->>'id', line->'before'->>'id')::int,
			nullif(line->'after', 'null')
		FROM lines WHERE line ? 'op'};
}

# Start, and wait until the snapshot is over and the stream has caught up.
sub follow
{
	my ($self, $node) = @_;

	$self->start($node);

	# The first row may come in the snapshot.  The third shows that the engine
	# has stored the offset of the second.
	$self->catch_up for 1 .. 3;
	return $self;
}

# The kinds of event so far: r for a row of a snapshot, and c, u and d.
sub operations
{
	return $_[0]->query(q{SELECT string_agg(DISTINCT line->>'op', '') FROM lines});
}

sub snapshots
{
	return $_[0]->query(
		q{SELECT count(*) FROM lines
		WHERE line @> '{"op": "r", "source": {"table": "stock"}, "after": {"id": 1}}'});
}

1;
