/*-------------------------------------------------------------------------
 *
 * control.c
 *	  The control struct in shared memory, and the levels that it tells.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "toggle/internal.h"

#define CONTROL_NAME "logical_toggle"

ToggleControl *toggle_control = NULL;

/* Core's copy of pg_control, where level.c has found it */
ControlFileData *toggle_control_file = NULL;

/* This process's value of the wal_level setting; see level.c. */
int toggle_level_setting;

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

void
toggle_require_preloading(void)
{
	if (toggle_control == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("logical_toggle is not preloaded on this server"),
			errhint(
				"Add logical_toggle to shared_preload_libraries and restart the server."));
}

/* As the postmaster has it, which may be a reload ahead of this process. */
int
toggle_configured_level(void)
{
	return toggle_control ? toggle_control->configured_level :
							toggle_level_setting;
}

/* On a standby, this is the primary's level as far as replay has got. */
int
toggle_announced_level(void)
{
	return announced_level(toggle_control_file);
}

const char *
toggle_level_name(int level)
{
	static const char *const names[] = {[WAL_LEVEL_MINIMAL] = "minimal",
										[WAL_LEVEL_REPLICA] = "replica",
										[WAL_LEVEL_LOGICAL] = "logical"};

	return names[level];
}

static void
initialize_control(void)
{
	memset(toggle_control, 0, toggle_control_size());
	toggle_control->configured_level = toggle_level_setting;
	pg_atomic_init_u64(&toggle_control->last_look, 0);
	pg_atomic_init_u64(&toggle_control->unneeded_since, 0);
	pg_atomic_init_u64(&toggle_control->standby_wait_ends, 0);
	pg_atomic_init_u64(&toggle_control->unchecked_before, 0);
	toggle_control->lock = &GetNamedLWLockTranche(CONTROL_NAME)->lock;
	toggle_control->on_since = GetCurrentTimestamp();
	for (int i = 0; i < MaxBackends; i++)
	{
		pg_atomic_init_u64(&toggle_control->backends[i].lowered_xacts, 0);
		pg_atomic_init_u64(&toggle_control->backends[i].unlowered_xacts, 0);
		pg_atomic_init_u64(&toggle_control->backends[i].spared_rows, 0);
	}
}

static void
request_control(void)
{
	if (next_shmem_request)
		next_shmem_request();

	RequestAddinShmemSpace(toggle_control_size());
	RequestNamedLWLockTranche(CONTROL_NAME, 1);
}

static void
attach_control(void)
{
	bool found;

	if (next_shmem_startup)
		next_shmem_startup();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	toggle_control =
		ShmemInitStruct(CONTROL_NAME, toggle_control_size(), &found);
	if (!found)
		initialize_control();
	LWLockRelease(AddinShmemInitLock);
}

void
toggle_control_init(void)
{
	toggle_level_setting = wal_level;

	next_shmem_request = shmem_request_hook;
	shmem_request_hook = request_control;
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = attach_control;
}
