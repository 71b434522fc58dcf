# The layer over a server that switches the level by itself.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use ToggleNode;

plan skip_all => 'before PostgreSQL 19, core does not switch the level'
  unless ToggleNode::core_switches();

my $node = ToggleNode->primary('main', conf => 'max_replication_slots = 3');
my $placeholder = q{FROM pg_replication_slots WHERE slot_name = 'logical_toggle_request'};

# Core's level, and whether the placeholder exists.
my $state = "SELECT current_setting('effective_wal_level'), count(*) $placeholder";

sub reasons { return $node->sql(q{SELECT string_agg(kind, ' ') FROM logical_toggle_reasons}); }

is($node->sql("SELECT logical_toggle_enable(); $state"), "t\nlogical|1", 'enable turns core on');
is($node->enable . $node->sql('SHOW logical_toggle.active'), 'fon', 'once');
is($node->status('*'), 't|logical|replica|{logical_toggle_enable()}||', 'status has the request alone');
is($node->sql('TABLE logical_toggle_stats') =~ tr/|//dr, '', 'nothing is counted');
like($node->sql(q{SELECT * FROM logical_toggle_spared('t')}), qr/^f\|.* 19$/, 'or spared');
is($node->sql("SELECT restart_lsn, xmin, catalog_xmin, logical_toggle_slot_pending(slot_name) $placeholder"),
	'|||f', 'the placeholder retains nothing');
$node->outrun_slots;
$node->set(max_slot_wal_keep_size => -1);
$node->crash;
is($node->sql($state), 'logical|1', 'and outlasts removed WAL and a crash');

$node->create_slot('s');
$node->sql('INSERT INTO t VALUES (1)');
is(reasons(), 'request slot', "a consumer's slot is a reason");
is($node->sql(q{SELECT logical_toggle_slot_pending('s', true)}), 't', 'and can be checked');
like($node->error('SELECT logical_toggle_disable()'), qr/55006: .*logical slot "s"/s, 'it holds up disable');
is($node->changes('s'), '+1', 'and delivers');
$node->drop_slot('s');
$node->sql('CHECKPOINT');
is($node->sql($state), 'logical|1', 'the request outlasts it');
is($node->sql("SELECT logical_toggle_disable(); $state"), "t\nreplica|0", 'core is off when disable returns');

# Slots need no request, and a request no longer than it lasts.
$node->create_slot('s');
is($node->sql($state) . reasons(), 'logical|0slot', 'a slot turns decoding on by itself');
$node->sql(q{SELECT logical_toggle_enable('a')});
is($node->sql($state), 'logical|1', 'a request gets its placeholder all the same');
$node->sql(q{SELECT logical_toggle_release('a')});
is($node->sql($state), 'logical|0', 'which goes with its release');
$node->sql(q{SELECT logical_toggle_enable('a', '1 ms')});
ok($node->poll_query_until('postgres', $state, 'logical|0'), 'or its expiry');

is($node->error('ALTER SYSTEM SET shared_preload_libraries = plpgsql; ALTER SYSTEM RESET ALL'),
	'', 'a slot does not need the library to stay preloaded');

$node->create_slot($_) for qw(two three);
like($node->error('SELECT logical_toggle_enable()'), qr/53400: all replication slots/, 'enable needs a free slot');
is($node->status('enabled'), 'f', 'and stores nothing without one');
is($node->disable('drop_slots => true') . $node->sql($state), 'treplica|0', 'drop_slots turns it off');

$node->enable;
$node->drop_slot('logical_toggle_request');
ok($node->poll_query_until('postgres', $state, 'logical|1'), 'a placeholder that is dropped comes back');
$node->disable;

# Core waits for every process, so an enable must be able to give up.
my $stuck = $node->session;
kill 'STOP', $stuck->pid;
my $caller = $node->session;
$caller->start('SELECT logical_toggle_enable();');
$node->worker_waiting_for('ProcSignalBarrier');
$node->sql("SELECT pg_cancel_backend(@{[ $caller->pid ]})");
like($caller->error, qr/57014/, 'an enable that waits for a stopped process can be cancelled');
kill 'CONT', $stuck->pid;
is($node->status('enabled') . $node->sql($state), 'freplica|0', 'and leaves nothing behind');

# Standbys.
$node->sql(q{SELECT logical_toggle_enable('a')});
my $standby = $node->standby('standby');
$standby->create_standby_slot($node, 'there');
$node->wait_for_slot('standby', 'catalog_xmin IS NOT NULL');
$node->sql(q{SELECT logical_toggle_release('a'); INSERT INTO t VALUES (2)});
is($node->sql($state) . reasons(), 'logical|1standby', "a standby's slot keeps the placeholder");
like($node->error('SELECT logical_toggle_disable()'), qr/55006: .*standby/s, 'and holds up disable');
$standby->catch_up($node);
is($standby->level . $standby->changes('there'), 'logical+2', 'so it loses nothing');
$standby->drop_slot('there');
ok($node->poll_query_until('postgres', $state, 'replica|0'), 'until it is dropped');

$node->enable;
$standby->catch_up($node);
$standby->promote;
ok($standby->poll_query_until('postgres', $state, 'logical|1'), 'a promoted standby makes its own placeholder');

done_testing();
