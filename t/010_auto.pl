# With logical_toggle.auto_enable, slots turn decoding on and off.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

ToggleNode::needs_hooks('slots always turn decoding on');

my $node = ToggleNode->primary('main');

is($node->sql('SHOW logical_toggle.auto_enable'), 'off', 'off by default');

# A slot made from C needs no automatic mode, and is announced all the same.
$node->sql(q{SELECT create_slot_from_c('c'); INSERT INTO t VALUES (1)});
$node->settles_at('logical', 'a slot made from C gets announced');
is($node->changes('c'), '+1', 'and has missed nothing');
$node->drop_slot('c');
$node->settles_at('replica', 'the level falls when it goes');

$node->set('logical_toggle.auto_enable' => 'on');
is($node->sql('SHOW wal_level') . ' ' . $node->level,
	'logical replica', 'SHOW satisfies clients, and status tells the truth');

$node->create_slot('s');
is( $node->status(
		'changed_lsn <= (SELECT restart_lsn FROM pg_replication_slots), enabled, kept_on_by[1]'
	),
	't|f|logical slot "s"',
	'SQL creates a slot, and the level is announced before it starts');
$node->restart;
$node->sql('INSERT INTO t VALUES (2)');
is($node->changes('s'), '+2', 'the slot alone keeps decoding on over a restart');
$node->drop_slot('s');
$node->settles_at('replica', 'the level falls when the slot is dropped');

my $session = $node->session;
$session->sql(
	q{SELECT pg_create_logical_replication_slot('s', 'logical_toggle', true)});
is($node->level, 'logical', 'a temporary slot counts');
undef $session;
$node->settles_at('replica', 'until its session is gone');

my @recvlogical =
  ('pg_recvlogical', '--dbname', $node->connstr('postgres'), '--slot', 's');
command_ok([ @recvlogical, qw(--create-slot --plugin logical_toggle) ],
	'pg_recvlogical creates a slot');
$node->sql('INSERT INTO t VALUES (3)');
command_like(
	[ @recvlogical, qw(--start --no-loop --file - --endpos), $node->lsn('flush') ],
	qr/INSERT: id\[integer\]:3$/m,
	'and streams from it');
$node->outrun_slots;
ok($node->slot_is_invalid('s'), 'the slot is invalidated');
$node->settles_at('replica', 'and stops counting');
$node->drop_slot('s');
$node->set(max_slot_wal_keep_size => -1);

# A subscription starts under load.  The subscriber is off, and runs a TRUNCATE.
my $subscriber = ToggleNode->primary('subscriber');
my $table = 'CREATE TABLE load (id int PRIMARY KEY, n int)';
$_->sql($table) for $node, $subscriber;
is( $node->error(
		'BEGIN; CREATE TABLE stop (); CREATE PUBLICATION everything FOR ALL TABLES; COMMIT'
	),
	'',
	'CREATE PUBLICATION does not warn about wal_level');
$subscriber->sql(
	q{CREATE TABLE stop ();
	CREATE TABLE seen (lowered boolean);
	CREATE FUNCTION note_level() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO public.seen VALUES (false);
		UPDATE public.seen SET lowered = public.is_lowered(); RETURN NULL; END $$;
	CREATE TRIGGER note_level BEFORE TRUNCATE ON t EXECUTE FUNCTION note_level();
	ALTER TABLE t ENABLE ALWAYS TRIGGER note_level});

my @writers = map {
	$node->session->start(
		qq{DO \$\$ DECLARE i int := 0; BEGIN
			WHILE NOT EXISTS (TABLE stop) LOOP
				i := i + 1;
				INSERT INTO load VALUES (i % 500 * 2 + $_, 0)
					ON CONFLICT (id) DO UPDATE SET n = load.n + 1;
				DELETE FROM load WHERE id = i * 7 % 500 * 2 + $_;
				PERFORM pg_sleep(0.001);
				COMMIT;
			END LOOP; END \$\$;})
} 0, 1;
$node->wait_until('SELECT count(*) > 20 FROM load');
is($node->level, 'replica', 'writers are at work while off');
$subscriber->sql(
	"CREATE SUBSCRIPTION sub CONNECTION '@{[ $node->connstr ]} dbname=postgres' PUBLICATION everything"
);
$subscriber->wait_for_subscription_sync;
$node->sql('INSERT INTO stop DEFAULT VALUES');
$_->finish for @writers;
$node->sql('TRUNCATE t');
$node->wait_for_catchup('sub');
is( $subscriber->sql('TABLE load ORDER BY id'),
	$node->sql('TABLE load ORDER BY id'),
	'a subscription with initial sync gets every row');
is($subscriber->sql('TABLE seen'), 'f', 'its worker is not lowered within a TRUNCATE');

# The subscriber is itself a publisher from one transaction to the next.
my $lowered = 'SELECT lowered_xacts FROM logical_toggle_stats';
my $before = $subscriber->sql($lowered);
$node->sql('INSERT INTO t VALUES (1)');
$node->wait_for_catchup('sub');
is($subscriber->sql($lowered) - $before, 1, 'but it is at a row');
$subscriber->enable;
$subscriber->create_slot('onward');
$node->sql('INSERT INTO t VALUES (2); UPDATE t SET id = 3 WHERE id = 1');
$node->wait_for_catchup('sub');
$subscriber->sql('CHECKPOINT');    # its worker commits asynchronously
is($subscriber->changes('onward'), '+2 =3', 'until the subscriber has a slot of its own');
$subscriber->sql('DROP SUBSCRIPTION sub');
$node->settles_at('replica', 'the level falls when it is dropped');

done_testing();
