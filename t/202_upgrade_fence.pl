# Save, pg_upgrade and restore as three commands: the fence between them, what
# arrives, and what restore refuses.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use UpgradePair;

my ($pair, $old, $new) = UpgradePair->create;
my $old_fence = 'logical_toggle_upgrade.old';
my $new_fence = 'logical_toggle_upgrade.new';

# A database's name that looks like a connection string, and a request's that is
# not UTF-8.
my $odd = q{host=x 'Ünï' "%41" \\ $(db)};
my $latin = "caf\xe9";

sub sql_in
{
	my ($node, $database, $sql) = @_;

	return $node->safe_psql($database, $sql,
		connstr => $node->connstr($database) . ' client_encoding=SQL_ASCII');
}

sub slots
{
	my ($node) = @_;
	my $failover = $node->major >= 17 ? 'failover' : 'false';

	return sql_in(
		$node, 'postgres', "SELECT slot_name, database, plugin, two_phase, $failover
		FROM pg_replication_slots WHERE database <> 'template0' ORDER BY 1");
}

sub requests
{
	return sql_in($_[0], $odd,
		q{SELECT name, requested_by, since, expires_at FROM logical_toggle_reasons
		WHERE kind = 'request' ORDER BY 1});
}

# initdb cannot give the superuser such a name.
local $ENV{PGUSER} = q{the "super" user's $name};
$_->run_alone(q{UPDATE pg_authid SET rolname = 'the "super" user''s $name' WHERE oid = 10}) for $old, $new;
$pair->set_option('-U', $ENV{PGUSER});

# The SQL objects are at 1.0 in one database, and current in the others.
$old->start;
$old->create_table;
$old->sql(
	qq{CREATE EXTENSION logical_toggle VERSION '1.0';
	CREATE ROLE "Zoë's ""team""" SUPERUSER;
	CREATE DATABASE "@{[ $odd =~ s/"/""/gr ]}";
	CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0;
	CREATE SUBSCRIPTION sub CONNECTION 'host=/nonexistent' PUBLICATION p WITH (connect = false)});
$old->enable;
sql_in($old, 'latin', qq{CREATE EXTENSION logical_toggle; SELECT logical_toggle_enable('$latin')});
sql_in(
	$old, $odd, q{CREATE EXTENSION logical_toggle;
	SET SESSION AUTHORIZATION "Zoë's ""team""";
	SELECT logical_toggle_enable(E'it''s, a: "naïve"\n\\\\name', '3 days');
	SELECT logical_toggle_enable('expired', '1 microsecond');
	ALTER DATABASE template1 SET default_transaction_read_only = on});

# It would write in every session of pg_upgrade's, and in ours.
$old->sql(
	q{CREATE FUNCTION note_login() RETURNS event_trigger LANGUAGE plpgsql AS
		$$BEGIN IF current_setting('cluster_name') NOT IN ('old', 'new') THEN
			INSERT INTO public.t VALUES (-1); END IF; END$$;
	CREATE EVENT TRIGGER note_login ON login EXECUTE FUNCTION note_login()})
  if $old->major >= 17;

$old->create_slot('plain');
$old->create_slot('two_phase', ', false, true');
$old->create_slot('failover', ', failover => true') if $old->major >= 17;
sql_in($old, $odd, q{SELECT pg_create_logical_replication_slot('in_odd', 'pgoutput')});
sql_in($old, 'latin', q{SELECT pg_create_logical_replication_slot('in_latin', 'test_decoding')});
my ($slots, $requests) = (slots($old), requests($old));
$old->stop;

# As on Debian, the program is given directories that hold only configuration.
for my $node ($old, $new)
{
	my $directory = $node->basedir . "/the cönfig's";

	mkdir $directory or BAIL_OUT("mkdir: $!");
	append_to_file("$directory/postgresql.conf", slurp_file($node->path('postgresql.conf')));
	append_to_file("$directory/postgresql.conf", sprintf "%s = '%s'\n", $_->[0], $node->path($_->[1]) =~ s/'/''/gr)
	  for [ data_directory => '' ], [ hba_file => 'pg_hba.conf' ], [ ident_file => 'pg_ident.conf' ];
	$pair->set_option($node == $old ? '-d' : '-D', $directory);
}

$pair->succeeds(['save'], qr/saved [45] slots and 3 requests/, 'save');

for my $node ($old, $new)
{
	my $offset = (-s $node->logfile) || 0;

	ok(!$node->start(fail_ok => 1), 'the ' . $node->name . ' cluster does not start');
	like(slurp_file($node->logfile, $offset), qr/under way.*HINT:.* restore".* cancel"/s,
		'and says how to go on or cancel');
}
$old->is_fenced('nor does single-user mode');
$pair->fails(['restore'], qr/pg_upgrade has not run/, 'restore needs pg_upgrade first');

my $as_saved = $pair->snapshot;
my $stop = $old->start_for_upgrade;
like($old->error($_), qr/cannot commit a write/, "binary-upgrade mode refuses $_")
  for 'INSERT INTO t VALUES (1)', q{BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'p'};
$stop->();
$pair->stops_pg_upgrade(qr/no current save.*Repeat/s, 'those used up XIDs, so the save has to be repeated');

SKIP:
{
	skip 'binary-upgrade mode starts no apply worker from 17 on', 1 if $old->major >= 17;

	# Have a subscription that is enabled behind the program's check.
	my $saved = $old->replace_file($old_fence, undef);
	$old->start;
	$old->sql('ALTER SUBSCRIPTION sub ENABLE');
	$old->stop;
	$old->replace_file($old_fence, $saved);

	my $offset = -s $old->logfile;
	$stop = $old->start_for_upgrade;
	ok($old->wait_for_log(qr/cannot run a background worker/, $offset), 'a worker is stopped at its login');
	$stop->();
}
$as_saved->();

$pair->pg_upgrade;
$_->is_fenced('after pg_upgrade, the ' . $_->name . ' cluster is still fenced') for $old, $new;
$pair->fails(['save'], qr/pg_upgrade has already finished/, 'it is too late to save again');

# This repeats pg_upgrade's command line.  The large object uses up an OID.
$stop = $new->repeat_last_start;
like($new->attempt($_), qr/cannot commit a write/, "after pg_ctl restart, the new cluster refuses $_")
  for 'INSERT INTO t VALUES (1)', 'SELECT lo_create(0)';
$stop->();

my $text = slurp_file($new->path($new_fence));

# The saved file, changed and given the right checksum.
sub forge
{
	my ($pattern, $replacement) = @_;

	return UpgradePair::with_checksum($text =~ s/$pattern/$replacement/mr);
}

for my $case (
	[ 'of another kind', "\0\1\2", qr/cannot use saved file.*does not begin with a version/s ],
	[ 'of a later version', $text =~ s/ 2\n/ 3\n/r, qr/unsupported version 3/ ],
	[ 'that is cut short', $text =~ s/^slot plain.*//msr, qr/cannot use saved file.*incomplete/s ],
	[ 'that lacks a slot', $text =~ s/^slot plain.*\n//mr, qr/cannot use saved file.*checksum.*its copy/s ],
	[ 'with a bad name', forge('^slot plain', 'slot %4'), qr/cannot use saved file.*line \d is invalid/s ],
	[ 'of another cluster', forge('^cluster \d+', 'cluster 1'), qr/from another old cluster/ ],
	[ 'from further on in the WAL', forge('^cluster .* \K\d+', '999999999999'), qr/WAL position is not past/ ])
{
	$new->replace_file($new_fence, $case->[1]);
	$pair->fails(['restore'], $case->[2], "a file $case->[0]");
}

# This is what a transaction between the save and pg_upgrade would leave.
my ($xid) = $text =~ /^cluster \d+ (\d+)/m;
$_->[0]->replace_file($_->[1], forge('^cluster \d+ \K\d+', $xid - 1)) for [ $old, $old_fence ], [ $new, $new_fence ];
$pair->fails([ 'restore', '-s', $new->host ], qr/was written to after the save/, 'a transaction that came after the save');
$new->replace_file($new_fence, $text);

$stop = $new->repeat_last_start;
like($new->attempt('INSERT INTO t VALUES (1)'), qr/cannot commit a write/, 'a restart with our command line too');
$stop->();

$old->replace_file($old_fence, undef);
$pair->fails(['restore'], qr/an upgrade that was cancelled/, 'an old cluster that is no longer fenced');

# Write to a cluster with its fence out of the way, and unseen by the statistics.
# Returns a function that removes the trace of that start.
sub write_unfenced
{
	my ($node, $fence, $id) = @_;
	my $command_line = slurp_file($node->path('postmaster.opts'));

	$node->replace_file($fence, undef);
	$node->start;
	$node->sql("SET track_counts = off; INSERT INTO t VALUES ($id)");
	$node->stop;
	$node->replace_file($fence, $text);
	return sub { $node->replace_file('postmaster.opts', $command_line) };
}

my $cover_up = write_unfenced($old, $old_fence, 1);
$pair->fails(['restore'], qr/old cluster was started in spite of the fence/, 'an old cluster that was used');
$cover_up->();

# The control, which then serves for the rest.
$cover_up = write_unfenced($new, $new_fence, 2);
$pair->fails(['restore'], qr/new cluster was started in spite of the fence/, 'a new cluster that was used');
$cover_up->();

$pair->succeeds(['restore'], qr/restored [45] slots and 3 requests/, 'restore');
unlike(slurp_file($new->path('postmaster.opts')), qr/"-b"/, 'pg_ctl restart would be an ordinary start');

$new->start;
is(slots($new), $slots, 'each slot has its name, database, plugin and properties');
is(requests($new), $requests, 'each request has its name, role and times');
like($requests, qr/naïve"\n\\name\|Zoë's "team"\|\d.*\|\d/, 'odd as they are');

$new->sql(q{BEGIN; INSERT INTO t VALUES (3); PREPARE TRANSACTION 'p'});
like($new->changes('two_phase'), qr/\+3$/, 'the two-phase slot decodes at the prepare');
$new->sql(q{COMMIT PREPARED 'p'});
is($new->sql('SELECT array_agg(id ORDER BY id) FROM t'), '{2,3}', 'control: with no fence, a row is written in the gap');
is($new->changes('plain'), $old->major < 17 ? '+3' : '+2 +3',
	$old->major < 17 ? 'and the slot loses it' : 'but from 17 on core has made the slot by then');

$new->sql(q{CREATE FUNCTION restore_request(text) RETURNS void LANGUAGE C
	AS '$libdir/logical_toggle', 'logical_toggle_restore_request'});
like($new->error(q{SELECT restore_request('61:62:0:0')}), qr/only be restored in binary-upgrade mode/,
	'an ordinary server stores no request behind the back of its transitions');

done_testing();
