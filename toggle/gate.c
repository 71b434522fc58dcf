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
 *   pg_publication_namespace.  That closes the gate.
 * - An ancestor moves to a published schema, by itself or with its extension.
 *   That locks no partition, so it closes the gate.
 * - The table moves, it or an ancestor is attached, or it is created or made
 *   logged.  Core then holds an ACCESS EXCLUSIVE lock on the table itself.
 *
 * Publishers do this whatever logical_toggle.published_only says, since a
 * writer may not have heard yet that it is off.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_publication_namespace.h"
#include "catalog/pg_publication_rel.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"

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

static bool
publishes(Oid catalog)
{
	return catalog == PublicationRelationId ||
		   catalog == PublicationRelRelationId ||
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
		!(access == OAT_POST_CREATE && publishes(catalog)))
		return;

	toggle_close_gate();
	if (moves_partitions)
		invalidate_partitions(object);
}
