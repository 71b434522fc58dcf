/*-------------------------------------------------------------------------
 *
 * invalidations.c
 *	  Leaving out repeated invalidations of a relation.
 *
 * For each invalidation of a relation, core scans its whole map of file
 * numbers.  DDL invalidates one relation many times, and core executes all of
 * that twice: among the transaction's changes, and again at its end.  With
 * thousands of tables this is most of the work.
 *
 * An invalidation only discards what is cached of the relation.  Only a change
 * that may reach the plugin can cache it again, or use it.  So of several
 * invalidations with no such change between them, the last has the effect of
 * all.  That does not hold for a catalog, which core reads all the time, so
 * those are left alone.
 *
 * We do this just before a commit is decoded, when no part of the transaction
 * can be rolled back any more.  A repeat is addressed to another database,
 * which makes core pass over it.  It keeps its place, so core's use of memory
 * and its streamed blocks stay the same.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/sinval.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/fast/fast.h"

/*
 * The relations that are invalidated later in the current stretch, which is a
 * series of invalidations that nothing separates.  A collision only leaves a
 * repeat in.
 */
static struct
{
	uint64 stretch;
	Oid relation;
} later[1024];

static uint64 stretch = 0;

/* Call for the parts of a stretch from last to first. */
static void
disarm_repeats(SharedInvalidationMessage *messages, uint32 count)
{
	while (count-- > 0)
	{
		SharedInvalRelcacheMsg *message = &messages[count].rc;
		int place;

		if (message->id != SHAREDINVALRELCACHE_ID ||
			message->dbId != MyDatabaseId ||
			message->relId < FirstNormalObjectId)
			continue;

		place = message->relId % lengthof(later);
		if (later[place].stretch == stretch &&
			later[place].relation == message->relId)
			message->dbId = ~MyDatabaseId;
		later[place].stretch = stretch;
		later[place].relation = message->relId;
	}
}

/* Can this change neither reach the plugin nor open a user's relation? */
static bool
is_internal(const ReorderBufferChange *change)
{
	switch (change->action)
	{
		case REORDER_BUFFER_CHANGE_INTERNAL_SNAPSHOT:
		case REORDER_BUFFER_CHANGE_INTERNAL_COMMAND_ID:
			return true;
		case REORDER_BUFFER_CHANGE_UPDATE:
		case REORDER_BUFFER_CHANGE_DELETE:
			/* Only a catalog has so low a number. */
			return change_file(change) < FirstUnpinnedObjectId;
		default:
			return false;
	}
}

/*
 * Minor releases have moved the list node of a change, by enlarging the union
 * before it.  So we look for the start of the change, which names its owner.
 */
static ReorderBufferChange *
change_of_node(dlist_node *node, const ReorderBufferTXN *txn)
{
	ReorderBufferChange *change;
	char *start = (char *) node - offsetof(ReorderBufferChange, data) -
				  sizeof(change->data.tp);

	while ((change = (ReorderBufferChange *) start)->txn != txn)
		start -= sizeof(void *);
	return change;
}

/* Changes that have been spilled come before these, and stay as they are. */
static void
disarm_queued_repeats(ReorderBufferTXN *txn)
{
	dlist_iter iter;

	stretch++;
	dlist_reverse_foreach(iter, &txn->changes)
	{
		ReorderBufferChange *change = change_of_node(iter.cur, txn);

		if (change->action == REORDER_BUFFER_CHANGE_INVALIDATION)
			disarm_repeats(change->data.inval.invalidations,
						   change->data.inval.ninvalidations);
		else if (!is_internal(change))
			stretch++;
	}
}

/* Call just before core decodes a record, once packs have been closed. */
void
toggle_disarm_invalidations(LogicalDecodingContext *ctx,
							XLogReaderState *record)
{
	ReorderBufferTXN *txn;
	XactEnd end;

	if (XLogRecGetRmid(record) != RM_XACT_ID || !toggle_fast_decoding)
		return;
	txn = toggle_find_txn(ctx->reorder, XLogRecGetXid(record));
	if (txn == NULL || txn->ninvalidations == 0 ||
		!toggle_parse_xact_end(record, &end) ||
		end.operation != XLOG_XACT_COMMIT)
		return;

	/* Core executes these in one go, here and in concurrent transactions. */
	stretch++;
	disarm_repeats(txn->invalidations, txn->ninvalidations);

	/* The rows of subtransactions are in lists of their own. */
	if (end.nsubxacts == 0 && dlist_is_empty(&txn->subtxns))
		disarm_queued_repeats(txn);
}
