/*-------------------------------------------------------------------------
 *
 * streaming.c
 *	  What the server leaves undone for a transaction that it streams.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "replication/origin.h"
#include "utils/inval.h"

#include "decoder/decoder.h"

/*
 * The server reports the abort of a subtransaction only if it has marked it as
 * streamed, which it does after each block for those with changes in memory.
 * That misses one whose changes were read back from disk in several batches,
 * and the reader would keep its rows.
 */
void
streaming_mark_subxacts(ReorderBufferTXN *txn)
{
	dlist_iter iter;

	dlist_foreach(iter, &txn->subtxns)
	{
		ReorderBufferTXN *subtxn =
			dlist_container(ReorderBufferTXN, node, iter.cur);

		if (subtxn->nentries > 0)
			subtxn->txn_flags |= RBTXN_IS_STREAMED;
	}
}

/*
 * The server flushes the caches of a transaction's own catalog changes after
 * each block, but not before the next.  Any transaction decoded in between has
 * refilled them with the old names and enum labels.
 */
void
streaming_flush_caches(const ReorderBufferTXN *txn)
{
	for (uint32 i = 0; i < txn->ninvalidations; i++)
		LocalExecuteInvalidationMessage(&txn->invalidations[i]);
}

/*
 * Each block overwrites the transaction's origin with that of its first
 * change, and only rows have one.  The commit or prepare record still does.
 */
void
streaming_restore_origin(ReorderBufferTXN *txn, XLogReaderState *record)
{
	if (txn->origin_id == InvalidRepOriginId)
		txn->origin_id = XLogRecGetOrigin(record);
}
