-- Filters, each in both formats.
CREATE EXTENSION logical_toggle;
SELECT logical_toggle_enable();
SELECT FROM pg_create_logical_replication_slot('s', 'logical_toggle');
\pset format unaligned
\pset tuples_only on

-- Returns what each format kept.
CREATE FUNCTION pg_temp.kept(VARIADIC options text[]) RETURNS text LANGUAGE sql AS $$
SELECT concat(
	'text: ', (SELECT string_agg(substring(data FROM '^(?:table |message.*prefix: )(.*?(?:: [A-Z]|, sz))'), '; ')
		FROM pg_logical_slot_peek_changes('s', NULL, NULL, VARIADIC options)),
	E'\njson: ', (SELECT string_agg(concat(j ->> 'table', j ->> 'prefix', ': ', j ->> 'action'), '; ')
		FROM pg_logical_slot_peek_changes('s', NULL, NULL,
			VARIADIC options || '{format-version,2,include-transaction,off}'),
			CAST(data AS jsonb) j))
$$;
\set consume 'SELECT FROM pg_replication_slot_advance(''s'', pg_current_wal_lsn())'

CREATE SCHEMA other;
CREATE TABLE a (n integer);
CREATE TABLE other.a (n integer);
CREATE TABLE "B b" (n integer);
CREATE TABLE "*" (n integer);
CREATE TABLE "c.,""" (n integer);
INSERT INTO a VALUES (1);
INSERT INTO other.a VALUES (1);
INSERT INTO "B b" VALUES (1);
INSERT INTO "*" VALUES (1);
INSERT INTO "c.,""" VALUES (1);
SELECT pg_temp.kept('add-tables', '*.a');
SELECT pg_temp.kept('filter-tables', 'public.*');
SELECT pg_temp.kept('add-tables', '*.a', 'filter-tables', 'other.*');
SELECT pg_temp.kept('add-tables', 'public.B\ b,public.\*,public.c\.\,"');
SELECT pg_temp.kept('add-tables', ' "public" . "B b" , public."*",public."c.,""" ');
SELECT pg_temp.kept('add-tables', 'public.B b');
SELECT pg_temp.kept('add-tables', '');
\set SHOW_CONTEXT never
SELECT pg_temp.kept('add-tables', 'Other.A');
:consume;

-- Actions, and a TRUNCATE of several tables
UPDATE a SET n = 2;
DELETE FROM a;
TRUNCATE a, other.a, "*";
SELECT pg_temp.kept('actions', 'Delete , UPDATE');
SELECT pg_temp.kept('actions', 'truncate', 'add-tables', '*.a');
SELECT pg_temp.kept('actions', 'truncate', 'add-tables', 'public.none');
:consume;

-- Partitions answer to their ancestors' names at the time of the change.
CREATE TABLE root (n integer) PARTITION BY RANGE (n);
CREATE TABLE middle PARTITION OF root DEFAULT PARTITION BY RANGE (n);
CREATE TABLE other.leaf (n integer);
CREATE TABLE heir () INHERITS (a);
INSERT INTO heir VALUES (0);
INSERT INTO other.leaf VALUES (1);
ALTER TABLE middle ATTACH PARTITION other.leaf DEFAULT;
INSERT INTO other.leaf VALUES (2);
ALTER TABLE root RENAME TO renamed;
INSERT INTO other.leaf VALUES (3);
ALTER TABLE renamed DETACH PARTITION middle;
INSERT INTO other.leaf VALUES (4);
SELECT tables, string_agg(right(data, 1), ' ' ORDER BY lsn)
FROM unnest('{public.a,public.root,public.renamed,public.middle,other.leaf}'::text[]) tables
	LEFT JOIN pg_logical_slot_peek_changes('s', NULL, NULL, 'add-tables', tables) ON data ~ 'INSERT'
GROUP BY 1 ORDER BY 1;
SELECT pg_temp.kept('filter-tables', 'public.middle');
:consume;

-- A rewrite goes by the name of its table.
ALTER TABLE "B b" ALTER n TYPE bigint;
SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL, 'add-tables', 'public."B b"',
	'include-rewrites', 'on', 'include-xids', 'off');

-- Messages
SELECT FROM unnest('{one,One,"t,w.o"}'::text[]) prefix, pg_logical_emit_message(true, prefix, '');
SELECT pg_temp.kept('add-msg-prefixes', 'one , "t,w.o"');
SELECT pg_temp.kept('add-msg-prefixes', 'one,One', 'filter-msg-prefixes', 'one');
:consume;

-- Origins
SELECT pg_replication_origin_create('regress_elsewhere');
INSERT INTO a VALUES (1);
SELECT pg_replication_origin_session_setup('regress_elsewhere');
INSERT INTO other.a VALUES (1);
SELECT pg_replication_origin_session_reset();
SELECT pg_temp.kept('filter-origins', '0, 2');
SELECT pg_temp.kept('filter-origins', '1');
SELECT pg_temp.kept('filter-origins', 'regress_elsewhere');
SELECT pg_temp.kept('only-local', 'on');

-- With no origin time given, a session's first commit has none.
:consume;
\c
SELECT pg_replication_origin_session_setup('regress_elsewhere');
INSERT INTO a VALUES (2);
SELECT pg_replication_origin_session_reset();
SET TimeZone = UTC;
SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL,
	'include-timestamp', 'on', 'include-xids', 'off', 'skip-empty-xacts', 'on');

SELECT pg_replication_origin_drop('regress_elsewhere');
DROP TABLE a, heir, other.a, "B b", "*", "c.,""", renamed, middle;
DROP SCHEMA other;
SELECT pg_drop_replication_slot('s');
SELECT logical_toggle_disable();
DROP EXTENSION logical_toggle;
