\echo Use "ALTER EXTENSION logical_toggle UPDATE TO '1.2'" to load this file. \quit

CREATE FUNCTION logical_toggle_get_invalid_slots() RETURNS name[]
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL SAFE;

COMMENT ON FUNCTION logical_toggle_get_invalid_slots() IS
'support function for the view logical_toggle_slots';

-- The body is a string so that nothing depends on the columns of core's views.
-- Otherwise pg_upgrade would fail for a major that has changed one of them.
CREATE FUNCTION logical_toggle_get_slots(
    invalid name[],
    OUT slot_name name,
    OUT slot_type text,
    OUT database name,
    OUT state text,
    OUT pid integer,
    OUT unconfirmed_bytes bigint,
    OUT retained_bytes bigint,
    OUT bytes_until_lost bigint,
    OUT xmin_age integer,
    OUT catalog_xmin_age integer,
    OUT oldest_xid xid,
    OUT oldest_xact_pid integer,
    OUT oldest_xact_gid text,
    OUT oldest_xact_since timestamptz)
RETURNS SETOF record
LANGUAGE sql VOLATILE PARALLEL RESTRICTED ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
SELECT s.slot_name,
    s.slot_type,
    s.database,
    CASE WHEN lost THEN 'lost' WHEN s.active THEN 'active' ELSE 'inactive' END,
    s.active_pid,
    -- A new or a synchronized slot can be ahead of what is written here.
    (greatest(wal.end_lsn, held.confirmed_lsn) - held.confirmed_lsn)::bigint,
    (greatest(wal.end_lsn, held.restart_lsn) - held.restart_lsn)::bigint,
    -- This is core's safe_wal_size, which on a standby ignores the end of WAL.
    CASE WHEN wal.slot_limit >= 0 THEN
        (held.restart_lsn - wal.end_lsn - (held.restart_lsn - '0/0'::pg_lsn) % wal.segment_size
            + (greatest(wal.slot_limit, wal.keep_size) / wal.segment_size + 1) * wal.segment_size)::bigint
    END,
    held.xmin_age,
    held.catalog_xmin_age,
    oldest.xid,
    oldest.pid,
    oldest.gid,
    oldest.since
FROM pg_replication_slots s
    CROSS JOIN (
        SELECT CASE WHEN pg_is_in_recovery()
            THEN greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn())
            ELSE pg_current_wal_lsn()
        END AS end_lsn,
        pg_size_bytes(current_setting('wal_segment_size')) AS segment_size,
        pg_size_bytes(current_setting('wal_keep_size')) AS keep_size,
        pg_size_bytes(current_setting('max_slot_wal_keep_size')) AS slot_limit) wal
    -- On 16 and 17 a standby can go on using an invalidated slot, which keeps
    -- nothing for it.  Core calls that "unreserved", as it may a healthy one.
    CROSS JOIN LATERAL (
        SELECT (s.wal_status = 'lost'
            OR s.wal_status = 'unreserved' AND s.slot_name = ANY (invalid)) IS TRUE AS lost) validity
    -- A lost slot still shows some of these, but holds nothing back.
    LEFT JOIN LATERAL (
        SELECT s.restart_lsn,
            CASE s.slot_type WHEN 'logical' THEN s.confirmed_flush_lsn
                ELSE s.restart_lsn
            END AS confirmed_lsn,
            age(s.xmin) AS xmin_age,
            age(s.catalog_xmin) AS catalog_xmin_age) held
        ON NOT lost
    -- Decoding follows the transactions of every database.
    LEFT JOIN (
        SELECT xid, pid, gid, since
        FROM (
            SELECT backend_xid, pid, NULL::text, xact_start
            FROM pg_stat_activity WHERE backend_xid IS NOT NULL
            UNION ALL
            SELECT transaction, NULL, gid, prepared
            FROM pg_prepared_xacts) xacts (xid, pid, gid, since)
        ORDER BY age(xid) DESC LIMIT 1) oldest
        ON s.slot_type = 'logical' AND held.restart_lsn IS NOT NULL;
$$;

COMMENT ON FUNCTION logical_toggle_get_slots(name[]) IS
'the rows of the view logical_toggle_slots';

CREATE VIEW logical_toggle_slots AS
SELECT * FROM logical_toggle_get_slots(logical_toggle_get_invalid_slots());

COMMENT ON VIEW logical_toggle_slots IS
'each replication slot, what it holds back, and how near it is to being lost';

REVOKE ALL ON FUNCTION logical_toggle_get_slots(name[]) FROM PUBLIC;
GRANT EXECUTE ON FUNCTION logical_toggle_get_slots(name[]) TO pg_monitor;
GRANT SELECT ON logical_toggle_slots TO pg_monitor;

-- These read WAL, and fail for a physical slot.  So a query's other conditions
-- should be tested first.
ALTER FUNCTION logical_toggle_slot_pending(name) COST 1000;
ALTER FUNCTION logical_toggle_slot_pending(name, boolean) COST 1000;
