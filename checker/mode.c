/*-------------------------------------------------------------------------
 *
 * mode.c
 *	  The start and the end of a run that toggles decoding.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"
#include "mode.h"

#define MAX_REST_MICROSECONDS 100000

static const Plugin *only_plugin = NULL;

static void
start(const Options *options)
{
	cluster_create();
	if (!standbys_can_decode)
	{
		rule_out(SLOT_ON_STANDBY, "needs 16");
		rule_out(FAULT_FORCE_OFF, "needs 16");
	}
	if (options->plugin != NULL)
	{
		bool is_text = strcmp(options->plugin, text_plugin.name) == 0;

		only_plugin = is_text ? &text_plugin : &pgoutput_plugin;
		rule_out(is_text ? READ_WITH_PGOUTPUT : READ_WITH_TEXT, "left out");
	}

	await_agreement(NULL);
	race_reconnect();
	pool_reconnect();
	reconnect_writers();
	writers_start(run_history, MAX_REST_MICROSECONDS);
}

static void
cycle(long number, int fault)
{
	run_cycle(number, fault, only_plugin);
}

static void
finish(void)
{
	writers_pause();
	await_agreement(NULL);
	cluster_remove();
}

const Mode toggle_mode = {&toggle_events, start, cycle, finish};
