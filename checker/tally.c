/*-------------------------------------------------------------------------
 *
 * tally.c
 *	  Counting what a run did, and what it has yet to do.
 *
 *-------------------------------------------------------------------------
 */
#include "support.h"

typedef struct Count
{
	atomic_long times;
	long checked; /* only the main thread counts these */
	const char *ruled_out;
} Count;

static const Events *events;
static Count *counts;
static int checked_kinds;

void
tally_init(const Events *mode_events)
{
	events = mode_events;
	checked_kinds = events->checked_kinds;
	counts = pg_malloc0(events->total * sizeof(Count));
}

void
count(int event)
{
	counts[event].times++;
}

void
count_many(int event, long times)
{
	counts[event].times += times;
}

void
count_checked(int event)
{
	counts[event].checked++;
}

/* This run cannot have the event.  The summary says why, in a word or two. */
void
rule_out(int event, const char *why)
{
	counts[event].ruled_out = why;
}

/* This run can have the events, but cannot count them as checked. */
void
rule_out_checks(void)
{
	checked_kinds = 0;
}

const char *
event_name(int event)
{
	return event == events->total ? "none" : events->names[event];
}

/* Any fault that is ruled out must come after those that are not. */
int
fault_kinds(void)
{
	int kinds = 0;

	for (int i = events->first_fault; i < events->total; i++)
		kinds += counts[i].ruled_out == NULL;
	return kinds;
}

long
faults_injected(void)
{
	long sum = 0;

	for (int i = events->first_fault; i < events->total; i++)
		sum += counts[i].times;
	return sum;
}

/* Names something that the run has yet to check, or returns NULL. */
const char *
first_gap(bool with_faults)
{
	for (int i = 0; i < (with_faults ? events->total : events->first_fault);
		 i++)
	{
		if (counts[i].ruled_out == NULL &&
			(i < checked_kinds ? counts[i].checked : counts[i].times) == 0)
			return events->names[i];
	}
	return NULL;
}

void
print_summary(void)
{
	for (int i = 0; i < events->total; i++)
	{
		if (events->headings[i] != NULL)
			printf("\n%s\n", events->headings[i]);

		printf("  %-40s", events->names[i]);
		if (counts[i].ruled_out != NULL)
			printf("%9s\n", counts[i].ruled_out);
		else if (i < checked_kinds)
			printf("%9ld%9ld\n", (long) counts[i].times, counts[i].checked);
		else
			printf("%9ld\n", (long) counts[i].times);
	}
}
