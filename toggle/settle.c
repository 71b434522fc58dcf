/*-------------------------------------------------------------------------
 *
 * settle.c
 *	  Noticing that the level differs from what is wanted.
 *
 * No process of ours stays alive, and no hook fires when recovery ends or a
 * slot comes or goes.  So any process may look as it commits, and start a
 * worker.  On an idle server the first to do so after recovery is the
 * launcher of autovacuum or of logical replication.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "toggle/toggle.h"

/* Between two looks, over all processes. */
#define LOOK_INTERVAL_USECS (250 * INT64CONST(1000))

void
toggle_settle_here(void)
{
	ToggleTask task = {.kind = TASK_SETTLE};

	toggle_begin_transition(&task);
	toggle_perform(&task, false);
	toggle_end_transition();
}

static bool
claim_next_look(void)
{
	uint64 last = pg_atomic_read_u64(&toggle_control->last_look);
	uint64 now = GetCurrentTimestamp();

	/* Being unsigned, this also lets us look if the clock was set back. */
	return now - last >= LOOK_INTERVAL_USECS &&
		   pg_atomic_compare_exchange_u64(&toggle_control->last_look, &last,
										  now);
}

/* A stale answer costs an idle worker, or a wait for the next look. */
static bool
level_may_be_wrong(void)
{
	if (!toggle_control->settled || toggle_control->request == REQUEST_UNKNOWN)
		return true;
	if (toggle_announced_level() == WAL_LEVEL_LOGICAL)
		return toggle_control->request == REQUEST_ABSENT &&
			   toggle_reasons(true) == NIL;
	return toggle_slots_need_decoding();
}

/* Call before a commit, in any process.  Never fails its transaction. */
void
toggle_look_at_level(void)
{
	if (!toggle_transitions_can_run() || !claim_next_look() ||
		!level_may_be_wrong() || !toggle_try_transition_lock())
		return;

	if (!toggle_start_settle_worker())
		toggle_keep_house(toggle_settle_here);
	toggle_unlock_transitions();
}
