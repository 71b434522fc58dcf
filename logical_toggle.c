/*-------------------------------------------------------------------------
 *
 * logical_toggle.c
 *	  Module set-up, and the SQL functions that act.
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

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "toggle/common/common.h"
#include "toggle/control/control.h"
#include "toggle/hooks.h"
#include "toggle/levelapi.h"
#include "toggle/read/read.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

SQL_FUNCTION(logical_toggle_enable);
SQL_FUNCTION(logical_toggle_enable_request);
SQL_FUNCTION(logical_toggle_release);
SQL_FUNCTION(logical_toggle_disable);
SQL_FUNCTION(logical_toggle_slot_pending);

void
_PG_init(void)
{
	if (process_shared_preload_libraries_in_progress)
		toggle_init();
}

static void
require_running_primary(void)
{
	toggle_require_preloading();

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

/* Fail if this level is the configured one. */
static void
refuse_at(int level, const char *verb)
{
	if (toggle_configured_level() == level)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot %s logical decoding with wal_level = %s", verb,
				   toggle_level_name(level)),
			level == WAL_LEVEL_MINIMAL ?
				errhint("Set wal_level = replica and restart the server.") :
				errhint(CONFIGURE_REPLICA
						" Then call this again, to remove any request."));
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

Datum
logical_toggle_enable(PG_FUNCTION_ARGS)
{
	bool changed;

	require_running_primary();
	refuse_at(WAL_LEVEL_MINIMAL, "enable");

	changed = toggle_enable("", 0);
	notice_if_plugin_is_not_allowed();
	PG_RETURN_BOOL(changed);
}

static const char *
request_argument(FunctionCallInfo fcinfo)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the name of a request must not be null"));
	if (NameStr(*PG_GETARG_NAME(0))[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the name of a request must not be empty"));
	return NameStr(*PG_GETARG_NAME(0));
}

/* Returns 0 for an infinite duration. */
static TimestampTz
expiry_after(Datum duration)
{
	TimestampTz now = GetCurrentTimestamp();
	Interval zero = {0};
	TimestampTz expiry = now;

	/* A mix of signs can be positive, and still not lead past today. */
	if (DatumGetBool(DirectFunctionCall2(interval_gt, duration,
										 IntervalPGetDatum(&zero))))
		expiry = DatumGetTimestampTz(DirectFunctionCall2(
			timestamptz_pl_interval, TimestampTzGetDatum(now), duration));
	if (expiry <= now)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the duration of a request must be positive"),
				errhint("Leave it out for a request that does not expire."));
	return TIMESTAMP_IS_NOEND(expiry) ? 0 : expiry;
}

Datum
logical_toggle_enable_request(PG_FUNCTION_ARGS)
{
	const char *request = request_argument(fcinfo);
	TimestampTz expires_at =
		PG_ARGISNULL(1) ? 0 : expiry_after(PG_GETARG_DATUM(1));
	bool changed;

	require_running_primary();
	refuse_at(WAL_LEVEL_MINIMAL, "enable");

	changed = toggle_enable(request, expires_at);
	notice_if_plugin_is_not_allowed();
	PG_RETURN_BOOL(changed);
}

Datum
logical_toggle_release(PG_FUNCTION_ARGS)
{
	const char *request = request_argument(fcinfo);

	require_running_primary();
	refuse_at(WAL_LEVEL_MINIMAL, "release a request for");
	PG_RETURN_BOOL(toggle_release(request));
}

Datum
logical_toggle_disable(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("drop_slots and force must not be null"));

	require_running_primary();
	refuse_at(WAL_LEVEL_MINIMAL, "disable");
	refuse_at(WAL_LEVEL_LOGICAL, "disable");
	PG_RETURN_BOOL(toggle_disable(PG_GETARG_BOOL(0), PG_GETARG_BOOL(1)));
}

/* Serves the forms with one argument and with two. */
Datum
logical_toggle_slot_pending(PG_FUNCTION_ARGS)
{
	char *name = NameStr(*PG_GETARG_NAME(0));
	bool allow_active = PG_NARGS() > 1 && PG_GETARG_BOOL(1);

	CheckSlotPermissions();
	PG_RETURN_BOOL(toggle_pending_slots(list_make1(name), allow_active) !=
				   NIL);
}
