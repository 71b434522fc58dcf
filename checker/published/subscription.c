/*-------------------------------------------------------------------------
 *
 * subscription.c
 *	  The subscription, and waiting for it.
 *
 * It is refreshed after a table is published, but not after one is
 * unpublished.  A table that the next cycle publishes again is then still
 * subscribed, and no initial sync makes up for a change that is lost as its
 * publication commits.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

static bool exists = false;
static Copies subscribed = 0;

/* This leaves the publisher without a slot of pgoutput. */
void
subscription_drop(void)
{
	if (exists)
		sql(subscriber.control, "DROP SUBSCRIPTION checked");
	exists = false;
	subscribed = 0;
}

/*
 * Refresh or create the subscription if need be, now that these copies' tables
 * are published.  Returns those whose initial sync that has started.
 */
Copies
subscription_follow(Copies copies)
{
	Copies added = copies & ~subscribed;

	for (Copy copy = 0; copy < COPIES; copy++)
	{
		if (added & ONLY(copy))
		{
			sql(subscriber.control, "TRUNCATE %s", copy_names[copy]);
			count(exists ? SYNCED_BY_REFRESH : SYNCED_BY_CREATION);
		}
		else if (copies & ONLY(copy))
			count(STILL_SUBSCRIBED);
	}

	if (exists && copies != subscribed)
		sql(subscriber.control,
			"ALTER SUBSCRIPTION checked REFRESH PUBLICATION");
	else if (!exists)
	{
		sql(subscriber.control, "TRUNCATE shown.beat");
		sql(subscriber.control,
			"CREATE SUBSCRIPTION checked "
			"CONNECTION $$host='%s' port=%d user=checker dbname=postgres$$ "
			"PUBLICATION standing, changing",
			folder, publisher.port);
	}
	exists = true;
	subscribed = copies;
	return added;
}

static long
beat(void)
{
	return sql(publisher.control, "UPDATE beat SET n = n + 1 RETURNING n");
}

/*
 * PostgreSQL drops the slot of an initial sync before it commits the sync's
 * end.  After a crash in between, it tries for ever to use that slot.  The row
 * lock waits for a worker that is only about to commit.
 */
static bool
sync_is_stranded(void)
{
	long table =
		sql(subscriber.control, "SELECT min(srrelid) FROM pg_subscription_rel "
								"WHERE srsubstate = 'f'");

	return table != 0 &&
		   sql(publisher.control,
			   "SELECT count(*) = 0 FROM pg_replication_slots "
			   "WHERE slot_name ~ '_sync_%ld_'",
			   table) &&
		   sql(subscriber.control,
			   "SELECT srsubstate = 'f' FROM pg_subscription_rel "
			   "WHERE srrelid = %ld FOR SHARE",
			   table);
}

/*
 * Until every initial sync has ended, and all that has been committed so far
 * is applied.  An apply worker that hears nothing looks at its tables only
 * once a second, so the beat goes on during a sync.
 *
 * Returns the copies that had to be synced afresh, as a rule none.
 */
Copies
await_subscriber(void)
{
	Wait wait = wait_for("the subscriber to catch up");
	Copies copies = subscribed;
	Copies synced = 0;
	long goal = beat();

	for (;;)
	{
		keep_waiting(&wait);
		if (sql(subscriber.control,
				"SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"))
		{
			if (sql(subscriber.control, "SELECT n >= %ld FROM shown.beat",
					goal))
				return synced;
		}
		else if (sync_is_stranded())
		{
			printf("A crash has stranded an initial sync.\n");
			subscription_drop();
			synced = subscription_follow(copies);
		}
		else
			(void) beat();
		check_logs();
	}
}
