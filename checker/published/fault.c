/*-------------------------------------------------------------------------
 *
 * fault.c
 *	  Faults, as a table is being published or synced.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

/* About as long as an initial sync takes. */
#define MAX_SYNC_MICROSECONDS 40000

PGconn *ddl_session;

/* Call before the writers start, or while they are paused. */
void
reconnect_all(void)
{
	PQfinish(ddl_session);
	ddl_session = connect_to(&publisher, "ddl");
	straddler_reconnect();
	load_reconnect();
}

/* One that exits before the signal comes does not count, so try another. */
static void
kill_one_of(const char *condition)
{
	Wait wait = wait_for("a process to kill");

	for (;;)
	{
		pid_t pid = sql(
			publisher.control,
			"SELECT (array_agg(pid ORDER BY backend_start))"
			"[1 + %d %% nullif(count(*)::int, 0)] FROM pg_stat_activity WHERE %s",
			random_below(&dice, 1000), condition);

		if (pid != 0 && node_kill_child(&publisher, pid))
			break;
		keep_waiting(&wait);
	}
}

static void
crash_publisher(Event fault)
{
	count_spared_rows();
	writers_expect_crash(true);
	if (fault == FAULT_KILL_BACKEND)
		kill_one_of("application_name IN ('writer', 'straddler', 'ddl')");
	else if (fault == FAULT_KILL_WALSENDER)
		kill_one_of("backend_type = 'walsender'");
	else
		node_stop(&publisher, SIGKILL);

	writers_pause();
	node_await(&publisher);
	reconnect_all();
	writers_expect_crash(false);
	writers_resume();
}

static void
restart_subscriber(void)
{
	static const int signals[] = {SIGINT, SIGQUIT, SIGKILL};

	node_stop(&subscriber, signals[random_below(&dice, lengthof(signals))]);
	node_await(&subscriber);
}

/*
 * Send the DDL in a transaction that never ends, and return once it waits:
 * for the straddler, or with its work done.  A deadlock may end it first.
 */
static void
begin_doomed_ddl(const char *ddl)
{
	Wait wait = wait_for("the DDL to wait");

	send_sql(ddl_session, "%s; SELECT pg_sleep(3600)", ddl);
	while (!straddler_blocks(ddl_session) && !has_answered(ddl_session) &&
		   !sql(publisher.control,
				"SELECT wait_event = 'PgSleep' FROM pg_stat_get_activity(%d)",
				PQbackendPID(ddl_session)))
		keep_waiting(&wait);
}

/* Returns false if a deadlock was quicker. */
static bool
cancel_ddl(void)
{
	PGresult *result;
	bool was_cancelled;

	sql(publisher.control, "SELECT pg_cancel_backend(%d)",
		PQbackendPID(ddl_session));
	result = receive(ddl_session, "the DDL to be cancelled");
	was_cancelled = has_sqlstate(result, "57014");
	if (!was_cancelled && !has_sqlstate(result, "40P01"))
		fail("the cancel does not explain the error of the DDL: %s",
			 PQresultErrorMessage(result));
	PQclear(result);
	return was_cancelled;
}

/* Have the fault end an attempt to publish.  The table stays unpublished. */
void
inject_fault_at_ddl(Event fault, const char *ddl, Table table)
{
	straddler_begin(table, true);
	writers_prod();
	begin_doomed_ddl(ddl);

	if (fault != FAULT_CANCEL_DDL)
		crash_publisher(fault);
	else
	{
		while (!cancel_ddl())
			begin_doomed_ddl(ddl);
		straddler_end();
	}
	count(fault);
}

/* Call just after a refresh, with the straddler no longer in flight. */
void
inject_fault_at_sync(Event fault)
{
	writers_prod();
	pg_usleep(random_below(&dice, MAX_SYNC_MICROSECONDS));

	if (fault == FAULT_RESTART_SUBSCRIBER)
		restart_subscriber();
	else
		crash_publisher(fault);
	count(fault);
}
