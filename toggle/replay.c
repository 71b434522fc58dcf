/*-------------------------------------------------------------------------
 *
 * replay.c
 *	  Protecting slots from replica-level WAL that another server wrote.
 *
 * The writers on a primary cannot see the slots on its standbys: those made
 * there, those synchronized or copied there, and those of a demoted primary.
 * Such a slot must be invalidated when, and only when, WAL in its range was
 * written while "replica" was announced.
 *
 * Core falls short both ways.  PostgreSQL 15 invalidates nothing.  Later
 * versions invalidate every slot on a "replica" record, even one that is
 * older than the slot, as after a restart of the standby.  So we wrap the
 * resource manager that owns those records.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "replication/decode.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "toggle/toggle.h"

#define SIGNAL_INTERVAL_MS 1000

static RmgrData core;

/*
 * Invalidate the slot if it starts before "limit", as one with no start yet
 * does.  Returns the PID of a process that must let go of it first, or 0.
 */
static int
try_invalidate(ReplicationSlot *slot, XLogRecPtr limit)
{
	bool doomed;
	int owner;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	SpinLockAcquire(&slot->mutex);
	doomed = slot->in_use && SlotIsLogical(slot) &&
			 !slot_is_invalidated(slot) && slot->data.restart_lsn < limit;
	owner = doomed ? slot->active_pid : 0;
	if (doomed && owner == 0)
	{
		MyReplicationSlot = slot;
		slot->active_pid = MyProcPid;
		mark_slot_invalidated(slot, limit);
	}
	SpinLockRelease(&slot->mutex);
	LWLockRelease(ReplicationSlotControlLock);

	if (doomed && owner == 0)
	{
		ReplicationSlotMarkDirty();
		ReplicationSlotSave();
		ereport(
			LOG,
			errmsg("invalidating replication slot \"%s\"",
				   NameStr(slot->data.name)),
			errdetail(
				"Logical decoding was off on the primary for part of the WAL that the slot needs."));
		ReplicationSlotRelease();
		ReplicationSlotsComputeRequiredXmin(false);
		ReplicationSlotsComputeRequiredLSN();
	}
	return owner;
}

static void
invalidate_slots_before(XLogRecPtr limit)
{
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];
		int owner;

		ConditionVariablePrepareToSleep(&slot->active_cv);
		while ((owner = try_invalidate(slot, limit)) != 0)
		{
			evict_slot_owner(owner);
			(void) ConditionVariableTimedSleep(
				&slot->active_cv, SIGNAL_INTERVAL_MS,
				WAIT_EVENT_REPLICATION_SLOT_DROP);
		}
		ConditionVariableCancelSleep();
	}
}

/*
 * A slot made from C can start while "replica" is announced.  It is safe on
 * its own server, where writers see it.  A copy of it is not: the original
 * may have been dropped without a trace in the WAL.
 */
static bool
replaying_unannounced_wal(void)
{
	return ArchiveRecoveryRequested &&
		   toggle_announced_level() < WAL_LEVEL_LOGICAL;
}

static void
redo(XLogReaderState *record)
{
	int level = toggle_level_in_record(record);
	int previous = toggle_announced_level();

	if (level < 0)
	{
		core.rm_redo(record);
		return;
	}

	/* A slot that starts at the end of the previous record is safe. */
	if (replaying_unannounced_wal())
		invalidate_slots_before(XLogRecGetPrev(record) + 1);

	/* Core skips its invalidation at this level.  We write no WAL. */
	wal_level = WAL_LEVEL_REPLICA;
	core.rm_redo(record);
	toggle_raise();

	/* Afterwards, because from then on core refuses new slots. */
	if (level < WAL_LEVEL_LOGICAL)
		invalidate_slots_before(record->EndRecPtr);

	if (level != previous)
		toggle_note_announcement(record->EndRecPtr);
}

static void
end_of_redo(void)
{
	if (core.rm_cleanup)
		core.rm_cleanup();

	if (replaying_unannounced_wal())
		invalidate_slots_before(PG_UINT64_MAX);
}

/*
 * This stops a slot that was copied here after the "replica" record in its
 * range had been replayed.  PostgreSQL 15 has no such check.
 */
static void
decode(LogicalDecodingContext *ctx, XLogRecordBuffer *buf)
{
	if (toggle_level_in_record(buf->record) == WAL_LEVEL_REPLICA)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" cannot decode past %X/%X",
					   NameStr(ctx->slot->data.name),
					   LSN_FORMAT_ARGS(buf->origptr)),
				errdetail("Logical decoding was turned off at that point."),
				errhint("Drop the slot and create a new one."));

	core.rm_decode(ctx, buf);
}

void
toggle_replay_init(void)
{
	core = RmgrTable[RM_XLOG_ID];
	RmgrTable[RM_XLOG_ID].rm_redo = redo;
	RmgrTable[RM_XLOG_ID].rm_cleanup = end_of_redo;
	RmgrTable[RM_XLOG_ID].rm_decode = decode;
}
