-- What counts as pending for a slot.
CREATE EXTENSION logical_toggle;
CREATE TABLE keyed (id int PRIMARY KEY);
CREATE TABLE keyless (id int);
CREATE UNLOGGED TABLE unlogged (id int);
INSERT INTO keyless VALUES (1);
SELECT logical_toggle_enable();
SELECT FROM pg_create_logical_replication_slot('s', 'test_decoding');

-- Asks twice, since asking must consume nothing, and then sees what came.
CREATE FUNCTION check_slot(OUT pending boolean, OUT delivered boolean)
LANGUAGE plpgsql AS $$
BEGIN
  pending := logical_toggle_slot_pending('s');
  ASSERT pending = logical_toggle_slot_pending('s');
  delivered := count(*) > 0
    FROM pg_logical_slot_get_changes('s', NULL, NULL, 'skip-empty-xacts', 'on');
END $$;
\pset format unaligned
\pset tuples_only on

-- Pending
INSERT INTO keyed VALUES (1);
SELECT check_slot();
UPDATE keyed SET id = 2;
SELECT check_slot();
DELETE FROM keyless;
SELECT check_slot();
COPY keyless FROM stdin;
1
\.
SELECT check_slot();
TRUNCATE keyless;
SELECT check_slot();
SELECT FROM pg_logical_emit_message(true, 'prefix', 'content');
SELECT check_slot();
SELECT FROM pg_logical_emit_message(false, 'prefix', 'content');
SELECT check_slot();
BEGIN;
SAVEPOINT a;
INSERT INTO keyed VALUES (3);
COMMIT;
SELECT check_slot();
BEGIN;
SET LOCAL synchronous_commit = off;
INSERT INTO keyed VALUES (4);
COMMIT;
SELECT check_slot();

-- Not pending
SELECT check_slot();
CHECKPOINT;
VACUUM ANALYZE keyed;
SELECT FROM pg_switch_wal();
SELECT check_slot();
CREATE TABLE brief (id int);
DROP TABLE brief;
INSERT INTO unlogged VALUES (1);
SELECT FROM keyed FOR UPDATE;
SELECT check_slot();
BEGIN;
INSERT INTO keyed VALUES (5);
ROLLBACK;
BEGIN;
SELECT FROM pg_current_xact_id();
SAVEPOINT a;
INSERT INTO keyed VALUES (5);
ROLLBACK TO a;
COMMIT;
SELECT check_slot();

-- A prepared transaction is pending until its outcome has been delivered.
BEGIN;
INSERT INTO keyed VALUES (5);
PREPARE TRANSACTION 'p';
SELECT check_slot();
SELECT check_slot();
COMMIT PREPARED 'p';
SELECT check_slot();

SELECT FROM pg_create_logical_replication_slot('two', 'test_decoding', false, true);
BEGIN;
INSERT INTO keyed VALUES (6);
PREPARE TRANSACTION 'p';
SELECT count(*) FROM pg_logical_slot_get_changes('two', NULL, NULL, 'skip-empty-xacts', 'on');
ROLLBACK PREPARED 'p';
SELECT logical_toggle_slot_pending('s'), logical_toggle_slot_pending('two');

-- A two-phase slot reports each step of one, even if it has no rows.
SELECT count(*) FROM pg_logical_slot_get_changes('two', NULL, NULL, 'skip-empty-xacts', 'on');
BEGIN;
CREATE TABLE brief ();
PREPARE TRANSACTION 'p';
SELECT logical_toggle_slot_pending('s'), logical_toggle_slot_pending('two');
SELECT data FROM pg_logical_slot_get_changes('two', NULL, NULL, 'include-xids', 'off');
SELECT logical_toggle_slot_pending('s'), logical_toggle_slot_pending('two');
ROLLBACK PREPARED 'p';
SELECT logical_toggle_slot_pending('s'), logical_toggle_slot_pending('two');
SELECT data FROM pg_logical_slot_get_changes('two', NULL, NULL, 'include-xids', 'off');
SELECT logical_toggle_slot_pending('two');
BEGIN;
COMMENT ON TABLE keyed IS 'no rows';
PREPARE TRANSACTION 'p';
SELECT data FROM pg_logical_slot_get_changes('two', NULL, NULL, 'include-xids', 'off');
COMMIT PREPARED 'p';
SELECT logical_toggle_slot_pending('s'), logical_toggle_slot_pending('two');
SELECT data FROM pg_logical_slot_get_changes('two', NULL, NULL, 'include-xids', 'off');
SELECT logical_toggle_slot_pending('two');

-- Slots that cannot be checked
SELECT logical_toggle_slot_pending('missing');
SELECT FROM pg_create_physical_replication_slot('physical');
SELECT logical_toggle_slot_pending('physical');
SELECT pg_drop_replication_slot('physical');

SELECT logical_toggle_disable(drop_slots => true, force => true);
DROP FUNCTION check_slot;
DROP TABLE keyed, keyless, unlogged;
DROP EXTENSION logical_toggle;
