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

#include "access/xact.h"
#include "utils/timestamp.h"

#include "toggle/internal.h"

/* Between two looks, over all processes. */
#define LOOK_INTERVAL_USECS (250 * INT64CONST(1000))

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
	uint64 last = pg_atomic_read_u64(&toggle_control->last_look);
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
		   pg_atomic_compare_exchange_u64(&toggle_control->last_look, &last,
										  now);
}

/* A stale answer costs an idle worker, or a wait for the next look. */
static bool
level_may_be_wrong(void)
{
	List *requests;

	return !toggle_control->settled || toggle_control->level_was_reloaded ||
		   !toggle_recall_requests(&requests) ||
		   toggle_level_is_wrong(toggle_reasons(requests));
}

/* Call before a commit, in any process.  Never fails its transaction. */
void
toggle_look_at_level(void)
{
	if (!claim_next_look() || !toggle_transitions_can_run() ||
		!level_may_be_wrong() || !toggle_try_transition_lock())
		return;

	if (!toggle_start_settle_worker())
		toggle_keep_house(toggle_settle_here);
	toggle_unlock_transitions();
}
