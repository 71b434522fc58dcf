/*-------------------------------------------------------------------------
 *
 * modify.c
 *	  Finding the table that a ModifyTable node is about to write to.
 *
 * We watch the rows on their way into the node, and have intercept.c wait at
 * the table of each for the write that may follow.  That ends before the
 * next row is fetched, or at the latest with the statement.  The watch itself
 * ends once the transaction has been lowered, or cannot be.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/execPartition.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "storage/proc.h"

#include "toggle/toggle.h"

/* Stands in for the function of the node that feeds a ModifyTable. */
typedef struct RowWatch
{
	ModifyTableState *node;
	ExecProcNodeMtd next_row;
} RowWatch;

/* A PlanState has no room for our data, so it is found by the node's ID. */
typedef struct QueryWatch
{
	dlist_node link;
	MemoryContextCallback unlink;
	const EState *estate;
	RowWatch rows[FLEXIBLE_ARRAY_MEMBER];
} QueryWatch;

/* The innermost query comes first. */
static dlist_head query_watches = DLIST_STATIC_INIT(query_watches);

/* Where the row would be written, or NULL if that is yet to be worked out. */
static ResultRelInfo *
target_of_row(ModifyTableState *node, TupleTableSlot *row)
{
	Datum table;
	bool unmatched;

	/* Core is about to look this up too, and keeps what we set up. */
	if (node->operation == CMD_INSERT &&
		node->mt_partition_tuple_routing != NULL)
		return ExecFindPartition(node, node->resultRelInfo,
								 node->mt_partition_tuple_routing, row,
								 node->ps.state);

	if (!AttributeNumberIsValid(node->mt_resultOidAttno))
		return node->resultRelInfo;

	/* MERGE inserts an unmatched row through the table that it names. */
	table = ExecGetJunkAttribute(row, node->mt_resultOidAttno, &unmatched);
	if (unmatched)
		return node->rootResultRelInfo;
	return ExecLookupResultRelByOid(node, DatumGetObjectId(table), true,
									false);
}

static const RowWatch *
find_row_watch(const PlanState *source)
{
	dlist_iter iter;

	dlist_foreach(iter, &query_watches)
	{
		const QueryWatch *watch = dlist_container(QueryWatch, link, iter.cur);

		if (watch->estate == source->state)
			return &watch->rows[source->plan->plan_node_id];
	}
	elog(ERROR, "plan node is not being watched");
	pg_unreachable();
}

static TupleTableSlot *
watched_row(PlanState *source)
{
	const RowWatch *watch = find_row_watch(source);
	TupleTableSlot *row;
	ResultRelInfo *target;

	toggle_stop_intercepting();
	row = watch->next_row(source);
	if (TupIsNull(row))
		return row;

	if (TransactionIdIsValid(MyProc->xid) || !toggle_could_lower())
	{
		toggle_lower();
		ExecSetExecProcNode(source, watch->next_row);
	}
	else if ((target = target_of_row(watch->node, row)) != NULL)
		toggle_intercept_write(target->ri_RelationDesc);
	return row;
}

static void
unlink_query_watch(void *watch)
{
	dlist_delete(&((QueryWatch *) watch)->link);
}

static int
source_id(const PlanState *plan)
{
	return IsA(plan, ModifyTableState) ? outerPlan(plan->plan)->plan_node_id :
										 0;
}

static void
watch_node(QueryWatch *watch, PlanState *plan)
{
	PlanState *source = outerPlanState(plan);

	/* The list of CTEs also has the top node of a rule's action. */
	if (!IsA(plan, ModifyTableState) ||
		source->ExecProcNodeReal == watched_row)
		return;

	/* Replacing ExecProcNode instead would bypass EXPLAIN ANALYZE. */
	watch->rows[source_id(plan)] =
		(RowWatch){(ModifyTableState *) plan, source->ExecProcNodeReal};
	ExecSetExecProcNode(source, watched_row);
}

/* Call between ExecutorStart() and the first row. */
void
toggle_watch_writes(QueryDesc *query)
{
	EState *estate = query->estate;
	int last_id = source_id(query->planstate);
	QueryWatch *watch;
	ListCell *cell;

	foreach(cell, estate->es_auxmodifytables)
		last_id = Max(last_id, source_id(lfirst(cell)));

	watch = MemoryContextAlloc(estate->es_query_cxt,
							   offsetof(QueryWatch, rows) +
								   (last_id + 1) * sizeof(RowWatch));
	watch->estate = estate;
	watch->unlink.func = unlink_query_watch;
	watch->unlink.arg = watch;
	dlist_push_head(&query_watches, &watch->link);
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &watch->unlink);

	watch_node(watch, query->planstate);
	foreach(cell, estate->es_auxmodifytables)
		watch_node(watch, lfirst(cell));
}
