/*-------------------------------------------------------------------------
 *
 * barrier.c
 *	  Holding back the worker of a call, so that a fault can hit it.
 *
 * A transition takes about a millisecond.  To catch one, we lock a catalog
 * that its worker needs, and wait until the worker queues for it.
 *
 * A worker that changes the stored request needs pg_shseclabel for that.  One
 * that does not waits for no lock once it is connected, so it is caught while
 * it connects, as it looks for its settings in pg_db_role_setting.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

/* After this long, the call is taken to have gone without a worker. */
#define WORKER_PATIENCE_SECONDS 2

/* About as long as a worker takes from each barrier to its exit. */
#define MICROSECONDS_FROM_REQUEST 600
#define MICROSECONDS_FROM_CONNECTION 1500

static const char *
catalog(const Barrier *barrier)
{
	return barrier->at_request ? "pg_shseclabel" : "pg_db_role_setting";
}

/*
 * Make any connection that is needed first: unless the call changes the
 * request, nobody can connect until the barrier opens.
 *
 * The exclusive lock reaches the standby too.  After a crash it stays there
 * for as long as an older transaction is prepared.  race.c's is prepared only
 * during calls that change the request.
 */
Barrier
barrier_close(bool changes_request)
{
	Barrier barrier = {connect_to(primary, "barrier"), changes_request};

	sql(barrier.conn, "BEGIN; LOCK TABLE %s IN %s MODE", catalog(&barrier),
		barrier.at_request ? "SHARE" : "ACCESS EXCLUSIVE");
	return barrier;
}

/*
 * Parallel and autovacuum workers queue at the barrier too.  pg_stat_activity
 * does not list a process that is still connecting, but its title is set.
 */
static bool
is_toggle_worker(pid_t pid)
{
	char text[256];
	size_t length;
	FILE *file;

	snprintf(text, sizeof(text), "/proc/%d/cmdline", (int) pid);
	if ((file = fopen(text, "r")) == NULL)
		return false;
	length = fread(text, 1, sizeof(text) - 1, file);
	text[length] = '\0';
	fclose(file);
	return strstr(text, "logical_toggle worker") != NULL;
}

static pid_t
queued_worker(const Barrier *barrier)
{
	PGresult *queue = query(primary->control,
							"SELECT pid FROM pg_locks "
							"WHERE relation = '%s'::regclass AND NOT granted",
							catalog(barrier));
	pid_t worker = 0;

	for (int i = 0; i < PQntuples(queue) && worker == 0; i++)
	{
		pid_t pid = atoi(PQgetvalue(queue, i, 0));

		if (is_toggle_worker(pid))
			worker = pid;
	}
	PQclear(queue);
	return worker;
}

/* Returns its PID, or 0 if none comes. */
pid_t
barrier_await_worker(const Barrier *barrier)
{
	Wait wait = wait_for("the worker");
	pid_t worker;

	do
	{
		keep_waiting(&wait);
		worker = queued_worker(barrier);
	} while (worker == 0 && now() - wait.start < WORKER_PATIENCE_SECONDS);
	return worker;
}

/* Let the worker go, and return at a random point of its way. */
void
barrier_open(const Barrier *barrier)
{
	send_sql(barrier->conn, "COMMIT");
	pg_usleep(random_below(&dice, barrier->at_request ?
									  MICROSECONDS_FROM_REQUEST :
									  MICROSECONDS_FROM_CONNECTION));
}
