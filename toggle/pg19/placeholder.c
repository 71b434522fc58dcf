/*-------------------------------------------------------------------------
 *
 * placeholder.c
 *	  levelapi.h on a server that switches the level itself.
 *
 * From PostgreSQL 19, core keeps decoding on for exactly as long as a valid
 * logical slot exists, and sees to it that no change is lost.  So this folder
 * replaces level/, and nothing needs write/, published_only/, check/ or
 * new_slots/.
 *
 * What is left to do is to keep decoding on for a request.  One slot does that
 * for all of them: the placeholder.  It has no restart_lsn and no xmin, so it
 * retains nothing and is never invalidated on a primary.  It is in template0,
 * where nobody can read it and pg_upgrade does not look.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_control.h"
#include "miscadmin.h"
#include "replication/logicalctl.h"
#include "utils/builtins.h"

#include "compat.h"
#include "toggle/levelapi.h"

bool
toggle_keeps_on(void)
{
	const ReplicationSlot *slot;
	bool exists;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	slot = SearchNamedReplicationSlot(PLACEHOLDER_SLOT, false);
	exists = slot != NULL && slot_is_placeholder(slot);
	LWLockRelease(ReplicationSlotControlLock);
	return exists;
}

/* The caller holds off interrupts, and an error leaves no slot behind. */
static void
create_placeholder(void)
{
	CheckSlotRequirements(false);

	/* Core would put a logical slot in our database, if we are in one. */
	ReplicationSlotCreate(PLACEHOLDER_SLOT, false, RS_EPHEMERAL, false, false,
						  false, false);
	SpinLockAcquire(&MyReplicationSlot->mutex);
	MyReplicationSlot->data.database = Template0DbOid;
	namestrcpy(&MyReplicationSlot->data.plugin, "logical_toggle");
	SpinLockRelease(&MyReplicationSlot->mutex);

	PG_TRY();
	{
		/* Core waits for every process to take an interrupt, ours too. */
		RESUME_INTERRUPTS();
		EnsureLogicalDecodingEnabled();
		HOLD_INTERRUPTS();
		ReplicationSlotPersist();
	}
	PG_FINALLY();
	{
		ReplicationSlotRelease();
	}
	PG_END_TRY();
}

/* Core sees to the local reasons, but knows nothing of a standby's slots. */
bool
toggle_meets_demand(Demand demand)
{
	return demand != (toggle_keeps_on() ? DEMAND_LOCAL : DEMAND_REQUEST);
}

XLogRecPtr
toggle_turn_on(Demand demand)
{
	bool was_on = toggle_is_on();

	if (toggle_meets_demand(demand))
		return InvalidXLogRecPtr;
	if (demand == DEMAND_LOCAL)
	{
		ReplicationSlotDrop(PLACEHOLDER_SLOT, false);
		return InvalidXLogRecPtr;
	}

	create_placeholder();
	return was_on ? InvalidXLogRecPtr : GetXLogInsertRecPtr();
}

XLogRecPtr
toggle_turn_off(bool (*is_unneeded)(void *arg), void *arg)
{
	while (is_unneeded(arg))
	{
		if (toggle_keeps_on())
			ReplicationSlotDrop(PLACEHOLDER_SLOT, false);

		/*
		 * The checkpointer would get to this in its own time.  It does nothing
		 * if a slot has appeared meanwhile, which we then go back to name.
		 */
		DisableLogicalDecoding();
		if (!toggle_is_on())
			return GetXLogInsertRecPtr();
	}
	return InvalidXLogRecPtr;
}

int
toggle_announced_level(void)
{
	return IsLogicalDecodingEnabled() ? WAL_LEVEL_LOGICAL :
										Min(wal_level, WAL_LEVEL_REPLICA);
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

/* Core does not tell us when it switches, so any count would be wrong. */
ToggleStats
toggle_stats(void)
{
	return (ToggleStats){.counted = false};
}

/* A change of the setting takes a restart. */
int
toggle_configured_level(void)
{
	return wal_level;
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

TimestampTz
toggle_standby_wait_ends(void)
{
	return 0;
}

void
toggle_level_init(void)
{
}
