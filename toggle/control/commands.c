/*-------------------------------------------------------------------------
 *
 * commands.c
 *	  Enable, release and disable.
 *
 * All of this runs in the caller, with its privileges.  A disable clears its
 * way once the transition has begun, so a consumer that reconnects waits until
 * we are done.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "replication/syncrep.h"
#include "storage/latch.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "toggle/control/internal.h"
#include "toggle/read/read.h"

/* How long a process gets to go, by itself and when told to. */
#define DEPARTURE_WAIT_MS 1000
#define TERMINATION_WAIT_MS 10000
#define POLL_INTERVAL_MS 5

/* A call, and what it has done so far that no rollback will undo. */
typedef struct Call
{
	bool drop_slots;
	bool force;
	ToggleTask task;
	List *ended;   /* PIDs */
	List *dropped; /* slot names */
} Call;

/* We do what this function of core's does, so it must be the caller's too. */
static void
check_right_to_call(Oid function)
{
	AclResult result = function_aclcheck(function, GetUserId(), ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_FUNCTION, get_func_name(function));
}

static void
check_right_to_drop_slots(void)
{
	CheckSlotPermissions();
	check_right_to_call(F_PG_DROP_REPLICATION_SLOT);
}

/* The reasons that this call would not remove. */
static List *
find_obstacles(const Call *call)
{
	List *reasons = toggle_reasons(toggle_read_requests());
	ListCell *cell;

	if (call->force)
		reasons = toggle_remove_forceable_reasons(reasons);
	foreach(cell, reasons)
	{
		const ToggleReason *reason = lfirst(cell);

		/* Our own temporary slots look active, but we can drop them. */
		if (toggle_is_unnamed_request(reason) ||
			(call->drop_slots && reason->kind == REASON_SLOT &&
			 (reason->pid == 0 || reason->pid == MyProcPid)))
			reasons = foreach_delete_current(reasons, cell);
	}
	return reasons;
}

/* Having their slots invalidated is as good as dropping them. */
static void
check_right_to_override_standbys(void)
{
	ListCell *cell;

	foreach(cell, toggle_reasons(NIL))
	{
		if (((const ToggleReason *) lfirst(cell))->kind == REASON_STANDBY)
			check_right_to_drop_slots();
	}
}

/*
 * Would they all be gone if other processes exited?  A REPACK is no consumer,
 * so not even force ends it.
 */
static bool
worth_waiting_for(List *obstacles, bool drop_slots)
{
	ListCell *cell;

	foreach(cell, obstacles)
	{
		const ToggleReason *reason = lfirst(cell);

		if (reason->pid == 0 || reason->pid == MyProcPid ||
			reason->kind == REASON_REPACK ||
			!(reason->ends_with_pid || drop_slots))
			return false;
	}
	return true;
}

static void
end_consumers(Call *call, List *obstacles)
{
	ListCell *cell;

	check_right_to_call(F_PG_TERMINATE_BACKEND);
	foreach(cell, obstacles)
	{
		const ToggleReason *reason = lfirst(cell);

		if (list_member_int(call->ended, reason->pid))
			continue;

		/* This checks the caller's right to end that process. */
		DirectFunctionCall2(pg_terminate_backend, Int32GetDatum(reason->pid),
							Int64GetDatum(0));
		call->ended = lappend_int(call->ended, reason->pid);
	}
}

/* Returns once only slots that we may drop are left, or fails. */
static void
outwait_obstacles(Call *call)
{
	bool terminate = call->drop_slots && call->force;
	TimestampTz start = GetCurrentTimestamp();
	List *obstacles;

	while ((obstacles = find_obstacles(call)) != NIL)
	{
		if (!worth_waiting_for(obstacles, call->drop_slots) ||
			TimestampDifferenceExceeds(start, GetCurrentTimestamp(),
									   terminate ? TERMINATION_WAIT_MS :
												   DEPARTURE_WAIT_MS))
			toggle_refuse_disable(obstacles);

		if (terminate)
			end_consumers(call, obstacles);
		list_free_deep(obstacles);

		(void) WaitLatch(MyLatch,
						 WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 POLL_INTERVAL_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/* With the consumers gone, the slots that count are the valid ones. */
static void
refuse_if_pending(void)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, toggle_pending_slots(toggle_valid_slot_names(), false))
		appendStringInfo(&names, "%slogical slot \"%s\"",
						 names.len ? ", " : "", (char *) lfirst(cell));

	if (names.len > 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg(
				"cannot disable logical decoding while changes are pending"),
			errdetail("No slot was dropped. Changes are pending for: %s.",
					  names.data),
			errhint(
				"Consume the changes, or also pass force => true to discard them."));
}

static void
drop_logical_slots(Call *call)
{
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];
		ReplicationSlotPersistentData data;
		bool logical;

		LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
		SpinLockAcquire(&slot->mutex);

		/* The creator of an unfinished slot may be waiting for our lock. */
		logical = slot->in_use && SlotIsLogical(slot) &&
				  !slot_is_placeholder(slot) && !slot_is_unfinished(slot);
		data = slot->data;
		SpinLockRelease(&slot->mutex);
		LWLockRelease(ReplicationSlotControlLock);
		if (!logical)
			continue;

		/* Rather than stop midway, wait out a reader that has slipped in. */
		ReplicationSlotDrop(NameStr(data.name), false);
		call->dropped = lappend(call->dropped, pstrdup(NameStr(data.name)));
		ereport(
			LOG,
			errmsg("dropped logical slot \"%s\", confirmed up to %X/%X: %s",
				   NameStr(data.name), LSN_FORMAT_ARGS(data.confirmed_flush),
				   call->task.cause),
			errhidestmt(true), errhidecontext(true));
	}
}

static void
clear_way_for_disable(Call *call)
{
	if (call->force)
		check_right_to_override_standbys();
	outwait_obstacles(call);

	if (call->drop_slots && !call->force)
		refuse_if_pending();
	if (call->drop_slots)
		drop_logical_slots(call);
}

/*
 * End the transition of an enable, a release or a disable, and then wait for
 * synchronous standbys as a commit of this session would.  A call that changed
 * nothing waits too, since the call that made the change may have given up.
 */
static void
end_call(void)
{
	toggle_end_transition();

	/* A timeout that has been put off must strike while we can explain. */
	CHECK_FOR_INTERRUPTS();

	/* A change that had no worker is waited for by our own commit. */
	if (toggle_request_is_uncommitted())
		return;

	HOLD_INTERRUPTS();
	SyncRepWaitForLSN(toggle_requests_lsn(), true);
	RESUME_INTERRUPTS();

	/*
	 * Core turns a cancel of that wait into a warning.  A statement timeout
	 * never ends a commit's wait, so it must not pass for success here.
	 */
	if (get_timeout_indicator(STATEMENT_TIMEOUT, false))
		InterruptPending = QueryCancelPending = true;
	CHECK_FOR_INTERRUPTS();
}

/* Throw the error on, and say in it what no rollback will undo. */
static void
rethrow_with_effects(const Call *call)
{
	const char *state = toggle_is_on() ? "on" : "off";
	ErrorData *error = CopyErrorData();
	StringInfoData text;
	ListCell *cell;

	FlushErrorState();
	initStringInfo(&text);
	foreach(cell, call->ended)
		appendStringInfo(
			&text, "%s PID %d%s",
			foreach_current_index(cell) ? "" : " Already told to end:",
			lfirst_int(cell), lnext(call->ended, cell) ? "," : ".");
	foreach(cell, call->dropped)
		appendStringInfo(
			&text, "%s logical slot \"%s\"%s",
			foreach_current_index(cell) ? "" : " Already dropped:",
			(char *) lfirst(cell), lnext(call->dropped, cell) ? "," : ".");

	if (call->task.committed)
		appendStringInfo(
			&text, " The call took effect: logical decoding is %s.", state);
	else if (!XLogRecPtrIsInvalid(call->task.level_changed_at))
		appendStringInfo(
			&text,
			" Logical decoding was turned %s, but goes back unless the stored request agrees.",
			state);

	if (text.len > 0)
		error->detail = error->detail ?
							psprintf("%s%s", error->detail, text.data) :
							pstrdup(text.data + 1);
	ReThrowError(error);
}

/* Returns whether anything changed. */
static bool
run_call(Call *call)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		toggle_begin_transition(&call->task);
		if (call->task.kind == TASK_DISABLE || call->force)
			clear_way_for_disable(call);
		toggle_run(&call->task);
		end_call();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		rethrow_with_effects(call);
	}
	PG_END_TRY();

	return call->dropped != NIL || call->task.request_changed ||
		   !XLogRecPtrIsInvalid(call->task.level_changed_at);
}

/* It is not on the stack, since it must be valid after an error. */
static Call *
make_call(ToggleTaskKind kind, const char *function, const char *request)
{
	Call *call = palloc0(sizeof(Call));

	call->task = toggle_make_task(
		kind, request[0] == '\0' ?
				  function :
				  psprintf("%s of request \"%s\"", function, request));
	namestrcpy(&call->task.request.name, request);
	return call;
}

bool
toggle_enable(const char *request, TimestampTz expires_at)
{
	Call *call = make_call(TASK_ENABLE, "logical_toggle_enable()", request);

	call->task.request.since = GetCurrentTimestamp();
	call->task.request.expires_at = expires_at;
	return run_call(call);
}

bool
toggle_release(const char *request)
{
	Call *call = make_call(TASK_RELEASE, "logical_toggle_release()", request);
	bool changed = run_call(call);

	/* A slip in the name would otherwise leave decoding on unnoticed. */
	if (!call->task.request_changed)
		ereport(
			NOTICE, errmsg("there is no request \"%s\"", request),
			errhint(
				"Names must match exactly. The view logical_toggle_reasons has them."));
	return changed;
}

bool
toggle_disable(bool drop_slots, bool force)
{
	Call *call = force ?
					 make_call(TASK_FORCE_DISABLE,
							   "logical_toggle_disable() with force", "") :
					 make_call(TASK_DISABLE, "logical_toggle_disable()", "");

	call->drop_slots = drop_slots;
	call->force = force;
	if (drop_slots)
		check_right_to_drop_slots();

	/* Should this statement go on to create a slot, it asks for a new hold. */
	toggle_release_hold(REASON_CREATION);
	return run_call(call);
}
