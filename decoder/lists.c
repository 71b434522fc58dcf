/*-------------------------------------------------------------------------
 *
 * lists.c
 *	  Reading an option's value as a list of names.
 *
 * A name is either in double quotes, as in SQL, or bare with backslash
 * escapes, as in wal2json.  SplitIdentifierString() knows neither those
 * escapes nor qualified names, and would fold case.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"

#include "decoder/lists.h"

#define MAX_VALUE_LENGTH (16 * 1024 * 1024)
#define MAX_ECHOED_LENGTH 200

/* Only the replication protocol can leave a value out. */
const char *
option_value(const DefElem *option)
{
	if (option->arg == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("option \"%s\" requires a value", option->defname)));
	return strVal(option->arg);
}

/* Does not return.  The hint may be NULL. */
void
option_reject(const DefElem *option, const char *detail, const char *hint)
{
	const char *value = option_value(option);
	int shown = pg_mbcliplen(value, strlen(value), MAX_ECHOED_LENGTH);

	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid value for option \"%s\": \"%.*s%s\"",
					option->defname, shown, value, value[shown] ? "..." : ""),
			 errdetail("%s", detail), hint ? errhint("%s", hint) : 0));
}

static const char *
skip_spaces(const char *next)
{
	while (scanner_isspace(*next))
		next++;
	return next;
}

static const char *
read_quoted(const DefElem *option, const char *next, StringInfo buf)
{
	for (next++;; next++)
	{
		if (*next == '\0')
			option_reject(option, "A quoted name is not closed.", NULL);
		if (*next == '"' && *++next != '"')
			return skip_spaces(next);
		appendStringInfoChar(buf, *next);
	}
}

static const char *
read_bare(const DefElem *option, const char *next, const char *separators,
		  StringInfo buf, bool *escaped)
{
	int len = 0; /* without trailing spaces */

	/* strchr() also finds the terminator. */
	for (; strchr(separators, *next) == NULL; next++)
	{
		bool escape = (*next == '\\');

		if (escape && *++next == '\0')
			option_reject(option, "The list ends in a backslash.", NULL);
		appendStringInfoChar(buf, *next);
		if (escape || !scanner_isspace(*next))
			len = buf->len;
		*escaped |= escape;
	}
	if (len == 0)
		option_reject(option, "A name in the list is empty.", NULL);
	buf->len = len;
	return next;
}

/* Leaves *next at the separator after the name, or at the end. */
static ListName *
read_name(const DefElem *option, const char **next, const char *separators,
		  StringInfo buf)
{
	ListName *name = palloc(sizeof(ListName));
	const char *start = skip_spaces(*next);

	resetStringInfo(buf);
	name->verbatim = (*start == '"');
	*next = name->verbatim ?
				read_quoted(option, start, buf) :
				read_bare(option, start, separators, buf, &name->verbatim);
	if (strchr(separators, **next) == NULL)
		option_reject(option, "There is text after a quoted name.", NULL);
	name->text = pnstrdup(buf->data, buf->len);
	return name;
}

/*
 * Returns a list of ListName.  If "qualified", each item must be schema.table,
 * and yields two names.
 */
List *
option_split(const DefElem *option, bool qualified)
{
	const char *next = skip_spaces(option_value(option));
	List *names = NIL;
	StringInfoData buf;

	if (*next == '\0')
		return NIL;
	if (strlen(next) > MAX_VALUE_LENGTH)
		option_reject(option, "The list is longer than 16 MB.", NULL);

	initStringInfo(&buf);
	do
	{
		if (qualified)
		{
			names = lappend(names, read_name(option, &next, ",.", &buf));
			if (*next != '.')
				option_reject(
					option, psprintf("Table \"%s\" has no schema.", buf.data),
					"Write schema.table, or *.table for any schema.");
			next++;
		}
		names = lappend(
			names, read_name(option, &next, qualified ? ",." : ",", &buf));
		if (*next == '.')
			option_reject(option, "A table name has too many periods.",
						  "Put a name that contains one in double quotes.");
	} while (*next++ == ',');

	return names;
}
