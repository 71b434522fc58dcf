/*-------------------------------------------------------------------------
 *
 * cycle.c
 *	  One cycle: publish, subscribe, compare, and unpublish again.
 *
 * The writers are at work throughout, except while the tables are read.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

/* How long slow DDL stays uncommitted. */
#define SLOW_DDL "SELECT pg_sleep(0.003)"

typedef enum Moment
{
	NEVER,
	BEFORE_DDL,
	DURING_DDL,
	DURING_SYNC
} Moment;

typedef struct Plan
{
	Event route;
	Table table; /* the straddler's, and one that the route publishes */
	bool straddler_has_xid;
	bool ddl_is_slow;
	bool has_outsider;
	bool resubscribes;
	Moment flip; /* of the setting */
	Event fault;
	Moment fault_moment;
} Plan;

/*
 * An initial sync takes most of a cycle's time, and covers what is lost before
 * it.  So half of the cycles take care to publish the last one's tables again.
 */
static Event
pick_route(void)
{
	static Event last = BY_NAME;
	bool repeats = one_in(2);
	Event route;

	do
		route = random_below(&dice, ROUTES);
	while (repeats && (routes[route].copies & ~routes[last].copies));
	last = route;
	return route;
}

static Plan
make_plan(Event fault)
{
	Plan plan = {.route = pick_route(), .fault = fault};
	Copies copies = routes[plan.route].copies;

	plan.table = copies == ONLY(LEAF_COPY) ||
						 ((copies & ONLY(LEAF_COPY)) && one_in(2)) ?
					 LEAF :
					 PLAIN;
	plan.has_outsider = one_in(10);
	plan.straddler_has_xid = one_in(2) && !plan.has_outsider;
	plan.ddl_is_slow = one_in(4);
	plan.resubscribes = one_in(20);

	/* Most is to be learnt while the setting is on. */
	if (one_in(setting_is_on ? 12 : 2))
		plan.flip = BEFORE_DDL + random_below(&dice, 3);

	if (fault == FAULT_CANCEL_DDL)
		plan.fault_moment = DURING_DDL;
	else if (fault == FAULT_RESTART_SUBSCRIBER)
		plan.fault_moment = DURING_SYNC;
	else if (fault != NO_FAULT)
		plan.fault_moment = DURING_DDL + random_below(&dice, 2);
	return plan;
}

/*
 * Await the DDL that was sent, and have the straddler get out of its way if
 * need be.  Returns false if it was the victim of a deadlock.
 */
static bool
await_ddl(const char *ddl)
{
	Wait wait = wait_for(ddl);
	PGresult *result;
	bool ok;

	for (keep_waiting(&wait); !has_answered(ddl_session); keep_waiting(&wait))
	{
		if (straddler_blocks(ddl_session))
			straddler_end();
	}

	result = receive(ddl_session, ddl);
	ok = succeeded(result);
	if (!ok && !has_sqlstate(result, "40P01"))
		fail("%s\n  %s", ddl, PQresultErrorMessage(result));
	deadlocks += !ok;
	PQclear(result);
	return ok;
}

/* Run the DDL in one transaction, until it commits. */
static void
run_ddl(const char *ddl, bool flips_setting)
{
	do
	{
		send_sql(ddl_session, "%s", ddl);
		if (flips_setting)
			flip_setting();
		flips_setting = false;
	} while (!await_ddl(ddl));
}

static void
set_owed(Copies copies, bool value)
{
	for (Copy copy = 0; copy < COPIES; copy++)
	{
		if (copies & ONLY(copy))
			is_owed[TABLE_OF(copy)] = value;
	}
}

static void
publish(const Plan *plan)
{
	const Route *route = &routes[plan->route];
	char *ddl = psprintf(
		"%s; %s; %s", route->publish,
		route->misses_leaves && publisher_is_stock ? wake_pgoutput : "",
		plan->ddl_is_slow ? SLOW_DDL : "");

	straddler_begin(plan->table, plan->straddler_has_xid);
	if (plan->has_outsider)
		outsider_create();

	count(plan->route);
	if (is_spared(plan->table))
		count_checked(plan->route);
	if (plan->flip == BEFORE_DDL)
		flip_setting();

	writers_prod();
	run_ddl(ddl, plan->flip == DURING_DDL);
	set_owed(route->copies, true);
	writers_prod();
	pfree(ddl);

	if (is_spared(plan->table))
		fail("logical_toggle_spared() is true of a published table");
}

/* Returns the copies that have had an initial sync. */
static Copies
subscribe(const Plan *plan)
{
	Copies synced;

	/* The slot of a sync would wait for its XID, and a crash would end it. */
	if (plan->straddler_has_xid || plan->fault_moment == DURING_SYNC)
		straddler_end();

	synced = subscription_follow(routes[plan->route].copies);
	if (plan->flip == DURING_SYNC)
		flip_setting();
	if (plan->fault_moment == DURING_SYNC)
		inject_fault_at_sync(plan->fault);
	if (synced != 0)
		synced |= await_subscriber();

	straddler_end();
	return synced;
}

/* Both tables are unpublished before and after. */
void
run_published_cycle(long number, int fault)
{
	static const char *const flips[] = {"", ", flipped before the DDL",
										", flipped during the DDL",
										", flipped during the sync"};
	Plan plan = make_plan(fault);
	const Route *route = &routes[plan.route];
	Copies synced;

	set_context("in cycle %ld (published: %s; setting: %s%s; fault: %s)",
				number, event_name(plan.route), setting_is_on ? "on" : "off",
				flips[plan.flip], event_name(fault));

	if (plan.fault_moment == DURING_DDL)
		inject_fault_at_ddl(fault, route->publish, plan.table);
	if (plan.resubscribes)
		subscription_drop();
	publish(&plan);
	synced = subscribe(&plan);

	writers_await_work(1 + random_below(&dice, WRITERS));
	writers_pause();
	synced |= await_subscriber();
	compare_copies(route->copies, synced);
	if (plan.has_outsider)
		outsider_check_and_drop();
	if (one_in(10))
		flip_identity(plan.table);
	count_spared_rows();
	check_logs();
	set_owed(route->copies, false);
	writers_resume();

	run_ddl(route->unpublish, false);
}
