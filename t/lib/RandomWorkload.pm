# Makes a random SQL script of tables, values, DDL and transactions.  Call
# seed() first; TEST_SEED in the environment picks another script.
package RandomWorkload;

use strict;
use warnings FATAL => 'all';

use Storable 'dclone';
use Test::More;
use ToggleNode;

sub seed
{
	my $seed = $ENV{TEST_SEED} // 1;

	note "TEST_SEED=$seed";
	srand $seed;
	return;
}

sub pick
{
	my @choices = @_;

	return $choices[ rand @choices ];
}

sub literal
{
	my ($text) = @_;

	return "'" . $text =~ s/'/''/gr . "'";
}

# Puts every character that either format escapes at every offset in a word.
sub random_text
{
	my @special = (
		"'", '"', '\\', "\n", "\t", "\b", "\f", "\r", "\x01", "\x1f", "\x7f",
		' ', '!', '#', '[', ']', '/', "\xc3\xa9", "\xf0\x9f\x90\x98");

	return join '', map { 'x' x rand(12) . pick(@special) } 1 .. rand 6;
}

sub any_text { return literal(random_text()); }

# Long enough to be compressed in line, or to be stored out of line.
sub long_text
{
	return pick(
		'repeat(' . literal(random_text() . 'long') . ', 700)',
		"(SELECT string_agg(md5(g::text), '''') FROM generate_series(1, 150) g)");
}

# jsonb stores an offset for every 32nd child, so some containers have more.
sub random_json
{
	my ($depth) = @_;

	return pick('null', 'true', 'false', '-1.50', '1e30', '""', '"odd"', q{"it's \\"\\n"})
	  if $depth == 0 || rand() < 0.2;

	my @children = map { random_json($depth - 1) } 1 .. pick(0, 1, 2, 17, 33);

	return '[' . join(',', @children) . ']' if rand() < 0.5;
	return '{' . join(',', map { qq{"$_":$children[$_]} } 0 .. $#children) . '}';
}

sub one_of
{
	my @values = @_;

	return sub { literal(pick(@values)) };
}

my @floats = qw(0 -0 1.5 0.1 1e30 -1.2345678e-20 NaN Infinity -Infinity);
my @times = (
	'2024-02-29 23:59:59.999999', '2000-01-01 00:00:00',
	'1999-12-31 23:59:59.5', '2021-11-07 05:30:00.00012',
	'1850-06-01 12:00:01', '0001-01-01 00:00:00',
	'0044-03-15 10:00:00 BC', '12345-01-02 03:04:05',
	'infinity', '-infinity');
my %values_of = (
	'smallint' => one_of(0, -1, 32767, -32768),
	'integer' => one_of(0, 9, 10, -100, 2147483647, -2147483648),
	'bigint' => one_of(qw(0 9223372036854775807 -9223372036854775808)),
	'oid' => one_of(0, 4294967295),
	'real' => one_of(@floats),
	'double precision' => one_of(@floats, '0.30000000000000004', '1e308'),
	'numeric' => one_of(@floats, '123456789012345678901234567890.000100'),
	'numeric(9,2)' => one_of(0, '-12345.678', 'NaN'),
	'money' => one_of(0, '-1234.5'),
	'boolean' => one_of('t', 'f'),
	'bit(3)' => one_of('000', '101'),
	'varbit' => one_of('', '1100110011'),
	'text' => sub { rand() < 0.3 ? long_text() : any_text() },
	'varchar(90)' => \&any_text,
	'char(80)' => \&any_text,
	'name' => \&any_text,
	'"char"' => one_of('a', "'", '"', '\\377'),
	'bytea' => sub {
		pick("'\\x00275cff'", "''", 'textsend(' . long_text() . ')');
	},
	'uuid' => sub { 'md5(' . any_text() . ')' },
	'date' => one_of(@times),
	'timestamp' => one_of(@times),
	'timestamptz' => one_of(@times),
	'timestamptz(2)' => one_of(@times),
	'time' => one_of('00:00', '24:00', '12:34:56.789'),
	'timetz' => one_of('12:34:56+05:45'),
	'interval' => one_of('0', '-1 year 2 days -03:04:05.6'),
	'json' => one_of('{"a" : [1, "it\'s\\n"]}', 'null'),
	'jsonb' => sub {
		pick(
			'jsonb_build_object(' . any_text() . ', ARRAY[1.50, NULL], 2, true)',
			'to_jsonb(' . long_text() . ')', map { literal(random_json($_)) } 0 .. 2);
	},
	'inet' => one_of('192.0.2.1/24', '2001:db8::1'),
	'macaddr' => one_of('08:00:2b:01:02:03'),
	'point' => one_of('(0.1,1e-9)'),
	'tsvector' => one_of('a:1 fat:2'),
	'pg_lsn' => one_of('16/B374D848'),
	'regclass' => one_of('pg_class'),
	'tstzrange' => one_of('empty', '[2020-01-01,2021-06-01)'),
	'int4multirange' => one_of('{[1,3),[5,9)}'),
	'integer[]' => one_of('{}', '{{1,2},{NULL,4}}', '[0:0]={7}'),
	'bytea[]' => one_of('{"\\\\x00ff"}'),
	'text[]' => sub { 'ARRAY[' . any_text() . ', NULL]' },

	# Our own types, which DDL renames and moves
	'<mood>' => sub { '(enum_range(NULL::<mood>))[' . pick(1, 2) . ']' },
	'<mood>[]' => sub { 'enum_range(NULL::<mood>)' },
	'<pair>' => sub { "jsonb_populate_record(NULL::<pair>, '{\"n\": 0.1}')" },
	'<amount>' => one_of(1, 'NaN'),
	'<flag>' => one_of('t', 'f'),
	'<blob>' => one_of('\\x5c00'),);
my @types = sort keys %values_of;

# With "tame", leaves out what wal2json garbles beyond repair: names that need
# escaping in a type or default, binary messages, and the unchanged values of
# REPLICA IDENTITY FULL.  With "always_commit", rolls back only savepoints.
sub new
{
	my ($class, %params) = @_;

	return bless { %params, serial => 0, sql => [] }, $class;
}

sub emit
{
	my ($self, $sql) = @_;

	$sql =~ s/<(mood|pair|amount|flag|blob)>/$self->qualified($self->{db}{types}{$1})/ge;
	push @{ $self->{sql} }, "$sql;\n";
	return;
}

sub qualified
{
	my ($self, $object) = @_;

	return "$self->{db}{schemas}[$object->{schema}].$object->{name}";
}

sub new_name
{
	my ($self, $wild) = @_;
	my $n = ++$self->{serial};

	return "n$n" if $self->{tame} && !$wild;
	return pick("n$n", "n$n", qq{"N $n"}, qq{"q""\\'$n"}, qq{"\xc3\xa9.$n"});
}

sub new_column
{
	my ($self) = @_;

	return { name => $self->new_name('wild'), type => pick(@types) };
}

sub value_for
{
	my ($column) = @_;

	return 'NULL' if rand() < 0.1;
	return '(' . $values_of{ $column->{type} }->() . ")::$column->{type}";
}

sub create_table
{
	my ($self, @of_types) = @_;
	my $table = {
		name => $self->new_name,
		schema => pick(0, 1),
		key => $self->new_name,
		columns => [
			@of_types
			? map { { name => $self->new_name('wild'), type => $_ } } @of_types
			: map { $self->new_column } 0 .. rand 8
		]
	};
	my $name = $self->qualified($table);
	my $columns = join ', ',
	  map { "$_->{name} $_->{type}" } @{ $table->{columns} };

	$self->emit(
		"CREATE TABLE $name (id serial CONSTRAINT $table->{key} PRIMARY KEY, $columns)"
	);
	push @{ $self->{db}{tables} }, $table;
	return;
}

sub write_rows
{
	my ($self) = @_;
	my $table = pick(@{ $self->{db}{tables} });
	my $name = $self->qualified($table);
	my @columns = @{ $table->{columns} };
	my @changed =
	  $self->{tame} && $table->{full} ? @columns : pick(@columns);
	my $some_rows =
	  "id IN (SELECT id FROM $name ORDER BY id " . pick('ASC', 'DESC') . ' LIMIT 2)';
	my $values = join ', ', map { value_for($_) } @columns;
	my $assignments = join ', ', map { "$_->{name} = " . value_for($_) } @changed;

	$self->emit(
		pick(
			("INSERT INTO $name VALUES (DEFAULT, $values)") x 4,
			"INSERT INTO $name VALUES (DEFAULT, $values) ON CONFLICT DO NOTHING",
			"UPDATE $name SET $assignments WHERE $some_rows",
			"UPDATE $name SET id = DEFAULT, $assignments WHERE $some_rows",
			"DELETE FROM $name WHERE $some_rows"));
	return;
}

# Each of these is given a table, its qualified name, and one of its columns.
my @table_changes = (
	sub {
		my ($self, $table, $name) = @_;
		my $column = $self->new_column;
		my $default = $column->{type} =~ /^(integer|date|boolean)$/
		  ? 'DEFAULT ' . value_for($column) : '';

		push @{ $table->{columns} }, $column;
		"ALTER TABLE $name ADD $column->{name} $column->{type} $default";
	},
	sub {
		my ($self, $table, $name, $column) = @_;

		return "ANALYZE $name" if @{ $table->{columns} } == 1;
		@{ $table->{columns} } = grep { $_ != $column } @{ $table->{columns} };
		"ALTER TABLE $name DROP $column->{name}";
	},
	sub {
		my ($self, $table, $name, $column) = @_;
		my $old = $column->{name};

		$column->{name} = $self->new_name('wild');
		"ALTER TABLE $name RENAME $old TO $column->{name}";
	},
	sub {
		my ($self, $table, $name, $column) = @_;

		$column->{type} = 'text';
		"ALTER TABLE $name ALTER $column->{name} DROP DEFAULT, "
		  . "ALTER $column->{name} TYPE text USING ($column->{name})::text || ''";
	},
	sub {
		my ($self, $table, $name, $column) = @_;
		my $value = $self->{tame} ? "'x'" : any_text();

		"ALTER TABLE $name ALTER $column->{name} SET DEFAULT "
		  . "nullif($value, $value)::$column->{type}";
	},
	sub {
		my ($self, $table, $name) = @_;

		$table->{name} = $self->new_name;
		"ALTER TABLE $name RENAME TO $table->{name}";
	},
	sub {
		my ($self, $table, $name) = @_;

		$table->{schema} = 1 - $table->{schema};
		"ALTER TABLE $name SET SCHEMA $self->{db}{schemas}[$table->{schema}]";
	},
	sub {
		my ($self, $table, $name) = @_;
		my $identity = pick('FULL', 'FULL', 'DEFAULT', 'NOTHING',
			$table->{key} ? "USING INDEX $table->{key}" : ());

		$table->{full} = $identity eq 'FULL';
		"ALTER TABLE $name REPLICA IDENTITY $identity";
	},
	sub {
		my ($self, $table, $name) = @_;
		my $key = delete $table->{key};

		return "ALTER TABLE $name DROP CONSTRAINT $key" if $key;
		$table->{key} = $self->new_name;
		"ALTER TABLE $name ADD CONSTRAINT $table->{key} PRIMARY KEY (id)";
	},
	sub {
		my ($self, $table, $name) = @_;

		"TRUNCATE $name" . pick('', ', aside') . pick('', ' RESTART IDENTITY')
		  . pick('', ' CASCADE');
	},);

# None of these touches a table, yet each changes what is written for some.
sub change_names
{
	my ($self) = @_;
	my $db = $self->{db};
	my $type = $db->{types}{ pick(sort keys %{ $db->{types} }) };
	my $name = $self->qualified($type);
	my $new = $self->new_name;
	my $kind = int rand 5;

	if ($kind == 0)
	{
		$self->emit("ALTER TYPE $name RENAME TO $new");
		$type->{name} = $new;
	}
	elsif ($kind == 1)
	{
		$type->{schema} = 1 - $type->{schema};
		$self->emit("ALTER TYPE $name SET SCHEMA $db->{schemas}[$type->{schema}]");
	}
	elsif ($kind == 2)
	{
		$self->emit("ALTER SCHEMA $db->{schemas}[1] RENAME TO $new");
		$db->{schemas}[1] = $new;
	}
	elsif ($kind == 3)
	{
		my $label = literal($new);

		$self->emit("ALTER TYPE <mood> RENAME VALUE $db->{label} TO $label");
		$db->{label} = $label;
	}
	else
	{
		$self->emit("ALTER TYPE <pair> ADD ATTRIBUTE $new date");
	}
	return;
}

sub step
{
	my ($self) = @_;
	my $dice = rand 100;
	my $table = pick(@{ $self->{db}{tables} });

	return $self->write_rows if $dice < 70;
	return $self->change_names if $dice < 78;
	return $self->create_table if $dice < 79;
	return $self->emit(
		pick(@table_changes)->(
			$self, $table,
			$self->qualified($table),
			pick(@{ $table->{columns} }))) if $dice < 93;
	return $self->emit(
		'INSERT INTO aside SELECT generate_series(1, 500)') if $dice < 94;
	return $self->emit('SELECT pg_logical_emit_message('
		  . pick('true', 'false') . ', '
		  . pick("'a'", "'b'", any_text()) . ', '
		  . pick(any_text(), $self->{tame} ? () : "'\\x00ff'::bytea") . ')');
}

# Runs some steps between "begin" and one of "keep" and "undo".
sub block
{
	my ($self, $depth, $begin, $keep, $undo) = @_;
	my $before = dclone($self->{db});

	$self->emit($begin);
	for (0 .. rand 8)
	{
		if ($depth < 2 && rand() < 0.15)
		{
			$self->block($depth + 1, 'SAVEPOINT s', 'RELEASE s',
				'ROLLBACK TO s; RELEASE s');
		}
		else
		{
			$self->step;
		}
	}
	my $undone = rand() < 0.2 && ($depth > 0 || !$self->{always_commit});

	$self->emit($undone ? $undo : $keep);
	$self->{db} = $before if $undone;
	return;
}

sub transaction
{
	my ($self) = @_;
	my $dice = rand 100;
	my $gid = pick("'g'", "'it''s \\\\'", "'g_nodecode'");
	my $prepare =
	  "INSERT INTO aside VALUES (0); PREPARE TRANSACTION $gid; INSERT INTO meanwhile VALUES (1)";

	return $self->step if $dice < 40;
	return $self->block(0, 'BEGIN', 'COMMIT', 'ROLLBACK') if $dice < 80;
	return $self->block(
		0, 'BEGIN',
		"$prepare; COMMIT PREPARED $gid",
		"$prepare; ROLLBACK PREPARED $gid") if $dice < 95;

	$self->emit("SELECT pg_replication_origin_session_setup('elsewhere')");
	$self->write_rows;
	return $self->emit('SELECT pg_replication_origin_session_reset()');
}

sub script
{
	my ($self, $transactions) = @_;

	$self->{db} = {
		schemas => [ 'public', 'other' ],
		label => "'sad'",
		types => {
			map { $_ => { name => $_, schema => 0 } }
			  qw(mood pair amount flag blob)
		}
	};
	$self->emit(
		q{
		SET client_min_messages = error;
		SELECT pg_replication_origin_create('elsewhere');
		CREATE SCHEMA other;
		CREATE TYPE <mood> AS ENUM ('sad', 'it''s "ok"');
		CREATE TYPE <pair> AS (n float8, t text);
		CREATE DOMAIN <amount> AS numeric(7,1);
		CREATE DOMAIN <flag> AS boolean;
		CREATE DOMAIN <blob> AS bytea;
		CREATE TABLE aside (n integer);
		CREATE TABLE meanwhile (n integer)});
	$self->create_table(@types);
	$self->create_table(grep { /^</ } @types);
	$self->create_table(qw(text bytea jsonb integer));
	$self->create_table for 1 .. 3;
	$self->transaction for 1 .. $transactions;

	# A commit flushes the messages that are not transactional.
	$self->emit('INSERT INTO meanwhile VALUES (2)');
	return join '', @{ $self->{sql} };
}

# Returns SQL that sets up a reader's session.
sub reader_settings
{
	my %choices = (
		DateStyle => [ 'ISO', 'German', 'SQL, DMY', 'Postgres' ],
		IntervalStyle => [qw(postgres sql_standard iso_8601 postgres_verbose)],
		extra_float_digits => [ -3, 0, 1, 3 ],
		bytea_output => [qw(hex escape)],
		quote_all_identifiers => [qw(off on)],
		standard_conforming_strings => [ 'on', ToggleNode::core_switches() ? 'on' : 'off' ]);

	return join '',
	  map { "SET $_ = '" . pick(@{ $choices{$_} }) . "';" } sort keys %choices;
}

# The same for the settings that both formats follow.
sub reader_locale
{
	return
		'SET TimeZone = '
	  . pick("'UTC'", "'America/New_York'", "'Asia/Kathmandu'")
	  . '; SET search_path = '
	  . pick('public', "''", 'other, public') . ';';
}

# Returns some of the named options, each with a random Boolean.
sub switches
{
	my @names = @_;

	return map { rand() < 0.7 ? ($_, pick(qw(1 on true yes 0 off))) : () } @names;
}

1;
