/*-------------------------------------------------------------------------
 *
 * level.c
 *	  Parting the variable wal_level from the setting.
 *
 * The postmaster sets the variable to "logical", and every process inherits
 * that and rests there.  This is also what lets the startup process restore
 * logical slots, the background writer log running transactions in a way that
 * decoding can use, and slot synchronization start.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/guc.h"

#include "compat.h"
#include "toggle/internal.h"

static shmem_startup_hook_type next_shmem_startup;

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

static void
attach_control_file(void)
{
	bool found;

	next_shmem_startup();
	toggle_control_file =
		ShmemInitStruct("Control File", sizeof(ControlFileData), &found);
	if (!found)
		elog(FATAL, "could not find the control file in shared memory");
}

/*
 * The announced level is read there, even at "minimal", but core's own pointer
 * is static.  Call after toggle_control_init().
 */
void
toggle_find_control_file(void)
{
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = attach_control_file;
}

void
toggle_level_init(void)
{
	struct config_enum *setting =
		(struct config_enum *) find_setting("wal_level");

	setting->variable = &toggle_level_setting;
	setting->show_hook = show_wal_level;
	wal_level = WAL_LEVEL_LOGICAL;
}
