/*-------------------------------------------------------------------------
 *
 * fault.c
 *	  Faults, injected into our own servers in the middle of a transition.
 *
 * A transition takes about a millisecond.  To hit one, we lock the catalog
 * that holds the stored request, make a call, and wait until its worker queues
 * for that lock.  The fault comes there, or a random moment after we let go.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

#define MAX_HEAD_START_MICROSECONDS 600

/* After this many misses, the worker is not let go. */
#define MAX_MISSES 5

typedef struct Call
{
	PGconn *gate; /* holds the lock */
	PGconn *caller;
	pid_t worker;
	pid_t victim; /* a backend, in case one is to be killed */
} Call;

static PGconn *hogs[WORKER_SLOTS];

/* A worker that needs the lock to start up is not seen; then call->worker is
 * 0. */
static void
start_call(Call *call, bool enable, bool changes_request)
{
	Wait wait;

	call->gate = connect_to(primary, "gate");
	call->caller = connect_to(primary, "caller");
	call->victim =
		sql(primary->control,
			"SELECT (array_agg(pid ORDER BY backend_start))"
			"[1 + %d %% count(*)::int] FROM pg_stat_activity "
			"WHERE application_name IN ('writer', 'caller', 'slot')",
			random_below(&dice, 1000));

	/*
	 * An exclusive lock reaches the standby.  After a crash it stays there for
	 * as long as an older transaction is prepared, as race.c's may be.
	 */
	sql(call->gate, "BEGIN; LOCK TABLE pg_shseclabel IN %s MODE",
		changes_request ? "SHARE" : "ACCESS EXCLUSIVE");
	send_sql(call->caller, "SELECT logical_toggle_%s()",
			 enable ? "enable" : "disable");

	wait = wait_for("the worker");
	do
	{
		keep_waiting(&wait);
		call->worker = sql(
			primary->control,
			"SELECT pid FROM pg_stat_get_activity(NULL) "
			"WHERE backend_type = 'logical_toggle worker' AND wait_event = 'relation'");
	} while (call->worker == 0 && now() - wait.start < 2);
}

/* Returns whether the server crashed, which it does unless pid had exited. */
static bool
kill_child(pid_t pid)
{
	Wait wait = wait_for("a killed process to be reaped");
	PGresult *result;
	bool crashed;

	kill(pid, SIGKILL);
	while (kill(pid, 0) == 0)
		keep_waiting(&wait);

	/* Once the postmaster answers again, it has told every backend to quit. */
	PQfinish(try_connect(primary, "probe"));
	send_sql(primary->control, "SELECT");
	result = receive(primary->control, "an answer or a crash");
	crashed = !succeeded(result);
	PQclear(result);
	return crashed;
}

static void
stop_standby(Slot *slot)
{
	static const int signals[] = {SIGINT, SIGQUIT, SIGKILL};
	int signal = signals[random_below(&dice, lengthof(signals))];

	/* A clean shutdown would wait for the consumer to confirm. */
	if (signal == SIGINT && slot != NULL && slot->node == standby)
		slot_hang_up(slot);
	node_stop(standby, signal);
}

/* Returns whether the primary went down. */
static bool
strike(Event fault, const Call *call, Slot *slot)
{
	switch (fault)
	{
		case FAULT_CANCEL_CALLER:
			kill(PQbackendPID(call->caller),
				 random_below(&dice, 2) ? SIGINT : SIGTERM);
			return false;
		case FAULT_RESTART_STANDBY:
			stop_standby(slot);
			return false;
		case FAULT_KILL_BACKEND:
			return kill_child(call->victim);
		case FAULT_KILL_WORKER:
			return kill_child(call->worker);
		default:
			node_stop(primary, fault == FAULT_PROMOTE ? SIGQUIT : SIGKILL);
			return true;
	}
}

static void
recover_primary(Event fault)
{
	writers_pause();
	if (fault == FAULT_PROMOTE)
		cluster_fail_over();
	else
		node_await(primary);
	race_reconnect();
	writers_reconnect();

	/* Have the standby release the locks of the transactions that died. */
	sql(primary->control, "CHECKPOINT");
}

/* Is this how the call may have ended? */
static bool
explains(Event fault, bool crashed, const PGresult *result)
{
	if (succeeded(result))
		return true;
	if (fault == FAULT_CANCEL_CALLER)
		return has_sqlstate(result, "57014") || has_sqlstate(result, "57P01");

	/* The caller can hear of its worker's death before it hears of its own. */
	return crashed &&
		   (lost_connection(result) ||
			strstr(PQresultErrorMessage(result), "worker exited before"));
}

/* Returns false if the call was over before the fault could hit it. */
static bool
try_fault(Event fault, bool enable, Slot *slot, bool let_go)
{
	bool was_stored = request_is_stored(primary);
	bool crashed = false;
	bool hit;
	PGresult *result;
	Call call;

	start_call(&call, enable, was_stored != enable);
	writers_expect_crash(fault != FAULT_CANCEL_CALLER &&
						 fault != FAULT_RESTART_STANDBY);
	if (call.worker != 0)
	{
		if (let_go)
		{
			send_sql(call.gate, "COMMIT");
			nap(random_below(&dice, MAX_HEAD_START_MICROSECONDS));
		}
		crashed = strike(fault, &call, slot);
	}

	PQfinish(call.gate);
	result = receive(call.caller, "the call that a fault was aimed at");
	PQfinish(call.caller);
	if (!explains(fault, crashed, result))
		fail("the fault does not explain the caller's error: %s",
			 PQresultErrorMessage(result));
	hit = crashed || !succeeded(result) || standby->postmaster == 0;

	if (crashed)
		recover_primary(fault);
	else if (standby->postmaster == 0)
		node_await(standby);
	writers_expect_crash(false);
	writers_resume();

	/* Only a promotion may lose a commit, and only the last. */
	if (request_is_stored(primary) != enable &&
		(was_stored == enable ||
		 (succeeded(result) && fault != FAULT_PROMOTE)))
		fail("the stored request did not survive the fault");
	PQclear(result);
	return hit;
}

/* Call logical_toggle_enable() or its opposite, and have the fault hit it. */
void
inject_fault(Event fault, bool enable, Slot *slot)
{
	for (int misses = 0;; misses++)
	{
		await_replay();
		if (try_fault(fault, enable, slot,
					  misses < MAX_MISSES && random_below(&dice, 5) > 0))
			break;
		if (misses > 2 * MAX_MISSES)
			fail("the fault never hit a transition");
		if (slot == NULL)
			turn(!enable);
	}
	count(fault);
	await_agreement(slot);
}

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
