/*-------------------------------------------------------------------------
 *
 * transition.c
 *	  Changing the level and the stored request, one task at a time.
 *
 * Whoever wants a change calls toggle_begin_transition(), toggle_run() and
 * toggle_end_transition().  It holds the transition lock throughout, also
 * while a worker does the task for it.  That is a heavyweight lock, so it
 * dies with its holder and the deadlock detector sees who waits for it.
 *
 * An error needs no clean-up.  It leaves the state unsettled, and settle.c
 * brings the level in line with whatever was stored.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/pg_shseclabel.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "compat.h"
#include "toggle/toggle.h"

/*
 * The subtransaction in which this transaction changed the stored request
 * itself, for lack of a worker.  It then keeps the lock until that change is
 * committed or rolled back, as no other process could see it.
 */
static SubTransactionId uncommitted_since = InvalidSubTransactionId;

static bool
request_is_uncommitted(void)
{
	return uncommitted_since != InvalidSubTransactionId;
}

/* pg_upgrade needs the level to stay "logical" while it creates slots. */
bool
toggle_transitions_can_run(void)
{
	return IsUnderPostmaster && !IsBinaryUpgrade && !RecoveryInProgress();
}

/* The request's own address would be the lock that NOTIFY commits under. */
static const LOCKTAG *
transition_lock(void)
{
	static LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, SharedSecLabelRelationId, InvalidOid,
					   0);
	return &tag;
}

/*
 * Returns false if a transition is under way, be it our own.  A parallel
 * worker cannot tell, since it shares the locks of its leader.  Cannot fail.
 */
bool
toggle_try_transition_lock(void)
{
	return !request_is_uncommitted() && !IsParallelWorker() &&
		   try_lock(transition_lock(), ExclusiveLock);
}

void
toggle_unlock_transitions(void)
{
	LockRelease(transition_lock(), ExclusiveLock, false);
}

static void
set_settled(bool settled)
{
	LWLockAcquire(toggle_control->lock, LW_EXCLUSIVE);
	toggle_control->settled = settled;
	LWLockRelease(toggle_control->lock);
}

/* Wait for our turn.  Only a task that may go down keeps consumers out. */
void
toggle_begin_transition(const ToggleTask *task)
{
	Assert(toggle_transitions_can_run());

	if (IsParallelWorker())
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
			errmsg(
				"cannot turn logical decoding on or off in a parallel worker"));

	(void) LockAcquire(transition_lock(), ExclusiveLock, false, false);
	if (task->kind != TASK_ENABLE && task->kind != TASK_RAISE)
		set_settled(false);
}

void
toggle_end_transition(void)
{
	if (request_is_uncommitted())
		return;

	set_settled(true);
	toggle_unlock_transitions();
}

/* A task on behalf of this session. */
ToggleTask
toggle_make_task(ToggleTaskKind kind, const char *why)
{
	ToggleTask task = {.kind = kind};

	snprintf(task.cause, sizeof(task.cause), "%s, by user \"%s\" (PID %d)",
			 why, GetUserNameFromId(GetSessionUserId(), false), MyProcPid);
	return task;
}

static bool
change_level(const ToggleTask *task)
{
	List *reasons;
	bool changed;

	if (task->request == REQUEST_STORED || task->kind == TASK_RAISE ||
		(task->kind == TASK_SETTLE && toggle_slots_need_decoding()))
		return toggle_announce_logical();
	if (task->request == REQUEST_UNKNOWN)
		return false;

	changed =
		toggle_announce_replica(task->kind == TASK_FORCE_DISABLE, &reasons);
	if (reasons != NIL && task->kind != TASK_SETTLE)
		toggle_report_reasons(reasons);
	return changed;
}

static void
log_transition(const ToggleTask *task)
{
	const char *state =
		toggle_announced_level() == WAL_LEVEL_LOGICAL ? "on" : "off";
	const char *cause = task->cause;

	if (cause[0] == '\0')
		cause = toggle_announced_level() != WAL_LEVEL_LOGICAL ?
					"nothing needs it, by the server" :
				task->request == REQUEST_STORED ?
					"the request is stored, by the server" :
					"a logical slot exists, by the server";

	if (task->level_changed)
		ereport(LOG,
				errmsg("logical decoding turned %s at %X/%X: %s", state,
					   LSN_FORMAT_ARGS(toggle_control->changed_lsn), cause),
				errhidestmt(true), errhidecontext(true));
	else if (task->request_changed)
		ereport(LOG,
				errmsg("logical decoding stays %s at %X/%X: %s", state,
					   LSN_FORMAT_ARGS(GetXLogInsertRecPtr()), cause),
				errhidestmt(true), errhidecontext(true));
}

/* Without a worker, the change becomes part of the caller's transaction. */
static void
store_request_here(bool requested)
{
	if (XactReadOnly)
		ereport(
			ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
			errmsg(
				"cannot enable or disable logical decoding in a read-only transaction without a background worker"),
			errhint(
				"Use a read-write transaction, or increase max_worker_processes."));

	toggle_store_request(requested);
	toggle_control->request = REQUEST_UNKNOWN;
	if (!request_is_uncommitted())
		uncommitted_since = GetCurrentSubTransactionId();
}

/*
 * Do the task in this process, for the holder of the transition lock.  A
 * worker passes "commit" to have its transaction committed.
 *
 * The request changes first but commits last.  A refusal or an interrupt thus
 * changes nothing.  A crash leaves the old request and, as always after a
 * crash, the level "logical".
 */
void
toggle_perform(ToggleTask *task, bool commit)
{
	Assert(IsTransactionState());

	if (task->kind == TASK_RAISE || task->kind == TASK_SETTLE)
		task->request = toggle_peek_at_request();
	else
	{
		bool requested = task->kind == TASK_ENABLE;

		task->request = requested ? REQUEST_STORED : REQUEST_ABSENT;
		task->request_changed = requested != toggle_request_is_stored();
		if (task->request_changed && commit)
			toggle_store_request(requested);
		else if (task->request_changed)
			store_request_here(requested);
	}

	/* Any ereport() or commit callback would otherwise act on a SIGTERM. */
	HOLD_INTERRUPTS();
	task->level_changed = change_level(task);
	if (commit)
		CommitTransactionCommand();
	if (!request_is_uncommitted())
		toggle_control->request = task->request;
	task->committed = commit;
	task->done = true;
	log_transition(task);
	RESUME_INTERRUPTS();
}

/* Have a worker do the task or, if there is none to be had, do it here. */
void
toggle_run(ToggleTask *task)
{
	if (request_is_uncommitted() || !toggle_run_in_worker(task))
		toggle_perform(task, false);
}

/*
 * Call in PG_CATCH(), in the caller's memory context.  Throws the error on,
 * and adds to its detail what the call has done that no rollback will undo:
 * "effects", as whole sentences that each follow a space, and the task's own.
 */
void
toggle_rethrow(const ToggleTask *task, const char *effects)
{
	const char *state = task->kind == TASK_ENABLE ? "on" : "off";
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

/* The lock would stay taken, even across a restart. */
void
toggle_refuse_prepare_in_transition(void)
{
	if (request_is_uncommitted())
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot PREPARE a transaction that has enabled or disabled logical decoding without a background worker"),
			errhint("Commit it, or increase max_worker_processes."));
}

/*
 * Call as the transaction ends, or as a subtransaction is rolled back.  If
 * that contains the change, core releases the lock.  IDs only grow, so an open
 * subtransaction contains the change unless its ID is higher.
 */
void
toggle_forget_uncommitted_request(SubTransactionId ending)
{
	if (ending <= uncommitted_since)
		uncommitted_since = InvalidSubTransactionId;
}
