# The old cluster is a subscriber, and has consumers that confirm too little or
# too much.  One upgrade follows the manual for all of them.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use Manual qw(blocks);
use PostgreSQL::Test::Utils;
use Test::More;
use UpgradePair;
use WireClient;

my ($pair, $old, $new) = UpgradePair->create(conf => 'wal_retrieve_retry_interval = 100ms');
my $publisher = ToggleNode->new('publisher')->init(conf => 'wal_level = logical');
my $ids = q{SELECT string_agg(id::text, ' ' ORDER BY id) FROM fed};
my $progress = q{SELECT srrelid::regclass, srsubstate, srsublsn - '0/0', remote_lsn - '0/0', local_id
	FROM pg_subscription_rel JOIN pg_replication_origin_status
	ON external_id = 'pg_' || srsubid ORDER BY srrelid::regclass::text};

# With no key in "fed", a row that came twice would show.
$publisher->start;
$publisher->sql(
	q{CREATE TABLE fed (id int); CREATE TABLE stuck (id int); CREATE TABLE later (id int);
	INSERT INTO fed VALUES (1); INSERT INTO stuck VALUES (0); INSERT INTO later VALUES (7);
	CREATE PUBLICATION p FOR TABLE fed, stuck; CREATE PUBLICATION q FOR TABLE later});
$old->start;
$old->create_table;
$old->sql(
	qq{CREATE EXTENSION logical_toggle VERSION '1.0';
	CREATE TABLE fed (id int); CREATE TABLE stuck (id int CHECK (id > 0)); CREATE TABLE later (id int);
	SELECT pg_replication_origin_create('takes the first ID');
	CREATE SUBSCRIPTION "the süb" CONNECTION '@{[ $publisher->connstr ]} dbname=postgres' PUBLICATION p
		WITH (slot_name = sub);
	CREATE SUBSCRIPTION unborn CONNECTION '@{[ $publisher->connstr ]} dbname=postgres' PUBLICATION q
		WITH (enabled = false)});
$old->wait_until(q{SELECT array_agg(srsubstate ORDER BY srsubstate) = '{d,i,r}' FROM pg_subscription_rel});
$old->sql('ALTER SUBSCRIPTION "the süb" DISABLE');
$pair->fails([qw(save --check)], qr/"the süb" is still synchronizing table "public.stuck"/, 'a table that is syncing');

$old->sql('ALTER TABLE stuck DROP CONSTRAINT stuck_id_check; ALTER SUBSCRIPTION "the süb" ENABLE');
$old->wait_until(q{SELECT count(*) = 2 FROM pg_subscription_rel WHERE srsubstate = 'r'});
$publisher->sql(q{SELECT pg_copy_logical_replication_slot('sub', 'earlier'); INSERT INTO fed VALUES (2)});
$old->wait_until($ids, '1 2');
$old->sql('ALTER SUBSCRIPTION "the süb" DISABLE');
$publisher->wait_for_slot('sub', 'NOT active');

# Put the publisher's slot back, as its crash may.  Only the origin then keeps
# row 2 from coming again.
$publisher->sql(
	q{SELECT pg_drop_replication_slot('sub'); SELECT pg_copy_logical_replication_slot('earlier', 'sub');
	INSERT INTO fed VALUES (3)});

my $setting = $new->major >= 18 ? 'max_active_replication_origins' : 'max_replication_slots';
$pair->fails([ qw(save --check -O), "--$setting=1" ], qr/$setting is 1 .* at least 2 for the subscriptions/,
	'too little room for the origins');

sub confirm { return $_[0]->put(d => pack 'a Q>4 C', 'r', ($_[0]->{confirmed}) x 3, 0, 0); }

# Write a row.  Each consumer reads up to its commit, and confirms a position at
# some offset from that.  Returns their connections.
sub feed
{
	my ($id, %offsets) = @_;
	my %clients;

	$old->sql("INSERT INTO t VALUES ($id)");
	for my $slot (keys %offsets)
	{
		my $client = $clients{$slot} = WireClient->new($old, database => 'postgres', replication => 'database');
		my ($lsn, $seen);

		$client->replicate(
			"START_REPLICATION SLOT $slot LOGICAL 0/0",
			sub {
				($lsn, my $data) = unpack 'Q> x8 a*', $_[0];
				$seen ||= $data =~ /:$id$/;
				return !$seen || $data !~ /^COMMIT/;
			});
		$client->{confirmed} = $lsn + $offsets{$slot};
		confirm($client);
		$old->wait_for_slot($slot, "confirmed_flush_lsn - '0/0' = $client->{confirmed}");
	}

	# No consumer confirms this, and from 17 on pg_upgrade takes it for a change.
	$old->sql('ANALYZE t');
	return %clients;
}

# Answer ten keepalives that ask for it.  False if the stream ends first.
sub is_asked_over_and_over
{
	my ($client) = @_;
	my $asked = 0;

	while ($asked < 10 && (my ($type, $body) = $client->get))
	{
		next unless $type eq 'd' && $body =~ /^k.{16}\x01/s;
		confirm($client);
		$asked++;
	}
	return $asked == 10;
}

my %offsets = (changes_only => 0, past_the_end => 1, short_of_commit => -100);
$old->enable;
$old->create_slot($_, $old->major >= 17 ? ', failover => true' : '') for keys %offsets;

# A standby reports that it has logical slots, and goes away.
$old->sql(q{SELECT pg_create_physical_replication_slot('standby', true)});
my $standby = WireClient->new($old, replication => 'true');
$standby->put(Q => 'START_REPLICATION SLOT standby ' . $old->lsn('flush') . "\0");
$standby->put(d => pack 'a Q> N4', 'h', 0, 0, 0, $old->sql('SELECT pg_snapshot_xmin(pg_current_snapshot())'), 0);
$old->wait_for_slot('standby', 'catalog_xmin IS NOT NULL');
$standby->disconnect;
$pair->succeeds([qw(save --check)], qr/"standby" have logical slots.* not carried/, 'its slots get a note');

# First the operator just stops the server.
my %clients = feed(1, %offsets);
my $shutdown = IPC::Run::start([ 'pg_ctl', 'stop', '-D', $old->data_dir ]);
ok(is_asked_over_and_over($clients{$_}), "$_ holds up a shutdown") for sort keys %clients;
$_->disconnect for values %clients;
ok($shutdown->finish, 'which ends once the consumers are stopped');
$old->stop('fast', fail_ok => 1);

my $output = $pair->fails(['save'], qr/"short_of_commit" has changes pending.*pg_replication_slot_advance/s,
	'a consumer that has not confirmed its last commit is refused');
unlike($output, qr/changes_only|past_the_end/, 'the others need nothing more');

# Then the procedure of the hint and the manual.
$old->start;
%clients = feed(2, %offsets, past_the_end => 100_000);
$_->disconnect for values %clients;
is($old->sql((blocks('upgrade', 'Stopping the old cluster', 1))[0] =~ s/;.*//sr),
	'short_of_commit|postgres', "the manual's query finds the one slot that has to be advanced");
is( $old->sql(
		q{ALTER EXTENSION logical_toggle UPDATE;
		SELECT (pg_replication_slot_advance(slot_name, pg_current_wal_lsn())).slot_name
		FROM pg_replication_slots WHERE slot_type = 'logical' AND logical_toggle_slot_pending(slot_name)}),
	'short_of_commit',
	'after the update, a plain AND keeps the physical slot out too');
my $before = $old->sql($progress);
like($before, qr/^fed\|r\|[1-9]\d*\|[1-9]/, 'the subscription has progress to carry');
$old->stop;
$old->append_conf('postgresql.conf', 'synchronized_standby_slots = standby') if $old->major >= 17;
$pair->succeeds(['save'], qr/saved 3 slots.*saved the progress of 2 subscriptions/s, 'the procedure ends it');
$pair->pg_upgrade;
my $upgraded = $pair->snapshot;

$pair->rewrite_as_release_1_1;
$pair->succeeds(['restore'], qr/restored the progress of 2 subscriptions/,
	'what release 1.1 did not save is fetched from the old cluster');
$new->start;
is($new->sql($progress), $before, 'and is the same');
$new->stop;

if ($old->major < 17)
{
	$upgraded->();
	$pair->rewrite_as_release_1_1;
	$old->replace_file('global/pg_control', undef);
	$pair->succeeds(['restore'], qr/"the süb" were not saved.*new copy/s, 'or named, if that is disabled');
}

$upgraded->();
$pair->succeeds(['restore'], qr/restored 3 slots.*restored the progress of 2 subscriptions/s, 'restore');
$new->start;
$new->sql('INSERT INTO t VALUES (3)');
is($new->changes($_), '+3', "slot $_ goes on") for sort keys %offsets;
is($new->sql($progress), $before, "each table's state, the position and the origin's ID have arrived");

$new->sql('ALTER SUBSCRIPTION "the süb" ENABLE; ALTER SUBSCRIPTION unborn ENABLE');
$publisher->sql('INSERT INTO fed VALUES (4)');
$new->wait_until('SELECT max(id) = 4 FROM fed');
is($new->sql($ids), '1 2 3 4', 'each row arrives once');
ok($new->poll_query_until('postgres', 'TABLE later', '7'), 'a copy that had not begun is made');
$new->stop;

$pair->succeeds(['cancel'], qr/subscription "the süb" needs a new copy, since/, 'going back names the subscription');

done_testing();
