/*-------------------------------------------------------------------------
 *
 * setting.c
 *	  The wal_level setting, and our own.
 *
 * Unless "minimal" is configured, the variable wal_level stops being the
 * setting.  The postmaster sets it to "logical", and every process inherits
 * that and rests there.  This is also what lets the startup process restore
 * logical slots, the background writer log running transactions in a way that
 * decoding can use, and slot synchronization start.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/guc_tables.h"

#include "compat.h"
#include "toggle/internal.h"

bool toggle_auto_enable = false;
int toggle_off_delay = 0;

static struct config_enum *wal_level_setting;

const char *
toggle_level_name(int level)
{
	return config_enum_lookup_by_value(wal_level_setting, level);
}

/*
 * What SHOW wal_level says.  Clients test for "logical" to learn whether they
 * can create a slot, which they can wherever asking for a hold would turn
 * decoding on.
 */
int
toggle_shown_level(void)
{
	if (toggle_control == NULL ||
		toggle_configured_level() == WAL_LEVEL_LOGICAL)
		return toggle_configured_level();
	if (toggle_auto_enable && !RecoveryInProgress())
		return WAL_LEVEL_LOGICAL;
	return toggle_announced_level();
}

/*
 * Patroni rewrites the file only if what it sees here differs from the
 * cluster's configuration.  Shown the effective level, a standby that has
 * replayed the change would never get it, and would go off once promoted.
 */
static const char *
show_wal_level(void)
{
	if (application_name != NULL &&
		strncmp(application_name, "Patroni", strlen("Patroni")) == 0)
		return toggle_level_name(toggle_configured_level());
	return toggle_level_name(toggle_shown_level());
}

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
		"logical_toggle.active", "Shows whether logical decoding is on.", NULL,
		&unused, false, PGC_INTERNAL, GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE,
		NULL, NULL, show_active);
	MarkGUCPrefixReserved("logical_toggle");

	wal_level_setting = (struct config_enum *) find_setting("wal_level");
	if (toggle_level_setting == WAL_LEVEL_MINIMAL)
		return;

	wal_level_setting->variable = &toggle_level_setting;
	wal_level_setting->show_hook = show_wal_level;
	wal_level = WAL_LEVEL_LOGICAL;
}
