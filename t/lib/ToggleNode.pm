# A test server with logical_toggle preloaded.
package ToggleNode;

use strict;
use warnings FATAL => 'all';

use parent 'PostgreSQL::Test::Cluster';
use Carp;
use PostgreSQL::Test::Utils qw(append_to_file run_command);
use Test::More;
use Time::HiRes qw(usleep);
use ToggleSession;

# Does core switch the level by itself, as it does from PostgreSQL 19?
sub core_switches
{
	my ($version) = run_command([qw(pg_config --version)]);

	return ($version =~ /(\d+)/)[0] >= 19;
}

# For a test of something that core then does in our place.
sub needs_hooks
{
	my ($what) = @_;

	plan skip_all => "from PostgreSQL 19, $what" if core_switches();
	return;
}

# Call a function until it returns true.  Returns false if that takes too long.
sub poll
{
	my ($condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	until ($condition->())
	{
		return 0 if time > $deadline;
		usleep(100_000);
	}
	return 1;
}

# Takes the parameters of Cluster::init, plus "conf" for more settings, and
# "plugin" for an output plugin in t/helper.
sub init
{
	my ($self, %params) = @_;

	$self->SUPER::init(allows_streaming => 1, %params);
	$self->append_conf(
		'postgresql.conf', q{
shared_preload_libraries = 'logical_toggle'
wal_level = replica
max_connections = 30
max_prepared_transactions = 10
shared_buffers = 16MB
});
	$self->allow_plugins(qw(pgoutput test_decoding wal2json logical_toggle), $params{plugin} // ());
	$self->append_conf('postgresql.conf', "dynamic_library_path = '\$libdir:$ENV{TESTDIR}/t/helper'")
	  if $params{plugin};
	$self->append_conf('postgresql.conf', $params{conf} // '');
	return $self;
}

sub has_plugin_allowlist
{
	my ($self) = @_;
	my ($settings) =
	  run_command([ $self->installed_command('postgres'), '--describe-config' ]);

	return scalar($settings =~ /^output_plugin_libraries/m);
}

sub allow_plugins
{
	my ($self, @plugins) = @_;

	$self->append_conf('postgresql.conf',
		"output_plugin_libraries = '" . join(', ', @plugins) . "'")
	  if $self->has_plugin_allowlist;
	return;
}

sub sql
{
	my ($self, $sql, @params) = @_;

	return $self->safe_psql('postgres', $sql, @params);
}

sub major { return $_[0]->pg_version->major; }

# A running server with the extension, the helpers, and a table "t".
sub primary
{
	my ($class, $name, %params) = @_;
	my $self = $class->new($name)->init(%params);
	my $helper = "'$ENV{TESTDIR}/t/helper/toggle_test.so' LANGUAGE C";
	my $failover = $self->major >= 17 ? ', failover boolean DEFAULT false' : '';

	$self->start;

	# Under another OID, core's function creates a slot as C code would.
	$self->sql(
		qq{
		CREATE EXTENSION logical_toggle;
		CREATE FUNCTION is_lowered() RETURNS boolean AS $helper;
		CREATE FUNCTION set_lowered(boolean) RETURNS void AS $helper;
		CREATE FUNCTION scan_heap(regclass) RETURNS void AS $helper;
		CREATE FUNCTION acquire_slot(name) RETURNS void AS $helper;
		CREATE FUNCTION invalidate_unsaved(name) RETURNS void AS $helper;
		CREATE FUNCTION overlook_slots() RETURNS void AS $helper;
		CREATE FUNCTION fill_lock_table(int) RETURNS void AS $helper;
		CREATE FUNCTION make_look_due() RETURNS void AS $helper;
		CREATE FUNCTION end_standby_wait() RETURNS void AS $helper;
		CREATE FUNCTION commit_without_database() RETURNS void AS $helper;
		CREATE FUNCTION hold_lwlock(text) RETURNS void AS $helper;
		CREATE FUNCTION block_transitions() RETURNS void AS $helper;
		CREATE FUNCTION checkpoint_is_delayed() RETURNS boolean AS $helper;
		CREATE FUNCTION log_custom_record() RETURNS void AS $helper;
		CREATE FUNCTION create_slot_from_c(name, name DEFAULT 'logical_toggle',
			temporary boolean DEFAULT false, twophase boolean DEFAULT false
			$failover, OUT slot_name name, OUT lsn pg_lsn)
			AS 'pg_create_logical_replication_slot' LANGUAGE internal;
		CREATE TABLE t (id int PRIMARY KEY);
	});
	$self->wait_until(
		'SELECT effective_wal_level = configured_wal_level FROM logical_toggle_status()'
	);
	return $self;
}

# A running standby of this server, behind a physical slot of its own name.
sub standby
{
	my ($self, $name, %params) = @_;
	my $standby = ref($self)->new($name);

	$self->sql("SELECT pg_create_physical_replication_slot('$name', true)");
	$self->backup($name);
	$standby->init_from_backup($self, $name);
	$standby->follow($self);
	$standby->append_conf(
		'postgresql.conf', "primary_slot_name = $name
hot_standby_feedback = on
wal_receiver_status_interval = 1
wal_retrieve_retry_interval = 50ms
" . ($params{conf} // ''));
	$standby->start;
	return $standby;
}

sub follow
{
	my ($self, $upstream) = @_;

	$self->append_conf('postgresql.conf',
		"primary_conninfo = '@{[ $upstream->connstr ]} dbname=postgres'");
	$self->set_standby_mode;
	return;
}

# Wait until this standby has replayed all that the primary has committed.
sub catch_up
{
	my ($self, $primary) = @_;

	$self->wait_until(
		"SELECT pg_last_wal_replay_lsn() >= '@{[ $primary->lsn('flush') ]}'");
	return;
}

sub set
{
	my ($self, $name, $value) = @_;

	$self->sql("ALTER SYSTEM SET $name = '$value'; SELECT pg_reload_conf()");
	$self->wait_until("SELECT current_setting('$name') = '$value'");
	return;
}

sub crash
{
	my ($self) = @_;

	$self->stop('immediate');
	$self->start;
	return;
}

sub session { return ToggleSession->new(@_); }

# The messages of SQL that should fail, with their SQLSTATE.
sub error
{
	my ($self, $sql, %params) = @_;

	# A connection that is refused would break the pipe to psql.
	my @command = $params{replication} ? ('-c', $sql) : ();

	return (
		$self->psql(
			$params{dbname} // 'postgres', @command ? '' : $sql,
			extra_params => [ '-v', 'VERBOSITY=verbose', @command ],
			%params))[2];
}

# The inherited one writes the query to psql, and dies of a broken pipe if a
# server that is restarting has refused the connection by then.  The query may
# be a list of them, which run in a transaction each.
sub poll_query_until
{
	my ($self, $dbname, $query, $expected) = @_;
	my @queries = ref $query ? @$query : $query;
	my ($output, $errors);
	my $answers = sub {
		(undef, $output, $errors) =
		  $self->psql($dbname, '', extra_params => [ map { ('-c', $_) } @queries ]);
		return $output eq ($expected // 't') && $errors eq '';
	};

	return 1 if poll($answers);
	diag "timed out on: @queries\nlast output: $output\nlast errors: $errors";
	return 0;
}

sub wait_until
{
	my ($self, $query, $expected) = @_;

	$self->poll_query_until('postgres', $query, $expected)
	  or croak 'timed out';
	return;
}

sub enable { return $_[0]->sql('SELECT logical_toggle_enable()'); }

sub disable
{
	my ($self, $arguments) = @_;

	return $self->sql("SELECT logical_toggle_disable(@{[ $arguments // '' ]})");
}

sub status { return $_[0]->sql("SELECT $_[1] FROM logical_toggle_status()"); }

sub level { return $_[0]->status('effective_wal_level'); }

sub control_file_level
{
	my ($self) = @_;
	my ($output) = run_command(
		[ $self->installed_command('pg_controldata'), $self->data_dir ]);

	return $output =~ /^wal_level setting:\s+(\w+)/m ? $1 : croak $output;
}

# A test that the server arrives at this level by itself.
sub settles_at
{
	my ($self, $level, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok(
		$self->poll_query_until(
			'postgres',
			'SELECT effective_wal_level FROM logical_toggle_status()', $level),
		$name);
}

# The level after a transition has compared it with what is wanted.  Setting up
# a call that creates a slot waits for one, if one is due.
sub settled_level
{
	my ($self) = @_;

	$self->error(q{EXPLAIN SELECT pg_create_logical_replication_slot('', '')});
	return $self->level;
}

sub create_slot
{
	my ($self, $name, $more) = @_;

	return $self->sql(
		"SELECT FROM pg_create_logical_replication_slot('$name', 'logical_toggle'@{[ $more // '' ]})"
	);
}

# A slot on a standby needs the primary to log its running transactions.
sub create_standby_slot
{
	my ($self, $primary, $name) = @_;
	my $session = $self->session;

	$self->catch_up($primary);
	$session->start(
		"SELECT FROM pg_create_logical_replication_slot('$name', 'logical_toggle');"
	);
	$self->wait_for_slot($name, 'restart_lsn IS NOT NULL');
	$primary->sql('SELECT pg_log_standby_snapshot()');
	$session->finish;
	return;
}

sub drop_slot { return $_[0]->sql("SELECT pg_drop_replication_slot('$_[1]')"); }

sub wait_for_slot
{
	my ($self, $name, $condition) = @_;

	$self->wait_until(
		"SELECT $condition FROM pg_replication_slots WHERE slot_name = '$name'");
	return;
}

sub logical_slots
{
	return $_[0]->sql(
		"SELECT string_agg(slot_name, ' ' ORDER BY slot_name) FROM pg_replication_slots WHERE slot_type = 'logical' AND database <> 'template0'"
	);
}

sub slot_is_invalid
{
	my ($self, $name) = @_;

	return $self->sql(
		"SELECT wal_status = 'lost' FROM pg_replication_slots WHERE slot_name = '$name'"
	) eq 't';
}

# Consume a slot.  Returns its changes to "t", such as "+1 +2 -1".
sub changes
{
	my ($self, $name) = @_;
	my %sign = (INSERT => '+', UPDATE => '=', DELETE => '-');
	my $lines = $self->sql(
		"SELECT data FROM pg_logical_slot_get_changes('$name', NULL, NULL)");

	return join ' ',
	  map { /^table public\.t: (\w+): .*:(\d+)$/ ? "$sign{$1}$2" : $_ }
	  grep { /^table/ } split /\n/, $lines;
}

# Have a checkpoint invalidate every slot.  Returns its error, if any.
sub outrun_slots
{
	my ($self) = @_;

	$self->set(max_slot_wal_keep_size => 0);
	$self->sql(q{SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal();}
		  x 2);
	return $self->error('CHECKPOINT');
}

# Returns a function that releases the lock.
sub hold_lwlock
{
	my ($self, $name) = @_;
	my $flag = $self->data_dir . "/$name";
	my $session = $self->session;

	append_to_file($flag, '');
	$session->start("SELECT hold_lwlock('$name');")->wait_for_event('Extension');
	return sub { unlink $flag or croak "$flag: $!"; return $session; };
}

# The PID of the worker, once it waits for this.
sub worker_waiting_for
{
	my ($self, $event) = @_;
	my $from = "FROM pg_stat_activity
		WHERE backend_type = 'logical_toggle worker' AND wait_event = '$event'";

	$self->wait_until("SELECT count(*) = 1 $from");
	return $self->sql("SELECT pid $from");
}

1;
