/*-------------------------------------------------------------------------
 *
 * race.c
 *	  The two transactions that every cycle pits against its slot.
 *
 * The writers meet a new slot by chance.  These two do so for certain:
 *
 * - One writes replica-level WAL before and after the slot appears.  The slot
 *   must wait for it, and have its rows in the snapshot.
 * - One starts its statement while decoding is off, and gets its XID only once
 *   the slot is consistent.  The slot must decode it.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

/* Too short for TOAST, and longer than anything else that a DELETE logs. */
#define PROBE_BYTES 1800

#define UPSERT                                                                \
	"INSERT INTO whole VALUES (%d, 0, 0, 'lowered') "                         \
	"ON CONFLICT (id) DO UPDATE SET version = whole.version + 1"
#define BARRIER "(SELECT true FROM pg_advisory_xact_lock_shared(1))"

static PGconn *lowered;
static bool lowered_is_prepared;
static PGconn *late;

void
race_reconnect(void)
{
	PQfinish(lowered);
	PQfinish(late);
	lowered = connect_to(primary, "lowered");
	late = connect_to(primary, "late");
}

/* Only at "logical" does a DELETE from this table log the old row. */
static bool
writes_replica_level_wal(PGconn *conn)
{
	static const char label[] = "\"WAL Bytes\": ";
	PGresult *plan = query(
		conn,
		"INSERT INTO whole VALUES (%d, 0, 0, repeat('x', %d));"
		"EXPLAIN (ANALYZE, WAL, FORMAT JSON) DELETE FROM whole WHERE id = %d",
		CYCLE_KEY, PROBE_BYTES, CYCLE_KEY);
	const char *found = strstr(PQgetvalue(plan, 0, 0), label);
	long bytes = found ? strtol(found + strlen(label), NULL, 10) : 0;

	PQclear(plan);
	return bytes > 0 && bytes < PROBE_BYTES;
}

/* Call while decoding is off.  Once prepared, it outlasts any fault. */
void
race_begin_lowered(bool prepare)
{
	sql(lowered, "BEGIN;" UPSERT, CYCLE_KEY + 1);
	if (!writes_replica_level_wal(lowered))
		fail("a transaction wrote logical-level WAL while decoding was off");

	lowered_is_prepared = prepare;
	if (prepare)
		sql(lowered, "PREPARE TRANSACTION 'lowered'");
}

/* Call once the slot exists. */
void
race_end_lowered(void)
{
	if (lowered_is_prepared)
		sql(lowered, "COMMIT PREPARED 'lowered'");
	else
		sql(lowered, UPSERT "; COMMIT", CYCLE_KEY + 1);
	count(lowered_is_prepared ? RACE_LOWERED_PREPARED : RACE_LOWERED_OPEN);
}

void
race_begin_late(void)
{
	bool exists =
		sql(primary->control,
			"SELECT pg_advisory_lock(1); SELECT true FROM plain WHERE id = %d",
			CYCLE_KEY);

	if (!exists)
		send_sql(late,
				 "INSERT INTO plain SELECT %d, 0, 0, 'late' WHERE " BARRIER,
				 CYCLE_KEY);
	else
		send_sql(late, "%s WHERE id = %d AND " BARRIER,
				 random_below(&dice, 2) ?
					 "DELETE FROM plain" :
					 "UPDATE plain SET version = version + 1",
				 CYCLE_KEY);
	await_sql(primary->control,
			  "SELECT wait_event = 'advisory' AND backend_xid IS NULL "
			  "FROM pg_stat_get_activity(%d)",
			  PQbackendPID(late));

	/* A fault in this cycle may have left it on. */
	if (!level_is_on(primary))
		count(RACE_LATE_XID);
}

/* Call once the slot is consistent. */
void
race_end_late(void)
{
	sql(primary->control, "SELECT pg_advisory_unlock(1)");
	PQclear(receive_ok(late, "the statement that gets its XID late"));
}
