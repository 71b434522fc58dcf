/*-------------------------------------------------------------------------
 *
 * carry.c
 *	  What logical_toggle_upgrade asks of the library.
 *
 * The extension's SQL objects may be of any version, or in no database.  Nor
 * can the program create functions in the old cluster: --check must change
 * nothing, and pg_upgrade takes even a rolled-back transaction for a change
 * that the slots have yet to deliver.  So it reads two settings, which exist
 * only in binary-upgrade mode and are computed when shown.
 *
 * A request travels as NAME:ROLE:SINCE:EXPIRES.  The names are in hexadecimal,
 * since they may come from databases of different encodings, and the times are
 * TimestampTz values or 0.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "toggle/control/control.h"
#include "toggle/read/read.h"
#include "upgrade/server/fence.h"
#include "upgrade/server/server.h"

SQL_FUNCTION(logical_toggle_restore_request);

/* Lists those that are safe to carry, so that one we miss is refused. */
static const char *
show_drained_slots(void)
{
	List *slots = toggle_valid_slot_names();
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell,
			list_difference_ptr(slots, toggle_pending_slots(slots, false)))
		appendStringInfo(&names, "%s%s", names.len ? "," : "",
						 (const char *) lfirst(cell));
	return names.data;
}

static char *
encode_name(const NameData *name)
{
	char *hex = palloc0(2 * NAMEDATALEN);

	hex_encode(NameStr(*name), strlen(NameStr(*name)), hex);
	return hex;
}

static const char *
show_requests(void)
{
	StringInfoData words;
	ListCell *cell;

	initStringInfo(&words);
	foreach(cell, toggle_reasons(toggle_read_requests()))
	{
		const ToggleReason *reason = lfirst(cell);

		if (reason->kind == REASON_REQUEST)
			appendStringInfo(&words, "%s%s:%s:" INT64_FORMAT ":" INT64_FORMAT,
							 words.len ? "," : "", encode_name(&reason->name),
							 encode_name(&reason->role), reason->since,
							 reason->expires_at);
	}
	return words.data;
}

/* Reads a name and its colon into zeroed memory, and moves past them. */
static bool
decode_name(char **word, NameData *name)
{
	size_t length = strcspn(*word, ":");

	if ((*word)[length] != ':' || length / 2 >= NAMEDATALEN)
		return false;
	hex_decode(*word, length, NameStr(*name));
	*word += length + 1;
	return true;
}

static bool
decode_request(char *word, ToggleReason *request)
{
	if (!decode_name(&word, &request->name) ||
		!decode_name(&word, &request->role))
		return false;
	request->since = strtoi64(word, &word, 10);
	if (*word != ':')
		return false;
	request->expires_at = strtoi64(word + 1, &word, 10);
	return *word == '\0';
}

/*
 * Store a request as the old cluster had it, unless it has expired since.  No
 * transition runs in binary-upgrade mode; the next start finds the request.
 */
Datum
logical_toggle_restore_request(PG_FUNCTION_ARGS)
{
	char *word = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ToggleReason request = {.kind = REASON_REQUEST};

	if (!IsBinaryUpgrade)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("requests can only be restored in binary-upgrade mode"));
	if (!decode_request(word, &request))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("invalid saved request \"%s\"", word));

	if (request.expires_at == 0 || request.expires_at > GetCurrentTimestamp())
		toggle_store_request(&request, true);
	PG_RETURN_VOID();
}

/* Call while preloading, at any wal_level. */
void
toggle_carry_init(void)
{
	const int flags = GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE |
					  GUC_DISALLOW_IN_FILE | GUC_SUPERUSER_ONLY;
	static char *unused[2];

	if (!IsBinaryUpgrade)
		return;

	DefineCustomStringVariable(
		DRAINED_SLOTS_SETTING,
		"Shows the logical slots that have nothing left to deliver.", NULL,
		&unused[0], "", PGC_INTERNAL, flags, NULL, NULL, show_drained_slots);
	DefineCustomStringVariable(
		REQUESTS_SETTING, "Shows the stored requests for logical decoding.",
		NULL, &unused[1], "", PGC_INTERNAL, flags, NULL, NULL, show_requests);
}
