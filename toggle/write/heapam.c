/*-------------------------------------------------------------------------
 *
 * heapam.c
 *	  Applying the rules just before heap writes a row.
 *
 * Lowering needs an XID.  Taking one early would make slot creation wait for
 * our lock waits, so we take it just before the first heap write.  Heap's
 * write functions would take it as their first step anyway.
 *
 * Core has no hook there, so the postmaster replaces those five functions in
 * heap's own TableAmRoutine, and every process inherits the change.  Relcache
 * entries keep pointing at that struct, which heap_getnext() insists on.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "access/tableam.h"
#include "storage/fd.h"

#include "compat.h"
#include "toggle/published_only/published_only.h"
#include "toggle/write/internal.h"

/* Heap's routine as it was */
static TableAmRoutine heap;

static void
tuple_insert(Relation table, TupleTableSlot *row, CommandId cid, int options,
			 struct BulkInsertStateData *bulk)
{
	toggle_lower_for_write();
	heap.tuple_insert(table, row, cid, options, bulk);
}

static void
tuple_insert_speculative(Relation table, TupleTableSlot *row, CommandId cid,
						 int options, struct BulkInsertStateData *bulk,
						 uint32 token)
{
	toggle_lower_for_write();
	heap.tuple_insert_speculative(table, row, cid, options, bulk, token);
}

static void
multi_insert(Relation table, TupleTableSlot **rows, int nrows, CommandId cid,
			 int options, struct BulkInsertStateData *bulk)
{
	toggle_lower_for_write();
	heap.multi_insert(table, rows, nrows, cid, options, bulk);
}

static TM_Result
tuple_delete(Relation table, ItemPointer tid, CommandId cid, Snapshot snapshot,
			 Snapshot crosscheck, bool wait, TM_FailureData *failure,
			 bool changing_partition)
{
	TM_Result result;

	toggle_lower_for_write();
	if (!toggle_published_only || !toggle_begin_spared_write(table, tid, NULL))
		return heap.tuple_delete(table, tid, cid, snapshot, crosscheck, wait,
								 failure, changing_partition);

	PG_TRY();
	{
		result = heap.tuple_delete(table, tid, cid, snapshot, crosscheck, wait,
								   failure, changing_partition);
	}
	PG_FINALLY();
	{
		toggle_restore_level();
	}
	PG_END_TRY();
	if (result == TM_Ok)
		toggle_count_spared_row();
	return result;
}

static TM_Result
tuple_update(Relation table, ItemPointer tid, TupleTableSlot *row,
			 CommandId cid, Snapshot snapshot, Snapshot crosscheck, bool wait,
			 TM_FailureData *failure, LockTupleMode *lock_mode,
			 UpdateIndexes *update_indexes)
{
	TM_Result result;

	toggle_lower_for_write();
	if (!toggle_published_only || !toggle_begin_spared_write(table, tid, row))
		return heap.tuple_update(table, tid, row, cid, snapshot, crosscheck,
								 wait, failure, lock_mode, update_indexes);

	PG_TRY();
	{
		result = heap.tuple_update(table, tid, row, cid, snapshot, crosscheck,
								   wait, failure, lock_mode, update_indexes);
	}
	PG_FINALLY();
	{
		toggle_restore_level();
	}
	PG_END_TRY();
	if (result == TM_Ok)
		toggle_count_spared_row();
	return result;
}

/*
 * The permissions of the mapping that holds all of a range, or -1 with errno
 * set.  Heap's routine is normally among read-only data, but a server that is
 * not position-independent can have code in the same page.
 */
static int
protection_of(uintptr_t start, uintptr_t end)
{
	FILE *maps = AllocateFile("/proc/self/maps", "r");
	int protection = -1;
	uintptr_t from;
	uintptr_t to;
	char mode[4];

	if (maps == NULL)
		return -1;
	while (fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %3s%*[^\n]", &from, &to,
				  mode) == 3)
	{
		if (from <= start && end <= to)
			protection = PROT_READ | (mode[1] == 'w' ? PROT_WRITE : 0) |
						 (mode[2] == 'x' ? PROT_EXEC : 0);
	}
	FreeFile(maps);
	errno = EFAULT;
	return protection;
}

/* Call in the postmaster. */
void
toggle_wrap_heap_routine(void)
{
	TableAmRoutine *routine =
		unconstify(TableAmRoutine *, GetHeapamTableAmRoutine());
	uintptr_t start = TYPEALIGN_DOWN(sysconf(_SC_PAGESIZE), routine);
	uintptr_t end = (uintptr_t) (routine + 1);
	int protection = protection_of(start, end);

	if (protection < 0 ||
		mprotect((void *) start, end - start, protection | PROT_WRITE) != 0)
	{
		ereport(
			LOG, errcode(ERRCODE_SYSTEM_ERROR),
			errmsg("logical_toggle could not intercept writes to tables: %m"),
			errdetail(
				"While logical decoding is off, the first statement of each transaction writes WAL as at wal_level = logical, and logical_toggle.published_only has no effect."));
		return;
	}

	heap = *routine;
	routine->tuple_insert = tuple_insert;
	routine->tuple_insert_speculative = tuple_insert_speculative;
	routine->multi_insert = multi_insert;
	routine->tuple_delete = tuple_delete;
	routine->tuple_update = tuple_update;

	if (mprotect((void *) start, end - start, protection) != 0)
		ereport(LOG, errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not restore memory protection: %m"));
}
