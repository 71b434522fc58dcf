/*-------------------------------------------------------------------------
 *
 * builtin.c
 *	  The toggle on a server that switches the level itself.
 *
 * From PostgreSQL 19, core keeps decoding on for exactly as long as a valid
 * logical slot exists, and sees to it that no change is lost.  So this file
 * replaces hooks.c and all that it sets up, with announce.c and stats.c.  The
 * requests, the reasons and the transitions are the same on every version.
 *
 * What is left to do is to keep decoding on for a request.  One slot does that
 * for all of them: the placeholder.  It has no restart_lsn and no xmin, so it
 * retains nothing and is never invalidated on a primary.  It is in template0,
 * where nobody can read it and pg_upgrade does not look.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "replication/logicalctl.h"
#include "utils/builtins.h"

#include "compat.h"
#include "toggle/internal.h"

static bool
placeholder_exists(void)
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

static bool
has_reason(List *reasons, ToggleReasonKind kind)
{
	foreach_ptr(ToggleReason, reason, reasons)
	{
		if (reason->kind == kind)
			return true;
	}
	return false;
}

/* Core sees to the other reasons, but knows nothing of a standby's slots. */
static bool
placeholder_is_needed(List *reasons)
{
	return has_reason(reasons, REASON_REQUEST) ||
		   has_reason(reasons, REASON_STANDBY);
}

bool
toggle_level_is_wrong(List *reasons)
{
	if (!placeholder_exists())
		return has_reason(reasons, REASON_REQUEST);
	return toggle_off_is_due(reasons) ||
		   (reasons != NIL && !placeholder_is_needed(reasons));
}

bool
toggle_announce_logical(List *reasons, bool complete)
{
	bool was_on = toggle_is_on();

	toggle_restart_off_delay();
	if (placeholder_exists())
	{
		if (complete && !placeholder_is_needed(reasons))
			ReplicationSlotDrop(PLACEHOLDER_SLOT, false);
		return false;
	}
	if (!has_reason(reasons, REASON_REQUEST))
		return false;

	create_placeholder();
	toggle_control->stats.changed_lsn = GetXLogInsertRecPtr();
	return !was_on;
}

List *
toggle_announce_replica(List *requests, bool force)
{
	for (;;)
	{
		List *reasons = toggle_reasons(requests);

		if (force)
			reasons = toggle_despite_force(reasons);
		if (reasons != NIL)
			return reasons;

		if (placeholder_exists())
			ReplicationSlotDrop(PLACEHOLDER_SLOT, false);

		/*
		 * The checkpointer would get to this in its own time.  It does nothing
		 * if a slot has appeared meanwhile, which we then go back to name.
		 */
		DisableLogicalDecoding();
		if (!toggle_is_on())
			break;
	}
	toggle_control->stats.changed_lsn = GetXLogInsertRecPtr();
	return NIL;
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

const char *
toggle_why_not_spared(Relation table)
{
	return "no rows are spared on PostgreSQL 19";
}

/* A slot turns decoding on by itself here, so nobody has a hold. */
void
toggle_release_creation_hold(void)
{
}

/* A commit is our chance to notice an expiry, or a promotion. */
static void
at_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT)
		toggle_look_at_level();
	else if (event == XACT_EVENT_PRE_PREPARE)
		toggle_refuse_prepare_in_transition();
	else
		toggle_forget_uncommitted_request(TopSubTransactionId);
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId id,
						SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		toggle_forget_uncommitted_request(id);
}

void
toggle_hooks_init(void)
{
	if (toggle_configured_level() == WAL_LEVEL_MINIMAL)
		return;

	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
