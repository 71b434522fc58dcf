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
#include "common/controldata_utils.h"
#include "miscadmin.h"
#include "storage/proc.h"

#include "toggle/level/internal.h"

volatile bool *toggle_writers_may_lower;

static XLogRecPtr
announce(WalLevel level)
{
	ControlFileData *control_file = toggle_control_file;
	xl_parameter_change record;
	XLogRecPtr lsn;

	Assert(!RecoveryInProgress());
	Assert(!*toggle_writers_may_lower);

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
	return lsn;
}

bool
toggle_can_turn_off(void)
{
	return toggle_is_on();
}

XLogRecPtr
toggle_turn_on(void)
{
	if (toggle_is_on())
		return InvalidXLogRecPtr;

	*toggle_writers_may_lower = false;
	pg_memory_barrier();
	return announce(WAL_LEVEL_LOGICAL);
}

/* A slot could not decode past the record, so none may appear before it. */
XLogRecPtr
toggle_turn_off(bool (*is_unneeded)(void *arg), void *arg)
{
	XLogRecPtr lsn = InvalidXLogRecPtr;

	Assert(toggle_is_on());

	LWLockAcquire(ReplicationSlotAllocationLock, LW_EXCLUSIVE);
	if (is_unneeded(arg))
	{
		lsn = announce(WAL_LEVEL_REPLICA);
		toggle_expect_standbys(false);
		toggle_leave_xact_uncounted();
		*toggle_writers_may_lower = true;
	}
	LWLockRelease(ReplicationSlotAllocationLock);
	return lsn;
}

void
toggle_level_init(void)
{
	toggle_check_setting();
	toggle_define_shared("logical_toggle announcement",
						 &toggle_writers_may_lower, sizeof(bool), 0, NULL);
	toggle_stats_init();
	toggle_recovery_init();
	toggle_setting_init();
}
