# The text format is byte for byte test_decoding's, on a random workload,
# under our name and under its own.
use strict;
use warnings FATAL => 'all';

use PluginNode;
use RandomWorkload;
use Test::More;

my $node = PluginNode->launch('text');
my $streaming = "SET logical_decoding_work_mem = '64kB';";
my $seen = '';

sub compare
{
	my ($kind, $settings, @options) = @_;
	my %params = (settings => $settings, options => \@options, positions => 1);
	my @expected = $node->peek("theirs_$kind", %params, served_by => 'theirs');

	$seen .= join "\n", @expected;
	PluginNode::same_lines([ $node->peek("ours_$kind", %params) ],
		\@expected, "$kind: @options")
	  or diag $settings;
	PluginNode::same_lines(
		[ $node->peek("theirs_$kind", %params, served_by => 'ours') ],
		\@expected, "$kind, as test_decoding: @options")
	  or diag $settings;
	return;
}

for my $kind (qw(plain twophase))
{
	my @params = (two_phase => $kind eq 'twophase');

	$node->create_slot("ours_$kind", 'logical_toggle', @params);
	$node->create_slot("theirs_$kind", 'test_decoding', @params);
}

$node->run_workload(300);

# Whatever the seed, stream and rewrite each kind of change.
$node->sql(
	q{
	BEGIN;
	INSERT INTO aside SELECT generate_series(1, 1000);
	SELECT pg_logical_emit_message(true, 'p', 'streamed');
	TRUNCATE meanwhile;
	SAVEPOINT s;
	INSERT INTO aside SELECT generate_series(1, 1000);
	ROLLBACK TO s;
	PREPARE TRANSACTION 'large';
	COMMIT PREPARED 'large';
	BEGIN;
	INSERT INTO aside VALUES (1);
	PREPARE TRANSACTION 'small';
	ROLLBACK PREPARED 'small';
	ALTER TABLE aside ALTER n TYPE bigint;
});

compare('plain', '');
compare('plain', '', 'include-rewrites' => 1, 'skip-empty-xacts' => 1);
for my $xids (0, 1)
{
	compare(
		'twophase', $streaming,
		'stream-changes' => 1,
		'include-timestamp' => 1,
		'include-xids' => $xids,
		'skip-empty-xacts' => $xids);
}
for (1 .. 6)
{
	compare(
		RandomWorkload::pick(qw(plain twophase)),
		RandomWorkload::reader_settings()
		  . RandomWorkload::reader_locale()
		  . RandomWorkload::pick('', $streaming),
		RandomWorkload::switches(
			qw(include-xids include-timestamp force-binary skip-empty-xacts
			  only-local include-rewrites stream-changes)));
}

ok(index($seen, $_) >= 0, "the workload gave \"$_\"")
  for 'old-key:', 'unchanged-toast-datum', '(no-tuple-data)', 'TRUNCATE:',
  'message: transactional: 0', 'PREPARE TRANSACTION', 'ROLLBACK PREPARED',
  'streaming change', 'streaming message', 'streaming truncate',
  'preparing streamed', 'committing streamed', 'aborting streamed';

done_testing();
