-- Format 1 under our name, and the same changes under wal2json's.  The real
-- wal2json is not needed.
CREATE EXTENSION logical_toggle;
SELECT logical_toggle_enable();
SET dynamic_library_path = '$libdir/logical_toggle_as/wal2json:$libdir';
SELECT FROM pg_create_logical_replication_slot('own', 'logical_toggle');
SELECT FROM pg_create_logical_replication_slot('peer', 'wal2json', twophase => true);
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never

CREATE FUNCTION pg_temp.changes(VARIADIC options text[] DEFAULT '{}') RETURNS SETOF text LANGUAGE sql AS $$
SELECT slot || ': ' || replace(data, repeat('~', 2500), '<long>')
FROM unnest('{own,peer}'::name[]) slot,
	pg_logical_slot_get_changes(slot, NULL, NULL, VARIADIC '{format-version,1}' || options)
WHERE data <> '{"change":[]}'
$$;

-- The default format
CREATE TABLE item (id integer PRIMARY KEY, n numeric);
INSERT INTO item VALUES (1, 1.50);
SELECT data FROM unnest('{own,peer}'::name[]) slot, pg_logical_slot_get_changes(slot, NULL, NULL)
WHERE data ~ 'item';

-- Numbers that JSON lacks, and TRUNCATE
BEGIN;
UPDATE item SET n = 'NaN';
TRUNCATE item;
COMMIT;
SELECT pg_temp.changes('write-in-chunks', 'on', 'include-types', 'off');

-- A prepared transaction waits for its commit.
BEGIN;
INSERT INTO item VALUES (2, 2);
PREPARE TRANSACTION 'regress_json1';
SELECT pg_temp.changes();
COMMIT PREPARED 'regress_json1';
SELECT pg_temp.changes('pretty-print', 'on', 'include-pk', 'on');

-- No usable key
CREATE TABLE keyless (n integer);
INSERT INTO keyless VALUES (1);
UPDATE keyless SET n = 2;
DELETE FROM keyless;
SELECT pg_temp.changes('actions', 'update,delete');

-- The primary key is shown whatever the replica identity is.
CREATE TABLE keyed (k integer PRIMARY KEY, u integer NOT NULL UNIQUE);
ALTER TABLE keyed REPLICA IDENTITY NOTHING;
INSERT INTO keyed VALUES (1, 1);
ALTER TABLE keyed REPLICA IDENTITY USING INDEX keyed_u_key;
UPDATE keyed SET u = 2;
ALTER TABLE keyed REPLICA IDENTITY FULL;
DELETE FROM keyed;
ALTER TABLE keyed DROP CONSTRAINT keyed_pkey;
INSERT INTO keyed VALUES (2, 2);
SELECT pg_temp.changes('include-pk', 'on');

-- Numbers as strings
CREATE TABLE numbers (i smallint PRIMARY KEY, o oid, r real, d float8, n numeric, b boolean);
INSERT INTO numbers VALUES (-1, 2, '-Infinity', 1e30, 'NaN', true), (2, NULL, 0.5, 'Infinity', 1.50, NULL);
DELETE FROM numbers WHERE i = 2;
SELECT data FROM pg_logical_slot_peek_changes('peer', NULL, NULL, 'format-version', '2',
	'numeric-data-types-as-string', 'on', 'include-types', 'off', 'include-transaction', 'off');
SELECT pg_temp.changes('numeric-data-types-as-string', 'on', 'include-types', 'off');

-- Values stored out of line that an UPDATE leaves alone
CREATE TABLE toasted (k integer PRIMARY KEY, t text);
ALTER TABLE toasted ALTER t SET STORAGE EXTERNAL;
INSERT INTO toasted VALUES (1, repeat('~', 2500));
UPDATE toasted SET k = 2;
ALTER TABLE toasted REPLICA IDENTITY FULL;
UPDATE toasted SET k = 3;
SELECT pg_temp.changes('actions', 'update', 'include-types', 'off');

-- Partitions
CREATE TABLE root (n integer) PARTITION BY RANGE (n);
CREATE TABLE leaf PARTITION OF root DEFAULT;
INSERT INTO root VALUES (1);
SELECT pg_temp.changes('add-tables', 'public.root');
INSERT INTO root VALUES (2);
SELECT pg_temp.changes('filter-tables', 'public.root');

-- The reader's settings
CREATE TABLE styled (d date, b bytea, short bytea);
INSERT INTO styled VALUES ('2024-02-01', 'abcd', 'a');
SET DateStyle = 'SQL, DMY';
SET bytea_output = escape;
SELECT data FROM pg_logical_slot_peek_changes('peer', NULL, NULL, 'format-version', '2') WHERE data ~ 'styled';
SELECT pg_temp.changes();
RESET bytea_output;

-- Where wal2json writes invalid JSON, both names give the same.
CREATE TYPE "e""" AS ENUM ('"');
CREATE TABLE odd (e "e"""[] PRIMARY KEY, t text DEFAULT '","');
BEGIN;
INSERT INTO odd VALUES ('{}');
SELECT FROM pg_logical_emit_message(true, 'p', '\x61c3'::bytea);
COMMIT;
SELECT FROM pg_logical_emit_message(false, 'p', 'no comma before this');

-- It ends a message at a NUL, which is valid.
SELECT FROM pg_logical_emit_message(true, 'p', '\x610062'::bytea);
SELECT pg_temp.changes('include-default', 'on', 'include-pk', 'on');

-- A loss is not reported twice for a slot, nor if the reader does not want
-- the change or can get it whole.
SELECT FROM pg_copy_logical_replication_slot('peer', 'copy');
INSERT INTO numbers (i, r) VALUES (3, 'NaN');
TRUNCATE numbers;
SELECT FROM pg_logical_emit_message(true, 'p', '\x00'::bytea);
SELECT pg_temp.changes('include-types', 'off');
\set count 'SELECT count(*) FROM pg_logical_slot_peek_changes(''copy'', NULL, NULL'
:count, 'actions', 'insert', 'numeric-data-types-as-string', 'on', 'filter-msg-prefixes', 'p');
:count, 'filter-tables', 'public.numbers', 'filter-msg-prefixes', 'p');
:count, 'format-version', '2');
:count);
SELECT FROM pg_drop_replication_slot('copy');

-- Empty transactions
CREATE TABLE unused ();
INSERT INTO keyless VALUES (3);
SELECT data FROM pg_logical_slot_get_changes('own', NULL, NULL, 'format-version', '1',
	'skip-empty-xacts', 'on', 'numeric-data-types-as-string', 'on');

-- The slot may name the library in full.
SELECT FROM pg_drop_replication_slot('peer');
SELECT FROM set_config('output_plugin_libraries', '"$libdir/logical_toggle_as/wal2json/wal2json.so"', false)
WHERE current_setting('output_plugin_libraries', true) IS NOT NULL \g /dev/null
SELECT FROM pg_create_logical_replication_slot('peer', '$libdir/logical_toggle_as/wal2json/wal2json.so');
DROP TABLE item, keyless, keyed, numbers, toasted, root, styled, odd, unused;
SELECT data FROM pg_logical_slot_get_changes('peer', NULL, NULL);

DROP TYPE "e""";
SELECT pg_drop_replication_slot('own'), pg_drop_replication_slot('peer');
SELECT logical_toggle_disable();
DROP EXTENSION logical_toggle;
