/*-------------------------------------------------------------------------
 *
 * settle.c
 *	  The transitions that the server starts by itself.
 *
 * No process of ours stays alive, and no hook fires when recovery ends or a
 * slot comes or goes.  So any process may look at the level as it commits, and
 * start a worker.  On an idle server the first to do so after recovery is the
 * launcher of autovacuum or of logical replication.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "toggle/control/internal.h"

/* Between two looks, over all processes. */
#define LOOK_INTERVAL_USECS (250 * INT64CONST(1000))

/* When a process last compared the level with what is wanted */
static pg_atomic_uint64 *last_look;

static const char *
show_active(void)
{
	return toggle_lwlock != NULL && toggle_is_on() ? "on" : "off";
}

void
toggle_control_init(void)
{
	static bool unused;

	DefineCustomBoolVariable(
		"logical_toggle.active", "Shows whether logical decoding is on.", NULL,
		&unused, false, PGC_INTERNAL, GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE,
		NULL, NULL, show_active);

	toggle_requests_init();
	toggle_reasons_init();
	toggle_transition_init();
	toggle_define_shared_u64("logical_toggle last look", &last_look);
}

/* Being unsigned, the difference is also large if the clock was set back. */
static bool
is_soon_after(uint64 earlier, uint64 later)
{
	return later - earlier < LOOK_INTERVAL_USECS;
}

static bool
claim_next_look(void)
{
	static TimestampTz last_statement = 0;
	TimestampTz statement = GetCurrentStatementStartTimestamp();
	bool is_new = statement != last_statement;
	uint64 last = pg_atomic_read_u64(last_look);
	uint64 now;

	/*
	 * Most commits need not read the clock, as core has just done so for their
	 * statement.  That time says nothing about a later commit of the same one.
	 */
	last_statement = statement;
	if (is_new && is_soon_after(last, statement))
		return false;

	now = GetCurrentTimestamp();
	return !is_soon_after(last, now) &&
		   pg_atomic_compare_exchange_u64(last_look, &last, now);
}

/* A stale answer costs an idle worker, or a wait for the next look. */
static bool
level_may_be_wrong(void)
{
	List *requests;
	List *reasons;

	if (!toggle_holds_are_allowed() || toggle_reload_is_pending() ||
		!toggle_recall_requests(&requests))
		return true;

	reasons = toggle_reasons(requests);
	return (toggle_can_turn_off() && toggle_off_is_due(reasons)) ||
		   (reasons != NIL && !toggle_is_on());
}

/* Call before a commit, in any process.  Never fails its transaction. */
void
toggle_settle_at_commit(void)
{
	if (claim_next_look() && toggle_transitions_can_run() &&
		level_may_be_wrong())
		toggle_settle_soon();
}

/*
 * Call in one process at each reload, since an idle server has no commit.  If
 * no worker slot is free, the next commit sees to it.
 */
void
toggle_settle_after_reload(void)
{
	if (toggle_reload_is_pending() && toggle_transitions_can_run())
		(void) toggle_start_settle_worker();
}

/* Is it plain, without a transition to find out, that decoding stays off? */
static bool
stays_off(void)
{
	List *requests;

	return toggle_holds_are_allowed() && toggle_recall_requests(&requests) &&
		   toggle_reasons(requests) == NIL && !toggle_is_on();
}

/* Returns false if decoding is off and neither we nor others turn it on. */
bool
toggle_take_hold(ToggleReasonKind kind, const char *name)
{
	ToggleReason hold = {.kind = kind,
						 .database = MyDatabaseId,
						 .pid = MyProcPid,
						 .ends_with_pid = true,
						 .since = GetCurrentTimestamp()};
	ToggleTask task;

	namestrcpy(&hold.name, name);
	namestrcpy(&hold.role, GetUserNameFromId(GetSessionUserId(), false));
	if (toggle_has_hold() || toggle_try_hold(&hold, false))
		return true;

	if (toggle_reason_turns_on(kind))
		task = toggle_make_task(TASK_TURN_ON, toggle_reason_as_cause(kind));
	else if (stays_off())
		return false;
	else
		task = toggle_make_task(TASK_SETTLE, "check before slot creation");

	toggle_begin_transition(&task);
	toggle_run(&task);
	(void) toggle_try_hold(&hold, true);
	toggle_end_transition();

	return toggle_has_hold();
}
