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
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "toggle/toggle.h"

/* Core's copy of pg_control in shared memory; its own pointer is static. */
static ControlFileData *control_file;

void
toggle_announce_attach(void)
{
	bool found;

	control_file =
		ShmemInitStruct("Control File", sizeof(ControlFileData), &found);
	if (!found)
		elog(FATAL, "could not find the control file in shared memory");
}

const ControlFileData *
toggle_control_file(void)
{
	return control_file;
}

/* On a standby, this is the primary's level as far as replay has got. */
int
toggle_announced_level(void)
{
	return *(volatile int *) &control_file->wal_level;
}

/* The level that a record announces, or -1 if it is of another kind. */
int
toggle_level_in_record(XLogReaderState *record)
{
	if (XLogRecGetRmid(record) != RM_XLOG_ID ||
		(XLogRecGetInfo(record) & ~XLR_INFO_MASK) != XLOG_PARAMETER_CHANGE)
		return -1;
	return ((const xl_parameter_change *) XLogRecGetData(record))->wal_level;
}

void
toggle_note_announcement(XLogRecPtr lsn)
{
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(toggle_control->lock, LW_EXCLUSIVE);
	toggle_control->changed_at = now;
	toggle_control->changed_lsn = lsn;
	LWLockRelease(toggle_control->lock);
}

static void
announce(WalLevel level)
{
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

/* Returns whether the level changed. */
bool
toggle_announce_logical(void)
{
	if (toggle_announced_level() == WAL_LEVEL_LOGICAL)
		return false;

	toggle_control->writers_may_lower = false;
	pg_memory_barrier();
	announce(WAL_LEVEL_LOGICAL);
	return true;
}

/*
 * Returns whether the level changed.  If anything keeps decoding on, it does
 * not, and *reasons says what.
 *
 * A slot cannot decode past a "replica" record, so none may appear between
 * the check and the record.  Nor can a hold; see ToggleControl.settled.
 */
bool
toggle_announce_replica(bool despite_standbys, List **reasons)
{
	Assert(!toggle_control->settled);

	*reasons = NIL;
	if (toggle_announced_level() == WAL_LEVEL_REPLICA)
		return false;

	LWLockAcquire(ReplicationSlotAllocationLock, LW_EXCLUSIVE);
	*reasons = toggle_reasons(!despite_standbys);
	if (*reasons == NIL)
	{
		announce(WAL_LEVEL_REPLICA);
		toggle_control->writers_may_lower = true;
	}
	LWLockRelease(ReplicationSlotAllocationLock);

	return *reasons == NIL;
}
