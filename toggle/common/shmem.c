/*-------------------------------------------------------------------------
 *
 * shmem.c
 *	  Handing out shared memory.
 *
 * Shared state belongs to one file each, which defines an area for it while
 * the library is preloaded and keeps the pointer to itself.  Owners that need
 * a lock all use toggle_lwlock, which is only ever held briefly.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "toggle/common/common.h"

#define TRANCHE "logical_toggle"

typedef struct SharedArea
{
	const char *name;
	void **pointer;
	Size size;
	Size size_per_backend;
	void (*initialize)(void);
	bool is_atomic;
} SharedArea;

LWLock *toggle_lwlock = NULL;

static SharedArea areas[16];
static int nareas = 0;

void
toggle_require_preloading(void)
{
	if (toggle_lwlock == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("logical_toggle is not preloaded on this server"),
			errhint(
				"Add logical_toggle to shared_preload_libraries and restart the server."));
}

/*
 * Have *pointer set to an area in shared memory.  The postmaster fills it with
 * zeros and then calls "initialize", if given, in the order of definition.
 */
void
toggle_define_shared(const char *name, void *pointer, Size size,
					 Size size_per_backend, void (*initialize)(void))
{
	Assert(process_shared_preload_libraries_in_progress &&
		   nareas < lengthof(areas));

	areas[nareas++] =
		(SharedArea){name, pointer, size, size_per_backend, initialize};
}

/* The same for a number that starts at zero. */
void
toggle_define_shared_u64(const char *name, pg_atomic_uint64 **pointer)
{
	toggle_define_shared(name, pointer, sizeof(**pointer), 0, NULL);
	areas[nareas - 1].is_atomic = true;
}

static Size
size_of(const SharedArea *area)
{
	return area->size + MaxBackends * area->size_per_backend;
}

void
toggle_request_shmem(void)
{
	for (int i = 0; i < nareas; i++)
		RequestAddinShmemSpace(CACHELINEALIGN(size_of(&areas[i])));
	RequestNamedLWLockTranche(TRANCHE, 1);
}

void
toggle_attach_shmem(void)
{
	toggle_lwlock = &GetNamedLWLockTranche(TRANCHE)->lock;
	for (const SharedArea *area = areas; area < areas + nareas; area++)
	{
		bool found;

		*area->pointer = ShmemInitStruct(area->name, size_of(area), &found);
		if (found)
			continue;
		memset(*area->pointer, 0, size_of(area));
		if (area->is_atomic)
			pg_atomic_init_u64(*area->pointer, 0);
		if (area->initialize != NULL)
			area->initialize();
	}
}
