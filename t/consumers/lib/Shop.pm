# Two tables, and clients that keep writing to them.
#
# No change hides behind a later one: orders are seldom deleted, and each
# update of the stock counts up its row's version.  An order whose note starts
# with "mark" is never deleted, so a test can wait for it to arrive.
package Shop;

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils qw(append_to_file);

# The batch is long enough to spill, and has a value that is stored out of line.
# Unlike a refund, it always deletes a row.
my %scripts = (
	'sale@80' => q{
		\set item random(1, 100)
		BEGIN;
		INSERT INTO orders (note) VALUES ('a "sale" of ' || :item);
		UPDATE stock SET version = version + 1 WHERE id = :item;
		COMMIT;},
	'refund@10' => q{
		DELETE FROM orders WHERE id = (SELECT max(id) - 20 FROM orders) AND note !~ '^mark';},
	'mistake@8' => q{
		BEGIN;
		INSERT INTO orders (note) VALUES ('rolled back');
		ROLLBACK;},
	'batch@2' => q{
		BEGIN;
		INSERT INTO orders (note) SELECT repeat(n::text, 40) FROM generate_series(1, 400) n;
		DELETE FROM orders WHERE id = (SELECT lastval());
		SAVEPOINT s;
		INSERT INTO orders (note) SELECT 'rolled back' FROM generate_series(1, 300);
		ROLLBACK TO s;
		INSERT INTO orders (note) SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n;
		COMMIT;});

# Settings for a server that has a shop
our $conf = q{
logical_decoding_work_mem = 64kB
log_statement = none
};

sub create
{
	my ($node) = @_;

	$node->sql(
		q{
		CREATE TABLE orders (id serial PRIMARY KEY, note text);
		CREATE TABLE stock (id int PRIMARY KEY, version int NOT NULL);
		INSERT INTO stock SELECT generate_series(1, 100), 0});
	return;
}

# Start writers, which run until they are stopped or lose their server.
sub start_writers
{
	my ($class, $node) = @_;
	my $folder = PostgreSQL::Test::Utils::tempdir();

	append_to_file("$folder/" . s/@.*//r, $scripts{$_}) for keys %scripts;

	my $writers = IPC::Run::start(
		[
			qw(env PGAPPNAME=pgbench pgbench --no-vacuum --client=3),
			qw(--rate=60 --latency-limit=200 --time=3600),
			'--random-seed=' . ($ENV{TEST_SEED} // 1),
			(map { "--file=$folder/$_" } sort keys %scripts),
			$node->connstr('postgres')
		],
		'<', '/dev/null', '>>', $node->basedir . '/writers.log', '2>&1');
	my $self = bless { node => $node, writers => $writers }, $class;

	$self->wait_for_writes;
	return $self;
}

# Wait until the writers have committed some sales and a batch.
sub wait_for_writes
{
	my ($self) = @_;
	my $node = $self->{node};
	my $sales = 'SELECT sum(version) FROM stock';
	my $batch = 'SELECT coalesce(max(id), 0) FROM orders WHERE octet_length(note) > 5000';
	my ($sold, $last) = split /\n/, $node->sql("$sales; $batch");

	$node->wait_until("SELECT ($sales) > $sold + 10 AND ($batch) > $last");
	return;
}

# A session can still commit after its client has gone.
sub stop
{
	my ($self) = @_;

	(delete $self->{writers})->kill_kill;
	$self->{node}->wait_until(
		"SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
	return;
}

sub DESTROY
{
	my ($self) = @_;

	local ($?, $@) = (0, '');
	$self->{writers}->kill_kill if $self->{writers};
	return;
}

1;
