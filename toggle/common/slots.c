/*-------------------------------------------------------------------------
 *
 * slots.c
 *	  Whether a slot needs decoding, as writers ask it.
 *
 * Every write transaction asks while decoding is off, so the cost should not
 * grow with max_replication_slots.  Core puts a slot, new or restored, in the
 * first free entry of its array.  No entry has therefore ever been used past
 * one that never has, and the scan can stop there.  With 100 entries that
 * saves about 1,200 instructions, 3% of a one-row insert.
 *
 * To know such an entry we give each an impossible name at server start, which
 * core overwrites before it marks the entry in use.  An empty name would not
 * do: an entry has one for a moment whenever it is reused.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/ipc.h"

#include "compat.h"
#include "toggle/internal.h"

#define NEVER_USED '*'

static shmem_startup_hook_type next_shmem_startup;

/* The slots are restored after this. */
static void
mark_unused_slots(void)
{
	if (next_shmem_startup)
		next_shmem_startup();
	if (IsUnderPostmaster)
		return;

	for (int i = 0; i < max_replication_slots; i++)
		NameStr(ReplicationSlotCtl->replication_slots[i].data.name)[0] =
			NEVER_USED;
}

void
toggle_slots_init(void)
{
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = mark_unused_slots;
}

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

#ifdef USE_ASSERT_CHECKING
/* Is core's order what we take it for?  It may be filling entries just now. */
static bool
none_used_after(int unused)
{
	const volatile ReplicationSlot *slots =
		ReplicationSlotCtl->replication_slots;
	bool any = false;

	for (int i = unused + 1; i < max_replication_slots; i++)
		any |= slots[i].in_use;
	pg_read_barrier();
	return !any || NameStr(slots[unused].data.name)[0] != NEVER_USED;
}
#endif

/* Takes no lock on the array; lower.c says why that will do. */
bool
toggle_slots_need_decoding(void)
{
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (NameStr(slot->data.name)[0] == NEVER_USED)
		{
			Assert(none_used_after(i));
			break;
		}
		if (toggle_slot_needs_decoding(slot))
			return true;
	}
	return false;
}

/*
 * Is there a slot in this database that might want any row?  If so, sets
 * *name.  This takes no lock on the array either; spare.c says why.
 */
bool
toggle_find_slot_of_other_plugin(NameData *name)
{
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];
		bool other;

		if (NameStr(slot->data.name)[0] == NEVER_USED)
			break;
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
