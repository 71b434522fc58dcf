# A subscription and pg_recvlogical go through "logical_toggle_upgrade run" in
# link mode, with clients writing up to the shutdown and again afterwards.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use UpgradePair;

my ($pair, $old, $new) = UpgradePair->create;
my $subscriber = ToggleNode->new('subscriber')->init;
my $script = $old->basedir . '/insert.sql';
my $received = $old->basedir . '/received';
my $ids = q{SELECT string_agg(id::text, ' ' ORDER BY id) FROM t};
my $copy_state = 'SELECT xmin, srsubstate, srsublsn FROM pg_subscription_rel';

sub background
{
	my ($node, @command) = @_;

	return IPC::Run::start([ @command, $node->connstr('postgres') ],
		'<', \undef, '>>', $node->basedir . '/clients.log', '2>&1',
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
}

# Shut the server down under its writers, with both consumers streaming.
sub serve_then_stop
{
	my ($node) = @_;
	my $consumer = background($node, qw(pg_recvlogical --start --no-loop --slot=stream),
		"--file=$received", '--dbname');

	$node->wait_until('SELECT count(*) = 2 FROM pg_replication_slots WHERE active');

	my $goal = $node->sql('SELECT count(*) + 1000 FROM t');
	my $writers = background($node, qw(pgbench -n -c 2 -T 3600 -f), $script);

	$node->wait_until("SELECT count(*) > $goal FROM t");
	$node->stop;
	$_->finish for $writers, $consumer;
	return;
}

append_to_file($script, 'INSERT INTO t DEFAULT VALUES');
$old->start;
$old->create_table;
$old->sql('CREATE EXTENSION logical_toggle; CREATE PUBLICATION p FOR TABLE t');
$old->enable;
$old->create_slot('stream');

# With no key here, a row that came twice would show.
$subscriber->start;
$subscriber->sql(
	"CREATE TABLE t (id int);
	CREATE SUBSCRIPTION sub CONNECTION '@{[ $old->connstr ]} dbname=postgres' PUBLICATION p");
$subscriber->wait_until(q{SELECT srsubstate = 'r' FROM pg_subscription_rel});
my $copied = $subscriber->sql($copy_state);

serve_then_stop($old);
my $before = $subscriber->sql('SELECT count(*) FROM t');

$pair->succeeds(
	[qw(run -- --link --no-sync)],
	qr/Linking user relation files.*restored 2 slots and 1 request\n/s,
	'slots that were drained by the shutdown are carried');
is($old->leftovers . ' ' . $new->leftovers, 'old restored', 'each cluster keeps one file');
ok(!$old->start(fail_ok => 1), 'the old cluster stays disabled, as link mode leaves it');
$pair->fails(['cancel'], qr/is complete, and cannot be cancelled/, 'and there is no way back');

$new->start;
$pair->succeeds(['run'], qr/done already/, 'a repeated run leaves the new server alone');
is($new->sql('SELECT count(*) FROM t'), $before, 'the subscriber had every row of the old cluster');
is($new->status('enabled'), 't', 'the request has arrived');
serve_then_stop($new);

$new->start;
my $written = $new->sql($ids);
note "$before rows before the upgrade, ", $new->sql('SELECT count(*) FROM t'), ' in all';
ok($subscriber->sql($ids) eq $written, 'the subscriber has every row once');
is($subscriber->sql($copy_state), $copied, 'and made no new copy');

my @streamed = slurp_file($received) =~ /^table public\.t: INSERT: id\[integer\]:(\d+)$/mg;
ok(join(' ', sort { $a <=> $b } @streamed) eq $written, 'pg_recvlogical has every row once');

done_testing();
