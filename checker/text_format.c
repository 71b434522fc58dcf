/*-------------------------------------------------------------------------
 *
 * text_format.c
 *	  Reading the text format of the logical_toggle plugin.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

static bool
skip(const char **at, const char *text)
{
	size_t length = strlen(text);

	if (strncmp(*at, text, length) != 0)
		return false;
	*at += length;
	return true;
}

static bool
parse_number(const char **at, const char *label, long long *number)
{
	char *end;

	if (!skip(at, label))
		return false;
	*number = strtoll(*at, &end, 10);
	*at = end;
	return true;
}

/* No body that we write has a quote in it. */
static bool
parse_tuple(const char **at, Tuple *tuple)
{
	size_t length;
	long long number;

	if (!parse_number(at, " id[integer]:", &number))
		return false;
	tuple->id = number;
	tuple->extent = KEY_ONLY;
	if (!parse_number(at, " version[integer]:", &number))
		return true;
	tuple->row.version = number;
	if (!parse_number(at, " marks[bigint]:", &tuple->row.marks))
		return false;

	tuple->extent = BODY_UNCHANGED;
	if (skip(at, " body[text]:unchanged-toast-datum"))
		return true;
	if (!skip(at, " body[text]:'"))
		return false;
	length = strcspn(*at, "'");
	tuple->extent = WHOLE_ROW;
	tuple->row.body_hash = hash_body(*at, length);
	*at += length;
	if (!skip(at, "'"))
		return false;
	tuple->has_extra = skip(at, " extra[integer]:null");
	return true;
}

static bool
parse_change(const char *at, Change *change)
{
	size_t length;

	if (!skip(&at, "table public."))
		return false;
	length = strcspn(at, ":");
	change->table = table_named(at, length);
	at += length;

	if (skip(&at, ": INSERT:"))
	{
		change->action = ACTION_INSERT;
		return parse_tuple(&at, &change->new);
	}
	if (skip(&at, ": UPDATE:"))
	{
		change->action = ACTION_UPDATE;
		if (skip(&at, " old-key:") &&
			!(parse_tuple(&at, &change->old) && skip(&at, " new-tuple:")))
			return false;
		return parse_tuple(&at, &change->new);
	}
	if (skip(&at, ": DELETE:"))
	{
		change->action = ACTION_DELETE;
		return parse_tuple(&at, &change->old);
	}
	change->action = ACTION_TRUNCATE;
	return skip(&at, ": TRUNCATE:");
}

/* libpq ends the data with a zero byte, so the length is not needed. */
static Change
parse_line(const char *line, int length)
{
	Change change = {.action = ACTION_NONE};

	if (skip(&line, "message: transactional: 1 prefix: " END_PREFIX ","))
		change.action = ACTION_END;
	else if (!skip(&line, "BEGIN") && !skip(&line, "COMMIT") &&
			 !parse_change(line, &change))
		fail_with_loss("this is not a complete change: %.300s", line);
	return change;
}

const Plugin text_plugin = {.name = "logical_toggle",
							.options = "",
							.event = READ_WITH_TEXT,
							.parse = parse_line};
