/*-------------------------------------------------------------------------
 *
 * wal_level.c
 *	  Parting the variable wal_level from the setting.
 *
 * The postmaster sets the variable to "logical", and every process inherits
 * that and rests there.  This is also what lets the startup process restore
 * logical slots, the background writer log running transactions in a way that
 * decoding can use, and slot synchronization start.
 *
 * The setting gets a variable of its own.  Between "replica" and "logical" it
 * is just one more reason for decoding to be on, so we let a reload through.
 * The postmaster publishes the new value before it passes the signal on, so no
 * process sees the setting ahead of that.
 *
 * A server that started at "minimal" is left alone, and none may get there by
 * a reload.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "compat.h"
#include "toggle/level/internal.h"

/* The postmaster sets these, and takes no lock.  A worker clears the flag. */
static struct
{
	volatile int configured_level;
	volatile bool was_reloaded;
} *shared = NULL;

static struct config_enum *setting;

/* This process's value of the setting */
static int level_setting;

int
toggle_configured_level(void)
{
	return shared ? shared->configured_level : level_setting;
}

bool
toggle_reload_is_pending(void)
{
	return shared->was_reloaded;
}

/* Read the level only afterwards, so that no reload goes unnoticed. */
bool
toggle_consume_reload_flag(void)
{
	if (!shared->was_reloaded)
		return false;

	shared->was_reloaded = false;
	pg_memory_barrier();
	return true;
}

/*
 * What SHOW wal_level says.  Clients test for "logical" to learn whether they
 * can create a slot, which they can wherever asking for a hold would turn
 * decoding on.
 */
int
toggle_shown_level(void)
{
	if (shared == NULL || toggle_configured_level() == WAL_LEVEL_LOGICAL)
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

/*
 * ALTER SYSTEM and pg_file_settings call this too, so it has no side effects.
 * It turns "minimal" into the current value, and marks that by an "extra".
 */
static bool
check_level(int *level, void **extra, GucSource source)
{
	if (*level != WAL_LEVEL_MINIMAL)
		return true;

	*level = level_setting;
	*extra = allocate_setting_extra(1);
	return *extra != NULL;
}

/* Core calls this in every process at each reload, changed or not. */
static void
assign_level(int level, void *extra)
{
	if (extra != NULL)
		setting->gen.status |= GUC_PENDING_RESTART;
	else
		setting->gen.status &= ~GUC_PENDING_RESTART;

	if (IsUnderPostmaster)
		return;
	if (extra != NULL)
		ereport(
			LOG, errcode(ERRCODE_CANT_CHANGE_RUNTIME_PARAM),
			errmsg(
				"parameter \"wal_level\" cannot be changed to \"minimal\" without restarting the server"));
	else if (shared != NULL && level != toggle_configured_level())
	{
		shared->configured_level = level;
		pg_write_barrier();
		shared->was_reloaded = true;
	}
}

static void
take_over_setting(void)
{
	setting = (struct config_enum *) find_setting("wal_level");
	setting->variable = &level_setting;
	setting->gen.context = PGC_SIGHUP;
	setting->check_hook = check_level;
	setting->assign_hook = assign_level;
	setting->show_hook = show_wal_level;
	wal_level = WAL_LEVEL_LOGICAL;

	/*
	 * The command line outranks the files for good.  Patroni passes the value
	 * both ways and later changes only the file, so where the two agree we
	 * take it to have come from there.
	 */
	if (setting->gen.source != PGC_S_ARGV)
		return;
	if (toggle_level_in_files(NULL) == level_setting)
		setting->gen.source = setting->gen.reset_source = PGC_S_FILE;
	else
		ereport(
			LOG,
			errmsg(
				"wal_level = %s on the command line overrides the configuration files",
				toggle_level_name(level_setting)),
			errdetail("No reload will change it."));
}

static void
initialize_shared(void)
{
	shared->configured_level = level_setting;
}

void
toggle_setting_init(void)
{
	level_setting = wal_level;
	toggle_define_shared("logical_toggle setting", &shared, sizeof(*shared), 0,
						 initialize_shared);
	if (level_setting == WAL_LEVEL_MINIMAL)
		return;

	take_over_setting();
	toggle_config_files_init();
}
