/*-------------------------------------------------------------------------
 *
 * events.c
 *	  What the summary calls each event of a run that toggles.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

static const char *const headings[EVENTS] = {
	[WORK_PLAIN] =
		"Work (times run, rows checked that it or the rest of its history wrote)",
	[POOL_IDLE] =
		"Pooled sessions that wrote first thing after a toggle (times, rows checked)",
	[RACE_LOWERED_OPEN] = "In flight as a slot was created",
	[ON_BY_HAND] = "Toggles",
	[SLOT_ON_PRIMARY] = "Slots whose snapshot plus stream equalled the tables",
	[CHANGE_INSERT] = "Changes checked",
	[FIRST_FAULT] = "Faults"};

static const char *const names[EVENTS] = {
	[WORK_PLAIN] = "INSERT, UPDATE and DELETE",
	[WORK_SLOW] = "slow statements",
	[WORK_COPY] = "COPY",
	[WORK_UPSERT] = "upserts and MERGE",
	[WORK_TOAST] = "TOAST",
	[WORK_DDL] = "DDL",
	[WORK_TRUNCATE] = "TRUNCATE",
	[WORK_CURSOR] = "cursors",
	[WORK_HELD_CURSOR] = "cursors WITH HOLD",
	[WORK_PARALLEL] = "parallel queries that got a worker",
	[WORK_PROCEDURE] = "procedures that commit",
	[WORK_PROCEDURE_ROLLBACK] = "procedures that roll back",
	[WORK_EXCEPTION] = "errors caught in a function",
	[WORK_SAVEPOINT] = "savepoints",
	[WORK_SAVEPOINT_UNDONE] = "ROLLBACK TO",
	[WORK_SAVEPOINT_FAILED] = "ROLLBACK TO after an error",
	[WORK_ROLLBACK] = "ROLLBACK",
	[WORK_CHAIN] = "chained transactions",
	[WORK_PREPARED] = "COMMIT PREPARED",
	[WORK_PREPARED_ROLLBACK] = "ROLLBACK PREPARED",
	[WORK_ERROR] = "errors",
	[WORK_STATEMENT_TIMEOUT] = "statement timeouts",
	[WORK_LOCK_TIMEOUT] = "lock timeouts",
	[WORK_CANCEL] = "cancels",
	[WORK_COMMIT_ERROR] = "errors at COMMIT or PREPARE",
	[WORK_FAILED_ROLLBACK] = "failed blocks ended by ROLLBACK",
	[WORK_FAILED_COMMIT] = "failed blocks ended by COMMIT or PREPARE",
	[WORK_FAILED_CHAIN] = "failed blocks ended by AND CHAIN",
	[POOL_IDLE] = "idle across one toggle",
	[POOL_LONG_IDLE] = "idle across several",
	[POOL_IN_BLOCK] = "idle in a block without an XID",
	[POOL_IN_FAILED_BLOCK] = "idle in a failed block",
	[RACE_LOWERED_OPEN] = "open transaction at replica level",
	[RACE_LOWERED_PREPARED] = "prepared transaction at replica level",
	[RACE_LATE_XID] = "statement begun while off, with no XID",
	[ON_BY_HAND] = "on by hand",
	[ON_AUTOMATIC] = "on automatically",
	[OFF_BY_HAND] = "off by hand",
	[OFF_AUTOMATIC] = "off automatically",
	[OFF_REFUSED] = "off refused because of a slot",
	[SLOT_ON_PRIMARY] = "created on the primary",
	[SLOT_ON_STANDBY] = "created on the standby",
	[READ_WITH_TEXT] = "read with logical_toggle",
	[READ_WITH_PGOUTPUT] = "read with pgoutput",
	[CHANGE_INSERT] = "inserts",
	[CHANGE_UPDATE] = "updates",
	[CHANGE_DELETE] = "deletes",
	[CHANGE_TRUNCATE] = "truncations",
	[CHANGE_UNCHANGED_TOAST] = "updates that kept a TOASTed value",
	[FAULT_KILL_BACKEND] = "kill -9 of a backend",
	[FAULT_KILL_WORKER] = "kill -9 of the worker",
	[FAULT_KILL_POSTMASTER] = "kill -9 of the postmaster",
	[FAULT_CANCEL_CALLER] = "caller cancelled or terminated",
	[FAULT_NO_WORKER] = "no free worker",
	[FAULT_RESTART_STANDBY] = "standby restart",
	[FAULT_PROMOTE] = "promotion",
	[FAULT_FORCE_OFF] = "forced off under a standby slot"};

const Events toggle_events = {.headings = headings,
							  .names = names,
							  .total = EVENTS,
							  .checked_kinds = WORK_KINDS,
							  .first_fault = FIRST_FAULT};

void
count_decoded(Marks marks)
{
	for (int kind = 0; kind < WORK_KINDS; kind++)
	{
		if (marks & MARK(kind))
			count_checked(kind);
	}
}
