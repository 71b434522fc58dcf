-- Changes to other objects that alter what is written for a table.  Each line
-- must differ from the one before it.
CREATE EXTENSION logical_toggle;
SELECT logical_toggle_enable();
SELECT FROM pg_create_logical_replication_slot('s', 'logical_toggle');
\pset format unaligned
\pset tuples_only on
\set changes 'SELECT data::jsonb #>> ''{columns,0,type}'', data::jsonb #>> ''{columns,0,value}'', data::jsonb #>> ''{columns,0,default}'' FROM pg_logical_slot_get_changes(''s'', NULL, NULL, ''format-version'', ''2'', ''include-transaction'', ''off'', ''include-default'', ''on'')'
\set row 'INSERT INTO public.t DEFAULT VALUES'

-- The name of a type, its labels, and what hides it in the search path
CREATE SCHEMA front;
CREATE SCHEMA back;
CREATE TYPE back.mood AS ENUM ('sad');
CREATE TABLE t (m back.mood DEFAULT 'sad');
:row;
ALTER TYPE back.mood RENAME TO humour;
:row;
ALTER TYPE back.humour RENAME VALUE 'sad' TO 'glum';
:row;
ALTER SCHEMA back RENAME TO rear;
:row;
BEGIN;
CREATE DOMAIN front.humour AS text;
:row;
DROP DOMAIN front.humour;
:row;
COMMIT;
SET search_path = front, rear;
:changes;
RESET search_path;
DROP TABLE t;

-- What a default mentions
CREATE SEQUENCE seq;
CREATE FUNCTION f(bigint) RETURNS bigint RETURN 1;
CREATE OPERATOR <<< (FUNCTION = int8um, RIGHTARG = bigint);
CREATE COLLATION coll FROM "C";
CREATE TEXT SEARCH CONFIGURATION config (COPY = simple);
CREATE TEXT SEARCH DICTIONARY dict (TEMPLATE = simple);
CREATE TABLE t (c text DEFAULT left(concat(<<< f(nextval('seq')), '' COLLATE coll,
	'config'::regconfig, 'dict'::regdictionary), 2));
:row;
ALTER SEQUENCE seq RENAME TO seq2;
:row;
ALTER FUNCTION f RENAME TO f2;
:row;
ALTER OPERATOR <<< (NONE, bigint) SET SCHEMA front;
:row;
ALTER COLLATION coll RENAME TO coll2;
:row;
ALTER TEXT SEARCH CONFIGURATION config RENAME TO config2;
:row;
ALTER TEXT SEARCH DICTIONARY dict RENAME TO dict2;
:row;
:changes;
DROP TABLE t;

-- The table itself, whether or not its row was the last one decoded
CREATE TABLE t (n integer NOT NULL);
CREATE TABLE other ();
CREATE UNIQUE INDEX t_n ON t (n);
INSERT INTO t VALUES (1);
ALTER TABLE t ADD PRIMARY KEY USING INDEX t_n;
INSERT INTO t VALUES (2);
INSERT INTO other DEFAULT VALUES;
BEGIN;
ALTER TABLE t ADD added integer;
INSERT INTO t VALUES (3, 3);
SAVEPOINT s;
ALTER TABLE t RENAME added TO undone;
INSERT INTO t VALUES (4, 4);
ROLLBACK TO s;
ALTER TABLE t DROP n;
INSERT INTO t VALUES (5);
COMMIT;
SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL, 'format-version', '2',
	'include-pk', 'on', 'include-types', 'off') WHERE data ~ '"table":"t"';
DROP TABLE t;

-- Another table, whose row type a column has
CREATE TABLE t (o other);
INSERT INTO t VALUES ('()');
ALTER TABLE other ADD n integer;
INSERT INTO t VALUES ('(1)');
ALTER TABLE other RENAME TO another;
INSERT INTO t VALUES ('(1)');
:changes;
DROP TABLE t, another;

-- The ancestors by which a filter matches a partition: the odd rows are wanted
CREATE TABLE top (n integer) PARTITION BY RANGE (n);
CREATE TABLE middle PARTITION OF top DEFAULT PARTITION BY RANGE (n);
CREATE TABLE t PARTITION OF middle DEFAULT;
INSERT INTO t VALUES (1);
ALTER TABLE top DETACH PARTITION middle;
INSERT INTO t VALUES (2);
ALTER TABLE top ATTACH PARTITION middle DEFAULT;
INSERT INTO t VALUES (3);
ALTER TABLE top RENAME TO peak;
INSERT INTO t VALUES (4);
ALTER TABLE peak RENAME TO top;
INSERT INTO t VALUES (5);
ALTER TABLE top SET SCHEMA front;
INSERT INTO t VALUES (6);
ALTER TABLE front.top SET SCHEMA public;
INSERT INTO t VALUES (7);
SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL, 'add-tables', 'public.top') WHERE data ~ 'INSERT';
DROP TABLE top;

-- The attributes of a composite type, and an output function
CREATE TYPE pair AS (a integer);
CREATE TABLE t (p pair);
INSERT INTO t VALUES ('(1)');
ALTER TYPE pair ADD ATTRIBUTE b text;
INSERT INTO t VALUES ('(1,b)');
DROP TABLE t;
SET client_min_messages = warning;
CREATE TYPE number;
CREATE FUNCTION number_in(cstring) RETURNS number IMMUTABLE STRICT LANGUAGE internal AS 'int4in';
CREATE FUNCTION number_out(number) RETURNS cstring IMMUTABLE STRICT LANGUAGE internal AS 'int4out';
CREATE TYPE number (INPUT = number_in, OUTPUT = number_out, LIKE = integer);
CREATE TABLE t (n number);
INSERT INTO t VALUES ('-1');
CREATE OR REPLACE FUNCTION number_out(number) RETURNS cstring IMMUTABLE STRICT LANGUAGE internal AS 'oidout';
INSERT INTO t VALUES ('-1');
:changes;

DROP TABLE t;
DROP SCHEMA front, rear CASCADE;
DROP TYPE pair, number CASCADE;
DROP SEQUENCE seq2;
DROP FUNCTION f2;
DROP COLLATION coll2;
DROP TEXT SEARCH CONFIGURATION config2;
DROP TEXT SEARCH DICTIONARY dict2;
SELECT pg_drop_replication_slot('s');
SELECT logical_toggle_disable();
DROP EXTENSION logical_toggle;
