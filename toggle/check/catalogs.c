/*-------------------------------------------------------------------------
 *
 * catalogs.c
 *	  Whether the catalogs prove that a change should have had its row.
 *
 * Core does not always decode under the catalogs that the writer saw.  It can
 * overlook DDL that ran while the slot was created, discards snapshots when it
 * cuts a streamed block short, and may misjudge the transaction's own DDL.
 *
 * So we go only by catalog rows that every snapshot of that time agrees on:
 * those that another transaction made, and that none has touched to this day.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "toggle/check/check.h"
#include "toggle/common/common.h"
#include "toggle/published_only/published_only.h"

/* Does this row exist, and might the writer have seen another in its place? */
static bool
is_in_doubt(const ReorderBufferTXN *txn, int cache, Oid key1, Oid key2)
{
	HeapTuple row = SearchSysCache(cache, ObjectIdGetDatum(key1),
								   ObjectIdGetDatum(key2), 0, 0);
	bool doubt;

	if (row == NULL)
		return false;
	doubt = TransactionIdIsValid(HeapTupleHeaderGetRawXmax(row->t_data));

	/* Without feedback, a standby can get a row frozen ahead of its time. */
	if ((rbtxn_has_catalog_changes(txn) ||
		 HeapTupleHeaderXminFrozen(row->t_data)) &&
		!TransactionIdPrecedes(HeapTupleHeaderGetRawXmin(row->t_data),
							   GetCatalogSnapshot(InvalidOid)->xmin))
		doubt = true;

	/*
	 * An index can become valid or ready under a writer that never hears of
	 * it, by REINDEX CONCURRENTLY or by a user's UPDATE of pg_index.
	 */
	if (cache == INDEXRELID && (row->t_data->t_infomask & HEAP_UPDATED))
		doubt = true;
	ReleaseSysCache(row);
	return doubt;
}

/* Would a delete from this table have logged the old row at "logical"? */
static bool
surely_had_identity(const ReorderBufferTXN *txn, Relation table)
{
	Oid index = RelationGetReplicaIndex(table);

	return (table->rd_rel->relreplident == REPLICA_IDENTITY_FULL ||
			(table->rd_rel->relhasindex && OidIsValid(index) &&
			 !is_in_doubt(txn, INDEXRELID, index, InvalidOid))) &&
		   !is_in_doubt(txn, RELOID, RelationGetRelid(table), InvalidOid);
}

static bool
surely_was_published(const ReorderBufferTXN *txn, Oid table)
{
	Oid publication = toggle_publication_of(table);
	ListCell *cell;

	if (!OidIsValid(publication) ||
		is_in_doubt(txn, PUBLICATIONOID, publication, InvalidOid))
		return false;

	foreach(cell, toggle_lineage_of(table))
	{
		Oid member = lfirst_oid(cell);

		if (is_in_doubt(txn, RELOID, member, InvalidOid) ||
			is_in_doubt(txn, PUBLICATIONRELMAP, member, publication) ||
			is_in_doubt(txn, PUBLICATIONNAMESPACEMAP,
						get_rel_namespace(member), publication))
			return false;
	}
	return true;
}

/* pgoutput is owed only the changes of published tables. */
static bool
caches_call_for_row(const ReorderBufferTXN *txn, Relation table, bool deletes)
{
	return (!deletes || surely_had_identity(txn, table)) &&
		   (!slot_uses_pgoutput(MyReplicationSlot) ||
			surely_was_published(txn, RelationGetRelid(table)));
}

/* Call under the snapshot of a change that lacks its row. */
bool
toggle_catalogs_call_for_row(const ReorderBufferTXN *txn, Relation table,
							 bool deletes)
{
	if (!caches_call_for_row(txn, table, deletes))
		return false;

	/* Older minor releases leave caches stale after concurrent DDL. */
	InvalidateSystemCaches();
	return caches_call_for_row(txn, table, deletes);
}
