\echo Use "ALTER EXTENSION logical_toggle UPDATE TO '1.1'" to load this file. \quit

CREATE FUNCTION logical_toggle_enable(request name, duration interval DEFAULT NULL)
RETURNS boolean
AS 'MODULE_PATHNAME', 'logical_toggle_enable_request'
LANGUAGE C VOLATILE PARALLEL UNSAFE;

COMMENT ON FUNCTION logical_toggle_enable(name, interval) IS
'store or renew a named request for logical decoding; true if anything changed';

CREATE FUNCTION logical_toggle_release(request name)
RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;

COMMENT ON FUNCTION logical_toggle_release(name) IS
'remove a named request for logical decoding; true if anything changed';

-- Like the slot functions, this checks for the REPLICATION attribute itself.
CREATE FUNCTION logical_toggle_slot_pending(slot_name name, allow_active boolean)
RETURNS boolean
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL UNSAFE;

COMMENT ON FUNCTION logical_toggle_slot_pending(name, boolean) IS
'whether a logical slot, which may be active, has anything past its confirmed position';

CREATE FUNCTION logical_toggle_get_reasons(
    OUT kind text,
    OUT name name,
    OUT database name,
    OUT pid integer,
    OUT requested_by name,
    OUT since timestamptz,
    OUT expires_at timestamptz,
    OUT retained_bytes bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 10;

COMMENT ON FUNCTION logical_toggle_get_reasons() IS
'the rows of the view logical_toggle_reasons';

CREATE VIEW logical_toggle_reasons AS SELECT * FROM logical_toggle_get_reasons();

COMMENT ON VIEW logical_toggle_reasons IS
'each thing that keeps logical decoding on';

CREATE FUNCTION logical_toggle_get_stats(
    OUT lowered_xacts bigint,
    OUT unlowered_xacts bigint,
    OUT transitions_up bigint,
    OUT transitions_down bigint,
    OUT time_on interval,
    OUT spared_rows bigint)
RETURNS record
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED;

COMMENT ON FUNCTION logical_toggle_get_stats() IS
'the row of the view logical_toggle_stats';

CREATE VIEW logical_toggle_stats AS SELECT * FROM logical_toggle_get_stats();

COMMENT ON VIEW logical_toggle_stats IS
'what logical_toggle has done since the server started';

CREATE FUNCTION logical_toggle_spared(relation regclass, OUT spared boolean, OUT reason text)
RETURNS record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED;

COMMENT ON FUNCTION logical_toggle_spared(regclass) IS
'whether logical_toggle.published_only spares the rows of a table, and if not, why';

REVOKE ALL ON FUNCTION
    logical_toggle_enable(name, interval),
    logical_toggle_release(name),
    logical_toggle_get_reasons(),
    logical_toggle_get_stats(),
    logical_toggle_spared(regclass)
FROM PUBLIC;
GRANT EXECUTE ON FUNCTION
    logical_toggle_get_reasons(),
    logical_toggle_get_stats(),
    logical_toggle_spared(regclass)
TO pg_monitor;
GRANT SELECT ON logical_toggle_reasons, logical_toggle_stats TO pg_monitor;
