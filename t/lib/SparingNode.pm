# A server that spares unpublished tables, and has a pgoutput slot "sub" and an
# empty publication "p".
package SparingNode;

use strict;
use warnings FATAL => 'all';

use parent 'ToggleNode';

sub primary
{
	my ($class, $name, %params) = @_;
	my $self = $class->SUPER::primary(
		$name,
		conf => "logical_toggle.published_only = on
autovacuum = off
" . ($params{conf} // ''));

	$self->enable;
	$self->sql('CREATE PUBLICATION p');
	$self->sql(q{SELECT pg_create_logical_replication_slot('sub', 'pgoutput')});
	return $self;
}

# SQL for a table with rows of 1 kB, and room to update them in place.
sub wide_table
{
	my ($self, $name, $rows) = @_;

	return qq{
		CREATE TABLE $name (id int PRIMARY KEY, n int, pad text) WITH (fillfactor = 25);
		INSERT INTO $name SELECT g, 0, repeat('x', 1000) FROM generate_series(1, @{[ $rows // 3 ]}) g;};
}

sub spared_rows { return $_[0]->sql('SELECT spared_rows FROM logical_toggle_stats'); }

# How many rows some SQL spares, run in this session or a new one.
sub spares
{
	my ($self, $sql, $session) = @_;
	my $before = $self->spared_rows;

	($session // $self)->sql($sql);
	return $self->spared_rows - $before;
}

# SQL that consumes a pgoutput slot, and gives a letter for each changed row.
# Takes "slot", "publication", and "options" for the plugin.
sub sent_query
{
	my ($self, %params) = @_;

	return qq{
		SELECT string_agg(letter, '')
		FROM pg_logical_slot_get_binary_changes('@{[ $params{slot} // 'sub' ]}', NULL, NULL,
				'proto_version', '3', 'publication_names', '@{[ $params{publication} // 'p' ]}'
				@{[ $params{options} // '' ]}),
			chr(get_byte(data, 0)) letter
		WHERE letter IN ('I', 'U', 'D')};
}

sub sent
{
	my ($self, %params) = @_;

	return $self->sql($self->sent_query(%params));
}

sub skip_ahead
{
	my ($self, $slot) = @_;

	return $self->sql(
		"SELECT FROM pg_replication_slot_advance('@{[ $slot // 'sub' ]}', pg_current_wal_lsn())");
}

1;
