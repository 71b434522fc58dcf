/*-------------------------------------------------------------------------
 *
 * setting.c
 *	  The settings of the module.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/guc.h"

#include "toggle/internal.h"

bool toggle_auto_enable = false;
int toggle_off_delay = 0;
bool toggle_published_only = false;

static const char *
show_active(void)
{
	return toggle_control != NULL && toggle_is_on() ? "on" : "off";
}

void
toggle_setting_init(void)
{
	static bool unused;

	DefineCustomBoolVariable(
		"logical_toggle.auto_enable",
		"Turns logical decoding on when a logical slot is about to be created.",
		NULL, &toggle_auto_enable, false, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"logical_toggle.off_delay",
		"Sets how long nothing must need logical decoding before it goes off by itself.",
		NULL, &toggle_off_delay, 0, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL,
		NULL, NULL);
	DefineCustomBoolVariable(
		"logical_toggle.published_only",
		"Spares the rows of tables that are in no publication the WAL that logical decoding needs.",
		NULL, &toggle_published_only, false, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable(
		"logical_toggle.active", "Shows whether logical decoding is on.", NULL,
		&unused, false, PGC_INTERNAL, GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE,
		NULL, NULL, show_active);
	MarkGUCPrefixReserved("logical_toggle");
}
