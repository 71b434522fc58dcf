-- The walk-through, and who may do what.
CREATE EXTENSION logical_toggle;
CREATE TABLE item (id int PRIMARY KEY, name text);
CREATE VIEW status AS
  SELECT enabled, effective_wal_level, configured_wal_level, kept_on_by
  FROM logical_toggle_status();

SELECT logical_toggle_enable();
SELECT slot_name FROM pg_create_logical_replication_slot('s', 'logical_toggle');
TABLE status;

INSERT INTO item VALUES (1, 'one');
UPDATE item SET name = 'uno';
DELETE FROM item;
SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL,
  'include-xids', 'off', 'skip-empty-xacts', 'on');

SELECT logical_toggle_disable();
SELECT logical_toggle_disable(NULL);
SELECT pg_drop_replication_slot('s');
SELECT logical_toggle_disable();
TABLE status;

-- All of it fits in one transaction, even a read-only one.
BEGIN READ ONLY;
SELECT logical_toggle_enable();
SELECT slot_name FROM pg_create_logical_replication_slot('s', 'logical_toggle');
SELECT logical_toggle_disable(drop_slots => true);
SELECT pg_current_xact_id_if_assigned();
COMMIT;

-- Privileges
\set VERBOSITY sqlstate
CREATE ROLE regress_toggle;
SET ROLE regress_toggle;
SELECT logical_toggle_enable();
SELECT logical_toggle_disable();
SELECT enabled FROM logical_toggle_status();
SELECT logical_toggle_slot_pending('s');
RESET ROLE;

GRANT pg_monitor TO regress_toggle;
GRANT EXECUTE ON FUNCTION logical_toggle_enable(), logical_toggle_disable
  TO regress_toggle;
SET ROLE regress_toggle;
SELECT logical_toggle_enable();
SELECT enabled FROM logical_toggle_status();
SELECT logical_toggle_disable(drop_slots => true);
SELECT logical_toggle_disable();
RESET ROLE;

SELECT proname, obj_description(oid) IS NOT NULL AS has_comment
FROM pg_proc WHERE proname LIKE 'logical\_toggle%' ORDER BY 1;

-- The request belongs to the server, not to the extension.
SELECT logical_toggle_enable();
DROP VIEW status;
DROP EXTENSION logical_toggle;
CREATE EXTENSION logical_toggle;
SELECT logical_toggle_disable();

DROP EXTENSION logical_toggle;
DROP ROLE regress_toggle;
DROP TABLE item;
