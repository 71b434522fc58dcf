/*-------------------------------------------------------------------------
 *
 * assumptions.c
 *	  Refusing to start on a server that differs from what we assume.
 *
 * README lists what we assume of core.  A fork, or another library, can break
 * that without any error at load time: with another size of ReplicationSlot,
 * we would overlook slots and write into them at the wrong places.  This file
 * checks the assumptions that can be measured.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "compat.h"
#include "toggle/evidence.h"
#include "toggle/internal.h"

static shmem_startup_hook_type next_shmem_startup;

static void
require(bool holds, const char *otherwise)
{
	if (!holds)
		ereport(
			FATAL, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("logical_toggle cannot run on this server"),
			errdetail_internal("%s", otherwise),
			errhint(
				"Build it with this server's pg_config. If that does not help, take it out of shared_preload_libraries, and set wal_level = logical if there are logical slots."));
}

/* Core tells the size only by refusing to hand the struct out at another. */
static bool
has_control_file(void)
{
	MemoryContext caller = CurrentMemoryContext;
	bool found = false;

	PG_TRY();
	{
		(void) ShmemInitStruct("Control File", sizeof(ControlFileData),
							   &found);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		return false;
	}
	PG_END_TRY();
	return found;
}

/* Runs once all libraries are loaded, and before we touch core's structs. */
static void
check_shared_memory(void)
{
	if (next_shmem_startup)
		next_shmem_startup();

	require(
		max_replication_slots == 0 ||
			ReplicationSlotsShmemSize() ==
				offsetof(ReplicationSlotCtlData, replication_slots) +
					max_replication_slots * sizeof(ReplicationSlot),
		"The server's struct ReplicationSlot has another size than the library was built for.");
	require(
		PreparedXactProcs == ProcGlobal->allProcs + ProcGlobal->allProcCount,
		"The server's struct PGPROC has another size than the library was built for.");
	require(
		has_control_file(),
		"The server's struct ControlFileData has another size than the library was built for.");
	require(GetRmgr(RM_XLOG_ID).rm_identify(XLOG_SPARING_MARKER) == NULL,
			"The server uses code 0xC0 of the XLOG resource manager.");
}

/* Call before anything else of ours takes the wal_level setting over. */
void
toggle_check_assumptions(void)
{
	const struct config_enum *setting =
		(struct config_enum *) find_setting("wal_level");

	require(
		setting->variable == &wal_level && setting->check_hook == NULL &&
			setting->assign_hook == NULL && setting->show_hook == NULL,
		"The server or another library has hooked or redirected the setting wal_level.");

	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = check_shared_memory;
}
