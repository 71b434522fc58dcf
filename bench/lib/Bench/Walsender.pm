# What a logical walsender costs, with the library and without it.
#
# One server is restarted either way, so both read the same files.
package Bench::Walsender;

use strict;
use warnings FATAL => 'all';

use IO::Socket::INET;
use IPC::Open2;
use List::Util qw(pairs);
use Time::HiRes qw(time);

use Bench::Rounds qw(alternate median scaled table thousands);
use Bench::Server qw(capture read_file wait_until write_file);

my @SIDES = qw(stock ours);
my $PGOUTPUT = q{(proto_version '1', publication_names 'measured')};

sub pgbench
{
	my ($database) = @_;

	return sub {
		my ($server) = @_;

		capture(qw(pgbench --no-vacuum --protocol=prepared --random-seed=1),
			'--transactions=' . scaled(20_000), $server->conninfo($database));
	};
}

sub calls
{
	my (@statements) = @_;

	return sub { $_[0]->sql($_) for @statements };
}

# In transactions of 10,000 rows
sub bulk
{
	my ($table, $rows) = @_;

	return calls(
		("CALL load_$table(10000); TRUNCATE $table") x scaled($rows / 10_000));
}

my %LOADS = (
	pgbench => { title => q{pgbench's transactions}, write => pgbench('postgres') },
	narrow => { title => 'Narrow rows in bulk', write => bulk('narrow', 300_000) },
	mixed => { title => 'Rows of mixed types', write => bulk('mixed', 100_000) },
	elsewhere => { title => 'pgbench in another database', write => pgbench('elsewhere') },
	partitions => {
		title => '2,000 partitions, with DDL',
		prepare => calls(read_file('bench/workloads/partitions-schema.sql'),
			'CALL create_partitions(2000)', 'ALTER PUBLICATION measured ADD TABLE parted'),
		write => calls('CALL load_partitions(2000, ' . scaled(500) . ')')
	},
	plugin => {
		title => 'pgbench, under our plugin',
		plugin => 'logical_toggle',
		options => '',
		write => pgbench('postgres')
	},
	spill => {
		title => 'One transaction of 1,000,000 rows',
		write => calls('CALL load_narrow(' . scaled(1_000_000) . ')')
	},
	unpublished => {
		title => '2,000,000 rows, unpublished',
		write => calls('CALL load_tiny(' . scaled(2_000_000) . ')')
	},
	streamed => {
		title => '1,000,000 rows, streamed',
		options => q{(proto_version '2', publication_names 'measured', streaming 'on')},
		prepare => calls('TRUNCATE narrow'),
		write => calls('CALL load_narrow(' . scaled(1_000_000) . ')')
	});

sub start_server
{
	my %settings = (fsync => 'off', wal_sender_timeout => '10min');

	capture(qw(make -s -C bench -f), capture(qw(pg_config --pgxs)),
		'PGXS=' . capture(qw(pg_config --pgxs)),
		qw(PROGRAM=consumer OBJS=consumer.o),
		'PG_CPPFLAGS=-I$(libpq_srcdir)', 'LIBS=$(libpq_pgport)');

	# Older minor releases refuse to start with this set.
	$settings{output_plugin_libraries} = 'pgoutput, logical_toggle'
	  if capture(qw(postgres --describe-config)) =~ /^output_plugin_libraries/m;

	my $server = Bench::Server->new('logical', %settings);

	$server->sql('CREATE DATABASE elsewhere');
	capture(qw(pgbench --initialize), $server->conninfo($_)) for qw(postgres elsewhere);
	$server->sql(read_file('bench/workloads/decode-schema.sql'));
	$server->sql(
		'CREATE PUBLICATION measured FOR TABLE narrow, mixed,
			pgbench_accounts, pgbench_branches, pgbench_tellers, pgbench_history');
	return $server;
}

sub restart_as
{
	my ($server, $side, $options) = @_;
	my $library = $side eq 'ours' ? 'logical_toggle' : '';

	$server->pg_ctl('restart', '-o', "-c shared_preload_libraries=$library " . ($options // ''));
	return;
}

# Leaves a slot "load" before the load.  Returns the LSN after it, as a number.
sub write_load
{
	my ($server, $load) = @_;

	restart_as($server, 'stock');
	$server->sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
	$load->{prepare}->($server) if $load->{prepare};
	$server->sql('CHECKPOINT');
	$server->sql(sprintf q{SELECT pg_create_logical_replication_slot('load', '%s')},
		$load->{plugin} // 'pgoutput');
	$load->{write}->($server) if $load->{write};
	$server->sql('CHECKPOINT');
	return $server->sql(q{SELECT pg_current_wal_flush_lsn() - '0/0'});
}

sub cpu_ms { return (read_file("/proc/$_[0]/schedstat") =~ /(\d+)/)[0] / 1e6 }

sub kernel_share
{
	my ($user, $kernel) = (split ' ', read_file("/proc/$_[0]/stat") =~ s/.*\)//sr)[ 11, 12 ];

	return $kernel / ($user + $kernel || 1);
}

# Runs consumer.c.  The functions "before" and "after" get the walsender's PID,
# and "during" is called once it has started.
sub consume
{
	my ($conninfo, $load, $end, %hooks) = @_;
	my $pid = open2(my $out, my $in, 'bench/consumer', "$conninfo replication=database",
		'load', $load->{options} // $PGOUTPUT, $end);
	my $walsender = 0 + (readline $out // die "The consumer could not start.\n");
	my %result;

	$hooks{before}->($walsender) if $hooks{before};

	my ($cpu, $start) = (cpu_ms($walsender), time);

	print $in "\n";
	$hooks{during}->() if $hooks{during};
	@result{qw(messages bytes p99)} = split ' ', readline $out // die "The consumer failed.\n";
	$result{ms} = 1000 * (time - $start);
	$result{cpu} = cpu_ms($walsender) - $cpu;
	$result{kernel} = 100 * kernel_share($walsender);
	$result{peak} = (read_file("/proc/$walsender/status") =~ /^VmHWM:\s*(\d+)/m)[0] / 1024;
	%result = (%result, $hooks{after}->($walsender)) if $hooks{after};
	close $in;
	waitpid $pid, 0;
	return \%result;
}

# Stock's median, ours, and the median of stock's over ours in each round
sub cells
{
	my ($results, $key) = @_;
	my ($stock, $ours) = map { [ map { $_->{$key} } @{ $results->{$_} } ] } @SIDES;

	return ((map { thousands(median(@$_)) } $stock, $ours),
		sprintf '%.2f', median(map { $stock->[$_] / ($ours->[$_] || 1) } keys @$stock));
}

sub catch_up
{
	my ($server, $load, $rounds, $end) = @_;
	my $spilled = sub {
		return spilled => 0 + $server->sql(
			q{SELECT spill_bytes / 1e6 FROM pg_stat_replication_slots WHERE slot_name = 'copy'});
	};
	my %results = alternate(
		$rounds,
		\@SIDES,
		sub {
			restart_as($server, $_[0]);
			return consume($server->conninfo, $load, $end, after => $spilled);
		});
	my ($stock, $ours) = map { "@{ $results{$_}[0] }{qw(messages bytes)}" } @SIDES;

	die "The messages and bytes differ: $stock on stock, and $ours.\n" if $stock ne $ours;
	return \%results;
}

sub compare_cpu
{
	my ($title, $rounds, @names) = @_;
	my $server = start_server();
	my @rows;

	for my $load (@LOADS{@names})
	{
		my $results = catch_up($server, $load, $rounds, write_load($server, $load));

		push @rows,
		  [
			$load->{title}, cells($results, 'cpu'),
			map { join ', ', (cells($results, $_))[ 0, 1 ] } qw(kernel spilled peak)
		  ];
	}
	table($title,
		[ 'Load', 'Stock, ms', 'Ours, ms', 'Stock / ours', 'In the kernel, %', 'Spilled, MB', 'Peak memory, MB' ],
		@rows);

	# bench/run draws these.
	open my $samples, '>>&', 5 or die "bench/run must start this: $!\n";
	print $samples map { qq{"$_->[0]" $_->[3]\n} } @rows;
	close $samples or die "$!\n";
	return;
}

sub backlog
{
	return compare_cpu('CPU of a walsender that catches up',
		5, qw(pgbench narrow mixed elsewhere plugin partitions));
}

sub large
{
	return compare_cpu('CPU of a walsender on one large transaction',
		3, qw(spill unpublished streamed));
}

sub count_calls
{
	my ($server, $load, $end) = @_;
	my $summary = $server->dir . '/calls';
	my $tracer;

	return consume(
		$server->conninfo,
		$load, $end,
		before => sub {
			my ($pid) = @_;

			$tracer = open2(my $out, my $in, qw(strace -qc -U calls -o), $summary, '-p', $pid);
			wait_until('strace has attached',
				sub { read_file("/proc/$pid/status") =~ /^TracerPid:\s*[1-9]/m });
		},
		after => sub {
			kill INT => $tracer;
			waitpid $tracer, 0;
			return calls => read_file($summary) =~ /(\d+) total/;
		})->{calls};
}

sub system_calls
{
	my $server = start_server();
	my @rows;

	for my $load (@LOADS{qw(pgbench narrow)})
	{
		my $end = write_load($server, $load);
		my @calls;

		for my $side (@SIDES)
		{
			restart_as($server, $side);
			push @calls, count_calls($server, $load, $end);
		}
		push @rows,
		  [ $load->{title}, (map { thousands($_) } @calls), sprintf '%.1f%%', 100 * $calls[1] / $calls[0] ];
	}
	table('System calls of a walsender that catches up', [ 'Load', 'Stock', 'Ours', 'Share' ], @rows);
	return;
}

# Other users of this machine can reach a TCP port, so it needs a password.
sub network
{
	my $server = start_server();
	my $dir = $server->dir;
	my $port = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1)->sockport;
	my @rows;

	local $ENV{PGPASSWORD} = $server->sql('SELECT gen_random_uuid()');
	$server->session->query("ALTER ROLE postgres PASSWORD '$ENV{PGPASSWORD}'");
	write_file("$dir/pg_hba.conf", "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n");
	capture(qw(openssl req -new -x509 -nodes -subj /CN=localhost),
		'-out', "$dir/server.crt", '-keyout', "$dir/server.key");

	for my $load (@LOADS{qw(pgbench narrow)})
	{
		my $end = write_load($server, $load);

		for my $way (pairs TCP => 'disable', TLS => 'require')
		{
			my %results = alternate(
				3,
				\@SIDES,
				sub {
					restart_as($server, $_[0], "-h 127.0.0.1 -p $port -c ssl=on");
					return consume(
						"host=127.0.0.1 port=$port user=postgres dbname=postgres sslmode=$way->[1]",
						$load, $end);
				});

			push @rows, [ $load->{title}, $way->[0], cells(\%results, 'ms') ];
		}
	}
	table('Time to catch up over loopback',
		[ 'Load', 'Connection', 'Stock, ms', 'Ours, ms', 'Stock / ours' ], @rows);
	return;
}

sub caught_up
{
	my $server = start_server();
	my $write = sub {
		$server->pgbench('tpcb-like', qw(--rate=1000 --time=3));
		$server->sql('TRUNCATE pgbench_history');
	};
	my %results = alternate(
		15,
		\@SIDES,
		sub {
			write_load($server, {});
			restart_as($server, $_[0]);
			return consume($server->conninfo, {}, 'truncate', during => $write);
		});

	table(
		'A caught-up walsender, at 1,000 transactions a second',
		[ '', 'Stock', 'Ours', 'Stock / ours' ],
		[ 'CPU, ms', cells(\%results, 'cpu') ],
		[ 'From commit to arrival, 99th percentile, microseconds', cells(\%results, 'p99') ]);
	return;
}

1;
