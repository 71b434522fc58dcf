# npm's pg-logical-replication, on a wal2json slot named "npm".
package NpmConsumer;

use strict;
use warnings FATAL => 'all';

use parent 'ShopConsumer';
use JSON::PP 'encode_json';

sub command
{
	my $node = $_[0]->{node};
	my %connection = (
		host => $node->host,
		port => $node->port,
		database => 'postgres',
		user => $node->sql('SELECT user'));

	return qw(node t/consumers/npm/consume.js), encode_json(\%connection), 'npm';
}

# In both tables, the first column is the key.
sub changes
{
	return q{
		SELECT ARRAY[n, i], change->>'table',
			coalesce(change->'columnvalues'->>0, change->'oldkeys'->'keyvalues'->>0)::int,
			(SELECT jsonb_object_agg(name, value)
			 FROM ROWS FROM (jsonb_array_elements_text(change->'columnnames'),
				jsonb_array_elements(change->'columnvalues')) c (name, value))
		FROM lines, jsonb_array_elements(line->'change') WITH ORDINALITY c (change, i)};
}

1;
