/*-------------------------------------------------------------------------
 *
 * modify.c
 *	  Finding the table that a ModifyTable node is about to write to.
 *
 * We watch the rows on their way into the node, and have intercept.c wait at
 * the table of each for the write that may follow.  That ends before the
 * next row is fetched, or at the latest with the statement.  The watch itself
 * ends once the transaction has been lowered, or cannot be.  One for sparing
 * rows goes on for as long as any could be.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/execPartition.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"

#include "toggle/internal.h"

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
	bool for_sparing;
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

	if (TransactionIdIsValid(MyProc->xid))
	{
		toggle_lower_for_write();
		ExecSetExecProcNode(source, watch->next_row);
	}
	else if (!toggle_control->writers_may_lower)
		ExecSetExecProcNode(source, watch->next_row);
	else if ((target = target_of_row(watch->node, row)) != NULL)
		toggle_intercept_write(target->ri_RelationDesc);
	return row;
}

static TupleTableSlot *
row_to_spare(PlanState *source)
{
	const RowWatch *watch = find_row_watch(source);
	TupleTableSlot *row;
	ResultRelInfo *target;

	toggle_stop_intercepting();
	row = watch->next_row(source);
	if (TupIsNull(row))
		return row;

	if (!toggle_could_spare())
		ExecSetExecProcNode(source, watch->next_row);
	else if ((target = target_of_row(watch->node, row)) != NULL)
		toggle_intercept_write(target->ri_RelationDesc);
	return row;
}

/* An insert is hardly larger at "logical", so none is spared. */
static bool
only_inserts(const PlanState *node)
{
	const ModifyTable *plan = (const ModifyTable *) node->plan;

	return plan->operation == CMD_INSERT &&
		   plan->onConflictAction != ONCONFLICT_UPDATE;
}

static void
unlink_query_watch(void *watch)
{
	dlist_delete(&((QueryWatch *) watch)->link);
}

static int
source_id(const PlanState *node)
{
	return outerPlanState(node)->plan->plan_node_id;
}

/*
 * Two passes over a plan.  Other extensions put a node of their own on top of
 * a ModifyTable, so both look under any other kind.
 */
static bool
find_last_id(PlanState *node, void *last_id)
{
	if (!IsA(node, ModifyTableState))
		return planstate_tree_walker(node, find_last_id, last_id);

	*(int *) last_id = Max(*(int *) last_id, source_id(node));
	return false;
}

static bool
watch_nodes(PlanState *node, void *query)
{
	bool for_sparing = ((QueryWatch *) query)->for_sparing;
	RowWatch *watch;

	if (!IsA(node, ModifyTableState))
		return planstate_tree_walker(node, watch_nodes, query);
	if (for_sparing && only_inserts(node))
		return false;

	/* We can get to a node twice, and one made by hand may share its ID. */
	watch = &((QueryWatch *) query)->rows[source_id(node)];
	if (watch->node == NULL)
	{
		/* Replacing ExecProcNode instead would bypass EXPLAIN ANALYZE. */
		watch->node = (ModifyTableState *) node;
		watch->next_row = outerPlanState(node)->ExecProcNodeReal;
		ExecSetExecProcNode(outerPlanState(node),
							for_sparing ? row_to_spare : watched_row);
	}
	return false;
}

/* Visit the nodes under which there is a write: the top one, and the CTEs. */
static inline void
visit_writers(QueryDesc *query, bool (*visit)(PlanState *, void *), void *arg)
{
	ListCell *cell;

	if (query->operation != CMD_SELECT)
		(void) visit(query->planstate, arg);
	foreach(cell, query->estate->es_auxmodifytables)
		(void) visit(lfirst(cell), arg);
}

/* Call between ExecutorStart() and the first row. */
void
toggle_watch_writes(QueryDesc *query, bool for_sparing)
{
	EState *estate = query->estate;
	int last_id = 0;
	QueryWatch *watch;

	visit_writers(query, find_last_id, &last_id);

	watch = MemoryContextAlloc(estate->es_query_cxt,
							   offsetof(QueryWatch, rows) +
								   (last_id + 1) * sizeof(RowWatch));
	for (int id = 0; id <= last_id; id++)
		watch->rows[id].node = NULL;
	watch->estate = estate;
	watch->for_sparing = for_sparing;
	watch->unlink.func = unlink_query_watch;
	watch->unlink.arg = watch;
	dlist_push_head(&query_watches, &watch->link);
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &watch->unlink);

	visit_writers(query, watch_nodes, watch);
}
