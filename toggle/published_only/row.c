/*-------------------------------------------------------------------------
 *
 * row.c
 *	  Whether one row can be written at "replica", and what that would save.
 *
 * Nothing here reads a catalog.  The old version of the row cannot change, and
 * the statement's snapshot keeps it from being removed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/xloginsert.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "toggle/published_only/internal.h"

/*
 * A marker takes 32 bytes, and so does the gate's lock in a PREPARE record.
 * Padding can swallow 8 of those that are saved.
 */
#define BYTES_THAT_REPAY_A_MARKER 72

static char *
data_of(HeapTuple row)
{
	return (char *) row->t_data + row->t_data->t_hoff;
}

static int
data_length(HeapTuple row)
{
	return row->t_len - row->t_data->t_hoff;
}

/* The TOAST pointer in a column, or NULL */
static const char *
toast_pointer(HeapTuple row, TupleDesc columns, AttrNumber column)
{
	bool isnull;
	const char *value =
		DatumGetPointer(heap_getattr(row, column, columns, &isnull));

	return !isnull && VARATT_IS_EXTERNAL(value) ? value : NULL;
}

static bool
have_same_toast(TupleDesc columns, HeapTuple old, HeapTuple new)
{
	for (int i = 0; i < columns->natts; i++)
	{
		const char *before;
		const char *after;

		if (TupleDescAttr(columns, i)->attlen != -1)
			continue;

		before = toast_pointer(old, columns, i + 1);
		after = toast_pointer(new, columns, i + 1);
		if (before == NULL && after == NULL)
			continue;
		if (before == NULL || after == NULL ||
			!VARATT_IS_EXTERNAL_ONDISK(after) ||
			memcmp(before, after, VARSIZE_EXTERNAL(after)) != 0)
			return false;
	}
	return true;
}

/*
 * Might heap add or remove a TOAST value?  It calls the toaster for a long row
 * or one with any such value, which then shrinks it to the table's target.
 */
static bool
may_touch_toast(Relation table, HeapTuple old, HeapTuple new)
{
	if (new == NULL)
		return HeapTupleHasExternal(old);
	if (new->t_len > TOAST_TUPLE_THRESHOLD)
		return true;
	if (!HeapTupleHasExternal(old) && !HeapTupleHasExternal(new))
		return false;

	/* The toaster would add the defaults of the columns that the row lacks. */
	if (HeapTupleHeaderGetNatts(new->t_data) < RelationGetDescr(table)->natts)
		return true;

	return new->t_len >
			   RelationGetToastTupleTarget(table, TOAST_TUPLE_TARGET) ||
		   !have_same_toast(RelationGetDescr(table), old, new);
}

/* The bytes that two rows share at their ends, counted as far as matters */
static int
common_ends(HeapTuple old, HeapTuple new)
{
	const char *a = data_of(old);
	const char *b = data_of(new);
	int limit = Min(Min(data_length(old), data_length(new)),
					BYTES_THAT_REPAY_A_MARKER);
	int prefix = 0;
	int suffix = 0;

	while (prefix < limit && a[prefix] == b[prefix])
		prefix++;

	a += data_length(old) - 1;
	b += data_length(new) - 1;
	while (prefix + suffix < limit && a[-suffix] == b[-suffix])
		suffix++;
	return prefix + suffix;
}

/*
 * An estimate, on which only the size of the WAL depends.  At "replica" the
 * old row is never logged, nor its TOAST values.  If the new one stays on its
 * page, so much of it is left out as the old one or an image of the page
 * supplies.
 */
static int
bytes_saved(Relation table, Buffer buffer, HeapTuple old, HeapTuple new)
{
	int saved = 0;

	if (table->rd_rel->relreplident == REPLICA_IDENTITY_FULL)
		saved += HeapTupleHasExternal(old) ? TOAST_TUPLE_THRESHOLD :
											 data_length(old);
	if (new == NULL)
		return saved;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	if (PageGetHeapFreeSpace(BufferGetPage(buffer)) >= MAXALIGN(new->t_len))
		saved += XLogCheckBufferNeedsBackup(buffer) ? data_length(new) :
													  common_ends(old, new);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return saved;
}

/* "new_row" is NULL for a delete. */
RowSaving
toggle_saving_of_row(Relation table, ItemPointer tid, TupleTableSlot *new_row)
{
	HeapTupleData old = {.t_self = *tid};
	HeapTuple new = NULL;
	bool is_copy = false;
	RowSaving saving;
	Buffer buffer;

	if (!heap_fetch(table, SnapshotAny, &old, &buffer, false))
		return SAVING_UNSAFE;

	/* Heap is about to do the same, and will find the work done. */
	if (new_row != NULL)
		new = ExecFetchSlotHeapTuple(new_row, true, &is_copy);

	if (may_touch_toast(table, &old, new))
		saving = SAVING_UNSAFE;
	else if (bytes_saved(table, buffer, &old, new) < BYTES_THAT_REPAY_A_MARKER)
		saving = SAVING_SMALL;
	else
		saving = SAVING_REPAYS_MARKER;

	ReleaseBuffer(buffer);
	if (is_copy)
		heap_freetuple(new);
	return saving;
}
