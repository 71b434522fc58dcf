/*-------------------------------------------------------------------------
 *
 * hogs.c
 *	  The fault of having no free worker slot.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

static PGconn *hogs[WORKER_SLOTS];

static long
hogged_workers(void)
{
	return sql(primary->control,
			   "SELECT count(*) FROM pg_stat_activity "
			   "WHERE application_name = 'hog' AND leader_pid IS NOT NULL");
}

/* Returns whether its query got a worker, rather than run without. */
static bool
start_hog(int number)
{
	PGconn *hog = hogs[number] = connect_to(primary, "hog");

	sql(hog, "SET %s = on",
		PQserverVersion(hog) >= 160000 ? "debug_parallel_query" :
										 "force_parallel_mode");
	send_sql(hog, "SELECT pg_sleep(3600)");
	await_sql(primary->control,
			  "SELECT true FROM pg_stat_activity "
			  "WHERE %d IN (pid, leader_pid) AND wait_event = 'PgSleep'",
			  PQbackendPID(hog));
	return hogged_workers() > number;
}

static void
stop_hog(int number)
{
	sql(primary->control, "SELECT pg_cancel_backend(%d)",
		PQbackendPID(hogs[number]));
	PQclear(receive(hogs[number], "a parallel query to be cancelled"));
	PQfinish(hogs[number]);
}

/* Fill every worker slot with a parallel query. */
void
occupy_workers(void)
{
	Wait wait = wait_for("a free worker slot to occupy");

	for (int i = 0; i < WORKER_SLOTS; i++)
	{
		while (!start_hog(i))
		{
			stop_hog(i);
			keep_waiting(&wait);
		}
	}
}

void
release_workers(void)
{
	if (hogged_workers() != WORKER_SLOTS)
		fail("a worker slot became free too early");
	await_agreement(NULL);

	for (int i = 0; i < WORKER_SLOTS; i++)
		stop_hog(i);
	count(FAULT_NO_WORKER);
}
