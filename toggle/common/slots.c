/*-------------------------------------------------------------------------
 *
 * slots.c
 *	  Whether a slot needs decoding, as writers ask it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compat.h"
#include "toggle/common/common.h"

#define ENTRIES_CHEAPER_THAN_A_LOCK 16

/*
 * The one test that writers, transitions and the status share.
 *
 * An invalidated slot counts until that is on disk, or a crash would revive it
 * with a hole.  Core marks it invalid and active at once, and lets go of it
 * after trying to save it.
 */
bool
toggle_slot_needs_decoding(ReplicationSlot *slot)
{
	bool needs;

	if (!slot->in_use || !SlotIsLogical(slot) || slot_is_placeholder(slot))
		return false;

	SpinLockAcquire(&slot->mutex);
	needs = !slot_is_invalidated(slot) || slot_owner(slot) != 0 || slot->dirty;
	SpinLockRelease(&slot->mutex);
	return needs;
}

/*
 * How many entries of the array can hold a slot that existed before this call.
 *
 * Every write transaction scans them while decoding is off, so the cost should
 * not grow with max_replication_slots.  Core puts a slot in the first free
 * entry, and leaves its name there when it is dropped.  So no entry has ever
 * been used past one without a name.  The lock is needed because an entry also
 * has none for a moment while it is reused.
 */
static inline int
entries_to_scan(void)
{
	const ReplicationSlot *slots = ReplicationSlotCtl->replication_slots;
	int used = 0;

	if (max_replication_slots <= ENTRIES_CHEAPER_THAN_A_LOCK ||
		!LWLockConditionalAcquire(ReplicationSlotAllocationLock, LW_SHARED))
		return max_replication_slots;

	while (used < max_replication_slots &&
		   NameStr(slots[used].data.name)[0] != '\0')
		used++;
	LWLockRelease(ReplicationSlotAllocationLock);
	return used;
}

/* Slots may come and go during the scan.  lower.c says why that is safe. */
bool
toggle_slots_need_decoding(void)
{
	ReplicationSlot *slot = ReplicationSlotCtl->replication_slots;

	for (const ReplicationSlot *end = slot + entries_to_scan(); slot < end;
		 slot++)
	{
		if (unlikely(slot->in_use) && toggle_slot_needs_decoding(slot))
			return true;
	}
	return false;
}

/*
 * Is there a slot in this database that might want any row?  If so, sets
 * *name.  Here too, slots may come and go; see spare.c.
 */
bool
toggle_find_slot_of_other_plugin(NameData *name)
{
	for (int i = entries_to_scan() - 1; i >= 0; i--)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];
		bool other;

		if (slot->data.database != MyDatabaseId ||
			!toggle_slot_needs_decoding(slot))
			continue;

		SpinLockAcquire(&slot->mutex);
		other = !slot_uses_pgoutput(slot);
		*name = slot->data.name;
		SpinLockRelease(&slot->mutex);
		if (other)
			return true;
	}
	return false;
}
