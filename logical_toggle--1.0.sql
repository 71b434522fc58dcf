\echo Use "CREATE EXTENSION logical_toggle" to load this file. \quit

CREATE FUNCTION logical_toggle_enable()
RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

COMMENT ON FUNCTION logical_toggle_enable() IS
'turn logical decoding on until logical_toggle_disable(); true if anything changed';

CREATE FUNCTION logical_toggle_disable(
    drop_slots boolean DEFAULT false,
    force boolean DEFAULT false)
RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

COMMENT ON FUNCTION logical_toggle_disable(boolean, boolean) IS
'turn logical decoding off, unless something needs it; true if anything changed';

CREATE FUNCTION logical_toggle_status(
    OUT enabled boolean,
    OUT effective_wal_level text,
    OUT configured_wal_level text,
    OUT kept_on_by text[],
    OUT changed_at timestamptz,
    OUT changed_lsn pg_lsn)
RETURNS record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED;

COMMENT ON FUNCTION logical_toggle_status() IS
'whether logical decoding is on, why, and since when';

-- Like the slot functions, this checks for the REPLICATION attribute itself.
CREATE FUNCTION logical_toggle_slot_pending(slot_name name)
RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL UNSAFE;

COMMENT ON FUNCTION logical_toggle_slot_pending(name) IS
'whether a logical slot has changes or messages left to deliver';

REVOKE ALL ON FUNCTION logical_toggle_enable() FROM PUBLIC;
REVOKE ALL ON FUNCTION logical_toggle_disable(boolean, boolean) FROM PUBLIC;
REVOKE ALL ON FUNCTION logical_toggle_status() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION logical_toggle_status() TO pg_monitor;
