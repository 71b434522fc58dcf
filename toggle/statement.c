/*-------------------------------------------------------------------------
 *
 * statement.c
 *	  The points in a statement at which a transaction tries to lower itself.
 *
 * The rule needs an XID, and the saving needs the rule to run before the
 * first write.  We take an XID early only where core is certain to take one.
 * Elsewhere we try again whenever a hook runs, in case there is one by then.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "toggle/toggle.h"

static ExecutorStart_hook_type next_executor_start;
static ProcessUtility_hook_type next_process_utility;
static object_access_hook_type next_object_access;

static void
executor_start(QueryDesc *query, int eflags)
{
	next_executor_start(query, eflags);

	toggle_lower();
	if ((query->operation != CMD_SELECT ||
		 query->plannedstmt->hasModifyingCTE) &&
		(eflags & EXEC_FLAG_EXPLAIN_ONLY) == 0 && toggle_could_lower())
		toggle_watch_writes(query);
}

/* COPY has no hook for rows, so this counts one that will find no input. */
static bool
copies_into_table(const CopyStmt *copy)
{
	char relkind;

	if (!copy->is_from)
		return false;

	relkind = get_rel_relkind(RangeVarGetRelid(copy->relation, NoLock, true));
	return relkind == RELKIND_RELATION || relkind == RELKIND_PARTITIONED_TABLE;
}

/*
 * Will the statement take an XID, unless it fails?  Those left out get their
 * chance in object_access().
 */
static bool
utility_takes_xid(Node *statement)
{
	if (XactReadOnly)
		return false;

	switch (nodeTag(statement))
	{
		case T_CopyStmt:
			return copies_into_table((CopyStmt *) statement);
		case T_CreateStmt:
			return !((CreateStmt *) statement)->if_not_exists;
		case T_CreateTableAsStmt:
			return !((CreateTableAsStmt *) statement)->if_not_exists;
		case T_IndexStmt:
			return !((IndexStmt *) statement)->if_not_exists &&
				   !((IndexStmt *) statement)->concurrent;
		case T_TruncateStmt:
			return true;
		default:
			return false;
	}
}

static void
process_utility(PlannedStmt *pstmt, const char *query_string,
				bool read_only_tree, ProcessUtilityContext context,
				ParamListInfo params, QueryEnvironment *query_env,
				DestReceiver *dest, QueryCompletion *completion)
{
	Node *statement = pstmt->utilityStmt;

	/*
	 * TRUNCATE notes which tables to log, fires triggers, and then asserts
	 * that the level is still "logical".  CREATE PUBLICATION warns at any
	 * other, which in automatic mode would be a false alarm.
	 */
	const bool publishes =
		IsA(statement, CreatePublicationStmt) && toggle_auto_enable;
	const int block = publishes || IsA(statement, TruncateStmt);

	if (publishes)
		toggle_raise();
	else if (toggle_could_lower() && utility_takes_xid(statement))
		toggle_lower_for_write();
	else
		toggle_lower();

	toggle_lowering_blocked += block;
	PG_TRY();
	{
		next_process_utility(pstmt, query_string, read_only_tree, context,
							 params, query_env, dest, completion);
	}
	PG_FINALLY();
	{
		toggle_lowering_blocked -= block;
	}
	PG_END_TRY();
}

/* This also sees the temporary tables that are dropped as a session ends. */
static void
object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id,
			  void *arg)
{
	if (next_object_access)
		next_object_access(access, class_id, object_id, sub_id, arg);

	if (access != OAT_FUNCTION_EXECUTE)
		toggle_lower();
}

void
toggle_statement_init(void)
{
	next_executor_start =
		ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = executor_start;
	next_process_utility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_object_access = object_access_hook;
	object_access_hook = object_access;
}
