-- Options that are refused, and the spellings that are not.
CREATE EXTENSION logical_toggle;
SELECT logical_toggle_enable();
SELECT FROM pg_create_logical_replication_slot('s', 'logical_toggle');
\pset format unaligned
\pset tuples_only on
CREATE TABLE item (n integer);
INSERT INTO item VALUES (1);

\set SHOW_CONTEXT never
\set try 'SELECT pg_logical_slot_get_changes(''s'', NULL, NULL,'

:try 'include-everything', 'on') \g \echo :SQLSTATE
:try 'include-xids', 'maybe') \g \echo :SQLSTATE
:try 'include-xids', '') \g \echo :SQLSTATE
:try 'format-version', '0') \g \echo :SQLSTATE
:try 'format-version', '3') \g \echo :SQLSTATE
:try 'format-version', '1.6') \g \echo :SQLSTATE
:try 'format-version', '4294967298') \g \echo :SQLSTATE
:try 'format-version', '2x') \g \echo :SQLSTATE
:try 'include-lsn', 'on') \g \echo :SQLSTATE
:try 'include-lsn', 'on', 'format_version', '2') \g \echo :SQLSTATE
:try 'stream-changes', 'on', 'format-version', '1') \g \echo :SQLSTATE
:try 'include-rewrites', 'on', 'format-version', '2') \g \echo :SQLSTATE
:try 'actions', 'insert, upsert') \g \echo :SQLSTATE
:try 'add-tables', 'public.a, item') \g \echo :SQLSTATE
:try 'add-tables', 'db.public.item') \g \echo :SQLSTATE
:try 'add-tables', 'public.a,') \g \echo :SQLSTATE
:try 'add-tables', 'public.""') \g \echo :SQLSTATE
:try 'filter-tables', 'public."item') \g \echo :SQLSTATE
:try 'filter-tables', 'public."it"em') \g \echo :SQLSTATE
:try 'add-msg-prefixes', 'a\') \g \echo :SQLSTATE
:try 'filter-origins', '1,,2') \g \echo :SQLSTATE
:try 'filter-origins', 'nowhere') \g \echo :SQLSTATE
:try 'filter-origins', '99999999999999999999999') \g \echo :SQLSTATE
:try 'add-tables', repeat('a.b,', 5000000)) \g \echo :SQLSTATE

-- None of those consumed anything.
SELECT data FROM pg_logical_slot_peek_changes('s', NULL, NULL,
	' Include-XIDs ', ' No ', 'skip-empty-xacts', 'off', 'skip-empty-xacts', 'T');
SELECT data FROM pg_logical_slot_peek_changes('s', NULL, NULL,
	'include-transaction', 'False', 'include-types', '0', 'format-version', ' 2');
SELECT version, data FROM unnest('{02,+2,01}'::text[]) version,
	pg_logical_slot_peek_changes('s', NULL, NULL, 'format-version', version, 'filter-origins', '1, 2, ')
WHERE data ~ 'item';

-- Format 1 would pass over a PREPARE, which no later call would make up for.
SELECT FROM pg_create_logical_replication_slot('two_phase', 'logical_toggle', twophase => true);
SELECT pg_logical_slot_get_changes('two_phase', NULL, NULL, 'format-version', '1') \g \echo :SQLSTATE
SELECT pg_drop_replication_slot('two_phase');

DROP TABLE item;
SELECT pg_drop_replication_slot('s');
SELECT logical_toggle_disable();
DROP EXTENSION logical_toggle;
