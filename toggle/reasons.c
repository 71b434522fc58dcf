/*-------------------------------------------------------------------------
 *
 * reasons.c
 *	  What, besides the stored request, keeps decoding on.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "compat.h"
#include "toggle/toggle.h"

static List *
add_reason(List *reasons, const ToggleReason *reason)
{
	return lappend(reasons, memcpy(palloc(sizeof(ToggleReason)), reason,
								   sizeof(ToggleReason)));
}

static List *
add_slot(List *reasons, ReplicationSlot *slot, bool with_standbys)
{
	ToggleReason reason;
	bool serves_standby_slots;

	Assert(LWLockHeldByMe(ReplicationSlotControlLock));

	SpinLockAcquire(&slot->mutex);
	reason.kind = SlotIsLogical(slot) ? REASON_SLOT : REASON_STANDBY;
	reason.name = slot->data.name;
	reason.pid = SlotIsLogical(slot) ? slot->active_pid : 0;
	reason.ends_with_pid = slot->data.persistency != RS_PERSISTENT;

	/* Standby feedback carries a catalog_xmin only for logical slots. */
	serves_standby_slots = SlotIsPhysical(slot) &&
						   !physical_slot_is_dead(slot) &&
						   TransactionIdIsValid(slot->data.catalog_xmin);
	SpinLockRelease(&slot->mutex);

	if (toggle_slot_needs_decoding(slot) ||
		(with_standbys && serves_standby_slots))
		return add_reason(reasons, &reason);
	return reasons;
}

/* Returns a list of ToggleReason. */
List *
toggle_reasons(bool with_standbys)
{
	List *reasons = NIL;

	/* Holds come first, as a hold ends only after its slot has appeared. */
	LWLockAcquire(toggle_control->lock, LW_SHARED);
	for (int i = 0; i < MaxBackends; i++)
	{
		if (toggle_control->holds[i].pid != 0)
			reasons = add_reason(reasons, &toggle_control->holds[i]);
	}
	LWLockRelease(toggle_control->lock);

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (slot->in_use)
			reasons = add_slot(reasons, slot, with_standbys);
	}
	LWLockRelease(ReplicationSlotControlLock);

	return reasons;
}

char *
toggle_describe_reason(const ToggleReason *reason)
{
	const char *name = NameStr(reason->name);

	switch (reason->kind)
	{
		case REASON_SLOT:
			if (reason->pid == 0)
				return psprintf("logical slot \"%s\"", name);
			return psprintf("logical slot \"%s\" (active for PID %d)", name,
							reason->pid);
		case REASON_STANDBY:
			return psprintf(
				"standby with logical slots (physical slot \"%s\")", name);
		case REASON_CONNECTION:
			return psprintf(
				"logical replication connection (PID %d, application \"%s\")",
				reason->pid, name);
		case REASON_CREATION:
			return psprintf("transaction that creates a logical slot (PID %d)",
							reason->pid);
	}
	pg_unreachable();
}

/* Raise the error of a disable that these reasons stand in the way of. */
void
toggle_report_reasons(List *reasons)
{
	static const char *const ways_out[] = {
		[REASON_SLOT] =
			"Stop the consumers and drop the slots with pg_drop_replication_slot(), or pass drop_slots => true to drop those that are idle with nothing pending.",
		[REASON_STANDBY] =
			"Drop the logical slots on the standby, or pass force => true to have them invalidated.",
		[REASON_CONNECTION] =
			"Close the replication connections, or pass both drop_slots => true and force => true to end them and drop every logical slot.",
		[REASON_CREATION] = "Wait for the transactions to end."};
	bool hinted[lengthof(ways_out)] = {false};
	StringInfoData detail;
	StringInfoData hint;
	ListCell *cell;

	initStringInfo(&detail);
	initStringInfo(&hint);
	foreach(cell, reasons)
	{
		const ToggleReason *reason = lfirst(cell);

		appendStringInfo(&detail, "%s%s", detail.len ? ", " : "",
						 toggle_describe_reason(reason));
		if (!hinted[reason->kind])
			appendStringInfo(&hint, "%s%s", hint.len ? " " : "",
							 ways_out[reason->kind]);
		hinted[reason->kind] = true;
	}

	ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg("cannot disable logical decoding while it is in use"),
			errdetail("It is kept on by: %s.", detail.data),
			errhint("%s", hint.data));
}
