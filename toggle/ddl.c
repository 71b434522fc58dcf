/*-------------------------------------------------------------------------
 *
 * ddl.c
 *	  Lowering a transaction before the first catalog write of common DDL.
 *
 * Catalog writes cannot be intercepted, and the first hook runs some rows too
 * late.  For the statements that applications run all day, we therefore take
 * the XID as the statement starts.
 *
 * We must not hold it through a wait that core would sit out with none; see
 * intercept.c.  So we first take the locks that core takes before its XID, by
 * the same calls, and do any waiting there.  An ACCESS EXCLUSIVE lock needs no
 * such care: core takes an XID before it queues for one.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "parser/parse_node.h"
#include "storage/lmgr.h"
#include "utils/evtcache.h"
#include "utils/lsyscache.h"

#include "toggle/internal.h"

/* Core opens pg_class before it has an XID, but does not keep the lock. */
static void
lower_for_new_relation(void)
{
	LockRelationOid(RelationRelationId, RowExclusiveLock);
	toggle_lower_for_write();
	UnlockRelationOid(RelationRelationId, RowExclusiveLock);
}

/* Core's function may write to the name, which can be in a cached plan. */
static void
lock_schema_of(const RangeVar *table)
{
	RangeVar name = *table;

	(void) RangeVarGetAndCheckCreationNamespace(&name, NoLock, NULL);
}

/* Returns false if the statement is going to fail for a missing table. */
static bool
lock_for_create_table(const CreateStmt *create, ParseState *parse)
{
	ParseCallbackState position;
	bool found = true;
	ListCell *cell;

	/* An error here must read as core's would, with a pointer to the name. */
	setup_parser_errposition_callback(&position, parse,
									  create->relation->location);
	lock_schema_of(create->relation);
	foreach(cell, create->tableElts)
	{
		const TableLikeClause *like = lfirst(cell);

		if (!found || !IsA(like, TableLikeClause))
			continue;
		position.location = like->relation->location;
		found = OidIsValid(
			RangeVarGetRelid(like->relation, AccessShareLock, true));
	}
	cancel_parser_errposition_callback(&position);

	/* The parent of a partition is locked ACCESS EXCLUSIVE. */
	foreach(cell, create->partbound ? NIL : create->inhRelations)
		found = found && OidIsValid(RangeVarGetRelid(
							 lfirst(cell), ShareUpdateExclusiveLock, true));
	return found;
}

static void
lock_for_create_index(const IndexStmt *index)
{
	Oid table = RangeVarGetRelidExtended(index->relation, ShareLock, 0,
										 RangeVarCallbackOwnsRelation, NULL);

	if (index->relation->inh &&
		get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE)
		list_free(find_all_inheritors(table, ShareLock, NULL));
}

/*
 * Call as a utility statement starts, if toggle_could_lower().  One that may
 * turn out to write nothing is left alone, as it must not spend an XID.
 */
void
toggle_lower_for_ddl(const Node *statement, const char *query_string)
{
	const CreateStmt *create = (const CreateStmt *) statement;
	const IndexStmt *index = (const IndexStmt *) statement;
	bool creates_table = IsA(statement, CreateStmt) &&
						 !create->if_not_exists && create->ofTypename == NULL;
	bool creates_index = IsA(statement, IndexStmt) && !index->if_not_exists &&
						 !index->concurrent;

	Assert(IsTransactionState() || IsA(statement, TransactionStmt));

	if (XactReadOnly)
		return;
	if (IsA(statement, TruncateStmt))
		toggle_lower_for_write();

	/* An event trigger runs first, and can wait for anything. */
	if (!(creates_table || creates_index) ||
		EventCacheLookup(EVT_DDLCommandStart) != NIL)
		return;

	if (creates_table)
	{
		ParseState *parse = make_parsestate(NULL);

		parse->p_sourcetext = query_string;
		if (lock_for_create_table(create, parse))
			lower_for_new_relation();
		free_parsestate(parse);
	}
	else
	{
		lock_for_create_index(index);
		lower_for_new_relation();
	}
}

/*
 * Call once the query of CREATE TABLE AS has been planned and started, which
 * takes locks of its own.  Core creates the table next.
 */
void
toggle_lower_for_table_as(const IntoClause *into)
{
	lock_schema_of(into->rel);
	lower_for_new_relation();
}
