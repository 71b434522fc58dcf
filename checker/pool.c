/*-------------------------------------------------------------------------
 *
 * pool.c
 *	  Sessions that sit idle across toggles, as those of a pool do.
 *
 * A writer is never idle for long, so whatever one transaction leaves behind
 * in its process, the next soon clears up.  A pooled session runs a history
 * while decoding is off, and then nothing at all until a slot is consistent,
 * in that cycle or a later one.  Its first act then is a write.
 *
 * The main thread drives these sessions, one at a time, so they share one
 * range of keys and no crash comes while they work.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

#define POOL_SIZE 4

typedef struct Pooled
{
	Session session;
	bool is_parked;
	int slots_missed; /* since it was parked */
} Pooled;

static Pooled pool[POOL_SIZE];

void
pool_reconnect(void)
{
	for (Pooled *pooled = pool; pooled < pool + POOL_SIZE; pooled++)
	{
		pooled->session.number = POOL_NUMBER;
		pooled->is_parked = false;
		session_connect(&pooled->session, "pooled");
	}
}

/* Call while decoding is off.  Does nothing if all are parked already. */
void
pool_park(void)
{
	int first = random_below(&dice, POOL_SIZE);

	for (int i = 0; i < POOL_SIZE; i++)
	{
		Pooled *pooled = &pool[(first + i) % POOL_SIZE];

		if (pooled->is_parked)
			continue;
		run_last_history(&pooled->session, &dice);
		pooled->is_parked = true;
		pooled->slots_missed = 0;
		return;
	}
}

static Event
kind_of_sleep(const Pooled *pooled)
{
	switch (PQtransactionStatus(pooled->session.conn))
	{
		case PQTRANS_INTRANS:
			return POOL_IN_BLOCK;
		case PQTRANS_INERROR:
			return POOL_IN_FAILED_BLOCK;
		default:
			return pooled->slots_missed > 0 ? POOL_LONG_IDLE : POOL_IDLE;
	}
}

/*
 * Call once the slot is consistent.  Most sessions wake in the cycle in which
 * they were parked: one that falls far behind with cache invalidations is made
 * to run a transaction to catch up, which would hide what we are after.
 */
void
pool_wake(void)
{
	for (Pooled *pooled = pool; pooled < pool + POOL_SIZE; pooled++)
	{
		if (!pooled->is_parked)
			continue;
		if (random_below(&dice, 4) < (pooled->slots_missed > 0 ? 3 : 1))
		{
			pooled->slots_missed++;
			continue;
		}
		run_first_write(&pooled->session, &dice, kind_of_sleep(pooled));
		pooled->is_parked = false;
	}
}
