/*-------------------------------------------------------------------------
 *
 * straddler.c
 *	  The writer that every cycle pits against its publication.
 *
 * The other writers meet it by chance.  This one is in flight for certain: it
 * has started a statement on the table, and is held back before its row.  A
 * statement that started later would take in invalidations as it was parsed.
 *
 * It has written to the table just before, so its backend remembers the table
 * as unpublished.  That was either in the same transaction or in the last.  In
 * the second case it has no XID, and no new slot waits for it.
 *
 * Either the DDL waits for the straddler, or the straddler's row is owed.
 * Both are right, and the cycle goes by what it sees.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

/*
 * The control session holds advisory lock 1 to keep the statement back, and
 * lock 2 to tell it that its row is owed after all.  Anything that read a
 * table instead would have the backend take in invalidations.
 */
#define OWED_ONCE_LET_GO                                                      \
	"(SELECT (NOT pg_try_advisory_xact_lock_shared(2))::int FROM pg_advisory_xact_lock_shared(1))"

static PGconn *conn;
static bool is_in_flight;
static bool has_xid;
static Table its_table;

/* This abandons whatever it had in flight. */
void
straddler_reconnect(void)
{
	PQfinish(conn);
	conn = connect_to(&publisher, "straddler");
	is_in_flight = false;
}

static void
await_row(void)
{
	PQclear(receive_ok(conn, "the straddler's UPDATE"));
}

/* Call while the table is unpublished. */
void
straddler_begin(Table table, bool with_xid)
{
	is_in_flight = true;
	has_xid = with_xid;
	its_table = table;

	if (with_xid)
		sql(conn, one_in(4) ? "BEGIN; SAVEPOINT s" : "BEGIN");
	send_update(conn, table, STRADDLER_KEY, "0");
	await_row();

	sql(publisher.control, "SELECT pg_advisory_lock(1)");
	send_update(conn, table, STRADDLER_KEY + 1, OWED_ONCE_LET_GO);
	await_sql(publisher.control,
			  "SELECT wait_event = 'advisory' "
			  "FROM pg_stat_get_activity(%d)",
			  PQbackendPID(conn));
}

/* Is that session waiting for the straddler? */
bool
straddler_blocks(const PGconn *other)
{
	return is_in_flight &&
		   sql(publisher.control, "SELECT %d = ANY (pg_blocking_pids(%d))",
			   PQbackendPID(conn), PQbackendPID(other));
}

/* Write the row and commit, unless that has been done. */
void
straddler_end(void)
{
	if (!is_in_flight)
		return;
	is_in_flight = false;

	if (is_owed[its_table])
		sql(publisher.control, "SELECT pg_advisory_lock(2)");
	sql(publisher.control, "SELECT pg_advisory_unlock(1)");
	await_row();
	sql(publisher.control, "SELECT pg_advisory_unlock_all()");
	if (has_xid)
		sql(conn, "COMMIT");
	count(has_xid ? STRADDLED_BY_TRANSACTION : STRADDLED_BY_STATEMENT);
}
