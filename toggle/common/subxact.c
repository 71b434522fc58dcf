/*-------------------------------------------------------------------------
 *
 * subxact.c
 *	  Doing our own work in a process that happens to be committing.
 *
 * No process of ours stays alive, so some work falls to other processes.
 * Whatever goes wrong with it, their transactions must not fail.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "toggle/common/common.h"

/*
 * A writer is not kept waiting for the disk while it holds its row locks.
 * Otherwise this is where an error can be caught: core cannot roll back a
 * subtransaction of a block that is ending, and turns errors into FATAL as a
 * process exits.  The work may need to acquire a slot.
 */
static bool
is_fit_for_work(void)
{
	return !TransactionIdIsValid(MyProc->xid) && !IsTransactionBlock() &&
		   !IsInParallelMode() && !proc_exit_inprogress &&
		   MyReplicationSlot == NULL;
}

/*
 * Call before a commit.  Does the work if this process is fit for it, in a
 * subtransaction that is always rolled back.  An error goes to the log, and
 * the work to a later commit.
 */
void
toggle_run_in_subtransaction(void (*work)(void))
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	if (!is_fit_for_work())
		return;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		work();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(TopTransactionContext);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (error == NULL)
		return;
	if (MyReplicationSlot != NULL)
		ReplicationSlotRelease();

	/* A cancel or a timeout is meant for the process itself. */
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	ereport(LOG_SERVER_ONLY, errcode(error->sqlerrcode),
			errmsg("logical_toggle could not check the WAL level: %s",
				   error->message),
			errhidestmt(true));
}
