/*-------------------------------------------------------------------------
 *
 * random.c
 *	  The dice, all of which follow from the run's seed.
 *
 *-------------------------------------------------------------------------
 */
#include "support.h"

pg_prng_state dice;

static int run_seed;

void
random_init(int seed)
{
	run_seed = seed;
	dice = random_stream(0);
}

/* Each thread has its own, so that its choices depend on the seed alone. */
pg_prng_state
random_stream(int number)
{
	pg_prng_state random;

	pg_prng_seed(&random, (uint64) number << 32 | run_seed);
	return random;
}

int
random_below(pg_prng_state *random, int limit)
{
	return (int) pg_prng_uint64_range(random, 0, limit - 1);
}

/* This throws the main thread's dice. */
bool
one_in(int n)
{
	return random_below(&dice, n) == 0;
}
