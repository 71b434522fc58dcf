/*-------------------------------------------------------------------------
 *
 * spare.c
 *	  The rule by which a row of an unpublished table is spared logical WAL.
 *
 * This is the second place where a writer is lowered, and the only one while
 * decoding is on.  It lasts for one call of heap's tuple_update() or
 * tuple_delete().  All else that the transaction writes, from catalog changes
 * to its commit record, is at "logical".
 *
 * pgoutput sends a change only if its table is published by the catalogs as
 * they stood at that change.  Any other plugin may send anything.  So a row is
 * spared only after these steps, in this order:
 *
 * 1. The transaction has an XID that other processes can see running.
 * 2. Every logical slot of this database uses pgoutput.
 * 3. It is through the gate, and stays inside until it ends.
 * 4. The table was in no publication when it was looked up, and since then no
 *    invalidation has touched it and nobody has closed the gate.
 *
 * Steps 1 and 2 are those of lower.c.  A new slot is marked in use, with no
 * plugin yet, before it logs the running transactions, and decodes none of
 * those.  So either step 2 sees it, or it skips this transaction.
 *
 * Whoever publishes a table either holds a lock on it that keeps writers out,
 * or closes the gate; gate.c lists the routes.  Both last until its
 * invalidations have been sent.  So either step 4 fails, or the publisher
 * commits after we have, and nobody is owed our change.  What this transaction
 * publishes itself shows from its next command on, to step 4 as it does to a
 * reader.
 *
 * Between two rows we must not accept an invalidation that core would not.
 * The executor keeps state that it has sized by the relcache entry, such as an
 * array of CHECK constraints, and some DDL changes that entry under a lock
 * that lets writers in.  So tables are looked up as a statement starts, and
 * only if no other statement of this process is between its rows.  At the row
 * we take no lock but the gate, and read no catalog that heap would not.
 *
 * That call must write no record but the row's.  At "replica", TOAST rows
 * would be logged without their data, and the pruning that a catalog scan may
 * do would not be marked as a catalog's, which the slots on a standby go by.
 * So we take the XID and load the relcache first, and row.c rules out TOAST.
 *
 * Two kinds of slot escape step 2: a copy that is given another plugin, and
 * one on a standby.  They must stop, and do: the first spared row of each
 * transaction or subtransaction follows a marker in WAL, and check.c checks
 * the rows behind it.  Core replays the marker as nothing and refuses to
 * decode it, so a server without this library stops there too.  It also ties a
 * subtransaction to its parent, which a record does only at "logical".
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xloginsert.h"
#include "catalog/catalog.h"
#include "catalog/pg_am.h"
#include "catalog/pg_control.h"
#include "commands/copy.h"
#include "replication/walsender.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/level/level.h"
#include "toggle/published_only/internal.h"

/* After so many rows, a marker is under 1% of what has been written. */
#define ROWS_THAT_DWARF_A_MARKER 128

/* The outcome of steps 1 to 3, which stands for the whole transaction */
static enum
{
	NOT_ASKED,
	ADMITTED,
	REFUSED
} admission = NOT_ASKED;

/* The transaction or subtransaction that last had a row to spare */
static struct
{
	TransactionId xid;
	bool marked;
	int rows_passed_over; /* because they would not repay the marker */
} current;

/* The statements that have started, and may have rows left to write */
static int open_writers = 0;

/* Call as a transaction ends, in whatever way. */
void
toggle_forget_sparing(void)
{
	toggle_forget_own_closing();
	admission = NOT_ASKED;
	current.xid = InvalidTransactionId;
}

/*
 * Is it worth looking at rows?  Reads no catalog.  A walsender that has
 * stopped streaming may still have the catalogs of the past in its caches.
 */
static bool
could_spare(void)
{
	return toggle_published_only && wal_level == WAL_LEVEL_LOGICAL &&
		   !*toggle_writers_may_lower && admission != REFUSED &&
		   !IsInParallelMode() && !am_walsender;
}

/* Why no row of this kind of relation is ever spared, or NULL. */
static const char *
why_unfit(Relation table)
{
	if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		return "it is partitioned; ask about its partitions";
	if (table->rd_rel->relkind != RELKIND_RELATION ||
		table->rd_rel->relam != HEAP_TABLE_AM_OID)
		return "it is not a heap table";
	if (!RelationIsPermanent(table))
		return "its rows write no WAL";
	if (IsCatalogRelation(table) || RelationIsUsedAsCatalogTable(table))
		return "it is a catalog table";
	return NULL;
}

/* For people, and only as of now.  Returns NULL if its rows can be spared. */
const char *
toggle_why_not_spared(Relation table)
{
	const char *why = why_unfit(table);
	NameData slot;
	Oid publication;

	if (!toggle_published_only)
		return "logical_toggle.published_only is off";
	if (!toggle_is_on())
		return "logical decoding is off";
	if (why != NULL)
		return why;
	if (OidIsValid(publication =
					   toggle_publication_of(RelationGetRelid(table))))
		return psprintf("it is in publication \"%s\"",
						get_publication_name(publication, false));
	if (toggle_is_being_detached(RelationGetRelid(table)))
		return "it is being detached";
	if (toggle_find_slot_of_other_plugin(&slot))
		return psprintf("logical slot \"%s\" does not use pgoutput",
						NameStr(slot));
	return NULL;
}

/*
 * Is COPY FROM between its rows?  Table synchronization and extensions run it
 * with no hook around it, but it always has its error context.
 */
static bool
is_within_copy(void)
{
	const ErrorContextCallback *context = error_context_stack;

	while (context != NULL && context->callback != CopyFromErrorCallback)
		context = context->previous;
	return context != NULL;
}

static void
end_writer(void *arg)
{
	open_writers--;
}

/* Call between ExecutorStart() and the first row that a statement writes. */
void
toggle_prepare_to_spare(EState *estate)
{
	MemoryContextCallback *end =
		MemoryContextAlloc(estate->es_query_cxt, sizeof(*end));
	ListCell *cell;

	end->func = end_writer;
	end->arg = NULL;
	MemoryContextRegisterResetCallback(estate->es_query_cxt, end);
	if (open_writers++ > 0 || !could_spare() || is_within_copy())
		return;

	toggle_catch_up_with_publishers();
	toggle_look_up_missed_tables();
	foreach(cell, estate->es_opened_result_relations)
	{
		Relation table = ((ResultRelInfo *) lfirst(cell))->ri_RelationDesc;

		if (why_unfit(table) == NULL)
			toggle_look_up_table(RelationGetRelid(table));
	}
}

/* Steps 1 to 3.  Heap is about to take the XID anyway.  Never waits. */
static bool
is_admitted(void)
{
	NameData slot;

	if (admission == NOT_ASKED)
	{
		(void) GetTopTransactionId();
		pg_memory_barrier();

		admission =
			!toggle_find_slot_of_other_plugin(&slot) && toggle_pass_gate() ?
				ADMITTED :
				REFUSED;
	}
	return admission == ADMITTED;
}

/* A marker is not written where it would cost more than it saves. */
static bool
is_worth_sparing(RowSaving saving)
{
	TransactionId xid = GetCurrentTransactionId();

	if (current.xid != xid)
	{
		current.xid = xid;
		current.marked = false;
		current.rows_passed_over = 0;
	}
	return current.marked || saving == SAVING_REPAYS_MARKER ||
		   current.rows_passed_over++ >= ROWS_THAT_DWARF_A_MARKER;
}

static void
mark(void)
{
	char filler = 0;

	Assert(current.xid == GetCurrentTransactionIdIfAny());

	XLogBeginInsert();
	XLogRegisterData(&filler, sizeof(filler));
	(void) XLogInsert(RM_XLOG_ID, XLOG_SPARING_MARKER);
	current.marked = true;
}

/*
 * Apply the rule to the row that heap is about to update to "new_row", or to
 * delete if that is NULL.  If this returns true the process is lowered, and
 * the caller must call toggle_restore_level(), after an error too.
 */
bool
toggle_begin_spared_write(Relation table, ItemPointer tid,
						  TupleTableSlot *new_row)
{
	RowSaving saving;

	if (!could_spare() || open_writers == 0 || why_unfit(table) != NULL ||
		(new_row == NULL &&
		 table->rd_rel->relreplident != REPLICA_IDENTITY_FULL))
		return false;

	/*
	 * heap_update() starts with this call, which may accept invalidations. Get
	 * that over with, so that nothing changes once the row has been judged.
	 */
	if (new_row != NULL)
		bms_free(RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_KEY));

	/* A writer with nothing to spare stays out of the publishers' way. */
	if (!toggle_knows_all_publishers() ||
		!toggle_is_known_unpublished(RelationGetRelid(table)))
		return false;
	saving = toggle_saving_of_row(table, tid, new_row);
	if (saving == SAVING_UNSAFE || !is_worth_sparing(saving) ||
		!is_admitted() || !toggle_knows_all_publishers())
		return false;

	if (!current.marked)
		mark();

	Assert(TransactionIdIsValid(MyProc->xid) && admission == ADMITTED);
	wal_level = WAL_LEVEL_REPLICA;
	return true;
}
