# A standby has a slot that begins past the point where its sibling is promoted.
# The sibling goes off at an earlier LSN, which must not pass for an old event.
use strict;
use warnings FATAL => 'all';

use Test::More;
use ToggleNode;

my $primary = ToggleNode->primary('primary', conf => 'autovacuum = off', extra => ['--wal-segsize=1']);

plan skip_all => 'standbys decode from PostgreSQL 16' if $primary->major < 16;

$primary->enable;
my ($heir, $reader) = map { $primary->standby($_) } qw(heir reader);

$primary->sql('INSERT INTO t VALUES (0)');
$_->catch_up($primary) for $heir, $reader;
$heir->stop;

# The new timeline will have a record at the start of that segment too.
$primary->sql('SELECT pg_switch_wal()');
$reader->catch_up($primary);
$reader->create_standby_slot($primary, 's');
$_->stop('immediate') for $reader, $primary;

$heir->enable_archiving;
$heir->start;
$heir->promote;
$heir->sql(q{SELECT pg_create_physical_replication_slot('reader')});
$heir->disable('force => true');
$heir->sql('INSERT INTO t VALUES (1)');

my $segment = $heir->sql('SELECT pg_walfile_name(pg_switch_wal())');

$heir->sql('INSERT INTO t VALUES (2)');
$heir->enable;
$heir->sql('INSERT INTO t VALUES (3)');
$heir->wait_until("SELECT last_archived_wal = '$segment' FROM pg_stat_archiver");

# Only by way of the archive does it give up the WAL of the old timeline.
$reader->enable_restoring($heir, 1);
$reader->follow($heir);
$reader->start;
$reader->catch_up($heir);
ok($reader->slot_is_invalid('s'), 'the slot is invalidated');

done_testing();
