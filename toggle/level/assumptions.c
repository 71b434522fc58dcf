/*-------------------------------------------------------------------------
 *
 * assumptions.c
 *	  Reaching core's structs, and refusing a server that differs from them.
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
#include "storage/proc.h"
#include "storage/shmem.h"

#include "compat.h"
#include "toggle/level/internal.h"

ControlFileData *toggle_control_file = NULL;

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

/*
 * Core's own pointer to the struct is static.  It tells the size only by
 * refusing to hand the struct out at another.
 */
static bool
find_control_file(void)
{
	MemoryContext caller = CurrentMemoryContext;
	bool found = false;

	PG_TRY();
	{
		toggle_control_file =
			ShmemInitStruct("Control File", sizeof(ControlFileData), &found);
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

/* Call once core has set up shared memory, and before we touch its structs. */
void
toggle_attach_to_core(void)
{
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
		find_control_file(),
		"The server's struct ControlFileData has another size than the library was built for.");
	require(GetRmgr(RM_XLOG_ID).rm_identify(XLOG_SPARING_MARKER) == NULL,
			"The server uses code 0xC0 of the XLOG resource manager.");
}

/* Call before anything else of ours takes the wal_level setting over. */
void
toggle_check_setting(void)
{
	const struct config_enum *setting =
		(struct config_enum *) find_setting("wal_level");

	require(
		setting->variable == &wal_level && setting->check_hook == NULL &&
			setting->assign_hook == NULL && setting->show_hook == NULL,
		"The server or another library has hooked or redirected the setting wal_level.");
}

int
toggle_announced_level(void)
{
	return *(volatile int *) &toggle_control_file->wal_level;
}
