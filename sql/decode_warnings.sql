-- Filters as people mistype them.  Each keeps its meaning, and gets a warning.
CREATE EXTENSION logical_toggle;
SELECT logical_toggle_enable();
SET dynamic_library_path = '$libdir/logical_toggle_as/wal2json:$libdir';
SELECT FROM pg_create_logical_replication_slot('s', 'logical_toggle');
SELECT FROM pg_create_logical_replication_slot('peer', 'wal2json');
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never

CREATE FUNCTION pg_temp.kept(slot name, VARIADIC options text[]) RETURNS text LANGUAGE sql AS $$
SELECT concat('kept: ', string_agg(concat(j ->> 'table', j ->> 'prefix'), ', '))
FROM pg_logical_slot_peek_changes(slot, NULL, NULL,
	VARIADIC options || '{format-version,2,include-transaction,off}'), CAST(data AS jsonb) j
$$;

CREATE SCHEMA bare;
CREATE VIEW bare.v AS SELECT;
CREATE TABLE a AS SELECT 1;
CREATE TABLE b AS SELECT 1;
CREATE TABLE "Mixed" AS SELECT 1;
CREATE TABLE "50% off;" AS SELECT 1;
CREATE TABLE dropped AS SELECT 1;
DROP TABLE dropped;

-- What matches is not questioned, however odd.
SELECT pg_temp.kept('s', 'add-tables', 'public.a, *.b, public.*, *.*, public.50% off;');

SELECT pg_temp.kept('s', 'add-tables', '''public.a,public.b''');
SELECT pg_temp.kept('s', 'add-tables', U&'\2018public.a\2019');
SELECT pg_temp.kept('s', 'add-tables', '{public.a,public.b}');
SELECT pg_temp.kept('s', 'add-tables', 'public.a,public.b;');
SELECT pg_temp.kept('s', 'add-tables', 'public.a b');
SELECT pg_temp.kept('s', 'add-tables', 'public.%, public.a*');
SELECT pg_temp.kept('s', 'filter-tables', U&'public.a,\00A0public.b');
SELECT pg_temp.kept('s', 'filter-tables', U&'\FEFFpublic.a,public."b\200B",public.\0007');
SELECT pg_temp.kept('s', 'add-tables', 'public.mixed, *.A, PUBLIC.*');
SELECT pg_temp.kept('s', 'add-tables', 'pubic.a, public.c, *.c, bare.*, bare.v');
SELECT pg_temp.kept('s', 'add-tables', 'public.' || repeat('%s', 150));
SELECT pg_temp.kept('s', 'add-tables', 'public.a,public.Mixed', 'add-tables', 'public.b,public.Mixed');

-- A table that is gone still has its changes.
SELECT pg_temp.kept('s', 'add-tables', 'public.dropped');

-- Once a session is enough, but another option or slot is another mistake.
SELECT pg_temp.kept('s', 'add-tables', 'public.a,public.b;,public.b;');
SELECT pg_temp.kept('s', 'filter-tables', 'public.b;');
SELECT pg_temp.kept('peer', 'add-tables', 'public.b;');

-- The same options are checked again once a change to the catalogs is decoded.
CREATE TABLE moved ();
\set poll 'SELECT count(*) > 0 FROM pg_logical_slot_peek_changes(''s'', NULL, NULL, ''add-tables'', ''public.moved'')'
\set glance 'SELECT pg_logical_slot_peek_changes(''s'', ''0/1'', NULL, ''add-tables'', ''public.moved'')'
:glance;
ALTER TABLE moved RENAME TO elsewhere;
:glance;
:poll;
:glance;

-- That includes the commit of a prepared one.
SELECT FROM pg_create_logical_replication_slot('again', 'logical_toggle', twophase => true);
\set poll 'SELECT count(*) FROM pg_logical_slot_get_changes(''again'', NULL, NULL, ''add-tables'', ''public.elsewhere'') WHERE data ~ ''drop'''
BEGIN;
DROP TABLE elsewhere;
PREPARE TRANSACTION 'drop';
:poll;
:poll;
COMMIT PREPARED 'drop';
:poll;
:poll;

-- They are also checked again for a new slot of the same name and another plugin.
CREATE TABLE parted (n integer) PARTITION BY LIST (n);
\set glance 'SELECT pg_logical_slot_peek_changes(''again'', ''0/1'', NULL, ''add-tables'', ''public.parted'')'
:glance;
SELECT FROM pg_drop_replication_slot('again');
SELECT FROM pg_create_logical_replication_slot('again', 'wal2json');
:glance;
SELECT FROM pg_drop_replication_slot('again');
DROP TABLE parted;

-- The warning does not wait for a change.
SELECT pg_logical_slot_peek_changes('s', '0/1', NULL, 'add-tables', 'public.early');

-- What only wal2json's syntax allows
SELECT pg_temp.kept('peer', 'add-tables', '"public"."a",db.public.a,public.,.a');
SELECT pg_temp.kept('peer', 'actions', '', 'filter-origins', 'elsewhere,1;2,3,');

-- Prefixes
SELECT FROM pg_replication_slot_advance('s', pg_current_wal_lsn());
SELECT FROM unnest('{one,two,two,"one two"}'::text[]) prefix, pg_logical_emit_message(true, prefix, '');
SELECT pg_temp.kept('s', 'add-msg-prefixes', 'one, three, app.events, "one two", one\ two');
SELECT pg_temp.kept('s', 'add-msg-prefixes', 'one two');
SELECT pg_temp.kept('s', 'add-msg-prefixes', '"one,two"');
SELECT pg_temp.kept('s', 'add-msg-prefixes', '*');
SELECT pg_temp.kept('s', 'filter-msg-prefixes', U&'one;two,\00A0one');
SELECT pg_temp.kept('s', 'add-msg-prefixes', 'one,Two');
SELECT pg_temp.kept('s', 'add-msg-prefixes', 'one two,Two');

\c
SELECT count(*) FROM pg_logical_slot_peek_changes('s', '0/1', NULL, 'add-msg-prefixes', 'one two');

DROP TABLE a, b, "Mixed", "50% off;";
DROP SCHEMA bare CASCADE;
SELECT pg_drop_replication_slot('s'), pg_drop_replication_slot('peer');
SELECT logical_toggle_disable();
DROP EXTENSION logical_toggle;
