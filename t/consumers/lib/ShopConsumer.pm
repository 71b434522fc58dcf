# A program that follows the tables of Shop.pm, and prints JSON line by line.
#
# A subclass has two methods.  "command" is the program, which stops at the end
# of its input.  "changes" is a query that turns lines (n, line) into changes
# (position, table, id, row), in which the row is null for a delete.
package ShopConsumer;

use strict;
use warnings FATAL => 'all';

use Carp;
use IPC::Run;
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;
use ToggleNode;

sub new
{
	my ($class, $name) = @_;
	my $self = bless {
		output => "$PostgreSQL::Test::Utils::tmp_check/$name.json",
		log => "$PostgreSQL::Test::Utils::log_path/$name.log"
	}, $class;

	append_to_file($_, '') for @$self{qw(output log)};
	return $self;
}

sub start
{
	my ($self, $node) = @_;

	# A program that was killed may have left half a line.
	truncate $self->{output}, rindex(slurp_file($self->{output}), "\n") + 1
	  or croak "truncate: $!";
	$self->{node} = $node;

	# A server that starts later would inherit a pipe of IPC::Run's, and hold it open.
	pipe my $reader, $self->{input} or croak "pipe: $!";
	$self->{run} = IPC::Run::start([ $self->command ],
		'<', $reader, '>>', $self->{output}, '2>>', $self->{log});
	return $self;
}

sub is_running { return $_[0]->{run}->pumpable; }

# Returns true if the program ended with status 0.
sub wait_for_exit
{
	my ($self) = @_;

	ToggleNode::poll(sub { !$self->is_running })
	  or croak "the consumer did not exit; see $self->{log}";
	return (delete $self->{run})->finish;
}

sub stop
{
	my ($self) = @_;

	delete $self->{input};
	return $self->wait_for_exit;
}

sub crash
{
	my ($self) = @_;

	$self->{run}->signal('KILL');
	$self->stop;
	return;
}

# Another server has taken over the address that the program connects to.
sub moved_to { return $_[0]->{node} = $_[1]; }

sub messages { return slurp_file($_[0]->{log}); }

# Wait until the program has printed all that has been committed so far.
sub catch_up
{
	my ($self) = @_;
	my $from = -s $self->{output};
	my $mark = $self->{node}->sql(
		"INSERT INTO orders (note) VALUES ('mark ' || gen_random_uuid()) RETURNING note");
	my $arrived = sub { slurp_file($self->{output}, $from) =~ /$mark.*\n/ };

	ToggleNode::poll(sub { $arrived->() || !$self->is_running });
	$arrived->() or croak "the consumer did not catch up; see $self->{log}";
	return;
}

# Run a query in which "lines" and "changes" are what the program has printed.
sub query
{
	my ($self, $query) = @_;

	return $self->{node}->sql(
		qq{
		WITH lines AS MATERIALIZED (
			SELECT n, line::jsonb
			FROM string_to_table(pg_read_file('$self->{output}'), E'\\n')
				WITH ORDINALITY l (line, n)
			WHERE line <> ''),
		changes (position, "table", id, "row") AS (@{[ $self->changes ]})
		$query});
}

# A test that the changes add up to the tables, and skip no version of a row.
# They may repeat, as after a reconnection.  The writers must have been stopped.
sub equals_tables
{
	my ($self, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$self->catch_up;
	return is(
		$self->query(
			q{
		, copy AS (
			SELECT DISTINCT ON ("table", id) "table", id, "row"
			FROM changes ORDER BY "table", id, position DESC),
		original ("table", id, "row") AS (
			SELECT 'orders', id, to_jsonb(orders) FROM orders
			UNION ALL SELECT 'stock', id, to_jsonb(stock) FROM stock)
		SELECT format('%s %s is %s, not %s', "table", id,
			left(copy."row"::text, 80), left(original."row"::text, 80))
		FROM copy FULL JOIN original USING ("table", id)
		WHERE copy."row" IS DISTINCT FROM original."row"
		UNION ALL
		SELECT format('stock %s skips a version', id)
		FROM changes, CAST("row"->'version' AS int) version
		WHERE "table" = 'stock'
		GROUP BY id HAVING count(DISTINCT version) <= max(version) - min(version)
		LIMIT 10}),
		'', $name);
}

sub DESTROY
{
	my ($self) = @_;

	local ($?, $@) = (0, '');
	$self->{run}->kill_kill(grace => 1) if $self->{run};
	return;
}

1;
