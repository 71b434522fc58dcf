/*-------------------------------------------------------------------------
 *
 * recovery.c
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
#include "utils/wait_event.h"

#include "compat.h"
#include "toggle/level/internal.h"

#define SIGNAL_INTERVAL_MS 1000

/* What kind of start this was.  Only the last field ever changes. */
static struct
{
	bool newly_promoted;
	bool has_foreign_wal; /* started as or from a standby, or from a backup? */
	volatile bool on_since_recovery;
} * start;

/* The slots that start before this are yet to be checked, or 0. */
static pg_atomic_uint64 *unchecked_before;

static RmgrData core;

/*
 * Say whether decoding was on when recovery ended, so that standbys can have
 * valid slots.  Going off ends the wait for them.
 */
void
toggle_expect_standbys(bool expect)
{
	start->on_since_recovery = expect;
}

bool
toggle_is_on_since_recovery(void)
{
	return start->on_since_recovery;
}

bool
toggle_is_newly_promoted(void)
{
	return start->newly_promoted;
}

int
toggle_level_in_record(XLogReaderState *record)
{
	if (XLogRecGetRmid(record) != RM_XLOG_ID ||
		(XLogRecGetInfo(record) & ~XLR_INFO_MASK) != XLOG_PARAMETER_CHANGE)
		return -1;
	return ((const xl_parameter_change *) XLogRecGetData(record))->wal_level;
}

/* Save the invalidation of the slot that we hold, and let its WAL go. */
static void
save_invalidation(void)
{
	Assert(slot_is_invalidated(MyReplicationSlot));

	ReplicationSlotMarkDirty();
	ReplicationSlotSave();
	ereport(
		LOG,
		errmsg("invalidating obsolete replication slot \"%s\"",
			   NameStr(MyReplicationSlot->data.name)),
		errdetail(
			"Logical decoding was off on the primary for part of the WAL that the slot needs."),
		errhidestmt(true));
	ReplicationSlotsComputeRequiredXmin(false);
	ReplicationSlotsComputeRequiredLSN();
}

/*
 * Invalidate the slot if it starts before "limit".  During recovery, one with
 * no start yet counts too: it may be about to take an old one from its source.
 * Returns the PID of a process that must let go of the slot first, or 0.
 */
static int
try_invalidate(ReplicationSlot *slot, XLogRecPtr limit)
{
	bool unstarted_counts = RecoveryInProgress();
	bool doomed;
	int owner;

	Assert(MyReplicationSlot == NULL);

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	SpinLockAcquire(&slot->mutex);
	doomed =
		slot->in_use && SlotIsLogical(slot) && !slot_is_invalidated(slot) &&
		slot->data.restart_lsn < limit &&
		(unstarted_counts || !XLogRecPtrIsInvalid(slot->data.restart_lsn));
	owner = doomed ? slot_owner(slot) : 0;
	if (doomed && owner == 0)
	{
		MyReplicationSlot = slot;
		mark_slot_acquired(slot);
		mark_slot_invalidated(slot, limit);
	}
	SpinLockRelease(&slot->mutex);
	LWLockRelease(ReplicationSlotControlLock);

	if (doomed && owner == 0)
	{
		save_invalidation();
		ReplicationSlotRelease();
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
	return start->has_foreign_wal &&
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

	/*
	 * Core skips its invalidation at this level.  The startup process writes
	 * no WAL here, and an error ends it, so the level cannot stay lowered.
	 */
	wal_level = WAL_LEVEL_REPLICA;
	core.rm_redo(record);
	toggle_restore_level();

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
	toggle_note_end_of_recovery();
	toggle_expect_standbys(toggle_is_on());

	/* A reload long ago is no reason to skip off_delay now. */
	(void) toggle_consume_reload_flag();

	if (replaying_unannounced_wal())
		invalidate_slots_before(PG_UINT64_MAX);
}

static void
invalidate_unchecked_slots(void)
{
	invalidate_slots_before(pg_atomic_read_u64(unchecked_before));
	pg_atomic_write_u64(unchecked_before, 0);
}

/*
 * Core does not call end_of_redo() if there was nothing to replay, nor any
 * other function of ours in the startup process.  So the first process to
 * commit after recovery makes up for it.  Every login commits.
 */
void
toggle_check_slots_after_start(void)
{
	if (pg_atomic_read_u64(unchecked_before) != 0 && !RecoveryInProgress())
		toggle_run_in_subtransaction(invalidate_unchecked_slots);
}

/* Runs before recovery, while pg_control is as the last shutdown left it. */
static void
note_start(void)
{
	const ControlFileData *file = toggle_control_file;

	start->newly_promoted = toggle_starts_newly_promoted(file);
	start->has_foreign_wal =
		toggle_starts_as_standby(file) || toggle_starts_from_backup();
	toggle_expect_standbys(toggle_is_on());

	/* With nothing to replay, the checkpoint is the last record. */
	if (replaying_unannounced_wal())
		pg_atomic_write_u64(unchecked_before, file->checkPoint + 1);
}

/*
 * A slot can be copied here after the "replica" record in its range has been
 * replayed.  It stops at that record; PostgreSQL 15 has no such check.
 *
 * Slot synchronization makes such a copy if the primary goes off and on
 * between its fetch and its create.  It would then fail on that slot for good,
 * and never get to the others.  It replaces an invalidated copy, though.
 */
void
toggle_stop_at_announcement(XLogReaderState *record)
{
	ReplicationSlot *slot = MyReplicationSlot;
	const char *name = NameStr(slot->data.name);
	XLogRecPtr lsn = record->ReadRecPtr;

	if (toggle_level_in_record(record) != WAL_LEVEL_REPLICA)
		return;
	if (!RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" cannot decode past %X/%X",
					   name, LSN_FORMAT_ARGS(lsn)),
				errdetail("Logical decoding was turned off at that point."),
				errhint("Drop the slot and create a new one."));

	if (slot_is_synchronized(slot))
	{
		SpinLockAcquire(&slot->mutex);
		mark_slot_invalidated(slot, lsn);
		SpinLockRelease(&slot->mutex);
		save_invalidation();
	}
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg_internal(DECODING_IS_OFF_ON_PRIMARY),
		errdetail(
			"Replication slot \"%s\" cannot decode past %X/%X, where logical decoding was turned off.",
			name, LSN_FORMAT_ARGS(lsn)),
		slot_is_synchronized(slot) ?
			errhint("The next synchronization copies the slot afresh.") :
			errhint("Drop the slot and create a new one."));
}

void
toggle_recovery_init(void)
{
	toggle_define_shared_u64("logical_toggle unchecked slots",
							 &unchecked_before);
	toggle_define_shared("logical_toggle start", &start, sizeof(*start), 0,
						 note_start);
	if (wal_level == WAL_LEVEL_MINIMAL)
		return;

	core = RmgrTable[RM_XLOG_ID];
	RmgrTable[RM_XLOG_ID].rm_redo = redo;
	RmgrTable[RM_XLOG_ID].rm_cleanup = end_of_redo;
}
