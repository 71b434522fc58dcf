# A member of a Patroni cluster that can be stopped, and started again on other
# programs and data.  It begins on the installation in OLD_INSTALL, if any.
package UpgradePatroni;

use strict;
use warnings FATAL => 'all';

use parent 'PatroniNode';
use IPC::Run;
use JSON::PP;
use PostgreSQL::Test::Utils qw(append_to_file);

my @members;

END
{
	local $? = $?;
	$_->stop_patroni for reverse @members;
}

sub spawn
{
	my ($self, $program, $config) = @_;

	return $self->SUPER::spawn($program, $config) if $program ne 'patroni';

	# As in a cluster whose slots were declared after it was made
	delete $config->{bootstrap}{dcs}{ignore_slots};
	push @{ $config->{bootstrap}{initdb} }, 'data-checksums';
	$self->{config} = $config;
	push @members, $self;
	return $self->start_patroni($ENV{OLD_INSTALL} ? (bin_dir => "$ENV{OLD_INSTALL}/bin") : ());
}

sub config_file { return $_[0]->basedir . '/patroni.yml'; }

# Takes changes to the section "postgresql" of the configuration.
sub start_patroni
{
	my ($self, %changes) = @_;

	local %ENV = map { $_ => $ENV{$_} } grep { !/^(?:PATRONI|PGAPPNAME)/ } keys %ENV;
	@{ $self->{config}{postgresql} }{ keys %changes } = values %changes;
	unlink $self->config_file;
	append_to_file($self->config_file, encode_json($self->{config}));
	$self->{patroni} = IPC::Run::start([ 'patroni', $self->config_file ], '<', '/dev/null', '>>', $self->logfile, '2>&1');
	return;
}

# Patroni stops its server as it exits.
sub stop_patroni
{
	my ($self) = @_;
	my $patroni = delete $self->{patroni} or return;

	$patroni->kill_kill(grace => $PostgreSQL::Test::Utils::timeout_default);
	return;
}

# Returns whether "patronictl remove" succeeded.
sub remove_cluster
{
	my ($self) = @_;
	my $scope = $self->{config}{scope};

	return IPC::Run::run([ 'patronictl', '-c', $self->config_file, 'remove', $scope ], \"$scope\nYes I am aware\n");
}

1;
