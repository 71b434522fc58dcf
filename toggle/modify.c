/*-------------------------------------------------------------------------
 *
 * modify.c
 *	  Lowering a transaction just before a ModifyTable node first writes.
 *
 * A statement that finds no rows must not take an XID, so the start of the
 * statement is too early.  We watch the rows on their way into the node, and
 * the conditions of MERGE and ON CONFLICT that decide whether a row acts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "utils/rel.h"

#include "compat.h"
#include "toggle/toggle.h"

/* Stands in for the function of the node that feeds a ModifyTable. */
typedef struct RowWatch
{
	dlist_node link;
	MemoryContextCallback unlink;
	ModifyTableState *node;
	ExecProcNodeMtd next_row;
} RowWatch;

/* Stands in for a condition that, when true, leads to a write. */
typedef struct QualWatch
{
	ExprState state;
	ExprState *qual; /* NULL is true */
} QualWatch;

/* A PlanState has no room for our data.  The innermost query comes first. */
static dlist_head row_watches = DLIST_STATIC_INIT(row_watches);

static Datum
watched_qual(ExprState *state, ExprContext *econtext, bool *isnull)
{
	bool passed = ExecQual(((QualWatch *) state)->qual, econtext);

	if (passed)
		toggle_lower_for_write();
	*isnull = false;
	return BoolGetDatum(passed);
}

static void
watch_qual(ExprState **qual)
{
	QualWatch *watch;

	if (*qual != NULL && (*qual)->evalfunc == watched_qual)
		return;

	watch = palloc0(sizeof(QualWatch));
	NodeSetTag(&watch->state, T_ExprState);
	watch->state.flags = EEO_FLAG_IS_QUAL;
	watch->state.evalfunc = watched_qual;
	watch->qual = *qual;
	*qual = &watch->state;
}

/* Is a row that reaches this relation certain to be written or locked? */
static bool
always_takes_xid(const ResultRelInfo *target, CmdType operation)
{
	if (target->ri_RelationDesc->rd_tableam != GetHeapamTableAmRoutine())
		return false;

	/* Other BEFORE triggers can skip a row too, but only a locked one. */
	return operation != CMD_INSERT || target->ri_TrigDesc == NULL ||
		   !target->ri_TrigDesc->trig_insert_before_row;
}

static bool
insert_takes_xid(ModifyTableState *node, TupleTableSlot *row)
{
	OnConflictAction on_conflict =
		((ModifyTable *) node->ps.plan)->onConflictAction;
	ResultRelInfo *target = node->resultRelInfo;

	if (on_conflict == ONCONFLICT_NOTHING)
		return false;

	/* Core is about to look this up too, and keeps what we set up. */
	if (node->mt_partition_tuple_routing != NULL)
		target =
			ExecFindPartition(node, target, node->mt_partition_tuple_routing,
							  row, node->ps.state);

	if (always_takes_xid(target, CMD_INSERT))
		return true;

	/* This condition is tested with the conflicting row locked. */
	if (target->ri_onConflict != NULL)
		watch_qual(&target->ri_onConflict->oc_WhereClause);
	return false;
}

static bool
row_takes_xid(ModifyTableState *node, TupleTableSlot *row)
{
	if (node->operation == CMD_MERGE)
		return false;
	if (node->operation == CMD_INSERT)
		return insert_takes_xid(node, row);

	for (int i = 0; i < node->mt_nrels; i++)
	{
		if (!always_takes_xid(&node->resultRelInfo[i], node->operation))
			return false;
	}
	return true;
}

static RowWatch *
find_row_watch(const PlanState *source)
{
	dlist_iter iter;

	dlist_foreach(iter, &row_watches)
	{
		RowWatch *watch = dlist_container(RowWatch, link, iter.cur);

		if (outerPlanState(watch->node) == source)
			return watch;
	}
	elog(ERROR, "plan node is not being watched");
	pg_unreachable();
}

static TupleTableSlot *
watched_row(PlanState *source)
{
	const RowWatch *watch = find_row_watch(source);
	TupleTableSlot *row = watch->next_row(source);

	if (TupIsNull(row))
		return row;

	if (TransactionIdIsValid(GetTopTransactionIdIfAny()) ||
		row_takes_xid(watch->node, row))
	{
		toggle_lower_for_write();
		ExecSetExecProcNode(source, watch->next_row);
	}
	return row;
}

static void
unlink_row_watch(void *watch)
{
	dlist_delete(&((RowWatch *) watch)->link);
}

static void
watch_rows(ModifyTableState *node)
{
	RowWatch *watch = palloc(sizeof(RowWatch));

	watch->node = node;

	/* Replacing ExecProcNode instead would bypass EXPLAIN ANALYZE. */
	watch->next_row = outerPlanState(node)->ExecProcNodeReal;
	ExecSetExecProcNode(outerPlanState(node), watched_row);

	dlist_push_head(&row_watches, &watch->link);
	watch->unlink.func = unlink_row_watch;
	watch->unlink.arg = watch;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &watch->unlink);
}

static void
watch_merge_actions(const ModifyTableState *node, ResultRelInfo *target)
{
	ListCell *cell;

	foreach(cell, merge_actions(target))
	{
		MergeActionState *action = lfirst(cell);
		CmdType operation = action->mas_action->commandType;

		/* MERGE inserts through the table that it names. */
		if (operation != CMD_NOTHING &&
			always_takes_xid(
				operation == CMD_INSERT ? node->rootResultRelInfo : target,
				operation))
			watch_qual(&action->mas_whenqual);
	}
}

static void
watch_node(PlanState *plan)
{
	ModifyTableState *node = (ModifyTableState *) plan;

	if (!IsA(plan, ModifyTableState))
		return;

	watch_rows(node);
	for (int i = 0; node->operation == CMD_MERGE && i < node->mt_nrels; i++)
		watch_merge_actions(node, &node->resultRelInfo[i]);
}

/* Call between ExecutorStart() and the first row. */
void
toggle_watch_writes(QueryDesc *query)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	ListCell *cell;

	watch_node(query->planstate);

	/* The list has the CTEs, but also the top node of a rule's action. */
	foreach(cell, query->estate->es_auxmodifytables)
	{
		if (lfirst(cell) != query->planstate)
			watch_node(lfirst(cell));
	}

	MemoryContextSwitchTo(caller);
}
