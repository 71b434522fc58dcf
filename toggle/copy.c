/*-------------------------------------------------------------------------
 *
 * copy.c
 *	  Finding the tables that COPY FROM may write to.
 *
 * COPY has no hook for its rows, so intercept.c has to wait at its table from
 * the start of the statement.  For a partitioned table that means at every
 * partition, since nothing tells us which one a row will go to.
 *
 * We must not keep those partitions locked or open: COPY does so only for the
 * ones that get a row, and others may be truncated or reindexed meanwhile.  So
 * we leave the interception in their relcache entries, and come back for it by
 * OID.  An entry that is rebuilt in between has lost it, which only costs WAL.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "partitioning/partdesc.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "toggle/internal.h"

/* Past this, visiting each would slow a small COPY more than its WAL does. */
#define MAX_PARTITIONS 100

static Oid partitions[MAX_PARTITIONS];
static int npartitions = 0;

/* Returns NULL rather than wait, or if the partition is gone. */
static Relation
visit(Oid partition)
{
	Relation table;

	if (!ConditionalLockRelationOid(partition, AccessShareLock))
		return NULL;
	table = try_relation_open(partition, NoLock);
	if (table == NULL)
		UnlockRelationOid(partition, AccessShareLock);
	return table;
}

/* Queue the partitions of a table, unless there is no room for them all. */
static void
add_partitions_of(Relation parent)
{
	PartitionDesc children = RelationGetPartitionDesc(parent, true);

	if (children->nparts > MAX_PARTITIONS - npartitions)
		return;
	for (int i = 0; i < children->nparts; i++)
		partitions[npartitions++] = children->oids[i];
}

static void
intercept_partitions(Relation root)
{
	add_partitions_of(root);
	for (int i = 0; i < npartitions; i++)
	{
		Relation table = visit(partitions[i]);

		if (table == NULL)
			continue;
		if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
			add_partitions_of(table);
		else
			toggle_set_intercepted(table, true);
		relation_close(table, AccessShareLock);
	}
}

/* Where we cannot open one, as in an abort, its entry is rebuilt instead. */
void
toggle_release_partitions(void)
{
	for (; npartitions > 0; npartitions--)
	{
		Oid partition = partitions[npartitions - 1];
		Relation table = IsTransactionState() ? visit(partition) : NULL;

		if (table == NULL)
			RelationCacheInvalidateEntry(partition);
		else
		{
			toggle_set_intercepted(table, false);
			relation_close(table, AccessShareLock);
		}
	}
}

/*
 * Call as COPY starts, if toggle_could_lower().  Returns NULL, or the table to
 * pass to toggle_end_copy() if the statement succeeds.  We open it with the
 * lock that COPY is about to take, and keep it open so that we can stop
 * intercepting after core has closed it.
 */
Relation
toggle_begin_copy(const CopyStmt *copy)
{
	Relation table;

	if (!copy->is_from)
		return NULL;
	table = relation_openrv_extended(copy->relation, RowExclusiveLock, true);
	if (table == NULL)
		return NULL;

	/* A trigger of one COPY can run another. */
	toggle_release_partitions();

	if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		intercept_partitions(table);
	else
		toggle_intercept_write(table);
	return table;
}

void
toggle_end_copy(Relation table)
{
	toggle_stop_intercepting();
	toggle_release_partitions();
	relation_close(table, NoLock);
}
