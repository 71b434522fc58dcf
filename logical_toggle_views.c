/*-------------------------------------------------------------------------
 *
 * logical_toggle_views.c
 *	  The SQL functions that only report: the status, the views, and
 *	  whether a table is spared.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/control/control.h"
#include "toggle/levelapi.h"
#include "toggle/published_only/published_only.h"

SQL_FUNCTION(logical_toggle_status);
SQL_FUNCTION(logical_toggle_get_reasons);
SQL_FUNCTION(logical_toggle_get_stats);
SQL_FUNCTION(logical_toggle_get_invalid_slots);
SQL_FUNCTION(logical_toggle_spared);

static Datum
make_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	TupleDesc columns;

	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}

static void
add_text(ArrayBuildState *array, const char *text)
{
	accumArrayResult(array, CStringGetTextDatum(text), false, TEXTOID,
					 CurrentMemoryContext);
}

static Datum
kept_on_by(List *reasons, int level)
{
	ArrayBuildState *array =
		initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	if (level == WAL_LEVEL_LOGICAL && RecoveryInProgress())
		add_text(array, "the primary");
	else if (!RecoveryInProgress() && level != WAL_LEVEL_MINIMAL)
	{
		foreach(cell, reasons)
			add_text(array, toggle_describe_reason(lfirst(cell)));
	}
	return makeArrayResult(array, CurrentMemoryContext);
}

Datum
logical_toggle_status(PG_FUNCTION_ARGS)
{
	Datum values[6];
	bool nulls[6] = {false};
	bool requested = false;
	List *reasons;
	ListCell *cell;
	ToggleStats stats;
	int level;

	toggle_require_preloading();
	reasons = toggle_reasons_to_show();
	foreach(cell, reasons)
		requested |= toggle_is_unnamed_request(lfirst(cell));
	level = toggle_announced_level();
	stats = toggle_stats();

	values[0] = BoolGetDatum(requested);
	values[1] = CStringGetTextDatum(toggle_level_name(level));
	values[2] =
		CStringGetTextDatum(toggle_level_name(toggle_configured_level()));
	values[3] = kept_on_by(reasons, level);
	values[4] = TimestampTzGetDatum(stats.changed_at);
	values[5] = LSNGetDatum(stats.changed_lsn);
	nulls[4] = nulls[5] = stats.changed_at == 0;
	return make_row(fcinfo, values, nulls);
}

static void
add_reason_row(ReturnSetInfo *result, ToggleReason *reason)
{
	const char *database = OidIsValid(reason->database) ?
							   get_database_name(reason->database) :
							   NULL;
	bool retains = !XLogRecPtrIsInvalid(reason->restart_lsn);
	NameData database_name;
	Datum values[] = {
		CStringGetTextDatum(toggle_reason_kind_name(reason->kind)),
		NameGetDatum(&reason->name),
		NameGetDatum(&database_name),
		Int32GetDatum(reason->pid),
		NameGetDatum(&reason->role),
		TimestampTzGetDatum(reason->since),
		TimestampTzGetDatum(reason->expires_at),
		Int64GetDatum(retains ? GetXLogInsertRecPtr() - reason->restart_lsn :
								0)};
	bool nulls[] = {false,
					NameStr(reason->name)[0] == '\0',
					database == NULL,
					reason->pid == 0,
					NameStr(reason->role)[0] == '\0',
					reason->since == 0,
					reason->expires_at == 0,
					!retains};

	namestrcpy(&database_name, database ? database : "");
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
logical_toggle_get_reasons(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	toggle_require_preloading();
	InitMaterializedSRF(fcinfo, 0);
	if (toggle_configured_level() == WAL_LEVEL_MINIMAL)
		PG_RETURN_VOID();

	foreach(cell, toggle_reasons_to_show())
		add_reason_row((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell));
	PG_RETURN_VOID();
}

Datum
logical_toggle_get_stats(PG_FUNCTION_ARGS)
{
	Datum values[6];
	bool nulls[6];
	Interval time_on = {0};
	ToggleStats stats;

	toggle_require_preloading();
	stats = toggle_stats();
	time_on.time = stats.microseconds_on;
	memset(nulls, !stats.counted, sizeof(nulls));

	values[0] = Int64GetDatum(stats.lowered_xacts);
	values[1] = Int64GetDatum(stats.unlowered_xacts);
	values[2] = Int64GetDatum(stats.transitions_up);
	values[3] = Int64GetDatum(stats.transitions_down);
	values[4] = IntervalPGetDatum(&time_on);
	values[5] = Int64GetDatum(stats.spared_rows);
	return make_row(fcinfo, values, nulls);
}

/* Before 17, no view of core's says this of a physical slot that is in use. */
Datum
logical_toggle_get_invalid_slots(PG_FUNCTION_ARGS)
{
	ArrayBuildState *names =
		initArrayResult(NAMEOID, CurrentMemoryContext, false);

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots && INVALIDATION_LASTS; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (slot->in_use && slot_is_invalidated(slot))
			accumArrayResult(names, NameGetDatum(&slot->data.name), false,
							 NAMEOID, CurrentMemoryContext);
	}
	LWLockRelease(ReplicationSlotControlLock);
	return makeArrayResult(names, CurrentMemoryContext);
}

/* Like core's size functions, this gives null for a table that is gone. */
Datum
logical_toggle_spared(PG_FUNCTION_ARGS)
{
	Datum values[2] = {0};
	bool nulls[2] = {false};
	Relation table;
	const char *why_not;

	toggle_require_preloading();
	table = try_relation_open(PG_GETARG_OID(0), AccessShareLock);
	if (table == NULL)
		PG_RETURN_NULL();
#if CORE_SWITCHES_LEVEL
	why_not = "no rows are spared on PostgreSQL 19";
#else
	why_not = toggle_why_not_spared(table);
#endif
	relation_close(table, AccessShareLock);

	values[0] = BoolGetDatum(why_not == NULL);
	nulls[1] = why_not == NULL;
	if (why_not != NULL)
		values[1] = CStringGetTextDatum(why_not);
	return make_row(fcinfo, values, nulls);
}
