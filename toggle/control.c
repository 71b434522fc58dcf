/*-------------------------------------------------------------------------
 *
 * control.c
 *	  The control struct in shared memory.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "toggle/toggle.h"

#define CONTROL_NAME "logical_toggle"

ToggleControl *toggle_control = NULL;

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

static Size
control_size(void)
{
	return add_size(offsetof(ToggleControl, holds),
					mul_size(MaxBackends, sizeof(ToggleReason)));
}

static void
request_control(void)
{
	if (next_shmem_request)
		next_shmem_request();

	RequestAddinShmemSpace(control_size());
	RequestNamedLWLockTranche(CONTROL_NAME, 1);
}

static void
attach_control(void)
{
	bool found;

	if (next_shmem_startup)
		next_shmem_startup();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	toggle_control = ShmemInitStruct(CONTROL_NAME, control_size(), &found);
	if (!found)
	{
		memset(toggle_control, 0, control_size());
		pg_atomic_init_u64(&toggle_control->last_look, 0);
		pg_atomic_init_u64(&toggle_control->unchecked_before, 0);
		toggle_control->lock = &GetNamedLWLockTranche(CONTROL_NAME)->lock;
		toggle_mark_unused_slots();
	}
	LWLockRelease(AddinShmemInitLock);

	toggle_announce_attach();
}

void
toggle_control_init(void)
{
	next_shmem_request = shmem_request_hook;
	shmem_request_hook = request_control;
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = attach_control;
}
