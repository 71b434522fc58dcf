/*-------------------------------------------------------------------------
 *
 * cycle.c
 *	  One cycle: off, on, a slot checked from snapshot to drop, and off again.
 *
 * The writers are at work throughout, except while the tables are read.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

/* Changing the mode takes a reload, so it lasts for this many cycles. */
#define CYCLES_PER_MODE 8

typedef enum Moment
{
	NEVER,
	AT_ENABLE,
	WHILE_STREAMING,
	AT_DISABLE
} Moment;

typedef struct Plan
{
	const Plugin *plugin;
	bool automatic;
	bool falls_by_itself;
	bool on_standby;
	bool prepares;
	bool tries_disable;
	int work; /* histories between the slot's creation and its check */
	Event fault;
	Moment moment; /* of a fault that hits a call */
} Plan;

static Plan
make_plan(long number, Event fault, const Plugin *plugin)
{
	Plan plan = {.fault = fault, .plugin = plugin};

	if (plugin == NULL)
		plan.plugin = one_in(2) ? &pgoutput_plugin : &text_plugin;
	plan.automatic = number / CYCLES_PER_MODE % 3 == 1;
	plan.falls_by_itself = one_in(10);
	plan.on_standby = one_in(fault == NO_FAULT ? 8 : 2);
	plan.prepares = one_in(4);
	plan.tries_disable = one_in(10);
	plan.work = 1 + random_below(&dice, 3);

	if (fault != NO_FAULT && fault != FAULT_NO_WORKER &&
		fault != FAULT_FORCE_OFF)
		plan.moment = AT_ENABLE + random_below(&dice, 3);
	if (plan.moment == AT_ENABLE)
		plan.prepares = true;

	/* Only a slot on the standby outlasts a promotion. */
	if (fault == FAULT_PROMOTE && plan.moment == WHILE_STREAMING)
	{
		plan.on_standby = true;
		if (!standbys_can_decode)
			plan.moment = AT_DISABLE;
	}
	plan.on_standby =
		standbys_can_decode && (plan.on_standby || fault == FAULT_FORCE_OFF);

	/* A slot there does not turn decoding on. */
	if (plan.on_standby)
		plan.automatic = false;
	return plan;
}

/* Go from off to a consistent slot, with both races under way. */
static void
create_slot(const Plan *plan, Slot *slot)
{
	bool was_on;

	pool_park();
	race_begin_lowered(plan->prepares);
	if (plan->moment == AT_ENABLE)
		inject_fault(plan->fault, true, NULL);
	set_automatic(plan->automatic);
	writers_prod();
	race_begin_late();

	was_on = plan->moment == AT_ENABLE && level_is_on(primary);
	allow_new_ddl(false);
	if (!plan->automatic)
		turn(true);
	if (plan->on_standby)
		await_replay();

	slot_begin_creation(slot, plan->on_standby ? standby : primary,
						plan->plugin);
	if (!level_is_on(slot->node))
		fail("a slot exists while decoding is off");
	count(plan->automatic && !was_on ? ON_AUTOMATIC : ON_BY_HAND);

	race_end_lowered();
	slot_end_creation(slot);
	allow_new_ddl(true);
	race_end_late();
	pool_wake();

	if (plan->tries_disable)
		expect_refusal();
}

/* Cut a hole in the WAL that a slot on the standby needs. */
static void
force_off_and_on(void)
{
	sql(primary->control, "SELECT logical_toggle_disable(force => true)");
	writers_await_work(2 * WRITERS);
	turn(true);
}

static void
check_slot(const Plan *plan, Slot *slot)
{
	bool forced = plan->fault == FAULT_FORCE_OFF;
	Model tables;

	writers_await_work(plan->work);
	writers_pause();
	slot_read_snapshot(slot);
	slot_start_stream(slot);

	if (forced || plan->moment == WHILE_STREAMING)
	{
		writers_resume();
		if (forced)
			force_off_and_on();
		else
		{
			inject_fault(plan->fault, true, slot);
			slot_hang_up(slot);
			slot_start_stream(slot);
		}
		writers_await_work(plan->work);
		writers_pause();
	}

	slot_mark_end();
	model_load(&tables, primary->control);
	writers_resume();

	if (!slot_read_stream(slot, forced))
	{
		/* It must stay invalid for a consumer that comes back. */
		slot_hang_up(slot);
		await_replay();
		slot_start_stream(slot);
		if (slot_read_stream(slot, true))
			fail_with_loss("an invalidated slot was decoded from");
		return;
	}
	model_compare(&slot->model, &tables);
	count(plan->on_standby ? SLOT_ON_STANDBY : SLOT_ON_PRIMARY);
	count(plan->plugin->event);
}

static void
go_off(const Plan *plan)
{
	Event how = OFF_BY_HAND;

	if (plan->moment == AT_DISABLE)
		inject_fault(plan->fault, false, NULL);
	else if (plan->falls_by_itself && !request_is_stored(primary))
	{
		Wait wait = wait_for("decoding to go off by itself");

		while (level_is_on(primary) && !waits_for_standbys())
			keep_waiting(&wait);
		if (!level_is_on(primary))
			how = OFF_AUTOMATIC;
	}

	/*
	 * If it is off already, this waits out the transition: the status says
	 * "replica" a moment before writers may lower themselves.
	 */
	turn(false);
	count(how);
}

/* Decoding is off before and after.  Without a plugin, either is used. */
void
run_cycle(long number, Event fault, const Plugin *plugin)
{
	static const char *const moments[] = {"", " at enable", " while streaming",
										  " at disable"};
	Plan plan = make_plan(number, fault, plugin);
	Slot slot;

	set_context("in cycle %ld (%s, %s slot on the %s, fault: %s%s)", number,
				plan.automatic ? "automatic" : "by hand", plan.plugin->name,
				plan.on_standby ? "standby" : "primary", event_name(fault),
				moments[plan.moment]);

	if (fault == FAULT_NO_WORKER)
		occupy_workers();

	create_slot(&plan, &slot);
	check_slot(&plan, &slot);
	slot_drop(&slot);
	go_off(&plan);

	if (fault == FAULT_NO_WORKER)
		release_workers();
	else if (fault == FAULT_FORCE_OFF)
	{
		await_agreement(NULL);
		count(fault);
	}
}
