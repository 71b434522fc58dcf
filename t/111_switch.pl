# One setting moves live slots from the real plugins to us and back.  Their
# readers get what they would have got anyway, with nothing lost or repeated.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PluginNode;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PluginNode->launch('switch');
my @readers = (
	{ slot => 'text', plugin => 'test_decoding', options => [] },
	PluginNode::has_wal2json()
	? map {
		{
			slot => "json$_",
			plugin => 'wal2json',
			options => [ 'format-version', $_ ]
		}
	} (1, 2)
	: ());

$node->sql('CREATE TABLE t (n serial PRIMARY KEY, leg text)');
for my $reader (@readers)
{
	my $slot = $reader->{slot};

	$node->create_slot($_, $reader->{plugin}) for $slot, "${slot}_unread";
	$reader->{output} = '';
}

$node->psql(
	'postgres', "SET dynamic_library_path = '$PluginNode::library_path{ours}';
	SELECT pg_logical_slot_peek_changes('text', NULL, NULL);
	CREATE_REPLICATION_SLOT another TEMPORARY LOGICAL test_decoding",
	replication => 'database',
	on_error_die => 1);
ok(!$node->log_contains('logical_toggle serves'), 'neither a poll nor the creation of a slot is logged');

# Each leg leaves a backlog, an open transaction and a prepared one to the next.
my $session = $node->session;
my $previous;
my $leg = 0;

for my $server (qw(theirs ours theirs))
{
	my $insert = "INSERT INTO t (leg) VALUES ('" . ++$leg . "')";
	my $log_start = -s $node->logfile;

	$node->set(dynamic_library_path => $PluginNode::library_path{$server});
	for my $reader (@readers)
	{
		my $option = join '=', @{ $reader->{options} };

		$reader->{run} = IPC::Run::start(
			[
				'pg_recvlogical', '--no-loop', '--start', '--file=-',
				'--fsync-interval=1', '--status-interval=1',
				"--slot=$reader->{slot}",
				'--dbname=' . $node->connstr('postgres'),
				$option ? "--option=$option" : ()
			],
			'>' => sub { $reader->{output} .= $_[0] },
			IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	}

	$session->sql("$insert; COMMIT; COMMIT PREPARED '$previous'") if $previous;
	$previous = $leg;
	$session->sql("BEGIN; $insert");
	$node->sql("BEGIN; $insert; PREPARE TRANSACTION '$leg'; $insert");

	my $end = $node->lsn('flush');

	for my $reader (@readers)
	{
		$node->wait_for_slot($reader->{slot}, "confirmed_flush_lsn >= '$end'");
		is( PluginNode::whose_library(
				$node->sql(
					"SELECT pg_read_file('/proc/' || active_pid || '/maps')
					FROM pg_replication_slots WHERE slot_name = '$reader->{slot}'")),
			$server,
			"leg $leg: $reader->{slot} is served by $server");
		is_deeply(
			[
				slurp_file($node->logfile, $log_start) =~
				  /LOG:  logical_toggle serves replication slot "$reader->{slot}" in place of (.*)/g
			],
			[ $server eq 'ours' ? $reader->{plugin} : () ],
			'and the log agrees');
		$reader->{run}->signal('INT');
		$reader->{run}->finish;
		$node->wait_for_slot($reader->{slot}, 'NOT active');
	}
	$node->sql($insert) if $leg < 3;
}

for my $reader (@readers)
{
	PluginNode::same_lines(
		[ split /\n/, $reader->{output} ],
		[
			$node->peek(
				"$reader->{slot}_unread",
				served_by => 'theirs',
				options => $reader->{options})
		],
		"$reader->{slot} gave what the real plugin alone gives");
}

done_testing();
