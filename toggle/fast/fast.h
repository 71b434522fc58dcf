/*-------------------------------------------------------------------------
 *
 * fast.h
 *	  Making logical decoding cheaper, under any output plugin.
 *
 * The consumer gets the same messages, with the same LSNs, in the same order.
 * The head of each file says why.  All of it can be switched on or off between
 * any two records, by logical_toggle.fast_decoding.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_FAST_H
#define TOGGLE_FAST_H

#include "toggle/read/read.h"

/* Returns NULL if the reorder buffer does not know this XID. */
static inline ReorderBufferTXN *
toggle_find_txn(ReorderBuffer *reorder, TransactionId xid)
{
	if (!TransactionIdIsValid(xid))
		return NULL;

	/* Core's lookup is private, but leaves its result in this cache. */
	if (reorder->by_txn_last_xid != xid)
		(void) ReorderBufferXidHasCatalogChanges(reorder, xid);
	Assert(reorder->by_txn_last_xid == xid);
	return reorder->by_txn_last_txn;
}

/* invalidations.c */
extern void toggle_disarm_invalidations(LogicalDecodingContext *ctx,
										XLogReaderState *record);

/* pack.c */
extern bool toggle_pack_record(LogicalDecodingContext *ctx,
							   XLogRecordBuffer *buf, DecodeFunction next);

/* socket.c */
extern void toggle_batch_output(LogicalDecodingContext *ctx);
extern void toggle_drain_page(LogicalDecodingContext *ctx);

#endif /* TOGGLE_FAST_H */
