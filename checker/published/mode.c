/*-------------------------------------------------------------------------
 *
 * mode.c
 *	  The start and the end of a run that publishes tables.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

#include "../mode.h"

#define MAX_REST_MICROSECONDS 100000

static void
start(const Options *options)
{
	servers_create(options->stock);
	if (options->stock)
	{
		rule_out(ROWS_SPARED, "stock");
		rule_out_checks();
	}
	create_tables();
	(void) subscription_follow(0);
	(void) await_subscriber();

	reconnect_all();
	writers_start(run_transaction, MAX_REST_MICROSECONDS);
}

static void
finish(void)
{
	/* Rows that were spared after the last cycle must not stop the slot. */
	writers_pause();
	(void) await_subscriber();
	compare_copies(0, 0);
	servers_remove();

	/* These lose nothing, and a run need not have any. */
	printf("%ld statements were the victims of deadlocks.\n",
		   (long) deadlocks);
}

const Mode published_mode = {&published_events, start, run_published_cycle,
							 finish};
