/*-------------------------------------------------------------------------
 *
 * logical_toggle.c
 *	  Module set-up and the SQL functions.
 *
 * The library is two things that share no code: the toggle (toggle/), which
 * must be preloaded, and an output plugin (decoder_plugin.c, decoder/), which
 * need not be.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

/* First, so that an unsupported major version gets a plain message. */
#include "compat.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "toggle/toggle.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

PG_FUNCTION_INFO_V1(logical_toggle_enable);
PG_FUNCTION_INFO_V1(logical_toggle_disable);
PG_FUNCTION_INFO_V1(logical_toggle_status);
PG_FUNCTION_INFO_V1(logical_toggle_slot_pending);

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;

	toggle_control_init();
	toggle_setting_init();

	if (toggle_configured_level == WAL_LEVEL_MINIMAL)
		return;

	/* At "logical" too, WAL may come from a server or a time that toggled. */
	toggle_replay_init();
	toggle_reader_init();
	toggle_events_init();
	if (toggle_configured_level != WAL_LEVEL_REPLICA)
		return;

	toggle_intercept_init();
	toggle_statement_init();
	toggle_hold_init();
}

static void
require_preloading(void)
{
	if (toggle_control == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("logical_toggle is not preloaded on this server"),
			errhint(
				"Add logical_toggle to shared_preload_libraries and restart the server."));
}

static void
require_running_primary(void)
{
	require_preloading();

	if (RecoveryInProgress())
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot turn logical decoding on or off during recovery"),
			errhint("Call this on the primary. Its standbys follow."));
	if (!toggle_transitions_can_run())
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"cannot turn logical decoding on or off in single-user or binary-upgrade mode"),
			errhint("Start the server normally."));
}

static void
report_fixed_level(const char *verb)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot %s logical decoding with wal_level = %s", verb,
				   toggle_level_name(toggle_configured_level)),
			errhint("Set wal_level = replica and restart the server."));
}

/* Newer minor releases load only the output plugins that the DBA lists. */
static void
notice_if_plugin_is_not_allowed(void)
{
	const char *allowed =
		GetConfigOption("output_plugin_libraries", true, false);
	List *names;
	char *escaped;
	ListCell *cell;

	if (allowed == NULL || !SplitGUCList(pstrdup(allowed), ',', &names))
		return;

	foreach(cell, names)
	{
		if (strcmp(lfirst(cell), "logical_toggle") == 0)
			return;
	}

	escaped = escape_single_quotes_ascii(allowed);
	if (escaped == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));
	ereport(
		NOTICE,
		errmsg(
			"output_plugin_libraries does not allow the output plugin \"logical_toggle\""),
		errhint(
			"To use it, put this line in postgresql.conf and reload: output_plugin_libraries = '%s%slogical_toggle'",
			escaped, names != NIL ? ", " : ""));
	free(escaped);
}

/* Returns whether anything changed. */
static bool
enable(void)
{
	MemoryContext caller = CurrentMemoryContext;
	ToggleTask *task = palloc(sizeof(ToggleTask));

	*task = toggle_make_task(TASK_ENABLE, "logical_toggle_enable()");
	PG_TRY();
	{
		toggle_begin_transition(task);
		toggle_run(task);
		toggle_end_transition();
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		toggle_rethrow(task, "");
	}
	PG_END_TRY();

	return task->level_changed || task->request_changed;
}

Datum
logical_toggle_enable(PG_FUNCTION_ARGS)
{
	bool changed;

	require_running_primary();
	if (toggle_configured_level == WAL_LEVEL_MINIMAL)
		report_fixed_level("enable");

	changed = toggle_configured_level == WAL_LEVEL_REPLICA && enable();
	notice_if_plugin_is_not_allowed();
	PG_RETURN_BOOL(changed);
}

Datum
logical_toggle_disable(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("drop_slots and force must not be null"));

	require_running_primary();
	if (toggle_configured_level != WAL_LEVEL_REPLICA)
		report_fixed_level("disable");

	PG_RETURN_BOOL(toggle_disable(PG_GETARG_BOOL(0), PG_GETARG_BOOL(1)));
}

static void
add_text(ArrayBuildState *array, const char *text)
{
	accumArrayResult(array, CStringGetTextDatum(text), false, TEXTOID,
					 CurrentMemoryContext);
}

static Datum
kept_on_by(bool requested, bool on)
{
	ArrayBuildState *array =
		initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	/* Nothing on a standby has a say. */
	if (RecoveryInProgress())
	{
		if (on)
			add_text(array, "the primary");
	}
	else
	{
		if (toggle_configured_level == WAL_LEVEL_LOGICAL)
			add_text(array, "wal_level = logical in the configuration");
		if (on && requested)
			add_text(array, "logical_toggle_enable()");
		foreach(cell, toggle_reasons(on))
			add_text(array, toggle_describe_reason(lfirst(cell)));
	}
	return makeArrayResult(array, CurrentMemoryContext);
}

Datum
logical_toggle_status(PG_FUNCTION_ARGS)
{
	TupleDesc columns;
	Datum values[6];
	bool nulls[6] = {false};
	bool requested;
	int level;

	require_preloading();
	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");

	requested = toggle_request_is_stored();
	level = toggle_announced_level();
	values[0] = BoolGetDatum(requested);
	values[1] = CStringGetTextDatum(toggle_level_name(level));
	values[2] =
		CStringGetTextDatum(toggle_level_name(toggle_configured_level));
	values[3] = kept_on_by(requested, level == WAL_LEVEL_LOGICAL);

	LWLockAcquire(toggle_control->lock, LW_SHARED);
	values[4] = TimestampTzGetDatum(toggle_control->changed_at);
	values[5] = LSNGetDatum(toggle_control->changed_lsn);
	nulls[4] = nulls[5] = toggle_control->changed_at == 0;
	LWLockRelease(toggle_control->lock);

	PG_RETURN_DATUM(
		HeapTupleGetDatum(heap_form_tuple(columns, values, nulls)));
}

Datum
logical_toggle_slot_pending(PG_FUNCTION_ARGS)
{
	char *name = NameStr(*PG_GETARG_NAME(0));

	CheckSlotPermissions();
	PG_RETURN_BOOL(toggle_pending_slots(list_make1(name)) != NIL);
}
