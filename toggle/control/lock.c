/*-------------------------------------------------------------------------
 *
 * lock.c
 *	  The transition lock, which lets one task run at a time.
 *
 * Whoever wants a change holds it from toggle_begin_transition() to
 * toggle_end_transition(), also while a worker does the task for it.  It is a
 * heavyweight lock, so it dies with its holder and the deadlock detector sees
 * who waits for it.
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
#include "toggle/internal.h"

/*
 * The subtransaction in which this transaction changed the stored requests
 * itself, for lack of a worker.  It then keeps the lock until that change is
 * committed or rolled back, as no other process could see it.
 */
static SubTransactionId uncommitted_since = InvalidSubTransactionId;

bool
toggle_request_is_uncommitted(void)
{
	return uncommitted_since != InvalidSubTransactionId;
}

void
toggle_note_uncommitted_request(void)
{
	if (!toggle_request_is_uncommitted())
		uncommitted_since = GetCurrentSubTransactionId();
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
	return !toggle_request_is_uncommitted() && !IsParallelWorker() &&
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

/* Make new holds wait for this transition, which may go down. */
void
toggle_keep_holds_out(void)
{
	set_settled(false);
}

/* Wait for our turn.  A release finds out later whether it may go down. */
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
	if (task->kind != TASK_ENABLE && task->kind != TASK_TURN_ON &&
		task->kind != TASK_RELEASE)
		toggle_keep_holds_out();
}

void
toggle_end_transition(void)
{
	if (toggle_request_is_uncommitted())
		return;

	set_settled(true);
	toggle_unlock_transitions();
}

/* The lock would stay taken, even across a restart. */
void
toggle_refuse_prepare_in_transition(void)
{
	if (toggle_request_is_uncommitted())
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
