/*-------------------------------------------------------------------------
 *
 * disable.c
 *	  Clearing the way for logical_toggle_disable().
 *
 * All of this runs in the caller, with its privileges.  The transition has
 * begun by then, so a consumer that reconnects waits until we are done.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "toggle/toggle.h"

/* How long a process gets to go, by itself and when told to. */
#define DEPARTURE_WAIT_MS 1000
#define TERMINATION_WAIT_MS 10000
#define POLL_INTERVAL_MS 5

/* The reasons that dropping slots, if asked for, would not remove. */
static List *
find_obstacles(bool drop_slots, bool force)
{
	List *reasons = toggle_reasons(!force);
	ListCell *cell;

	foreach(cell, reasons)
	{
		const ToggleReason *reason = lfirst(cell);

		/* Our own temporary slots look active, but we can drop them. */
		if (drop_slots && reason->kind == REASON_SLOT &&
			(reason->pid == 0 || reason->pid == MyProcPid))
			reasons = foreach_delete_current(reasons, cell);
	}
	return reasons;
}

/* Having their slots invalidated is as good as dropping them. */
static void
check_right_to_override_standbys(void)
{
	ListCell *cell;

	foreach(cell, toggle_reasons(true))
	{
		if (((const ToggleReason *) lfirst(cell))->kind == REASON_STANDBY)
			CheckSlotPermissions();
	}
}

/* Would they all be gone if other processes exited? */
static bool
worth_waiting_for(List *obstacles, bool drop_slots)
{
	ListCell *cell;

	foreach(cell, obstacles)
	{
		const ToggleReason *reason = lfirst(cell);

		if (reason->pid == 0 || reason->pid == MyProcPid ||
			!(reason->ends_with_pid || drop_slots))
			return false;
	}
	return true;
}

/* Returns "ended" with the processes that were new to it. */
static List *
end_consumers(List *obstacles, List *ended)
{
	ListCell *cell;

	foreach(cell, obstacles)
	{
		const ToggleReason *reason = lfirst(cell);

		if (list_member_int(ended, reason->pid))
			continue;

		/* This checks the caller's right to do so. */
		DirectFunctionCall2(pg_terminate_backend, Int32GetDatum(reason->pid),
							Int64GetDatum(0));
		ended = lappend_int(ended, reason->pid);
	}
	return ended;
}

static void
outwait_obstacles(bool drop_slots, bool force)
{
	bool terminate = drop_slots && force;
	TimestampTz start = GetCurrentTimestamp();
	List *ended = NIL;
	List *obstacles;

	while ((obstacles = find_obstacles(drop_slots, force)) != NIL)
	{
		if (!worth_waiting_for(obstacles, drop_slots) ||
			TimestampDifferenceExceeds(start, GetCurrentTimestamp(),
									   terminate ? TERMINATION_WAIT_MS :
												   DEPARTURE_WAIT_MS))
			toggle_report_reasons(obstacles);

		if (terminate)
			ended = end_consumers(obstacles, ended);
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
	List *slots = NIL;
	StringInfoData names;
	ListCell *cell;

	foreach(cell, toggle_reasons(false))
	{
		ToggleReason *reason = lfirst(cell);

		if (reason->kind == REASON_SLOT)
			slots = lappend(slots, NameStr(reason->name));
	}

	initStringInfo(&names);
	foreach(cell, toggle_pending_slots(slots))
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

/* Returns whether there were any. */
static bool
drop_logical_slots(const ToggleTask *task)
{
	bool dropped = false;

	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];
		ReplicationSlotPersistentData data;
		bool logical;

		LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
		SpinLockAcquire(&slot->mutex);
		logical = slot->in_use && SlotIsLogical(slot);
		data = slot->data;
		SpinLockRelease(&slot->mutex);
		LWLockRelease(ReplicationSlotControlLock);
		if (!logical)
			continue;

		/* Rather than stop midway, wait out a reader that has slipped in. */
		ReplicationSlotDrop(NameStr(data.name), false);
		dropped = true;
		ereport(
			LOG,
			errmsg("dropped logical slot \"%s\", confirmed up to %X/%X: %s",
				   NameStr(data.name), LSN_FORMAT_ARGS(data.confirmed_flush),
				   task->cause),
			errhidestmt(true), errhidecontext(true));
	}
	return dropped;
}

/* Returns whether anything changed. */
bool
toggle_disable(bool drop_slots, bool force)
{
	ToggleTask task =
		force ? toggle_make_task(TASK_FORCE_DISABLE,
								 "logical_toggle_disable() with force") :
				toggle_make_task(TASK_DISABLE, "logical_toggle_disable()");
	bool dropped = false;

	if (drop_slots)
		CheckSlotPermissions();

	/* Should this statement go on to create a slot, it is like one from C. */
	toggle_release_creation_hold();

	toggle_begin_transition();

	/* Standbys keep decoding on, but once it is off they do not matter. */
	if (toggle_announced_level() == WAL_LEVEL_LOGICAL ||
		toggle_slots_need_decoding())
	{
		if (force)
			check_right_to_override_standbys();
		outwait_obstacles(drop_slots, force);
	}

	if (drop_slots)
	{
		if (!force)
			refuse_if_pending();
		dropped = drop_logical_slots(&task);
	}

	toggle_run(&task);
	toggle_end_transition(&task);

	return dropped || task.level_changed || task.request_changed;
}
