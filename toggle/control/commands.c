/*-------------------------------------------------------------------------
 *
 * transition.c
 *	  The caller's side of a transition.
 *
 * A task flows one way: from the caller here, through worker.c, to work.c.
 * disable.c and hold.c are callers too, with more to do under the lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "replication/syncrep.h"
#include "utils/builtins.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "toggle/internal.h"

/* A task on behalf of this session. */
ToggleTask
toggle_make_task(ToggleTaskKind kind, const char *why)
{
	const char *user = GetUserNameFromId(GetSessionUserId(), false);
	ToggleTask task = {.kind = kind, .request.kind = REASON_REQUEST};

	namestrcpy(&task.request.role, user);
	snprintf(task.cause, sizeof(task.cause), "%s, by user \"%s\" (PID %d)",
			 why, user, MyProcPid);
	return task;
}

/* Have a worker do the task or, if there is none to be had, do it here. */
void
toggle_run(ToggleTask *task)
{
	if (toggle_request_is_uncommitted() || !toggle_run_in_worker(task))
		toggle_perform(task, false);
}

/*
 * End the transition of an enable, a release or a disable, and then wait for
 * synchronous standbys as a commit of this session would.  A call that changed
 * nothing waits too, since the call that made the change may have given up.
 */
void
toggle_end_call(void)
{
	toggle_end_transition();

	/* A timeout that has been put off must strike while we can explain. */
	CHECK_FOR_INTERRUPTS();

	/* A change that had no worker is waited for by our own commit. */
	if (toggle_request_is_uncommitted())
		return;

	HOLD_INTERRUPTS();
	SyncRepWaitForLSN(toggle_requests_lsn(), true);
	RESUME_INTERRUPTS();

	/*
	 * Core turns a cancel of that wait into a warning.  A statement timeout
	 * never ends a commit's wait, so it must not pass for success here.
	 */
	if (get_timeout_indicator(STATEMENT_TIMEOUT, false))
		InterruptPending = QueryCancelPending = true;
	CHECK_FOR_INTERRUPTS();
}

/*
 * Call in PG_CATCH(), in the caller's memory context.  Throws the error on,
 * and adds to its detail what the call has done that no rollback will undo:
 * "effects", as whole sentences that each follow a space, and the task's own.
 */
void
toggle_rethrow(const ToggleTask *task, const char *effects)
{
	const char *state = toggle_is_on() ? "on" : "off";
	ErrorData *error = CopyErrorData();

	FlushErrorState();
	if (task->committed)
		effects = psprintf("%s The call took effect: logical decoding is %s.",
						   effects, state);
	else if (task->level_changed)
		effects = psprintf(
			"%s Logical decoding was turned %s, but goes back unless the stored request agrees.",
			effects, state);

	if (effects[0] != '\0')
		error->detail = error->detail ?
							psprintf("%s%s", error->detail, effects) :
							pstrdup(effects + 1);
	ReThrowError(error);
}

/* Enable or release, from start to end.  Returns the task as it went. */
static const ToggleTask *
call(ToggleTaskKind kind, const char *function, const char *request,
	 TimestampTz expires_at)
{
	MemoryContext caller = CurrentMemoryContext;
	ToggleTask *task = palloc(sizeof(ToggleTask));

	*task = toggle_make_task(
		kind, request[0] == '\0' ?
				  psprintf("%s()", function) :
				  psprintf("%s() of request \"%s\"", function, request));
	namestrcpy(&task->request.name, request);
	task->request.since = GetCurrentTimestamp();
	task->request.expires_at = expires_at;

	PG_TRY();
	{
		toggle_begin_transition(task);
		toggle_run(task);
		toggle_end_call();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		toggle_rethrow(task, "");
	}
	PG_END_TRY();
	return task;
}

/* "expires_at" is 0 for never. */
bool
toggle_enable(const char *request, TimestampTz expires_at)
{
	const ToggleTask *task =
		call(TASK_ENABLE, "logical_toggle_enable", request, expires_at);

	return task->level_changed || task->request_changed;
}

bool
toggle_release(const char *request)
{
	const ToggleTask *task =
		call(TASK_RELEASE, "logical_toggle_release", request, 0);

	/* A slip in the name would otherwise leave decoding on unnoticed. */
	if (!task->request_changed)
		ereport(
			NOTICE, errmsg("there is no request \"%s\"", request),
			errhint(
				"Names must match exactly. The view logical_toggle_reasons has them."));
	return task->level_changed || task->request_changed;
}
