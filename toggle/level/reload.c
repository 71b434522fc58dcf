/*-------------------------------------------------------------------------
 *
 * reload.c
 *	  Making wal_level follow a reload.
 *
 * Between "replica" and "logical" the setting is just one more reason, so we
 * change its entry in the table of settings to let a reload through.  The
 * postmaster publishes the new value before it passes the signal on, so no
 * process sees the setting ahead of that.  The WAL writer then starts a
 * worker, since an idle server has no commit that would.
 *
 * A server that started at "minimal" is left alone, and none may get there by
 * a reload.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/guc.h"

#include "compat.h"
#include "toggle/internal.h"

static struct config_enum *setting;

/*
 * ALTER SYSTEM and pg_file_settings call this too, so it has no side effects.
 * It turns "minimal" into the current value, and marks that by an "extra".
 */
static bool
check_level(int *level, void **extra, GucSource source)
{
	if (*level != WAL_LEVEL_MINIMAL)
		return true;

	*level = toggle_level_setting;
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
	{
		/* If no worker slot is free, the next commit sees to it. */
		if (AmWalWriterProcess() && toggle_control->level_was_reloaded &&
			toggle_transitions_can_run())
			(void) toggle_start_settle_worker();
	}
	else if (extra != NULL)
		ereport(
			LOG, errcode(ERRCODE_CANT_CHANGE_RUNTIME_PARAM),
			errmsg(
				"parameter \"wal_level\" cannot be changed to \"minimal\" without restarting the server"));
	else if (toggle_control != NULL && level != toggle_configured_level())
	{
		toggle_control->configured_level = level;
		pg_write_barrier();
		toggle_control->level_was_reloaded = true;
	}
}

void
toggle_reload_init(void)
{
	setting = (struct config_enum *) find_setting("wal_level");
	setting->gen.context = PGC_SIGHUP;
	setting->check_hook = check_level;
	setting->assign_hook = assign_level;

	/*
	 * The command line outranks the files for good.  Patroni passes the value
	 * both ways and later changes only the file, so where the two agree we
	 * take it to have come from there.
	 */
	if (setting->gen.source != PGC_S_ARGV)
		return;
	if (toggle_level_in_files(NULL) == toggle_level_setting)
		setting->gen.source = setting->gen.reset_source = PGC_S_FILE;
	else
		ereport(
			LOG,
			errmsg(
				"wal_level = %s on the command line overrides the configuration files",
				toggle_level_name(toggle_level_setting)),
			errdetail("No reload will change it."));
}
