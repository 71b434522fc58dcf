/*-------------------------------------------------------------------------
 *
 * lower.c
 *	  The rule by which a transaction comes to write replica-level WAL.
 *
 * Every process rests at "logical".  A transaction lowers its own process,
 * until it ends, after three steps in this order:
 *
 * 1. It has an XID that other processes can see running.
 * 2. It finds no slot that needs decoding.
 * 3. It finds that the level announced in WAL is "replica".
 *
 * A new slot is marked in use before it logs the running transactions that it
 * starts from, and it decodes nothing until all of those have ended.  So
 * either step 2 sees the slot, or the slot sees the XID of step 1.
 *
 * Two kinds of slot escape step 2: those on standbys, and a copy, which takes
 * its start from another slot and can land in an entry that the scan has
 * passed while its source leaves one that the scan has yet to reach.  Both
 * exist only while "logical" is announced, and the flag of step 3 is cleared
 * before that announcement.  So either step 3 sees the flag cleared, or the
 * XID is older than the announcement and than every slot that follows it.
 *
 * The level goes back to "logical" as soon as the XID stops running.  Core
 * withdraws it before it calls hooks.c at commit, abort and prepare, so
 * no later hook can pass step 1 until the next transaction has its own.
 *
 * Nobody is signalled and nobody is waited for.  A write that no hook sees
 * costs WAL, not data.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "utils/fmgrprotos.h"

#include "toggle/write/internal.h"

/* Above zero while core relies on wal_level staying as it is. */
int toggle_lowering_blocked = 0;

/*
 * Step 1.  Not GetTopTransactionIdIfAny(), which still answers in a failed
 * block, after the abort and with no callback left to restore the level.
 */
static inline bool
xid_is_running(void)
{
	return TransactionIdIsValid(MyProc->xid);
}

/*
 * May this process lower itself now, given an XID?  This takes no lock: a
 * stale "yes" is caught by the rule itself, and a stale "no" only costs WAL.
 *
 * The flag is never set in recovery, in binary-upgrade mode or in single-user
 * mode.  A process that decodes at "replica" would skip every row.  A parallel
 * worker has its leader's XID before it enters parallel mode.
 */
static inline bool
could_lower(void)
{
	return wal_level == WAL_LEVEL_LOGICAL && *toggle_writers_may_lower &&
		   toggle_lowering_blocked == 0 && MyReplicationSlot == NULL &&
		   !IsParallelWorker() && !IsInParallelMode();
}

/*
 * Steps 2 and 3.  This is the only place where a transaction is lowered.
 * Hooks call it in any transaction state, failed blocks included, so it reads
 * no catalog and cannot fail.
 */
static inline void
apply_rule(bool before_first_row)
{
	Assert(xid_is_running());
	pg_memory_barrier();

	if (toggle_slots_need_decoding())
		return;
	pg_read_barrier();

	if (*toggle_writers_may_lower)
	{
		wal_level = WAL_LEVEL_REPLICA;
		toggle_count_xact(before_first_row ||
						  XLogRecPtrIsInvalid(XactLastRecEnd));
	}
}

/*
 * Apply the rule, in case the transaction has an XID by now.  An apply worker
 * may be within a TRUNCATE, which it runs with no hook around it.
 */
void
toggle_lower(void)
{
	/* A transaction starts at "logical", and stays there without an XID. */
	Assert(wal_level == WAL_LEVEL_LOGICAL || xid_is_running());

	if (xid_is_running() && could_lower() && !IsLogicalWorker())
		apply_rule(false);
}

/* The same before a commit or prepare, which is the last chance to count. */
void
toggle_lower_at_end(void)
{
	if (wal_level != WAL_LEVEL_LOGICAL || !xid_is_running())
		return;

	toggle_lower();
	if (*toggle_writers_may_lower)
		toggle_count_xact(false);
}

/*
 * Take an XID and apply the rule.  The caller knows that core is about to take
 * one anyway, and will not wait for anything first.  Within an apply worker's
 * TRUNCATE, only a trigger gets here.
 */
void
toggle_lower_for_write(void)
{
	if (!could_lower() ||
		(IsLogicalWorker() && DatumGetInt32(pg_trigger_depth(NULL)) > 0))
		return;

	Assert(IsTransactionState());
	(void) GetTopTransactionId();
	apply_rule(true);
}
