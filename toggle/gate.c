/*-------------------------------------------------------------------------
 *
 * gate.c
 *	  Keeping a table from being published under a writer that spares its rows.
 *
 * Most ways to publish a table do not lock its writers out.  So each database
 * has a gate, a heavyweight lock.  A transaction that spares rows is inside
 * until it ends.  A publisher closes the gate, which waits for those inside,
 * and whoever comes meanwhile writes at "logical" rather than wait.
 *
 * A table becomes published by one of these routes:
 *
 * - A row is added to pg_publication (FOR ALL TABLES), pg_publication_rel or
 *   pg_publication_namespace.  That closes the gate, unless it is for one
 *   table that is locked against writers anyway.  Core tells us of no such row
 *   for CREATE PUBLICATION but the first, so every one of those closes it.
 * - An ancestor moves to a published schema, by itself or with its extension.
 *   That locks no partition, so it closes the gate.
 * - The table moves, it or an ancestor is attached, or it is created or made
 *   logged.  Core then holds an ACCESS EXCLUSIVE lock on the table itself.
 *
 * Publishers do this whatever logical_toggle.published_only says, since a
 * writer may not have heard yet that it is off.  Code that writes to those
 * catalogs without the object access hook gets past us, and owed.c then stops
 * the slots that it has harmed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_publication_namespace.h"
#include "catalog/pg_publication_rel.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "toggle/internal.h"

/* A relation that cannot exist, so that writers get core's fast path. */
static const LOCKTAG *
gate(void)
{
	static LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, InvalidOid);
	return &tag;
}

/*
 * Returns false if a publisher holds the gate or waits for it.  No rollback to
 * a savepoint lets go of it, and a prepared transaction keeps it.
 */
bool
toggle_pass_gate(void)
{
	ResourceOwner owner = CurrentResourceOwner;
	bool passed;

	CurrentResourceOwner = TopTransactionResourceOwner;
	passed = try_lock(gate(), RowExclusiveLock);
	CurrentResourceOwner = owner;
	return passed;
}

/* Publishers do not wait for each other. */
static void
toggle_close_gate(void)
{
	(void) LockAcquire(gate(), ShareLock, false, false);
}

/* Does this new row of pg_publication_rel name a table that has no writers? */
static bool
writers_are_locked_out(Oid membership)
{
	Relation catalog = table_open(PublicationRelRelationId, AccessShareLock);
	bool locked_out = false;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_publication_rel_oid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(membership));
	scan = systable_beginscan(catalog, PublicationRelObjectIndexId, true,
							  SnapshotSelf, 1, &key);
	if ((row = systable_getnext(scan)) != NULL)
	{
		Relation table = table_open(
			((Form_pg_publication_rel) GETSTRUCT(row))->prrelid, NoLock);

		locked_out =
			table->rd_rel->relkind == RELKIND_RELATION &&
			CheckRelationLockedByMe(table, AccessExclusiveLock, false);
		table_close(table, NoLock);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return locked_out;
}

static bool
new_row_needs_gate(Oid catalog, Oid object)
{
	if (catalog == PublicationRelRelationId)
		return !writers_are_locked_out(object);
	return catalog == PublicationRelationId ||
		   catalog == PublicationNamespaceRelationId;
}

/* Core does not, so pgoutput would go on taking them for unpublished. */
static void
invalidate_partitions(Oid table)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(table, NoLock, NULL))
		CacheInvalidateRelcacheByRelid(lfirst_oid(cell));
}

/*
 * Call before SET SCHEMA takes its locks.  A writer inside the gate would
 * deadlock on them if we waited for it only afterwards.  This guess at what
 * will move is a courtesy: the hook below has the last word.
 */
void
toggle_prepare_to_move(const AlterObjectSchemaStmt *statement)
{
	if (!toggle_published_only || XactReadOnly)
		return;

	if (statement->objectType == OBJECT_EXTENSION ||
		(statement->objectType == OBJECT_TABLE &&
		 get_rel_relkind(RangeVarGetRelid(statement->relation, NoLock,
										  true)) == RELKIND_PARTITIONED_TABLE))
		toggle_close_gate();
}

/* For the object access hook.  "statement" is the running utility, or NULL. */
void
toggle_guard_publishing(ObjectAccessType access, Oid catalog, Oid object,
						const Node *statement)
{
	bool moves_partitions =
		access == OAT_POST_ALTER && catalog == RelationRelationId &&
		statement != NULL && IsA(statement, AlterObjectSchemaStmt) &&
		get_rel_relkind(object) == RELKIND_PARTITIONED_TABLE;

	if (!moves_partitions &&
		!(access == OAT_POST_CREATE && new_row_needs_gate(catalog, object)))
		return;

	toggle_close_gate();
	if (moves_partitions)
		invalidate_partitions(object);
}
