/*-------------------------------------------------------------------------
 *
 * stats.c
 *	  Counting transactions, transitions and the time spent on.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "toggle/level/internal.h"

/* Each backend writes only its own, and shares no cache line with others. */
typedef union BackendCounts
{
	struct
	{
		pg_atomic_uint64 lowered_xacts;
		pg_atomic_uint64 unlowered_xacts;
		pg_atomic_uint64 spared_rows;
	};
	char pad[PG_CACHE_LINE_SIZE];
} BackendCounts;

/* Under toggle_lwlock */
static struct
{
	ToggleStats stats;	  /* but for the backends' counts, and this spell on */
	TimestampTz on_since; /* meaningless while off */
} * shared;

static BackendCounts *backends;

/* A transaction that is restored to "logical" can be lowered again. */
static TransactionId last_counted = InvalidTransactionId;

static void
initialize_stats(void)
{
	shared->on_since = GetCurrentTimestamp();
	for (int i = 0; i < MaxBackends; i++)
	{
		pg_atomic_init_u64(&backends[i].lowered_xacts, 0);
		pg_atomic_init_u64(&backends[i].unlowered_xacts, 0);
		pg_atomic_init_u64(&backends[i].spared_rows, 0);
	}
}

void
toggle_stats_init(void)
{
	toggle_define_shared("logical_toggle counts", &backends, 0,
						 sizeof(*backends), NULL);
	toggle_define_shared("logical_toggle stats", &shared, sizeof(*shared), 0,
						 initialize_stats);
}

static void
increment(pg_atomic_uint64 *count)
{
	pg_atomic_write_u64(count, pg_atomic_read_u64(count) + 1);
}

/* Count the current transaction, which has an XID, unless it has been. */
void
toggle_count_xact(bool lowered)
{
	BackendCounts *mine = &backends[my_backend_number()];

	if (last_counted != MyProc->xid)
		increment(lowered ? &mine->lowered_xacts : &mine->unlowered_xacts);
	last_counted = MyProc->xid;
}

void
toggle_count_spared_row(void)
{
	increment(&backends[my_backend_number()].spared_rows);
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
	ToggleStats *stats = &shared->stats;
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(toggle_lwlock, LW_EXCLUSIVE);
	stats->changed_at = now;
	stats->changed_lsn = lsn;
	if (toggle_is_on())
		stats->transitions_up++;
	else
	{
		stats->transitions_down++;
		stats->microseconds_on += Max(now - shared->on_since, 0);
	}
	shared->on_since = now;
	LWLockRelease(toggle_lwlock);
}

/* Core is about to announce "logical", and will not tell us. */
void
toggle_note_end_of_recovery(void)
{
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(toggle_lwlock, LW_EXCLUSIVE);
	if (!toggle_is_on())
		shared->on_since = now;
	LWLockRelease(toggle_lwlock);
}

ToggleStats
toggle_stats(void)
{
	TimestampTz now = GetCurrentTimestamp();
	ToggleStats stats;

	LWLockAcquire(toggle_lwlock, LW_SHARED);
	stats = shared->stats;
	stats.counted = true;
	if (toggle_is_on())
		stats.microseconds_on += Max(now - shared->on_since, 0);
	LWLockRelease(toggle_lwlock);

	for (int i = 0; i < MaxBackends; i++)
	{
		BackendCounts *backend = &backends[i];

		stats.lowered_xacts += pg_atomic_read_u64(&backend->lowered_xacts);
		stats.unlowered_xacts += pg_atomic_read_u64(&backend->unlowered_xacts);
		stats.spared_rows += pg_atomic_read_u64(&backend->spared_rows);
	}
	return stats;
}
