# Random transactions and DDL from several sessions, drawn with rand().
#
# One statement runs at a time.  One that would wait for a lock fails instead,
# since the holder cannot move, so the same seed gives the same history.
package InterleavedWorkload;

use strict;
use warnings FATAL => 'all';

use Carp;
use List::Util qw(any pairmap);
use RandomWorkload;
use WireClient;

my $MOVES = 130;
my @PLAIN = qw(t1 t2 t3 t4);
my @TABLES = (@PLAIN, @PLAIN, qw(parted parted part1));
my @WRITTEN = (@TABLES, qw(lasting lasting));
my $COLUMNS = 'id int NOT NULL, n int, note text, mood mood, big text';
my $LOCK_TIMEOUT = '55P03';

# Statements often fail as they meet the others' work.  But bad syntax, a wrong
# transaction state, a lack of resources and an internal error are faults of the
# test or of the server.
my $FAULT = qr/^(?:42601|42883|08|25|3B|53|57|58|XX)/;

sub pick { return RandomWorkload::pick(@_); }
sub between { return $_[0] + int rand($_[1] - $_[0] + 1); }

# Create a database to run workloads in.  "elsewhere" must be among them.  The
# table "lasting" is always published, and no workload alters it.
sub create_database
{
	my ($node, $name) = @_;

	$node->sql("CREATE DATABASE $name");
	$node->safe_psql(
		$name, qq{
		CREATE TYPE mood AS ENUM ('sad', 'glad');
		CREATE TABLE lasting ($COLUMNS, PRIMARY KEY (id));
		ALTER TABLE lasting ALTER big SET STORAGE EXTERNAL;
		CREATE PUBLICATION lasting FOR TABLE lasting;
		SELECT pg_replication_origin_create('from_$name');
	});
	return;
}

sub schema
{
	my ($self) = @_;
	my $sql = "CREATE SCHEMA here; CREATE SCHEMA there;
		CREATE TABLE parted ($COLUMNS, PRIMARY KEY (id)) PARTITION BY HASH (id);";

	$sql .= "CREATE TABLE part$_ PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER $_);"
	  for 0, 1;
	$sql .= "CREATE TABLE $_ ($COLUMNS, PRIMARY KEY (id)) WITH (fillfactor = 50);
		ALTER TABLE $_ ALTER big SET STORAGE EXTERNAL;"
	  for @PLAIN, qw(keyed listed);
	$sql .= "INSERT INTO $_ SELECT g, 0, repeat('wide', 60) FROM generate_series(1, 60) g;"
	  for @PLAIN, qw(parted keyed listed);
	return $sql . "
		CREATE UNIQUE INDEX t1_key ON t1 (id);
		ALTER TABLE t4 REPLICA IDENTITY FULL;
		CREATE PUBLICATION changes FOR TABLE t1, t2, listed, @{[ pick(qw(t3 t4 parted parted)) ]}
			WITH (publish_via_partition_root = @{[ pick(qw(on off)) ]});
		CREATE PUBLICATION inserts
			FOR @{[ $self->{all_tables} ? 'ALL TABLES' : 'TABLE keyed, TABLES IN SCHEMA there' ]}
			WITH (publish = 'insert, truncate');";
}

# Takes "node", "database", and "all_tables" to publish every table's inserts.
sub new
{
	my ($class, %params) = @_;
	my $self = bless { %params, next_id => 100, prepared => [] }, $class;

	$self->{schema} = $self->schema;
	return $self;
}

# ---- Running statements

sub connect_to
{
	my ($self, $database) = @_;

	return WireClient->new(
		$self->{node},
		database => $database,
		search_path => 'here, there, public',
		lock_timeout => '1ms',

		# Twins must come to their rows in the same order, wherever those lie.
		enable_seqscan => 'off',
		enable_bitmapscan => 'off');
}

sub client
{
	my ($self, $name) = @_;

	return $self->{clients}{$name} //=
	  $self->connect_to($name eq 'elsewhere' ? $name : $self->{database});
}

sub lsn { return $_[0]->client('main')->sql(q{SELECT pg_current_wal_insert_lsn() - '0/0'}); }

# Run a statement, and note it with its error and the WAL that it wrote.
sub execute
{
	my ($self, $name, $sql, $data) = @_;
	my ($error) = $self->client($name)->attempt($sql, $data);
	my $step = {
		session => $name,
		sql => $sql,
		data => $data,
		error => $error,
		from => $self->{lsn},
		to => $self->lsn
	};

	croak "$error, in: $sql" if $error =~ $FAULT;
	$self->{lsn} = $step->{to};
	push @{ $self->{steps} }, $step;
	return $step;
}

# Likewise, but roll back after an error.  Returns true if there was none.
sub run
{
	my ($self, $name, $sql, $data) = @_;
	my $step = $self->execute($name, $sql, $data);

	return 1 unless $step->{error};

	$self->roll_back($name) if $self->depth($name);
	return 0;
}

sub depth { return $_[0]->{levels}{ $_[1] } // 0; }

# Begin a transaction, or a savepoint if one is open.
sub begin
{
	my ($self, $name) = @_;

	$self->execute($name, $self->depth($name) ? 'SAVEPOINT s' : 'BEGIN');
	$self->{levels}{$name}++;
	return;
}

# Roll back the innermost level.
sub roll_back
{
	my ($self, $name) = @_;

	delete $self->{levels}{$name} unless --$self->{levels}{$name};
	$self->execute($name, $self->depth($name) ? 'ROLLBACK TO s; RELEASE s' : 'ROLLBACK');
	return;
}

sub release
{
	my ($self, $name) = @_;

	$self->{levels}{$name}--;
	$self->execute($name, 'RELEASE s');
	return;
}

sub commit
{
	my ($self, $name) = @_;

	$self->execute($name, 'COMMIT') if delete $self->{levels}{$name};
	return;
}

sub prepare
{
	my ($self, $name) = @_;

	delete $self->{levels}{$name} or return;

	my $gid = 'g' . @{ $self->{steps} };

	push @{ $self->{prepared} }, $gid
	  unless $self->execute($name, "PREPARE TRANSACTION '$gid'")->{error};
	return;
}

# End the oldest prepared transaction.
sub resolve
{
	my ($self, $verb) = @_;
	my $gid = shift @{ $self->{prepared} } or return;

	$verb //= pick(qw(COMMIT COMMIT ROLLBACK));
	$self->execute('main', "$verb PREPARED '$gid'");
	return;
}

# ---- Random statements

sub new_ids
{
	my ($self, $table, $count) = @_;
	my $first = $self->{next_id};

	$self->{next_id} += $count;
	push @{ $self->{inserted}{$table} }, $first;
	return ($first, $first + $count - 1);
}

# A range of IDs that probably has rows.
sub old_ids
{
	my ($self, $table, $count) = @_;
	my $first = pick(between(1, 60), @{ $self->{inserted}{$table} // [] });

	return ($first, $first + $count - 1);
}

sub toasted { return "repeat(md5(id::text), @{[ pick(70, 200, 700) ]})"; }

sub insert
{
	my ($self, $table, $count, $big) = @_;
	my $note = pick('NULL', q{'short'}, q{repeat('wide', id % 40)}, RandomWorkload::any_text());

	return sprintf "INSERT INTO $table (id, n, note, mood, big)
		SELECT id, id %% 7, %s, 'glad', %s FROM generate_series(%d, %d) id",
	  $note, $big // 'NULL', $self->new_ids($table, $count);
}

sub where
{
	my ($self, $table, $count) = @_;

	return sprintf 'WHERE id BETWEEN %d AND %d', $self->old_ids($table, $count);
}

sub copy
{
	my ($self, $table, $count) = @_;
	my ($first, $final) = $self->new_ids($table, $count);
	my $toasted = pick(0, between($first, $final));

	return ("COPY $table (id, n, big) FROM STDIN",
		join '', map { "$_\t1\t" . ($_ == $toasted ? 'toast' x 900 : '\N') . "\n" } $first .. $final);
}

sub upsert
{
	my ($self, $table, $count) = @_;

	return sprintf "INSERT INTO $table (id, n, big) SELECT id, 1, %s
		FROM (SELECT generate_series(%d, %d) UNION SELECT generate_series(%d, %d)) ids (id)
		ON CONFLICT %s",
	  pick('NULL', 'NULL', toasted()), $self->old_ids($table, $count), $self->new_ids($table, 2),
	  pick('DO NOTHING', "(id) DO UPDATE SET n = $table.n + 1");
}

sub message
{
	return sprintf q{SELECT pg_logical_emit_message(%s, '%s', repeat('m', %d))},
	  pick(qw(true true false)), pick('', 'prefix', 'logical_toggle'), pick(0, 5, 5, 40_000);
}

# A statement that writes a few rows.
sub small_write
{
	my ($self, $table) = @_;
	my $count = between(1, 5);
	my $where = $self->where($table, $count);

	return pick(
		(sub { $self->insert($table, $count) }) x 2,
		sub { $self->insert($table, $count, pick(toasted(), q{repeat('z', 9000)})) },
		sub { $self->copy($table, $count) },
		(sub { $self->upsert($table, $count) }) x 2,
		(sub { "UPDATE $table SET n = n + 1 $where" }) x 3,
		sub { "UPDATE $table SET big = @{[ pick('NULL', toasted()) ]} $where" },
		sub { "UPDATE $table SET id = -id $where" },
		(sub { "DELETE FROM $table $where" }) x 2,
		sub { "SELECT FROM $table $where FOR " . pick('UPDATE', 'KEY SHARE') },
		\&message)->();
}

# A statement that writes a run of plain rows.
sub long_write
{
	my ($self, $table) = @_;
	my $count = pick(between(250, 262), between(300, 700));
	my $where = $self->where($table, $count);

	return pick(
		(sub { $self->insert($table, $count) }) x 3,
		sub { $self->insert($table, $count, "CASE id % 290 WHEN 0 THEN @{[ toasted() ]} END") },
		sub { $self->copy($table, $count) },
		sub { "UPDATE $table SET n = n + 1 $where" },
		sub { "UPDATE $table SET n = n + 1 $where" },
		sub { "DELETE FROM $table $where" })->();
}

sub identity_ddl
{
	my $table = pick(@PLAIN, qw(parted));

	return pick(
		("ALTER TABLE $table DROP CONSTRAINT ${table}_pkey") x 2,
		("ALTER TABLE $table DROP CONSTRAINT IF EXISTS ${table}_pkey, ADD PRIMARY KEY (id)") x 3,
		(map { "ALTER TABLE $table REPLICA IDENTITY $_" } qw(FULL FULL NOTHING DEFAULT DEFAULT)),
		"CREATE UNIQUE INDEX IF NOT EXISTS ${table}_key ON $table (id);
			ALTER TABLE $table REPLICA IDENTITY USING INDEX ${table}_key",
		"DROP INDEX IF EXISTS ${table}_key");
}

sub table_ddl
{
	my $table = pick(@PLAIN);

	return pick(
		"ALTER TABLE $table ADD extra int DEFAULT 7",
		"ALTER TABLE $table DROP IF EXISTS extra",
		"ALTER TABLE $table ALTER n TYPE " . pick(qw(bigint numeric)),
		"ALTER TABLE $table SET " . pick('SCHEMA there', 'SCHEMA here'),
		"ALTER TABLE $table SET " . pick(qw(UNLOGGED LOGGED LOGGED)),
		"CLUSTER $table USING ${table}_pkey",
		"ANALYZE $table",
		'TRUNCATE ' . pick(@TABLES),
		"TRUNCATE $table, parted RESTART IDENTITY",
		"DROP TABLE IF EXISTS copied; CREATE TABLE there.copied AS TABLE $table LIMIT 20",
		'ALTER TABLE parted DETACH PARTITION part1;
			INSERT INTO part1 (id) VALUES (0); DELETE FROM part1 WHERE id = 0;
			ALTER TABLE parted ATTACH PARTITION part1 FOR VALUES WITH (MODULUS 2, REMAINDER 1)');
}

sub publication_ddl
{
	my $table = pick(@TABLES);

	return 'ALTER PUBLICATION '
	  . pick(
		("changes ADD TABLE $table") x 3,
		("changes DROP TABLE $table") x 2,
		"changes ADD TABLE $table WHERE (id % 3 <> 0)",
		"changes SET TABLE t1, listed, t2 (id, n, big), parted",
		"changes SET (publish_via_partition_root = @{[ pick(qw(on off)) ]})",
		"changes SET (publish = 'insert, update, @{[ pick('delete', 'delete, truncate') ]}')",
		"inserts @{[ pick(qw(ADD DROP)) ]} TABLE $table");
}

# A statement that cannot run in a transaction block.
sub maintenance
{
	my $table = pick(@PLAIN);

	return pick(
		"VACUUM $table",
		"VACUUM FULL $table",
		"REINDEX TABLE CONCURRENTLY $table",
		"CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS ${table}_key ON $table (id)",
		'CHECKPOINT', 'CHECKPOINT', 'SELECT pg_switch_wal()');
}

# ---- Moves, each of which takes the name of a session

# Mostly in a savepoint, so that an error does not end a long transaction.
sub try_to
{
	my ($self, $name, @statement) = @_;

	return $self->run($name, @statement) if !$self->depth($name) || rand() < 0.4;

	$self->begin($name);
	$self->release($name) if $self->run($name, @statement) && rand() < 0.8;
	return;
}

# Runs of rows, with something else right behind each.
sub write_runs
{
	my ($self, $name) = @_;
	my $table = pick(@WRITTEN);

	$self->begin($name) if rand() < 0.7;
	for (1 .. between(1, 2))
	{
		$self->run($name, $self->long_write($table)) or return;
		pick(
			sub { $self->begin($name) },
			sub { $self->roll_back($name) if $self->depth($name) > 1 },
			sub { $self->run($name, message()) },
			sub { $self->try_to($name, table_ddl()) },
			sub { $self->try_to($name, $self->small_write($table)) },
			sub { $self->run('main', $self->small_write(pick(@WRITTEN))) })->();
		$self->run($name, $self->insert($table, between(1, 40)));
	}
	return;
}

sub change_and_write
{
	my ($self, $name) = @_;
	my $ddl = pick(\&identity_ddl, \&identity_ddl, \&table_ddl, \&table_ddl, \&publication_ddl)->();
	my ($table) = $ddl =~ /\b(t\d|parted)\b/;
	my $undoes = $self->depth($name) && rand() < 0.4;

	$self->begin($name) if $undoes;
	$self->run($name, $ddl) or return;
	$self->run($name, $self->small_write($table // 't1')) or return;
	$self->roll_back($name) if $undoes;
	return;
}

# Each row must be described by the DDL just before it.
sub alter_between_writes
{
	my ($self) = @_;
	my $table = pick(@PLAIN);

	$self->run('main', join ';',
		map { ("ALTER TABLE $table $_", $self->insert($table, between(1, 2))) }
		  'ADD passing int DEFAULT 1', 'RENAME passing TO passed', 'DROP passed');
	return;
}

sub use_temporary_table
{
	my ($self) = @_;

	$self->try_to('a',
		"CREATE TEMP TABLE IF NOT EXISTS scratch ($COLUMNS);" . $self->insert('scratch', 3) . ';'
		  . pick('TRUNCATE scratch', 'DROP TABLE scratch', 'ANALYZE scratch'));
	return;
}

sub switch_origin
{
	my ($self) = @_;

	return if $self->depth('c');
	$self->run('c',
		($self->{has_origin} = !$self->{has_origin})
		? "SELECT pg_replication_origin_session_setup('from_$self->{database}'),
			pg_replication_origin_xact_setup('1/1', '2020-01-01')"
		: 'SELECT pg_replication_origin_session_reset()');
	return;
}

sub write_elsewhere
{
	my ($self) = @_;
	my $name = 'elsewhere';

	$self->begin($name) unless $self->depth($name);
	$self->run($name,
		pick($self->insert('lasting', pick(3, 300)), 'TRUNCATE lasting', message()));
	$self->commit($name) if rand() < 0.6;
	return;
}

# Two histories after which a reader's catalogs are not the writer's.  Chance
# alone seldom makes them, so they have tables and a session of their own.

# A streamed savepoint is rolled back, across another session's DDL.
sub roll_back_across_ddl
{
	my ($self) = @_;
	my ($before, $ddl, $write) = @{
		pick(
			[
				'ALTER TABLE keyed ADD PRIMARY KEY (id)',
				'ALTER TABLE keyed DROP CONSTRAINT keyed_pkey',
				'DELETE FROM keyed ' . $self->where('keyed', 2)
			],
			[
				'ALTER PUBLICATION changes ADD TABLE listed',
				'ALTER PUBLICATION changes DROP TABLE listed',
				'UPDATE listed SET n = n + 1 ' . $self->where('listed', 5)
			])
	};

	$self->run('main', $before);
	$self->begin('d');
	$self->run('d', $self->insert('lasting', 1));
	$self->begin('d');
	$self->run('d', $self->insert(pick('lasting', @PLAIN), 1)) or $self->begin('d');
	$self->run('main', $ddl);
	$self->run('d', $self->insert('lasting', 600));
	$self->roll_back('d');
	$self->run('d', $write);
	$self->commit('d');
	return;
}

# A prepared transaction that has DDL in a savepoint is rolled back.
sub roll_back_prepared_ddl
{
	my ($self) = @_;

	$self->resolve while @{ $self->{prepared} };
	$self->run('main', 'ALTER TABLE keyed ADD PRIMARY KEY (id)');
	$self->begin('d') for 1 .. 2;
	$self->run('d', 'ALTER TABLE keyed DROP CONSTRAINT keyed_pkey');
	$self->run('d', 'DELETE FROM keyed ' . $self->where('keyed', 2));
	$self->prepare('d');
	$self->resolve('ROLLBACK');
	$self->run('main', $self->insert('keyed', 1));
	return;
}

# Enough to be streamed before it is prepared
sub prepare_many_rows
{
	my ($self) = @_;

	$self->begin('d');
	$self->run('d', $self->insert('lasting', 600));
	$self->prepare('d');
	return;
}

my @MOVES = pairmap { ($b) x $a } (
	50 => sub { $_[0]->try_to($_[1], $_[0]->small_write(pick(@WRITTEN))) },
	8 => \&write_runs,
	22 => \&change_and_write,
	3 => \&alter_between_writes,
	8 => sub { $_[0]->run('main', pick(\&identity_ddl, \&publication_ddl)->()) },
	5 => sub { $_[0]->run('main', maintenance()) },
	24 => \&begin,
	6 => sub { $_[0]->roll_back($_[1]) if $_[0]->depth($_[1]) },
	3 => sub { $_[0]->release($_[1]) if $_[0]->depth($_[1]) > 1 },
	24 => \&commit,
	8 => \&prepare,
	14 => sub { $_[0]->resolve },
	3 => \&use_temporary_table,
	4 => \&switch_origin,
	4 => \&write_elsewhere,
	1 => \&roll_back_across_ddl,
	1 => \&roll_back_prepared_ddl);

# ---- A whole history

# Create the tables.  Slots made after this get all of the history.
sub set_up
{
	my ($self) = @_;

	$self->client('main')->sql($self->{schema});

	# A new temporary schema empties pgoutput's cache, and only one twin might need one.
	$self->client('a')->sql('CREATE TEMP TABLE scratch (); DROP TABLE scratch');
	$self->{lsn} = $self->lsn;
	return $self;
}

sub play
{
	my ($self) = @_;
	my @moves = map { pick(@MOVES) } 1 .. $MOVES;

	splice @moves, rand @moves, 0, $_ for \&roll_back_across_ddl, \&prepare_many_rows;
	$_->($self, pick(qw(a b c))) for @moves;
	$self->commit($_) for sort keys %{ $self->{levels} };
	$self->resolve while @{ $self->{prepared} };
	return $self->tear_down;
}

# A workload that can repeat this one's history, once it is set up.
sub twin
{
	my ($self) = @_;

	return bless { %$self{qw(node database schema)} }, ref $self;
}

# A publisher that timed out is made to fail, as it may have met a writer that
# spared rows, and this time there is none.
sub repeat
{
	my ($self, $original) = @_;

	for my $step (@{ $original->{steps} })
	{
		my $at_gate = $step->{error} =~ /^$LOCK_TIMEOUT/ && $step->{sql} =~ /PUBLICATION|SET SCHEMA/;
		my $sql = $at_gate ? 'SELECT 1 / 0' : $step->{sql};
		my $error = $self->execute($step->{session}, $sql, $step->{data})->{error};

		croak "first '$step->{error}' and then '$error', in: $sql" if $error xor $step->{error};
	}
	return $self->tear_down;
}

# The first transaction past the end shows a walsender's client that it has all.
sub tear_down
{
	my ($self) = @_;
	my $main = delete $self->{clients}{main};

	$self->{clients}{elsewhere}->sql('TRUNCATE lasting') if $self->{clients}{elsewhere};
	$_->disconnect for values %{ delete $self->{clients} };
	$main->sql('INSERT INTO lasting (id) VALUES (0)');
	$main->sql('DROP PUBLICATION changes, inserts; DROP SCHEMA here, there CASCADE; TRUNCATE lasting');
	$main->disconnect;
	return $self;
}

# The LSN after this fraction of the steps, as a number.
sub lsn_at { return $_[0]->{steps}[ $_[1] * $#{ $_[0]->{steps} } ]{to}; }

sub was_rolled_back
{
	my ($self, $gid) = @_;

	return any { $_->{sql} eq "ROLLBACK PREPARED '$gid'" } @{ $self->{steps} };
}

# The history as text, for whoever looks into a failure.
sub script
{
	return join '', map {
		sprintf "%X/%X %s: %s%s\n", $_->{from} >> 32, $_->{from} & 0xFFFF_FFFF, $_->{session},
		  $_->{sql} =~ s/\s+/ /gr, $_->{error} && " -- $_->{error}"
	} @{ $_[0]->{steps} };
}

1;
