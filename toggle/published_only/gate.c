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
 * A writer looks a table up some time before it enters the gate.  To tell
 * whether a publisher has come and gone in between, it compares a count of the
 * times that any gate has been closed.
 *
 * Publishers close the gate whatever logical_toggle.published_only says, since
 * a writer may not have heard yet that it is off.  Code that writes to those
 * catalogs without the object access hook gets past us, and check.c then stops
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
#include "catalog/pg_namespace.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_publication_namespace.h"
#include "catalog/pg_publication_rel.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/published_only/internal.h"

#define NOT_CAUGHT_UP PG_UINT64_MAX

/* In shared memory.  It goes up only under a closed gate. */
static pg_atomic_uint64 *closings;

/* The count of those whose invalidations this process has accepted */
static uint64 closings_seen = NOT_CAUGHT_UP;

static bool closed_by_this_xact = false;

void
toggle_gate_init(void)
{
	toggle_define_shared_u64("logical_toggle gate", &closings);
}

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

/* Exact inside the gate.  Outside, a "yes" can be out of date at once. */
bool
toggle_knows_all_publishers(void)
{
	return pg_atomic_read_u64(closings) == closings_seen;
}

/*
 * Accept the invalidations of all publishers so far, if none is at work.
 * While we hold the gate, those that have been counted have sent theirs.
 */
void
toggle_catch_up_with_publishers(void)
{
	uint64 count;

	if (toggle_knows_all_publishers() || !try_lock(gate(), RowExclusiveLock))
		return;
	count = pg_atomic_read_u64(closings);
	LockRelease(gate(), RowExclusiveLock, false);

	AcceptInvalidationMessages();
	closings_seen = count;
}

/*
 * Call as a transaction ends.  Our own closing did not keep us out of the
 * gate, but if we have prepared, its invalidations are still to come.
 */
void
toggle_forget_own_closing(void)
{
	if (closed_by_this_xact)
		closings_seen = NOT_CAUGHT_UP;
	closed_by_this_xact = false;
}

/* Publishers do not wait for each other. */
static void
close_gate(void)
{
	(void) LockAcquire(gate(), ShareLock, false, false);
	closed_by_this_xact = true;
	pg_atomic_fetch_add_u64(closings, 1);
}

/* Is this a table with no partitions or children, and with no other writer? */
static bool
writers_are_locked_out(Oid table)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
	return lock_is_held_by_me(&tag, AccessExclusiveLock) &&
		   get_rel_relkind(table) == RELKIND_RELATION && !has_subclass(table);
}

/* The table in a new row of pg_publication_rel */
static Oid
table_of_membership(Oid membership)
{
	Relation catalog = table_open(PublicationRelRelationId, AccessShareLock);
	Oid table = InvalidOid;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_publication_rel_oid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(membership));
	scan = systable_beginscan(catalog, PublicationRelObjectIndexId, true,
							  SnapshotSelf, 1, &key);
	if ((row = systable_getnext(scan)) != NULL)
		table = ((Form_pg_publication_rel) GETSTRUCT(row))->prrelid;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return table;
}

static bool
new_row_needs_gate(Oid catalog, Oid object)
{
	if (catalog == PublicationRelRelationId)
		return !writers_are_locked_out(table_of_membership(object));
	return catalog == PublicationRelationId ||
		   catalog == PublicationNamespaceRelationId;
}

static bool
alteration_may_publish(const AlterPublicationStmt *alter)
{
	ListCell *cell;

	foreach(cell, alter->action == AP_DropObjects ? NIL : alter->pubobjects)
	{
		const PublicationObjSpec *object = lfirst(cell);

		if (object->pubobjtype != PUBLICATIONOBJ_TABLE ||
			!writers_are_locked_out(
				RangeVarGetRelid(object->pubtable->relation, NoLock, true)))
			return true;
	}
	return false;
}

static bool
move_may_publish(const AlterObjectSchemaStmt *move)
{
	return move->objectType == OBJECT_EXTENSION ||
		   (move->objectType == OBJECT_TABLE &&
			get_rel_relkind(RangeVarGetRelid(move->relation, NoLock, true)) ==
				RELKIND_PARTITIONED_TABLE);
}

/*
 * Call as a utility statement starts.  If a publisher took its table locks
 * before it waited at the gate, a writer inside could deadlock on them.  The
 * names may yet come to mean other tables, so the hook below has the last
 * word.
 */
void
toggle_prepare_to_publish(const Node *statement)
{
	if (XactReadOnly)
		return;

	if (IsA(statement, CreatePublicationStmt) ||
		(IsA(statement, AlterPublicationStmt) &&
		 alteration_may_publish((const AlterPublicationStmt *) statement)) ||
		(IsA(statement, AlterObjectSchemaStmt) &&
		 move_may_publish((const AlterObjectSchemaStmt *) statement)))
		close_gate();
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

	close_gate();

	/*
	 * Core does not invalidate the partitions, and they may come and go as we
	 * speak.  So have publications.c and pgoutput forget every table.  Which
	 * of these catalogs pgoutput watches depends on the major.
	 */
	if (moves_partitions)
	{
		CacheInvalidateCatalog(PublicationNamespaceRelationId);
		CacheInvalidateCatalog(NamespaceRelationId);
	}
}
