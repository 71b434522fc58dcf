# A test server that Patroni creates, starts and configures.
#
# The cluster's store is Patroni's own Raft, with a controller as the only
# voter, so that a busy machine cannot cost it a quorum.
package PatroniNode;

use strict;
use warnings FATAL => 'all';

use parent 'ToggleNode';
use Carp;
use HTTP::Tiny;
use IPC::Run;
use JSON::PP;
use PostgreSQL::Test::Utils qw(append_to_file run_command slurp_file);
use version;

# Patroni drops the settings that it does not know, so each major needs a
# release that knows those of the tests.
my %patroni_for =
  (15 => '3.0.0', 16 => '3.1.0', 17 => '4.0.0', 18 => '4.1.0', 19 => '4.1.0');

my (@daemons, @members, $store);
my $password = join '', map { ('a' .. 'z')[ rand 26 ] } 1 .. 20;

# Why Patroni cannot run here, or nothing if it can.
sub obstacle
{
	my $major = ToggleNode->new('version')->major;
	my ($output) = eval { run_command([ 'patroni', '--version' ]) };
	my ($version) = ($output // '') =~ /^patroni (\d+\.\d+\.\d+)/;

	return 'Patroni is not installed' unless $version;
	return "Patroni $version does not know PostgreSQL $major"
	  if version->parse($version) < version->parse($patroni_for{$major});

	# Ask Patroni's own interpreter, which need not be the python3 on PATH.
	my ($program) = grep { -x } map { "$_/patroni" } split /:/, $ENV{PATH};
	my ($python) = slurp_file($program) =~ /^#!(.*)/;

	return 'Patroni lacks pysyncobj, which its Raft needs'
	  unless IPC::Run::run([ split(' ', $python), '-c', 'import pysyncobj' ]);
	return;
}

sub free_address
{
	return '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
}

sub await
{
	my ($what, $condition) = @_;

	ToggleNode::poll($condition) or croak "timed out waiting for $what";
	return;
}

# Run a program of Patroni's until the test ends.  JSON is YAML too.
sub spawn
{
	my ($self, $program, $config) = @_;
	my $file = $self->basedir . "/$program.yml";

	# Settings in the environment would outrank the file, and the harness's
	# PGAPPNAME the application_name by which the server knows Patroni.
	local %ENV =
	  map { $_ => $ENV{$_} } grep { !/^(?:PATRONI|PGAPPNAME)/ } keys %ENV;

	append_to_file($file, JSON::PP->new->pretty->encode($config));
	push @daemons,
	  IPC::Run::start([ $program, $file ],
		'<', '/dev/null', '>>', $self->logfile, '2>&1');
	return;
}

# Without bind_addr, the controller listens on every interface.
sub start_store
{
	my ($self) = @_;

	$store = free_address();
	$self->spawn(
		patroni_raft_controller => {
			raft => {
				self_addr => $store,
				bind_addr => $store,
				data_dir => $self->basedir . '/raft',
				password => $password
			}
		});
	return;
}

# Start a member, without waiting for it.  The first makes the cluster, with
# these settings in its configuration.
sub member
{
	my ($class, $name, %parameters) = @_;
	my $self = $class->new($name);
	my $address = '127.0.0.1:' . $self->port;
	my $account = { username => scalar getpwuid($<), password => $password };

	$self->start_store unless $store;
	$self->{api} = free_address();
	push @members, $self;
	$self->spawn(
		patroni => {
			scope => 'test',
			name => $name,
			raft => { partner_addrs => [$store], password => $password },
			restapi => {
				listen => $self->{api},
				connect_address => $self->{api},
				authentication => $account
			},
			watchdog => { mode => 'off' },
			bootstrap => {
				initdb => [ 'no-sync', { locale => 'C' } ],
				dcs => {
					loop_wait => 1,
					ignore_slots => [ { type => 'logical' } ],
					postgresql => { parameters => \%parameters }
				}
			},
			postgresql => {
				listen => $address,
				connect_address => $address,
				data_dir => $self->data_dir,
				pgpass => $self->basedir . '/pgpass',
				use_unix_socket => JSON::PP::true,
				authentication => {
					superuser => $account,
					replication => { %$account, username => 'replicator' }
				},
				basebackup => [ 'no-sync', { checkpoint => 'fast' } ],
				pg_hba => [
					'local all all trust',
					'local replication all trust',
					'host all all 127.0.0.1/32 md5',
					'host replication all 127.0.0.1/32 md5'
				],
				parameters => {
					unix_socket_directories => $self->host,
					shared_buffers => '16MB',
					fsync => 'off'
				}
			}
		});
	return $self;
}

sub api
{
	my ($self, $method, $path, $body) = @_;
	my $http = HTTP::Tiny->new(
		(map { $_ => undef } qw(proxy http_proxy https_proxy)),
		timeout => $PostgreSQL::Test::Utils::timeout_default);

	return $http->request(
		$method,
		"http://@{[ scalar getpwuid($<) ]}:$password\@$self->{api}$path",
		$body ? { content => encode_json($body) } : {});
}

sub command
{
	my ($self, @request) = @_;
	my $response = $self->api(@request);

	croak "$response->{status} $response->{content}" unless $response->{success};
	return $response->{content};
}

# What Patroni says of this member.
sub report { return decode_json($_[0]->command(GET => '/patroni')); }

# Patroni can call a server the primary while it still takes it to be starting.
# A change of the configuration in that state never reaches the server.
sub wait_for_role
{
	my ($self, $role) = @_;

	await(
		$self->name . " to be the $role",
		sub {
			my $response = $self->api(GET => "/$role");

			return $response->{success}
			  && decode_json($response->{content})->{state} eq 'running';
		});
	$self->wait_until(
		$role eq 'primary'
		? 'SELECT NOT pg_is_in_recovery()'
		: "SELECT status = 'streaming' FROM pg_stat_wal_receiver");
	return $self;
}

# Change settings in the cluster's configuration, as patronictl edit-config does.
sub configure
{
	my ($self, %parameters) = @_;

	$self->command(
		PATCH => '/config',
		{ postgresql => { parameters => \%parameters } });
	return;
}

# Patroni decides whether a restart is pending a second after it has reloaded
# the server, in the same round of its loop.  Wait for a later round.
sub wait_for_round
{
	my ($self) = @_;
	my $now = time;

	await('a round of ' . $self->name,
		sub { $self->report->{dcs_last_seen} > $now });
	return;
}

sub switch_over_to
{
	my ($self, $candidate) = @_;

	# A candidate counts once the store says that it runs.
	await(
		$candidate->name . ' to be a candidate',
		sub {
			grep {
				$_->{name} eq $candidate->name && $_->{state} =~ /running|streaming/
			} @{ decode_json($self->command(GET => '/cluster'))->{members} };
		});
	$self->command(
		POST => '/switchover',
		{ leader => $self->name, candidate => $candidate->name });
	$candidate->wait_for_role('primary');
	$self->wait_for_role('replica');
	return;
}

sub started_at { return $_[0]->sql('SELECT pg_postmaster_start_time()'); }

# Kill the postmaster, and wait until Patroni has made it the primary again.
sub crash
{
	my ($self) = @_;
	my $before = $self->started_at;
	my ($pid) = slurp_file($self->data_dir . '/postmaster.pid') =~ /^(\d+)/;

	kill 'KILL', $pid or croak "could not kill $pid: $!";
	$self->wait_until("SELECT pg_postmaster_start_time() > '$before'");
	$self->wait_for_role('primary');
	return;
}

# A signal must not skip the END block.
use sigtrap qw(die normal-signals);

# Patroni stops its server as it exits, and needs the store until then.  If it
# had to be killed, the server is left for pg_ctl.
END
{
	local $? = $?;

	$_->kill_kill(grace => 15) for reverse @daemons;
	for my $member (grep { -e $_->data_dir . '/postmaster.pid' } @members)
	{
		system 'pg_ctl', 'stop', '-m', 'immediate', '-D', $member->data_dir;
	}
}

1;
