/*-------------------------------------------------------------------------
 *
 * setting.c
 *	  The wal_level setting, and our own.
 *
 * With "replica" configured, the variable wal_level stops being the setting.
 * The postmaster sets it to "logical", and every process inherits that and
 * rests there.  This is also what lets the startup process restore logical
 * slots, the background writer log running transactions in a way that
 * decoding can use, and slot synchronization start.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/guc_tables.h"

#include "compat.h"
#include "toggle/toggle.h"

int toggle_configured_level;
bool toggle_auto_enable = false;

static struct config_enum *wal_level_setting;

const char *
toggle_level_name(int level)
{
	return config_enum_lookup_by_value(wal_level_setting, level);
}

/* Clients test for "logical" to learn whether they can create a slot. */
static const char *
show_wal_level(void)
{
	if (toggle_control == NULL)
		return toggle_level_name(toggle_configured_level);
	if (toggle_auto_enable && !RecoveryInProgress())
		return toggle_level_name(WAL_LEVEL_LOGICAL);
	return toggle_level_name(toggle_announced_level());
}

void
toggle_setting_init(void)
{
	DefineCustomBoolVariable(
		"logical_toggle.auto_enable",
		"Turns logical decoding on when a logical slot is about to be created.",
		NULL, &toggle_auto_enable, false, PGC_SIGHUP, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("logical_toggle");

	wal_level_setting = (struct config_enum *) find_setting("wal_level");
	toggle_configured_level = wal_level;
	if (toggle_configured_level != WAL_LEVEL_REPLICA)
		return;

	/* A reload compares the file with this, to decide on pending_restart. */
	wal_level_setting->variable = &toggle_configured_level;
	wal_level_setting->show_hook = show_wal_level;
	toggle_raise();
}
