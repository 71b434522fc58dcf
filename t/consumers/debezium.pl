# Debezium starts on a server that is off and busy, and survives restarts.
use strict;
use warnings FATAL => 'all';

use Debezium;
use PostgreSQL::Test::Utils;
use Shop;
use Test::More;
use ToggleNode;

my $node = ToggleNode->primary('primary', conf => $Debezium::conf);

Shop::create($node);
Debezium::admit($node);
Debezium::has_fast_decoding($node);

my $debezium = Debezium->new('refused')->start($node);
ok(!$debezium->wait_for_exit, 'while off, Debezium stops');
like(
	$debezium->messages,
	qr/Creation of replication slot failed.*Call logical_toggle_enable\(\) first/s,
	'and passes our hint on');
is($node->level, 'replica', 'and decoding stays off');

my $writers = Shop->start_writers($node);
$node->sql(Debezium::recipe('enable'));
$debezium = Debezium->new('request')->follow($node);
$node->sql("SELECT logical_toggle_release('debezium')");
$writers->wait_for_writes;
$writers->stop;
$debezium->equals_tables('after a request, snapshot and stream equal the tables');
is($debezium->operations, 'cdru', 'with every kind of event');

$debezium->stop;
$writers = Shop->start_writers($node);
is($node->sql('SELECT kind, name FROM logical_toggle_reasons'),
	'slot|debezium', 'its slot alone keeps decoding on');
$debezium->follow($node)->crash;
$writers->wait_for_writes;
$debezium->follow($node);
$writers->stop;
$debezium->equals_tables('nothing is lost when it is restarted or killed');

for my $mode (qw(fast immediate))
{
	$writers = Shop->start_writers($node);
	$node->stop($mode);
	$node->start;
	$writers = Shop->start_writers($node);
	$debezium->catch_up;
	$writers->stop;
	$debezium->equals_tables("it reconnects by itself after a shutdown in $mode mode");
}
is($debezium->snapshots, 1, 'none of that took another snapshot');

$debezium->stop;
$node->wait_for_slot('debezium', 'NOT active');
$node->sql(Debezium::recipe('remove'));
$writers = Shop->start_writers($node);
$node->settles_at('replica', 'decoding goes off once it is removed');

$node->sql('DROP OWNED BY debezium; DROP ROLE debezium');
Debezium::admit($node);
$node->set('logical_toggle.auto_enable' => 'on');
is($node->level, 'replica', 'auto_enable leaves it off');
$debezium = Debezium->new('auto_enable')->follow($node);
$writers->wait_for_writes;
$writers->stop;
$debezium->equals_tables('until Debezium comes, whose output equals the tables');
is($debezium->operations, 'cdru', 'with every kind of event');

done_testing();
