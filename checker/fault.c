/*-------------------------------------------------------------------------
 *
 * fault.c
 *	  Faults, injected into our own servers in the middle of a transition.
 *
 * We make a call and hold its worker back at a barrier (see barrier.c).  The
 * fault comes there, or a random moment after we let go.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

/* After this many misses, the worker is not let go. */
#define MAX_MISSES 5

typedef struct Call
{
	Barrier barrier;
	PGconn *caller;
	pid_t worker;
	pid_t victim; /* a backend, in case one is to be killed */
} Call;

/* Leaves call->worker 0 if no worker came to the barrier. */
static void
start_call(Call *call, bool enable, bool changes_request)
{
	call->caller = connect_to(primary, "caller");
	call->victim =
		sql(primary->control,
			"SELECT (array_agg(pid ORDER BY backend_start))"
			"[1 + %d %% count(*)::int] FROM pg_stat_activity "
			"WHERE leader_pid IS NULL AND "
			"application_name IN ('writer', 'pooled', 'caller', 'slot')",
			random_below(&dice, 1000));

	call->barrier = barrier_close(changes_request);
	writers_prod();
	send_sql(call->caller, "SELECT logical_toggle_%s()",
			 enable ? "enable" : "disable");
	call->worker = barrier_await_worker(&call->barrier);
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
			return node_kill_child(primary, call->victim);
		case FAULT_KILL_WORKER:
			return node_kill_child(primary, call->worker);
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
	pool_reconnect();
	reconnect_writers();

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
			barrier_open(&call.barrier);
		crashed = strike(fault, &call, slot);
	}

	PQfinish(call.barrier.conn);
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
