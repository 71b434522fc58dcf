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

#include "access/xact.h"
#include "catalog/pg_shseclabel.h"
#include "libpq/libpq-be.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "toggle/toggle.h"

/*
 * Has this transaction changed the stored request itself, for lack of a
 * worker?  Then it keeps the lock, and the state stays unsettled, until it
 * ends.  No worker could see its change.
 */
static bool request_uncommitted = false;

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

/* Returns false if a transition is under way, be it our own. */
bool
toggle_try_transition_lock(void)
{
	return !request_uncommitted &&
		   LockAcquire(transition_lock(), ExclusiveLock, false, true) !=
			   LOCKACQUIRE_NOT_AVAIL;
}

void
toggle_unlock_transitions(void)
{
	LockRelease(transition_lock(), ExclusiveLock, false);
}

static void
set_settled(bool settled, bool requested)
{
	LWLockAcquire(toggle_control->lock, LW_EXCLUSIVE);
	toggle_control->settled = settled;
	toggle_control->requested = requested;
	LWLockRelease(toggle_control->lock);
}

void
toggle_begin_transition(void)
{
	(void) LockAcquire(transition_lock(), ExclusiveLock, false, false);
	set_settled(false, false);
}

void
toggle_end_transition(const ToggleTask *task)
{
	if (request_uncommitted)
		return;

	set_settled(true, task->requested);
	toggle_unlock_transitions();
}

/* A task on behalf of this session. */
ToggleTask
toggle_make_task(ToggleTaskKind kind, const char *why)
{
	ToggleTask task = {.kind = kind};

	/* During authentication there is no session user yet. */
	const char *user = OidIsValid(MyDatabaseId) ?
						   GetUserNameFromId(GetSessionUserId(), false) :
						   MyProcPort->user_name;

	snprintf(task.cause, sizeof(task.cause), "%s, by user \"%s\" (PID %d)",
			 why, user, MyProcPid);
	return task;
}

static bool
change_level(const ToggleTask *task)
{
	List *reasons;
	bool changed;

	if (task->requested || task->kind == TASK_RAISE ||
		(task->kind == TASK_SETTLE && toggle_slots_need_decoding()))
		return toggle_announce_logical();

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
				task->requested ? "the request is stored, by the server" :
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

/*
 * Do the task in this process, and commit if asked to.
 *
 * The request changes first but commits last.  A refusal or an interrupt thus
 * changes nothing.  A crash leaves the old request and, as always after a
 * crash, the level "logical".
 */
void
toggle_perform(ToggleTask *task, bool commit)
{
	bool stored = toggle_request_is_stored();

	if (task->kind == TASK_RAISE || task->kind == TASK_SETTLE)
		task->requested = stored;
	else
		task->requested = task->kind == TASK_ENABLE;

	task->request_changed = task->requested != stored;
	if (task->request_changed)
	{
		request_uncommitted = true;
		toggle_store_request(task->requested);
	}

	HOLD_INTERRUPTS();
	task->level_changed = change_level(task);
	if (commit)
		CommitTransactionCommand();
	task->done = true;
	log_transition(task);
	RESUME_INTERRUPTS();
}

/* Have a worker do the task or, if there is none to be had, do it here. */
void
toggle_run(ToggleTask *task)
{
	if (request_uncommitted || !toggle_run_in_worker(task))
		toggle_perform(task, false);
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	/* The lock would stay taken, even across a restart. */
	if (event == XACT_EVENT_PRE_PREPARE && request_uncommitted)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot PREPARE a transaction that has enabled or disabled logical decoding without a background worker"),
			errhint("Commit it, or increase max_worker_processes."));

	if (event != XACT_EVENT_PRE_COMMIT)
		request_uncommitted = false;
}

void
toggle_transition_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
}
