# A test server with logical_toggle preloaded.
package ToggleNode;

use strict;
use warnings FATAL => 'all';

use parent 'PostgreSQL::Test::Cluster';
use PostgreSQL::Test::Utils;

# Takes the parameters of Cluster::init, plus "conf" for more settings.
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
	$self->allow_plugins(qw(pgoutput test_decoding wal2json logical_toggle));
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

1;
