/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  The settings that the library adds.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/guc.h"

#include "toggle/common/common.h"

bool toggle_auto_enable = false;
bool toggle_fast_decoding = true;
int toggle_off_delay = 0;
bool toggle_published_only = false;

void
toggle_define_settings(void)
{
	DefineCustomBoolVariable(
		"logical_toggle.auto_enable",
		"Turns logical decoding on when a logical slot is about to be created.",
		NULL, &toggle_auto_enable, false, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable(
		"logical_toggle.fast_decoding",
		"Makes logical decoding cheaper, under any output plugin.", NULL,
		&toggle_fast_decoding, true, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"logical_toggle.off_delay",
		"Sets how long nothing must need logical decoding before it goes off by itself.",
		NULL, &toggle_off_delay, 0, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL,
		NULL, NULL);
	DefineCustomBoolVariable(
		"logical_toggle.published_only",
		"Spares the rows of tables that are in no publication the WAL that logical decoding needs.",
		NULL, &toggle_published_only, false, PGC_SIGHUP, 0, NULL, NULL, NULL);
}

const char *
toggle_level_name(int level)
{
	static const char *const names[] = {[WAL_LEVEL_MINIMAL] = "minimal",
										[WAL_LEVEL_REPLICA] = "replica",
										[WAL_LEVEL_LOGICAL] = "logical"};

	return names[level];
}
