/*-------------------------------------------------------------------------
 *
 * custom_scan.c
 *	  Puts each ModifyTable under a CustomScan, as TimescaleDB does.
 *
 * The node only passes its child's rows on.  custom_scan.depth is the number
 * of such nodes, one on top of another.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/planner.h"
#include "utils/guc.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static int depth = 1;
static planner_hook_type next_planner;

static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
	CustomScan *scan = (CustomScan *) node->ss.ps.plan;

	node->custom_ps =
		list_make1(ExecInitNode(linitial(scan->custom_plans), estate, flags));
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	return ExecProcNode(linitial(node->custom_ps));
}

static void
end_scan(CustomScanState *node)
{
	ExecEndNode(linitial(node->custom_ps));
}

static void
rescan(CustomScanState *node)
{
	ExecReScan(linitial(node->custom_ps));
}

static Node *
create_state(CustomScan *scan)
{
	static const CustomExecMethods methods = {.CustomName = "Wrapper",
											  .BeginCustomScan = begin_scan,
											  .ExecCustomScan = next_row,
											  .EndCustomScan = end_scan,
											  .ReScanCustomScan = rescan};
	CustomScanState *node = makeNode(CustomScanState);

	node->methods = &methods;
	return (Node *) node;
}

static Plan *
wrap(Plan *child)
{
	static const CustomScanMethods methods = {
		.CustomName = "Wrapper", .CreateCustomScanState = create_state};
	CustomScan *scan = makeNode(CustomScan);
	Plan *plan = &scan->scan.plan;
	ListCell *cell;

	scan->methods = &methods;
	scan->custom_plans = list_make1(child);
	scan->custom_scan_tlist = child->targetlist;
	foreach(cell, child->targetlist)
	{
		TargetEntry *column = flatCopyTargetEntry(lfirst(cell));

		column->expr = (Expr *) makeVarFromTargetEntry(INDEX_VAR, column);
		plan->targetlist = lappend(plan->targetlist, column);
	}
	return plan;
}

static Plan *
wrap_if_modifying(Plan *plan)
{
	if (plan == NULL || !IsA(plan, ModifyTable))
		return plan;
	for (int i = 0; i < depth; i++)
		plan = wrap(plan);
	return plan;
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo params)
{
	PlannedStmt *result = next_planner(query, text, options, params);
	ListCell *cell;

	result->planTree = wrap_if_modifying(result->planTree);
	foreach(cell, result->subplans)
		lfirst(cell) = wrap_if_modifying(lfirst(cell));
	return result;
}

void
_PG_init(void)
{
	DefineCustomIntVariable(
		"custom_scan.depth", "Sets how many nodes go above a ModifyTable.",
		NULL, &depth, 1, 0, 10, PGC_USERSET, 0, NULL, NULL, NULL);
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = plan_query;
}
