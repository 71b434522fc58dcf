# The runbook for a migration with pgcopydb.
use strict;
use warnings FATAL => 'all';

use IPC::Cmd qw(can_run);
use Manual qw(blocks);
use Migration;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'pgcopydb is not installed' unless can_run('pgcopydb');

my ($about) = run_command([qw(pgcopydb --version)]);
my ($major) = (run_command([qw(pg_config --version)]))[0] =~ /(\d+)/;
my ($libraries) = run_command([qw(pg_config --pkglibdir)]);

plan skip_all => 'the runbook is for pgcopydb 0.10, PostgreSQL 15 and wal2json'
  unless $about =~ /version 0\.10\b/ && $major == 15 && -e "$libraries/wal2json.so";

my ($enable, $clone, $set_end, $cleanup, $release) = blocks('runbooks', 'A migration with pgcopydb', 5);
my ($migration, $source, $target) = Migration->create;
my ($copy, $output);

END { kill TERM => -$copy->{KIDS}[0]{PID} if $copy && $copy->pumpable; }

sub on_source { return $source->safe_psql('app', $_[0]); }

sub start_copy
{
	my ($commands) = @_;

	$output = '';
	$source->sql($enable);
	$copy = $migration->start($commands, \$output);
	$copy->pump while $copy->pumpable && $output !~ /Total Wall Clock Duration/;
	ok($copy->pumpable, 'pgcopydb copies the tables') or diag $output;
	return;
}

sub clean_up
{
	$migration->succeeds($cleanup, 'the slot is dropped');
	is($source->sql($release) . $source->level, 'treplica', 'and decoding goes off');
	return;
}

on_source(
	q{CREATE TABLE item (id serial PRIMARY KEY, n int);
	CREATE TABLE reading (id int PRIMARY KEY, value float8);
	CREATE UNLOGGED TABLE cache (n int);
	INSERT INTO item (n) SELECT generate_series(1, 100);
	INSERT INTO cache VALUES (1);
	SELECT lo_from_bytea(4242, 'large')});

# An attempt that is abandoned
start_copy($clone);
on_source('INSERT INTO item (n) VALUES (0)');
kill INT => -$copy->{KIDS}[0]{PID};
$copy->finish;
print $output;
$source->wait_for_slot('pgcopydb', 'NOT active');
clean_up();
$target->sql('DROP DATABASE app WITH (FORCE); CREATE DATABASE app');

start_copy($clone =~ s/--follow/--follow --restart/r);
on_source(
	q{INSERT INTO item (n) VALUES (0); UPDATE item SET n = -n WHERE id < 10; DELETE FROM item WHERE id = 50;
	INSERT INTO cache VALUES (2);
	SELECT lo_put(4242, 0, 'L');
	INSERT INTO reading VALUES (1, 'NaN')});
$migration->succeeds($set_end, 'the end is set');
ok($copy->finish, 'pgcopydb exits with 0');
print $output;
$migration->refuses('TARGET=${TARGET/\/app/\/postgres}', "the rest is not copied onto the target's neighbour");
$migration->succeeds($migration->copy_the_rest, 'the rest is copied');
is($migration->compare, 'public.reading', 'only the comparison shows that a NaN was lost');
$target->safe_psql('app', q{UPDATE reading SET value = 'NaN'});
is($migration->compare, 'same', 'all else has arrived');
clean_up();
$migration->refuses('', 'the target is not overwritten afterwards');

done_testing();
