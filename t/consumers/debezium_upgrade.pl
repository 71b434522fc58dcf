# Debezium runs on through logical_toggle_upgrade, with no new snapshot.
use strict;
use warnings FATAL => 'all';

use Debezium;
use PostgreSQL::Test::Utils;
use Shop;
use Test::More;
use UpgradePair;

my ($pair, $old, $new) = UpgradePair->create(conf => $Debezium::conf);

$old->start;
Shop::create($old);

# As in UpgradeNode::create_table
$old->sql(
	"UPDATE pg_attribute SET attoptions = NULL WHERE attrelid IN ('orders'::regclass, 'stock'::regclass)"
);
$old->sql('CREATE EXTENSION logical_toggle');
Debezium::admit($old);

my $writers = Shop->start_writers($old);
$old->sql(Debezium::recipe('enable'));

my $debezium = Debezium->new('upgrade')->follow($old);
$old->sql("SELECT logical_toggle_release('debezium')");
$debezium->crash;
$writers->wait_for_writes;
$old->stop;
$pair->fails([qw(run -- --link --no-sync)],
	qr/"debezium".* pending/, 'the upgrade is refused while Debezium is behind');

$old->start;
$writers = Shop->start_writers($old);
$debezium->with_settings(Debezium::recipe('upgrade_settings'))->follow($old);
$writers->stop;
$old->wait_until(Debezium::recipe('is_drained'));
$old->stop;
$pair->succeeds([qw(run -- --link --no-sync)],
	qr/restored 1 slot/, 'and carries its slot once it has caught up');

$new->start;
Debezium::has_fast_decoding($new);
$writers = Shop->start_writers($new);
$debezium->moved_to($new);
$debezium->catch_up;
$writers->stop;
$debezium->equals_tables('the output from both clusters equals the tables');

$debezium->stop;
$writers = Shop->start_writers($new);
$debezium->with_settings('')->follow($new);
$writers->stop;
$debezium->equals_tables('and still does under its usual settings');
is($debezium->snapshots, 1, 'with no new snapshot');

done_testing();
