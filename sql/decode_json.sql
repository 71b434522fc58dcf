-- The JSON format where it differs from wal2json on purpose.
CREATE EXTENSION logical_toggle;
SELECT logical_toggle_enable();
SELECT FROM pg_create_logical_replication_slot('s', 'logical_toggle');
\pset format unaligned
\pset tuples_only on
\set changes 'SELECT data FROM pg_logical_slot_get_changes(''s'', NULL, NULL, ''format-version'', ''2'', ''include-transaction'', ''off'''
SET TimeZone = UTC;

-- Numbers that JSON lacks
CREATE TABLE number (n numeric, r real, d double precision, i integer);
INSERT INTO number SELECT x::numeric, x::real, x::float8, -1
FROM unnest('{NaN,Infinity,-Infinity,-1.5e30}'::text[]) x;
:changes, 'include-types', 'off');
INSERT INTO number VALUES (1.50, 2, 'NaN', 3);
:changes, 'include-types', 'off', 'numeric-data-types-as-string', 'on');

-- The reader's settings, also within containers and defaults
CREATE TABLE styled (b bytea, bs bytea[], d date DEFAULT '2024-02-01', r tstzrange,
	i interval, f float8[], t text DEFAULT E'\\');
INSERT INTO styled VALUES ('ab', '{ab}', DEFAULT, '[2024-02-01,)', '-1 day 2 hours', '{0.30000000000000004}');
SET bytea_output = escape;
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = sql_standard;
SET extra_float_digits = -5;
SET quote_all_identifiers = on;
-- From PostgreSQL 19 this one can only be on.
SELECT :SERVER_VERSION_NUM >= 190000 AS conforming \gset
SET standard_conforming_strings = :conforming;
CREATE TEMP VIEW settings AS SELECT string_agg(setting, ' | ' ORDER BY lower(name)),
	current_setting('standard_conforming_strings')::boolean = :'conforming' FROM pg_settings
WHERE name IN ('bytea_output', 'DateStyle', 'IntervalStyle', 'extra_float_digits', 'quote_all_identifiers');
BEGIN;
:changes, 'include-default', 'on');
TABLE settings;
COMMIT;

-- ... which also survive an error in the middle of a row.  Nothing is consumed.
SET client_min_messages = warning;
CREATE TYPE brittle;
CREATE FUNCTION brittle_in(cstring) RETURNS brittle IMMUTABLE STRICT LANGUAGE internal AS 'int4in';
CREATE FUNCTION brittle_out(brittle) RETURNS cstring IMMUTABLE STRICT LANGUAGE internal AS 'enum_out';
CREATE TYPE brittle (INPUT = brittle_in, OUTPUT = brittle_out, LIKE = integer);
CREATE TABLE broken (b brittle);
INSERT INTO broken VALUES ('1');
INSERT INTO number (i) VALUES (4);
\set VERBOSITY sqlstate
:changes);
\set VERBOSITY default
TABLE settings;
:changes, 'include-types', 'off', 'filter-tables', '*.broken');
RESET ALL;

-- Values stored out of line that an UPDATE leaves alone
CREATE TABLE toasted (k text PRIMARY KEY, n integer, "a""" text, b text);
ALTER TABLE toasted ALTER k SET STORAGE EXTERNAL, ALTER "a""" SET STORAGE EXTERNAL,
	ALTER b SET STORAGE EXTERNAL;
INSERT INTO toasted VALUES ('k', 0, repeat('~', 2500), repeat('~', 2500));
UPDATE toasted SET n = 1;
UPDATE toasted SET k = repeat('~', 2500), b = NULL;
UPDATE toasted SET n = 2;
ALTER TABLE toasted REPLICA IDENTITY FULL;
UPDATE toasted SET n = 3;
SELECT replace(data, repeat('~', 2500), '<long>') FROM (:changes, 'include-types', 'off')) c;

-- Tables with no usable key
CREATE TABLE keyless (n integer);
CREATE TABLE deferred (n integer PRIMARY KEY DEFERRABLE);
CREATE TABLE nothing (n integer PRIMARY KEY);
ALTER TABLE nothing REPLICA IDENTITY NOTHING;
INSERT INTO keyless VALUES (1);
INSERT INTO deferred VALUES (1);
INSERT INTO nothing VALUES (1);
UPDATE keyless SET n = 2;
UPDATE deferred SET n = 2;
UPDATE nothing SET n = 2;
DELETE FROM keyless;
DELETE FROM deferred;
DELETE FROM nothing;
:changes, 'actions', 'update, delete');

-- Quotes and backslashes in names and defaults
CREATE SCHEMA "s""\";
CREATE TYPE "s""\".e AS ENUM ('"');
CREATE TYPE "e""\" AS ENUM ('\');
CREATE TABLE "s""\"."t""\" ("c""\" "s""\".e DEFAULT '"' PRIMARY KEY, d "e""\" DEFAULT '\');
INSERT INTO "s""\"."t""\" DEFAULT VALUES;
SELECT data, data::jsonb #>> '{columns,0,type}' FROM (:changes, 'include-default', 'on', 'include-pk', 'on')) c;

-- Messages that are not text
SELECT FROM unnest(ARRAY['', '\x610062', '\x61c3']::bytea[]) content,
	pg_logical_emit_message(true, 'p', content);
:changes);

-- Empty transactions; a message is enough to make one count.
CREATE TABLE unused ();
SELECT FROM pg_logical_emit_message(true, 'p', 'c');
:changes, 'include-transaction', 'on', 'skip-empty-xacts', 'on');

SET client_min_messages = warning;
DROP TABLE number, styled, broken, toasted, keyless, deferred, nothing, unused;
DROP SCHEMA "s""\" CASCADE;
DROP TYPE brittle, "e""\" CASCADE;
SELECT pg_drop_replication_slot('s');
SELECT logical_toggle_disable();
DROP EXTENSION logical_toggle;
