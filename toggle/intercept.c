/*-------------------------------------------------------------------------
 *
 * intercept.c
 *	  Getting a rule in just before a write to a given table.
 *
 * The rule needs an XID, and the saving needs the rule to run before the first
 * write.  But an XID that is taken any earlier than core would take it could
 * be held through a wait: for an index, a locked row, a function in a
 * constraint, the client of a COPY.  A new slot would wait for it too, and
 * might deadlock.
 *
 * Heap's write functions take the XID before they do anything else, so the
 * call to one of them is the right moment.  Core has no hook there.  We point
 * the table's relcache entry at a copy of heap's routine, whose write
 * functions put the pointer back, apply the rule, and carry on.  The same
 * place serves for the window of spare.c, around an update or a delete.
 *
 * Other code may compare that pointer with heap's, so it must not outlast the
 * statement.  If it goes back before the write, as it does when the entry is
 * rebuilt, the row is written at "logical".
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/tableam.h"
#include "utils/rel.h"

#include "compat.h"
#include "toggle/internal.h"

static const TableAmRoutine *heap;
static TableAmRoutine intercepting;

/* The table of toggle_intercept_write(), which its caller keeps open */
static Relation intercepted = NULL;

/* Leaves a table that is not a heap alone.  The caller must undo it. */
void
toggle_set_intercepted(Relation table, bool on)
{
	Assert(!RelationHasReferenceCountZero(table));

	if (table->rd_tableam == heap || table->rd_tableam == &intercepting)
		table->rd_tableam = on ? &intercepting : heap;
}

/* Call before the table is closed.  An abort does so for the caller. */
void
toggle_stop_intercepting(void)
{
	if (intercepted != NULL)
		toggle_set_intercepted(intercepted, false);
	intercepted = NULL;
}

/* Intercept this table in place of the last, until told to stop. */
void
toggle_intercept_write(Relation table)
{
	toggle_stop_intercepting();
	toggle_set_intercepted(table, true);
	intercepted = table;
}

static void
before_write(Relation table)
{
	toggle_set_intercepted(table, false);
	toggle_stop_intercepting();
	toggle_lower_for_write();
}

static void
tuple_insert(Relation table, TupleTableSlot *row, CommandId cid, int options,
			 struct BulkInsertStateData *bulk)
{
	before_write(table);
	heap->tuple_insert(table, row, cid, options, bulk);
}

static void
tuple_insert_speculative(Relation table, TupleTableSlot *row, CommandId cid,
						 int options, struct BulkInsertStateData *bulk,
						 uint32 token)
{
	before_write(table);
	heap->tuple_insert_speculative(table, row, cid, options, bulk, token);
}

static void
multi_insert(Relation table, TupleTableSlot **rows, int nrows, CommandId cid,
			 int options, struct BulkInsertStateData *bulk)
{
	before_write(table);
	heap->multi_insert(table, rows, nrows, cid, options, bulk);
}

/*
 * After a conflict, core may try again with the row's newest version.  Only
 * whoever "awaited" this write can be relied on to end that interception.
 */
static void
after_window(Relation table, TM_Result result, bool awaited)
{
	if (result == TM_Ok)
		toggle_count_spared_row();
	else if (awaited)
		toggle_intercept_write(table);
}

static TM_Result
tuple_delete(Relation table, ItemPointer tid, CommandId cid, Snapshot snapshot,
			 Snapshot crosscheck, bool wait, TM_FailureData *failure,
			 bool changing_partition)
{
	const bool awaited = table == intercepted;
	TM_Result result;

	before_write(table);
	if (!toggle_published_only || !toggle_open_window(table, tid, NULL))
		return heap->tuple_delete(table, tid, cid, snapshot, crosscheck, wait,
								  failure, changing_partition);

	PG_TRY();
	{
		result = heap->tuple_delete(table, tid, cid, snapshot, crosscheck,
									wait, failure, changing_partition);
	}
	PG_FINALLY();
	{
		toggle_restore_level();
	}
	PG_END_TRY();
	after_window(table, result, awaited);
	return result;
}

static TM_Result
tuple_update(Relation table, ItemPointer tid, TupleTableSlot *row,
			 CommandId cid, Snapshot snapshot, Snapshot crosscheck, bool wait,
			 TM_FailureData *failure, LockTupleMode *lock_mode,
			 UpdateIndexes *update_indexes)
{
	const bool awaited = table == intercepted;
	TM_Result result;

	before_write(table);
	if (!toggle_published_only || !toggle_open_window(table, tid, row))
		return heap->tuple_update(table, tid, row, cid, snapshot, crosscheck,
								  wait, failure, lock_mode, update_indexes);

	PG_TRY();
	{
		result = heap->tuple_update(table, tid, row, cid, snapshot, crosscheck,
									wait, failure, lock_mode, update_indexes);
	}
	PG_FINALLY();
	{
		toggle_restore_level();
	}
	PG_END_TRY();
	after_window(table, result, awaited);
	return result;
}

/*
 * heap_getnext() insists on heap's own pointer, and a trigger can get there,
 * say through pgstattuple().  It is the only place where core compares them.
 */
static TableScanDesc
scan_begin(Relation table, Snapshot snapshot, int nkeys,
		   struct ScanKeyData *keys, ParallelTableScanDesc parallel,
		   uint32 flags)
{
	toggle_set_intercepted(table, false);
	return heap->scan_begin(table, snapshot, nkeys, keys, parallel, flags);
}

void
toggle_intercept_init(void)
{
	heap = GetHeapamTableAmRoutine();
	intercepting = *heap;
	intercepting.tuple_insert = tuple_insert;
	intercepting.tuple_insert_speculative = tuple_insert_speculative;
	intercepting.multi_insert = multi_insert;
	intercepting.tuple_delete = tuple_delete;
	intercepting.tuple_update = tuple_update;
	intercepting.scan_begin = scan_begin;
}
