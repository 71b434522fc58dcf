/*-------------------------------------------------------------------------
 *
 * statement.c
 *	  The hooks at which a transaction tries to lower itself.
 *
 * Each hook applies the rule, in case the transaction has an XID by then. That
 * is how DDL comes to be lowered, after its first few catalog rows: those do
 * not pass through heapam.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "tcop/utility.h"

#include "toggle/published_only/published_only.h"
#include "toggle/write/internal.h"

static ExecutorStart_hook_type next_executor_start;
static ProcessUtility_hook_type next_process_utility;

/* The innermost utility statement that is running, or NULL */
static const Node *running_utility = NULL;

static bool
writes(const QueryDesc *query)
{
	return query->operation != CMD_SELECT ||
		   query->plannedstmt->hasModifyingCTE;
}

static void
executor_start(QueryDesc *query, int eflags)
{
	next_executor_start(query, eflags);

	toggle_lower();
	if (toggle_published_only && writes(query) &&
		(eflags & EXEC_FLAG_EXPLAIN_ONLY) == 0)
		toggle_prepare_to_spare(query->estate);
}

/*
 * CREATE PUBLICATION warns below "logical".  That is right only where SHOW
 * would say "replica" too.
 */
static bool
would_warn_falsely(const Node *statement)
{
	return IsA(statement, CreatePublicationStmt) &&
		   toggle_shown_level() == WAL_LEVEL_LOGICAL;
}

/*
 * In a failed block core calls this too, for the statements that end it.  They
 * take none of the paths that read catalogs.
 */
static void
process_utility(PlannedStmt *pstmt, const char *query_string,
				bool read_only_tree, ProcessUtilityContext context,
				ParamListInfo params, QueryEnvironment *query_env,
				DestReceiver *dest, QueryCompletion *completion)
{
	const Node *statement = pstmt->utilityStmt;
	const Node *outer_utility = running_utility;
	const bool publishes = would_warn_falsely(statement);

	/*
	 * TRUNCATE notes which tables to log, fires triggers, and then asserts
	 * that the level is still "logical".
	 */
	const int block = publishes || IsA(statement, TruncateStmt);

	/* TRUNCATE starts by asking for a lock for which core takes an XID. */
	if (publishes)
		toggle_restore_level();
	else if (IsA(statement, TruncateStmt) && !XactReadOnly)
		toggle_lower_for_write();
	else
		toggle_lower();

	toggle_prepare_to_publish(statement);

	toggle_lowering_blocked += block;
	running_utility = statement;
	PG_TRY();
	{
		next_process_utility(pstmt, query_string, read_only_tree, context,
							 params, query_env, dest, completion);
	}
	PG_FINALLY();
	{
		toggle_lowering_blocked -= block;
		running_utility = outer_utility;
	}
	PG_END_TRY();
}

/* This also sees the temporary tables that are dropped as a session ends. */
void
toggle_after_catalog_change(ObjectAccessType access, Oid catalog, Oid object)
{
	toggle_guard_publishing(access, catalog, object, running_utility);
	toggle_lower();
}

void
toggle_write_init(void)
{
	toggle_wrap_heap_routine();
	toggle_gate_init();

	next_executor_start =
		ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = executor_start;
	next_process_utility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}
