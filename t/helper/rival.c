/*-------------------------------------------------------------------------
 *
 * rival.c
 *	  A preloaded library that breaks one thing that the toggle assumes.
 *
 * The setting rival.takes says which.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "utils/guc.h"

#include "compat.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static bool
check(int *level, void **extra, GucSource source)
{
	return true;
}

static void
assign(int level, void *extra)
{
}

static const char *
show(void)
{
	return "replica";
}

static const char *
identify(uint8 info)
{
	return "RIVAL";
}

void
_PG_init(void)
{
	static int level;
	const char *takes = GetConfigOption("rival.takes", false, false);
	struct config_enum *setting =
		(struct config_enum *) find_setting("wal_level");

	if (strcmp(takes, "check_hook") == 0)
		setting->check_hook = check;
	else if (strcmp(takes, "assign_hook") == 0)
		setting->assign_hook = assign;
	else if (strcmp(takes, "show_hook") == 0)
		setting->show_hook = show;
	else if (strcmp(takes, "variable") == 0)
		setting->variable = &level;
	else if (strcmp(takes, "code") == 0)
		RmgrTable[RM_XLOG_ID].rm_identify = identify;
}
