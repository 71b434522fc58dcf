/*-------------------------------------------------------------------------
 *
 * create.c
 *	  Admitting new slots, and the holds that keep decoding on for them.
 *
 * A hold is granted only while "logical" is announced, and keeps it so.  A
 * slot made under one therefore starts after the announcement, which is what
 * copies of it rely on, here and on standbys.
 *
 * A process asks for its hold early: as a replication connection logs in, or
 * as a call that creates a slot is set up.  While decoding is off it goes on
 * without one, since it may never create the slot.  If it does, it asks again
 * as the new slot looks for its starting point.  A refusal then drops the
 * slot, and a hold moves its start past the announcement.
 *
 * Refusing is policy, not safety: a slot made from C is safe by the rule in
 * lower.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/event_trigger.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "replication/walsender.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/standby.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/control/control.h"
#include "toggle/level/level.h"
#include "toggle/new_slots/internal.h"

/* How long a slot that cannot be refused waits for the primary to know */
#define OPTIONAL_REPORT_MS 1000

static emit_log_hook_type next_emit_log;
static const PQcommMethods *next_comm;

/* Has this transaction set up a call of pg_create_logical_replication_slot? */
static bool may_create_slot = false;

/* Call as any transaction ends. */
void
toggle_forget_creation(void)
{
	may_create_slot = false;
	toggle_release_hold(REASON_CREATION);
}

static void
release_connection_hold(int code, Datum arg)
{
	toggle_release_hold(REASON_CONNECTION);
}

/* This one lasts until the process exits. */
static void
take_connection_hold(void)
{
	/* A login trigger may have called for a slot. */
	toggle_release_hold(REASON_CREATION);
	if (toggle_take_hold(REASON_CONNECTION, application_name))
		before_shmem_exit(release_connection_hold, 0);
}

/*
 * Call before every commit.
 *
 * Replication commands have no hook, so the whole connection has a hold.  It
 * is taken as the last transaction of the login commits: the one in which core
 * checks the role and the database or, if it follows, that of the login event
 * triggers.  A login that either refuses thus moves nothing.
 */
void
toggle_hold_for_connection(void)
{
	static bool logged_in = false;

	if (!am_db_walsender || logged_in || proc_exit_inprogress ||
		(IsInitProcessingMode() && login_triggers_follow()))
		return;

	logged_in = true;
	if (toggle_is_on() || toggle_reason_turns_on(REASON_CONNECTION))
		take_connection_hold();
}

/* Is this process creating a slot, by SQL or by the replication protocol? */
bool
toggle_is_creating_slot(void)
{
	const ReplicationSlot *slot = MyReplicationSlot;

	return (may_create_slot || am_db_walsender) && slot != NULL &&
		   slot_is_unfinished(slot) && !slot_is_synchronized(slot);
}

/*
 * Drop the new slot before a refusal.  Core would keep it if a procedural
 * language caught the error.  "ctx" is NULL where that cannot happen.
 */
static void
abandon_slot(LogicalDecodingContext *ctx)
{
	if (ctx == NULL)
		return;

	FreeDecodingContext(ctx);
	SpinLockAcquire(&MyReplicationSlot->mutex);
	MyReplicationSlot->data.persistency = RS_EPHEMERAL;
	SpinLockRelease(&MyReplicationSlot->mutex);
	ReplicationSlotRelease();
}

static void
refuse_while_off(void)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg_internal(DECODING_IS_OFF),
		errdetail(
			"Cannot create a logical replication slot while logical decoding is off."),
		errhint("Call logical_toggle_enable() first."));
}

/*
 * A stock standby at "replica" allows no slots, so we may refuse those that
 * would be lost.  At "logical" we may not.
 */
static bool
primary_must_know(void)
{
	return RecoveryInProgress() &&
		   toggle_configured_level() < WAL_LEVEL_LOGICAL;
}

/* While decoding is off, or before 16, core has a better reason to give. */
static void
refuse_if_primary_cannot_know(LogicalDecodingContext *ctx)
{
	StringInfoData names;
	List *missing;
	ListCell *cell;

	if (!STANDBYS_CAN_DECODE || !primary_must_know() || !toggle_is_on() ||
		(missing = toggle_missing_feedback_settings()) == NIL)
		return;

	abandon_slot(ctx);
	initStringInfo(&names);
	foreach(cell, missing)
		appendStringInfo(&names, "%s%s", names.len ? ", " : "",
						 (const char *) lfirst(cell));
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg(
			"cannot create a logical replication slot on a standby that does not report its slots to the primary"),
		errdetail(
			"The primary could turn logical decoding off, which would invalidate the slot."),
		errhint("Set these on the standby and reload: %s.", names.data));
}

/* On a standby, wait until the primary knows that there are logical slots. */
static void
tell_primary(LogicalDecodingContext *ctx)
{
	if (!RecoveryInProgress() || toggle_missing_feedback_settings() != NIL ||
		toggle_report_slots(primary_must_know() ? wal_receiver_timeout :
												  OPTIONAL_REPORT_MS) ||
		!primary_must_know())
		return;

	abandon_slot(ctx);
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("could not report the logical replication slot to the primary"),
		errdetail("No answer came within wal_receiver_timeout."),
		errhint(
			"Check that this standby and any between it and the primary are streaming, with primary_slot_name and hot_standby_feedback."));
}

/* Returns whether it was granted.  A walsender may be in no transaction. */
static bool
take_late_hold(void)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	bool own_transaction = !IsTransactionState();

	if (own_transaction)
		StartTransactionCommand();
	if (am_db_walsender)
		take_connection_hold();
	else
		(void) toggle_take_hold(REASON_CREATION, "");
	if (own_transaction)
		CommitTransactionCommand();

	/* Core builds the slot's snapshot only for a process that has none. */
	InvalidateCatalogSnapshot();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return toggle_has_hold();
}

/* Have the new slot start here, as core would if it were created now. */
static void
move_start(ReplicationSlot *slot)
{
	XLogRecPtr start = GetXLogInsertRecPtr();

	SpinLockAcquire(&slot->mutex);
	slot->data.restart_lsn = start;
	SpinLockRelease(&slot->mutex);
	ReplicationSlotsComputeRequiredLSN();
	XLogFlush(LogStandbySnapshot());
}

/*
 * Call as a slot that is being created is about to decode an XLOG or STANDBY
 * record.  Only those give it its snapshot, and until it has one it ignores
 * all others.  Returns false if the record lies before the slot's start.
 */
bool
toggle_admit_slot(LogicalDecodingContext *ctx, XLogRecPtr lsn)
{
	refuse_if_primary_cannot_know(ctx);
	if (!toggle_has_hold())
	{
		if (!take_late_hold())
		{
			abandon_slot(ctx);
			refuse_while_off();
		}
		if (!RecoveryInProgress())
			move_start(ctx->slot);
	}
	return lsn >= ctx->slot->data.restart_lsn;
}

/* Call once it has decoded that record. */
void
toggle_report_new_slot(LogicalDecodingContext *ctx)
{
	if (DecodingContextReady(ctx))
		tell_primary(ctx);
}

/* A walsender calls this before it waits for WAL, which may take long. */
static int
flush_if_writable(void)
{
	if (unlikely(toggle_is_creating_slot()))
		refuse_if_primary_cannot_know(NULL);
	toggle_relay_report();
	return next_comm->flush_if_writable();
}

/* Core turns other roles away.  They must not move or pin the level. */
static bool
may_use_slots(Oid role)
{
	return superuser_arg(role) || has_rolreplication(role);
}

static bool
reads_logical_slot(Oid function)
{
	return function == F_PG_LOGICAL_SLOT_GET_CHANGES ||
		   function == F_PG_LOGICAL_SLOT_GET_BINARY_CHANGES ||
		   function == F_PG_LOGICAL_SLOT_PEEK_CHANGES ||
		   function == F_PG_LOGICAL_SLOT_PEEK_BINARY_CHANGES;
}

static bool
copies_logical_slot(Oid function)
{
	return function == F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME ||
		   function == F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME_BOOL ||
		   function == F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME_BOOL_NAME;
}

/* This runs when the call is set up, before any part of its statement. */
void
toggle_before_function(Oid function)
{
	if (function == F_PG_CREATE_LOGICAL_REPLICATION_SLOT &&
		may_use_slots(GetUserId()))
	{
		/* On a standby, the slot may have no record to decode for long. */
		refuse_if_primary_cannot_know(NULL);
		(void) toggle_take_hold(REASON_CREATION, "");
		may_create_slot = true;
	}
	else if (copies_logical_slot(function) && may_use_slots(GetUserId()))
	{
		/* A copy decodes nothing, so there is no later chance. */
		refuse_if_primary_cannot_know(NULL);
		if (!toggle_take_hold(REASON_CREATION, ""))
			refuse_while_off();
		if (STANDBYS_CAN_DECODE && toggle_is_on())
			tell_primary(NULL);
	}
	else if (!reads_logical_slot(function))
		return;

	/* If we are lowered, core would blame wal_level and not the real cause. */
	toggle_restore_level();
}

/*
 * On a standby it is core that refuses, with no hint.  Core does not promise
 * to send a message as this hook leaves it; all that is at stake is the hint.
 */
static void
emit_log(ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE &&
		error->hint == NULL && error->message_id != NULL &&
		strcmp(error->message_id, DECODING_IS_OFF_ON_PRIMARY) == 0)
		error->hint = pstrdup("Call logical_toggle_enable() on the primary.");

	if (next_emit_log)
		next_emit_log(error);
}

void
toggle_new_slots_init(void)
{
	static PQcommMethods comm;

	next_comm = PqCommMethods;
	comm = *next_comm;
	comm.flush_if_writable = flush_if_writable;
	toggle_feedback_init(&comm);
	PqCommMethods = &comm;

	next_emit_log = emit_log_hook;
	emit_log_hook = emit_log;
}
