# Named requests: each keeps decoding on until it is released or expires.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

my $node = ToggleNode->primary('main', conf => 'autovacuum = off');

sub literal { return "'" . $_[0] =~ s/'/''/gr . "'"; }

sub request
{
	my @arguments = map { literal($_) } @_;

	return $node->sql('SELECT logical_toggle_enable(' . join(', ', @arguments) . ')');
}

sub release { return $node->sql("SELECT logical_toggle_release(@{[ literal($_[0]) ]})"); }

sub requests
{
	my ($server) = @_;

	return ($server // $node)->sql(
		q{SELECT string_agg(coalesce(name, '-'), ' ' ORDER BY name)
		FROM logical_toggle_reasons WHERE kind = 'request'});
}

sub about
{
	my ($name, $columns) = @_;

	return $node->sql(
		"SELECT $columns FROM logical_toggle_reasons WHERE name = @{[ literal($name) ]}");
}

is(request('a') . $node->level, 'tlogical', 'a named request turns decoding on');
is(request('a'), 'f', 'the same again changes nothing');
is(request('b'), 't', 'a second one is a change');
is($node->status('enabled'), 'f', '"enabled" is about the unnamed request alone');
like($node->status('kept_on_by'), qr/request \\"$_\\"/, "status lists $_") for qw(a b);
is(release('a') . $node->level, 'tlogical', "one team's release leaves the other's request");
is( $node->sql(q{SELECT logical_toggle_release('b'); SHOW wal_level}),
	"t\nreplica", 'the level is down when the last release returns');
is(release('b'), 'f', 'releasing an unknown name changes nothing');
like($node->error(q{SELECT logical_toggle_release('b')}), qr/NOTICE: .*"b"/, 'and says so');

$node->sql(q{BEGIN; SELECT logical_toggle_enable('a'); ROLLBACK});
is(requests(), 'a', 'ROLLBACK does not undo a request');
$node->enable;
is(release('a') . requests(), 't-', 'a release leaves the unnamed request');

# Disable.
request($_) for qw(a b);
for my $arguments ('', 'drop_slots => true')
{
	like(
		$node->error("SELECT logical_toggle_disable($arguments)"),
		qr/55006: .*DETAIL: (?=[^\n]*request "a")(?=[^\n]*request "b").*HINT: .*logical_toggle_release/s,
		"disable($arguments) names the requests in its way");
}
is(requests(), 'a b -', 'and removes none');
$node->create_slot('s');
like($node->error('SELECT logical_toggle_disable(force => true)'),
	qr/55006: .*logical slot "s"/s, 'force alone still fails for a slot');
is(requests(), 'a b -', 'and removes none either');
$node->drop_slot('s');
is($node->disable('force => true') . $node->level . requests(),
	'treplica', 'otherwise force removes them all');

# Renewal.
request('a', '1 hour');
my $since = about('a', 'since');
is(about('a', q{expires_at - since BETWEEN '59 min' AND '61 min'}),
	't', 'a duration sets the expiry');
is(request('a', '2 days'), 't', 'a renewal is a change');
is(about('a', q{since, expires_at > since + '1 day'}), "$since|t", 'of the expiry alone');
is(request('a') . about('a', 'since, expires_at'), "t$since|", 'one with no duration ends the expiry');

# Expiry.
request('a', '500 ms');
$node->settles_at('replica', 'the level falls when a request expires');
is(requests() . $node->status('kept_on_by'), '{}', 'and it is no longer listed');
is($node->error('SELECT logical_toggle_disable()'), '', 'or in the way of disable');
is(request('a') . about('a', "since > '$since'"), 'tt', 'its name can be used afresh');

$node->create_slot('s');
$node->sql('INSERT INTO t VALUES (1)');
request('a', '1 ms');
$node->wait_until(q{SELECT count(*) = 0 FROM logical_toggle_reasons WHERE kind = 'request'});
is($node->settled_level, 'logical', 'a slot keeps decoding on past an expiry');
$node->sql('INSERT INTO t VALUES (2)');
is($node->changes('s'), '+1 +2', 'and loses nothing');
request('a');
is(release('a') . $node->level, 'tlogical', 'a release leaves it alone too');
$node->drop_slot('s');
$node->settles_at('replica', 'the level falls when it goes');

# Names are text.
my @names = (
	'A', 'a', ' ', '1 2 3', q{it's "quoted", \ {too}}, '%s%n%', '_',
	"two\nlines", 'logical_toggle:a', 'enabled', 'x' x 63);
is(join('', map { request($_) } @names), 't' x @names, 'odd names are all distinct');
is(join('', map { about($_, 'kind') } @names), 'request' x @names, 'and are listed as given');
my $refusal = $node->error('SELECT logical_toggle_disable()');
is_deeply([ grep { index($refusal, qq{request "$_"}) < 0 } @names ],
	[], "and are so in disable's error");
is(join('', map { release($_) } @names) . $node->level,
	't' x @names . 'replica', 'each is released by itself');

for my $case (
	[ 'enable(NULL)', '22004' ],
	[ q{enable(NULL, '1 hour')}, '22004' ],
	[ 'release(NULL)', '22004' ],
	[ q{enable('')}, '22023' ],
	[ q{release('')}, '22023' ],
	[ q{enable('a', '0')}, '22023' ],
	[ q{enable('a', '-1 s')}, '22023' ],
	[ q{enable('a', '1 day -25 hours')}, '22023' ],
	[ q{enable('a', '1000000 years')}, '22008' ])
{
	my ($call, $code) = @$case;

	like($node->error("SELECT logical_toggle_$call"), qr/ERROR:  $code/, "$call is refused");
}
is($node->level . requests(), 'replica', 'and none has changed anything');

# Privileges.
$node->sql('CREATE ROLE "team lead"');
for my $function ('enable(name, interval)', 'release(name)')
{
	my $call = q{SET ROLE "team lead"; SELECT logical_toggle_} . $function =~ s/\(.*/('a')/r;

	like($node->error($call), qr/42501/, "$function is not public");
	$node->sql(qq{GRANT EXECUTE ON FUNCTION logical_toggle_$function TO "team lead"});
	is($node->sql($call), 't', 'and needs only a grant');
}

# The limit.  Copies of one stored row stand in for many calls.
request('first');
$node->sql(
	q{INSERT INTO pg_shseclabel
	SELECT objoid, classoid, 'logical_toggle:copy' || g,
		CASE WHEN g <= 998 THEN label ELSE regexp_replace(label, ' 0 ', ' 1 ') END
	FROM pg_shseclabel, generate_series(1, 1003) g
	WHERE provider = 'logical_toggle:first'});
$node->enable;
is(request('last'), 't', 'neither expired requests nor the unnamed one count towards 1,000');
like($node->error(q{SELECT logical_toggle_enable('extra')}),
	qr/54000: .*1,?000/s, 'one more is refused');
is(request('last', '1 hour'), 't', 'a renewal is not');
is($node->sql('SELECT count(*) FROM logical_toggle_reasons'), 1001, 'all are listed');
like($node->error('SELECT logical_toggle_disable()'), qr/55006/, 'disable fails as with a few');
is(release('first') . request('extra'), 'tt', 'a release makes room');
$node->disable('force => true');
is($node->sql('SELECT count(*) FROM pg_shseclabel'), 0, 'force leaves no row behind');

# At a configured "logical".
$node->sql('ALTER SYSTEM SET wal_level = logical');
$node->restart;
is(request('a') . request('b') . release('b') . requests(),
	'ttta', 'requests come and go at a configured "logical"');
$node->sql('ALTER SYSTEM RESET wal_level');
$node->restart;
is($node->settled_level, 'logical', 'and keep decoding on after a restart at "replica"');

# Crashes and standbys.
my $standby = $node->standby('standby');
request('b', '1 hour');
my $stored = about('b', 'requested_by, since, expires_at');
$node->crash;
is($node->settled_level . requests(), 'logicala b', 'requests survive a crash');
is(about('b', 'requested_by, since, expires_at'), $stored, 'with who and when');
release('a');
$node->sql('INSERT INTO t VALUES (3)');
$standby->catch_up($node);
is(requests($standby), 'b', 'requests and releases reach a standby');
like($standby->error("SELECT logical_toggle_$_('b')"),
	qr/55000: .*during recovery/, "$_ is refused there")
  for qw(enable release);
$standby->promote;
is($standby->settled_level, 'logical', 'a request keeps a promoted standby on');
is($standby->sql(q{SELECT logical_toggle_release('b'); SHOW wal_level}),
	"t\nreplica", 'until it is released there');
$standby->stop;
$node->wait_for_slot('standby', 'NOT active');
$node->drop_slot('standby');

request('b', '500 ms');
$node->crash;
$node->settles_at('replica', 'a request expires across a crash');

# With no worker, a request is part of the caller's transaction.
$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
$node->restart;
$node->sql(q{BEGIN; SELECT logical_toggle_enable('a'); ROLLBACK});
$node->settles_at('replica', 'with no worker, a request rolls back');
is(request('a') . $node->level, 'tlogical', 'or commits');
$node->sql(q{BEGIN; SELECT logical_toggle_release('a'); ROLLBACK});
$node->settles_at('logical', 'a release rolls back');
request('b');
my $releaser = $node->session;
$releaser->sql(q{BEGIN; SELECT logical_toggle_release('b')});
is( $node->error(
		'IDENTIFY_SYSTEM',
		connstr => $node->connstr('postgres') . ' options=-clock_timeout=20s',
		replication => 'database'),
	'',
	'consumers do not wait for a release that leaves decoding on');
$releaser->sql('COMMIT');
is(release('a') . $node->level, 'treplica', 'or commits');

done_testing();
