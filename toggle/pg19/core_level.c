/*-------------------------------------------------------------------------
 *
 * core_level.c
 *	  levelapi.h on a server that switches the level itself.
 *
 * From PostgreSQL 19, core turns decoding on for a new logical slot, and sees
 * to it that no change is lost.  So this folder replaces level/, and nothing
 * needs write/, published_only/, check/ or new_slots/.
 *
 * Core also turns decoding off when it finds no valid logical slot, and that
 * invalidates the slots on every standby.  It knows nothing of requests or of
 * those slots, so we take that decision from it.  Two processes make it: the
 * checkpointer, and the startup process at the end of recovery.  Neither goes
 * off if its own copy of wal_level is "logical", so we set it so in those two.
 * Decoding then goes off only in a transition, as on earlier majors.
 *
 * Neither process writes a row or creates a slot.  All others keep the
 * configured wal_level, and go by core's shared state as on a stock server.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "catalog/pg_control.h"
#include "common/controldata_utils.h"
#include "miscadmin.h"
#include "replication/logicalctl.h"
#include "utils/memutils.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/levelapi.h"

#ifdef EXEC_BACKEND
#error "logical_toggle needs a server whose processes are forked"
#endif

static struct
{
	bool newly_promoted;
	volatile bool on_since_recovery;

	/* Each is set by that process, as it starts. */
	volatile bool reached_startup;
	volatile bool reached_checkpointer;
} * shared;

/* A change of the setting takes a restart. */
static int configured_level;

static RmgrData core;

/*
 * In the process that runs recovery: have it end with decoding as it is.  This
 * must never be what turns decoding on.  At "logical", core takes it that
 * every process writes logical WAL already, and does not tell them to.
 */
static void
keep_state_past_recovery(void)
{
	wal_level =
		shared->on_since_recovery ? WAL_LEVEL_LOGICAL : configured_level;
}

/*
 * Runs before recovery.  If there is nothing to replay, recovery ends in the
 * state of the last checkpoint.
 */
static void
note_start(void)
{
	bool intact;
	ControlFileData *file = get_controlfile(DataDir, &intact);

	/* Core has just read the file, and found nothing wrong with it. */
	if (!intact)
		ereport(
			FATAL, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("logical_toggle cannot run on this server"),
			errdetail(
				"The server's struct ControlFileData differs from the one that the library was built for."),
			errhint("Build it with this server's pg_config."));

	shared->newly_promoted = toggle_starts_newly_promoted(file);
	shared->on_since_recovery = configured_level > WAL_LEVEL_MINIMAL &&
								file->checkPointCopy.logicalDecodingEnabled;
	pfree(file);

	/* In single-user mode, this process runs recovery itself. */
	if (!IsPostmasterEnvironment)
		keep_state_past_recovery();
}

/*
 * Auxiliary processes have no hook.  But the first thing that each does is to
 * delete PostmasterContext, which calls this.
 */
static void
at_process_start(void *unused)
{
	if (AmStartupProcess())
	{
		keep_state_past_recovery();
		shared->reached_startup = true;
	}
	else if (AmCheckpointerProcess())
	{
		wal_level = WAL_LEVEL_LOGICAL;
		shared->reached_checkpointer = true;
	}
}

static void
end_of_redo(void)
{
	if (core.rm_cleanup)
		core.rm_cleanup();
	shared->on_since_recovery = toggle_is_on();
	keep_state_past_recovery();
}

/* A slot that has no start yet counts too. */
static bool
has_slot_before(XLogRecPtr limit)
{
	bool found = false;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < SLOT_ARRAY_SIZE && !found; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (!toggle_slot_needs_decoding(slot))
			continue;
		SpinLockAcquire(&slot->mutex);
		found = slot->data.restart_lsn < limit;
		SpinLockRelease(&slot->mutex);
	}
	LWLockRelease(ReplicationSlotControlLock);
	return found;
}

/*
 * For a record that turns decoding off, core invalidates every logical slot.
 * A restarted standby replays such records again, and would lose slots that
 * were made since.  So core gets the record only if some slot is older.  We
 * look after going off, because from then on core refuses new slots.
 *
 * On a timeline that forked before a slot began, positions prove nothing.  So
 * core always gets a record the first time, and we then move the minimum
 * recovery point past it, which tells the next replay from the first.
 */
static void
redo(XLogReaderState *record)
{
	if (toggle_level_in_record(record) == WAL_LEVEL_REPLICA)
	{
		DisableLogicalDecoding();
		if (XLogNeedsFlush(record->EndRecPtr) ||
			has_slot_before(record->EndRecPtr))
			core.rm_redo(record);
		XLogFlush(record->EndRecPtr);
	}
	else
		core.rm_redo(record);
}

/*
 * Earlier builds kept decoding on with a slot of their own, the placeholder.
 * Core does not go off while that is valid, so a transition drops it.
 */
static bool
has_placeholder(void)
{
	const ReplicationSlot *slot;
	bool exists;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	slot = SearchNamedReplicationSlot(PLACEHOLDER_SLOT, false);
	exists = slot != NULL && slot_is_placeholder(slot);
	LWLockRelease(ReplicationSlotControlLock);
	return exists;
}

static void
drop_placeholder(void)
{
	if (has_placeholder())
		ReplicationSlotDrop(PLACEHOLDER_SLOT, false);
}

XLogRecPtr
toggle_turn_on(void)
{
	/* The argument is for replay.  The betas have none, and ignore it. */
	void (*enable)(XLogRecPtr) = (void (*)(XLogRecPtr)) EnableLogicalDecoding;

	if (!shared->reached_startup || !shared->reached_checkpointer)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("logical_toggle cannot keep logical decoding on"),
			errdetail(
				"The server's startup process or checkpointer did not start as the library expects."),
			errhint(
				"Take it out of shared_preload_libraries, and set wal_level = logical if decoding must stay on."));

	drop_placeholder();
	if (toggle_is_on())
		return InvalidXLogRecPtr;

	/* Core waits for every process to take an interrupt, ours too. */
	RESUME_INTERRUPTS();
	enable(InvalidXLogRecPtr);
	HOLD_INTERRUPTS();
	return GetXLogInsertRecPtr();
}

/* If turning on is cancelled, processes are left writing logical WAL. */
bool
toggle_can_turn_off(void)
{
	return IsXLogLogicalInfoEnabled() || has_placeholder();
}

XLogRecPtr
toggle_turn_off(bool (*is_unneeded)(void *arg), void *arg)
{
	drop_placeholder();
	while (is_unneeded(arg))
	{
		bool was_on = toggle_is_on();

		/* If a slot has appeared, this does nothing, and we go round. */
		DisableLogicalDecoding();
		if (!toggle_is_on())
		{
			shared->on_since_recovery = false;
			return was_on ? GetXLogInsertRecPtr() : InvalidXLogRecPtr;
		}
	}
	return InvalidXLogRecPtr;
}

int
toggle_announced_level(void)
{
	return IsLogicalDecodingEnabled() ?
			   WAL_LEVEL_LOGICAL :
			   Min(configured_level, WAL_LEVEL_REPLICA);
}

int
toggle_level_in_record(XLogReaderState *record)
{
	if (XLogRecGetRmid(record) != RM_XLOG_ID ||
		(XLogRecGetInfo(record) & ~XLR_INFO_MASK) !=
			XLOG_LOGICAL_DECODING_STATUS_CHANGE)
		return -1;
	return *(const bool *) XLogRecGetData(record) ? WAL_LEVEL_LOGICAL :
													WAL_LEVEL_REPLICA;
}

bool
toggle_is_on_since_recovery(void)
{
	return shared->on_since_recovery;
}

bool
toggle_is_newly_promoted(void)
{
	return shared->newly_promoted;
}

/* Core does not tell us when a slot turns it on, so we could not count. */
ToggleStats
toggle_stats(void)
{
	return (ToggleStats){.counted = false};
}

int
toggle_configured_level(void)
{
	return configured_level;
}

bool
toggle_reload_is_pending(void)
{
	return false;
}

bool
toggle_consume_reload_flag(void)
{
	return false;
}

void
toggle_level_init(void)
{
	static MemoryContextCallback callback = {.func = at_process_start};

	configured_level = wal_level;
	toggle_define_shared("logical_toggle start", &shared, sizeof(*shared), 0,
						 note_start);
	if (configured_level == WAL_LEVEL_MINIMAL)
		return;

	if (IsPostmasterEnvironment)
		MemoryContextRegisterResetCallback(PostmasterContext, &callback);
	core = RmgrTable[RM_XLOG_ID];
	RmgrTable[RM_XLOG_ID].rm_redo = redo;
	RmgrTable[RM_XLOG_ID].rm_cleanup = end_of_redo;
}
