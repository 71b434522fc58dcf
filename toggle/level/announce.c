/*-------------------------------------------------------------------------
 *
 * announce.c
 *	  Announcing the level in WAL and in pg_control.
 *
 * Standbys and backups go by these two.  Core writes them once, at the end of
 * recovery, where our startup process always announces "logical".  Callers
 * here are in a transaction and work for the holder of the transition lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "common/controldata_utils.h"
#include "miscadmin.h"
#include "storage/proc.h"

#include "toggle/internal.h"

/* The level that a record announces, or -1 if it is of another kind. */
int
toggle_level_in_record(XLogReaderState *record)
{
	if (XLogRecGetRmid(record) != RM_XLOG_ID ||
		(XLogRecGetInfo(record) & ~XLR_INFO_MASK) != XLOG_PARAMETER_CHANGE)
		return -1;
	return ((const xl_parameter_change *) XLogRecGetData(record))->wal_level;
}

static void
announce(WalLevel level)
{
	ControlFileData *control_file = toggle_control_file;
	xl_parameter_change record;
	XLogRecPtr lsn;

	Assert(!RecoveryInProgress());
	Assert(!toggle_control->writers_may_lower);

	/* The other parameters cannot change while the server runs. */
	memset(&record, 0, sizeof(record));
	record.MaxConnections = control_file->MaxConnections;
	record.max_worker_processes = control_file->max_worker_processes;
	record.max_wal_senders = control_file->max_wal_senders;
	record.max_prepared_xacts = control_file->max_prepared_xacts;
	record.max_locks_per_xact = control_file->max_locks_per_xact;
	record.wal_level = level;
	record.wal_log_hints = control_file->wal_log_hints;
	record.track_commit_timestamp = control_file->track_commit_timestamp;

	/*
	 * If we crash between the record and pg_control, recovery must replay the
	 * record, so no checkpoint may complete in between.
	 */
	START_CRIT_SECTION();
	MyProc->delayChkptFlags |= DELAY_CHKPT_START;

	XLogBeginInsert();
	XLogRegisterData((char *) &record, sizeof(record));
	lsn = XLogInsert(RM_XLOG_ID, XLOG_PARAMETER_CHANGE);

	/* Not under ControlFileLock, which installing a WAL segment takes. */
	XLogFlush(lsn);

	LWLockAcquire(ControlFileLock, LW_EXCLUSIVE);
	control_file->wal_level = level;
	update_controlfile(DataDir, control_file, true);
	LWLockRelease(ControlFileLock);

	MyProc->delayChkptFlags &= ~DELAY_CHKPT_START;
	END_CRIT_SECTION();

	toggle_note_announcement(lsn);
}

/* Do these reasons, which are all there are, call for a transition now? */
bool
toggle_level_is_wrong(List *reasons)
{
	return toggle_is_on() ? toggle_off_is_due(reasons) : reasons != NIL;
}

/*
 * Be on, and return whether the level changed.  It matters only to builtin.c
 * for which reasons, and whether the list of them is complete.
 */
bool
toggle_announce_logical(List *reasons, bool complete)
{
	toggle_restart_off_delay();
	if (toggle_is_on())
		return false;

	toggle_control->writers_may_lower = false;
	pg_memory_barrier();
	announce(WAL_LEVEL_LOGICAL);
	return true;
}

/*
 * Go off, and return NIL.  If anything keeps decoding on, return that instead.
 *
 * A slot cannot decode past a "replica" record, so none may appear between
 * the check and the record.  Nor can a hold; see ToggleControl.settled.
 */
List *
toggle_announce_replica(List *requests, bool force)
{
	List *reasons;

	Assert(toggle_is_on() && !toggle_control->settled);

	LWLockAcquire(ReplicationSlotAllocationLock, LW_EXCLUSIVE);
	reasons = toggle_reasons(requests);
	if (force)
		reasons = toggle_despite_force(reasons);
	if (reasons == NIL)
	{
		announce(WAL_LEVEL_REPLICA);
		toggle_expect_standbys(false);
		toggle_leave_xact_uncounted();
		toggle_control->writers_may_lower = true;
	}
	LWLockRelease(ReplicationSlotAllocationLock);

	return reasons;
}
