/*-------------------------------------------------------------------------
 *
 * stats.c
 *	  Counting transactions, transitions and the time spent on.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "toggle/internal.h"

/* A transaction that is restored to "logical" can be lowered again. */
static TransactionId last_counted = InvalidTransactionId;

/*
 * Count the current transaction, which has an XID, unless it has been.  Each
 * backend has counters of its own, so writers share no lock and no cache line.
 */
void
toggle_count_xact(bool lowered)
{
	ToggleBackend *backend = toggle_my_backend();
	pg_atomic_uint64 *count =
		lowered ? &backend->lowered_xacts : &backend->unlowered_xacts;

	Assert(backend < toggle_control->backends + MaxBackends);

	if (last_counted != MyProc->xid)
		pg_atomic_write_u64(count, pg_atomic_read_u64(count) + 1);
	last_counted = MyProc->xid;
}

void
toggle_count_spared_row(void)
{
	pg_atomic_uint64 *count = &toggle_my_backend()->spared_rows;

	pg_atomic_write_u64(count, pg_atomic_read_u64(count) + 1);
}

/* For the transaction that turns decoding off, and wrote while it was on. */
void
toggle_leave_xact_uncounted(void)
{
	last_counted = MyProc->xid;
}

/* Call once the announced level has changed, here or by replay. */
void
toggle_note_announcement(XLogRecPtr lsn)
{
	ToggleStats *stats = &toggle_control->stats;
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(toggle_control->lock, LW_EXCLUSIVE);
	stats->changed_at = now;
	stats->changed_lsn = lsn;
	if (toggle_is_on())
		stats->transitions_up++;
	else
	{
		stats->transitions_down++;
		stats->microseconds_on += Max(now - toggle_control->on_since, 0);
	}
	toggle_control->on_since = now;
	LWLockRelease(toggle_control->lock);
}

/* Core is about to announce "logical", and will not tell us. */
void
toggle_note_end_of_recovery(void)
{
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(toggle_control->lock, LW_EXCLUSIVE);
	if (!toggle_is_on())
		toggle_control->on_since = now;
	LWLockRelease(toggle_control->lock);
}

ToggleStats
toggle_stats(void)
{
	TimestampTz now = GetCurrentTimestamp();
	ToggleStats stats;

	LWLockAcquire(toggle_control->lock, LW_SHARED);
	stats = toggle_control->stats;
	stats.counted = true;
	if (toggle_is_on())
		stats.microseconds_on += Max(now - toggle_control->on_since, 0);
	LWLockRelease(toggle_control->lock);

	for (int i = 0; i < MaxBackends; i++)
	{
		ToggleBackend *backend = &toggle_control->backends[i];

		stats.lowered_xacts += pg_atomic_read_u64(&backend->lowered_xacts);
		stats.unlowered_xacts += pg_atomic_read_u64(&backend->unlowered_xacts);
		stats.spared_rows += pg_atomic_read_u64(&backend->spared_rows);
	}
	return stats;
}
