# The plugin over the replication protocol, where it runs outside transactions,
# outlives configuration reloads, and must report its progress.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PluginNode;
use PostgreSQL::Test::Utils;
use Test::More;
use WireClient;

my $node = PluginNode->launch('walsender');
my $timeout = $PostgreSQL::Test::Utils::timeout_default;
my ($output, $errors);

sub command
{
	my ($database, $slot, @options) = @_;

	return (
		'pg_recvlogical', '--no-loop', '--start', '--file=-',
		'--fsync-interval=1', '--status-interval=1',
		"--slot=$slot", '--dbname=' . $node->connstr($database),
		map { "--option=$_" } @options);
}

# Returns the output up to the present, followed by any errors.
sub receive
{
	my @args = @_;
	my $end = $node->lsn('flush');

	return join '', run_command([ command(@args), "--endpos=$end" ]);
}

sub follow
{
	my @args = @_;

	($output, $errors) = ('', '');
	return IPC::Run::start([ command('postgres', @args) ],
		'>', \$output, '2>', \$errors, IPC::Run::timeout($timeout));
}

sub reload
{
	my ($setting, $value) = @_;

	$node->sql("ALTER SYSTEM SET $setting = '$value'; SELECT pg_reload_conf()");
	$node->poll_query_until('postgres',
		"SELECT current_setting('$setting') LIKE '$value%'")
	  or die "timed out waiting for $setting";
	return;
}

$node->sql(
	q{
	CREATE TYPE mood AS ENUM ('ok');
	CREATE TABLE t (m mood DEFAULT 'ok', d date DEFAULT '2020-01-31');
	SELECT pg_replication_origin_create('elsewhere')});
command_ok(
	[
		'pg_recvlogical', '--create-slot',
		'--slot=ours', '--plugin=logical_toggle',
		'--dbname=' . $node->connstr('postgres')
	],
	'pg_recvlogical creates a slot');
$node->create_slot('theirs', 'test_decoding');
$node->create_slot('json', 'logical_toggle');
$node->sql(
	q{
	INSERT INTO t DEFAULT VALUES;
	ALTER TABLE t ALTER d TYPE date USING d + 0;
	SELECT pg_replication_origin_session_setup('elsewhere');
	INSERT INTO t VALUES (NULL, NULL)});

like(
	receive('postgres', 'ours', 'add-tables'),
	qr/option "add-tables" requires a value/,
	'a list cannot be left without a value');

my @bare = qw(skip-empty-xacts include-timestamp include-rewrites only-local);
my $expected = receive('postgres', 'theirs', @bare);

like($expected, qr/^table public.t: INSERT/m, 'test_decoding gives the row');
is(receive('postgres', 'ours', @bare),
	$expected, 'options without values act as in test_decoding');
is( receive(
		'postgres', 'json', 'format-version=2',
		'filter-origins=elsewhere', 'skip-empty-xacts', 'include-types=off'),
	join("\n",
		'{"action":"B"}',
		'{"action":"I","schema":"public","table":"t","columns":'
		  . '[{"name":"m","value":"ok"},{"name":"d","value":"2020-01-31"}]}',
		'{"action":"C"}'),
	'a walsender looks up an origin by name');

$node->sql('CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0');
$node->create_slot('latin', 'logical_toggle', database => 'latin');
$node->safe_psql('latin',
	"SELECT pg_logical_emit_message(false, 'p', chr(233)); CREATE TABLE t ()");
like(
	receive('latin', 'latin', 'format-version=2'),
	qr/"content":"\\u00e9"/,
	'a message is converted outside a transaction');

# Checking the filter reads the present names, which must not stay in the caches.
$node->sql('CREATE SCHEMA past; CREATE TABLE past.t (n integer)');
$node->create_slot('renamed', 'logical_toggle');
$node->sql('INSERT INTO past.t VALUES (1); ALTER SCHEMA past RENAME TO present');
like(
	receive('postgres', 'renamed', 'add-tables=past.t'),
	qr/^table past\.t: INSERT.*WARNING:  entry "past\.t" of option "add-tables" matches no table/ms,
	'a walsender warns of a name that is gone, and still matches changes by it');

# Nor may the names that its connection has read since it last polled.
$node->sql('CREATE SCHEMA old; CREATE TABLE old.t (n integer)');
$node->create_slot('polled', 'logical_toggle');
$node->sql('INSERT INTO old.t VALUES (1); ALTER SCHEMA old RENAME TO new');

my $poller = WireClient->new($node, database => 'postgres', replication => 'database');
my $streamed = '';

$poller->sql(q{SELECT pg_logical_slot_peek_changes('polled', '0/1', NULL, 'add-tables', 'old.t')});
$poller->sql(q{SELECT pg_identify_object('pg_class'::regclass, 'new.t'::regclass, 0)});
$poller->replicate(q{START_REPLICATION SLOT polled LOGICAL 0/0 ("add-tables" 'old.t')},
	sub { ($streamed .= $_[0]) !~ /COMMIT/ });
$poller->disconnect;
like($streamed, qr/table old\.t: INSERT/, 'and so does one that polled with the same options first');
$node->sql(q{SELECT pg_replication_slot_advance('renamed', pg_current_wal_flush_lsn())});

# A schema can be renamed under a transaction that has written to its tables.
my $writer = $node->session;

$writer->sql('BEGIN; INSERT INTO present.t VALUES (2)');
$node->sql('ALTER SCHEMA present RENAME TO future; INSERT INTO future.t VALUES (3)');
$writer->sql('COMMIT');
like(
	join("\n", $node->peek('renamed', options => [ 'add-tables' => 'present.t,future.t' ])),
	qr/^table future\.t: INSERT: n\[integer\]:2$/m,
	'its change may then have the new name, so a filter needs both');

$node->sql(
	q{
	CREATE TYPE brittle;
	CREATE FUNCTION brittle_in(cstring) RETURNS brittle STRICT LANGUAGE internal AS 'int4in';
	CREATE FUNCTION brittle_out(brittle) RETURNS cstring STRICT LANGUAGE internal AS 'enum_out';
	CREATE TYPE brittle (INPUT = brittle_in, OUTPUT = brittle_out, LIKE = integer);
	CREATE TABLE broken AS SELECT '1'::brittle});
like(
	receive('postgres', 'ours'),
	qr/CONTEXT:  decoding a row of table public.broken/,
	"an output function's error names the table");

# Returns the line for a new row once the walsender has reloaded its settings.
sub row_after_reload
{
	my ($settings, $slot, @options) = @_;

	$node->sql("SELECT pg_replication_slot_advance('$slot', pg_current_wal_lsn())");

	my $reader = follow($slot, @options);

	$node->sql('INSERT INTO zoned DEFAULT VALUES');
	$reader->pump until $output =~ /zoned.*\n/;
	$output = '';
	reload($_, $settings->{$_}) for sort keys %$settings;
	$node->sql('INSERT INTO zoned DEFAULT VALUES');
	$reader->pump until $output =~ /zoned.*\n/;
	$reader->kill_kill;
	return $output;
}

$node->sql("CREATE TABLE zoned (z timestamptz DEFAULT '2020-01-31 00:00Z')");
like(
	row_after_reload({ quote_all_identifiers => 'on' }, 'ours'),
	qr/^table "public"."zoned": INSERT: "z"/m,
	'a reload reaches the cached names');
like(
	row_after_reload(
		{ DateStyle => 'German', TimeZone => 'Asia/Kathmandu' },
		'json', 'format-version=2', 'include-default'),
	qr/"value":"(2020-01-31 05:45:00\+05:45)","default":"'\1'/,
	'JSON follows a reloaded time zone, but not the date style');

# Format 1 sends nothing until a transaction ends, yet must answer its reader.
# We ask for an answer while the walsender waits at the first row, for a label.
$node->create_slot('joined', 'logical_toggle');
$node->sql('INSERT INTO t SELECT FROM generate_series(1, 500)');
$writer->sql('BEGIN; LOCK pg_enum');

my $client = WireClient->new($node, database => 'postgres', replication => 'database', wal_sender_timeout => 0);

$client->put(Q => qq{START_REPLICATION SLOT joined LOGICAL 0/0 ("format-version" '1')\0});
$node->wait_until(q{SELECT count(*) = 1 FROM pg_locks WHERE relation = 'pg_enum'::regclass AND NOT granted});

my $asked_at = $node->sql(q{SELECT (1e6 * extract(epoch FROM now() - '2000-01-01Z'))::bigint});
my $answered = 0;

$client->put(d => pack 'a x32 C', 'r', 1);
$writer->sql('COMMIT');
while (my ($type, $body) = $client->get)
{
	next if $type ne 'd';
	last if $body =~ /^w/;
	$answered = 1 if unpack('x9 Q>', $body) >= $asked_at;
}
ok($answered, 'format 1 sends a keepalive while it joins a long transaction');
$client->disconnect;

# Each TRUNCATE has the table's entry replaced.
$node->sql('CREATE TABLE staging (n integer)');
$node->create_slot('replaced', 'logical_toggle');
$node->sql("TRUNCATE staging; INSERT INTO staging VALUES (1);\n" x 10 . 'INSERT INTO staging VALUES (2)');

my $replacer = follow('replaced');

$replacer->pump until $output =~ /\[integer\]:2/;
$node->sql(
	q{SELECT pg_log_backend_memory_contexts(active_pid) FROM pg_replication_slots WHERE slot_name = 'replaced'});
$node->wait_for_log('Grand total');
$replacer->kill_kill;
is(scalar(() = slurp_file($node->logfile) =~ /logical_toggle table: \d+ total/g),
	1, 'replaced entries do not pile up');

# A commit returns once the reader has confirmed it.  The walsender knows the
# lag only of positions that the plugin reported.
for my $option ('skip-empty-xacts', 'include-transaction=off')
{
	$node->poll_query_until('postgres',
		'SELECT NOT bool_or(active) FROM pg_replication_slots')
	  or die 'timed out waiting for the walsender to exit';
	reload(synchronous_standby_names => '*');

	my $reader = follow('json', 'format-version=2', 'filter-tables=*.*', $option);

	ok( $node->poll_query_until(
			'postgres',
			[
				'INSERT INTO t SELECT FROM generate_series(1, 500)',
				'SELECT flush_lag IS NOT NULL FROM pg_stat_replication'
			]),
		"$option: a transaction that is not sent still counts as progress");
	$reader->kill_kill;
}

done_testing();
