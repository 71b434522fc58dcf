/*-------------------------------------------------------------------------
 *
 * confirmed.c
 *	  Making what a consumer has confirmed outlast a shutdown.
 *
 * Before 17, a walsender moves a slot's confirmed position without marking the
 * slot dirty, so a clean shutdown may leave an older position on disk.  A slot
 * that was drained would then look pending, and could not be carried through
 * an upgrade.  Logical walsenders exit before the shutdown checkpoint, so they
 * can leave the mark for it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "replication/slot.h"
#include "storage/ipc.h"

#include "compat.h"
#include "upgrade/server/server.h"

/*
 * The slots that we streamed from may have been released long ago.  An
 * invalidated one is left alone, since it would count again while dirty.
 */
static void
mark_slots_dirty(int code, Datum arg)
{
	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (!slot->in_use || slot->data.database != MyDatabaseId)
			continue;
		SpinLockAcquire(&slot->mutex);
		if (!slot_is_invalidated(slot))
			slot->just_dirtied = slot->dirty = true;
		SpinLockRelease(&slot->mutex);
	}
	LWLockRelease(ReplicationSlotControlLock);
}

/* Call before each commit of a logical walsender.  Its login has one. */
void
toggle_watch_walsender(void)
{
	static bool watching = false;

	if (!SHUTDOWN_SAVES_CONFIRMED_POSITION && !watching)
		before_shmem_exit(mark_slots_dirty, 0);
	watching = true;
}
