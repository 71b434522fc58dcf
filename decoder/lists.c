/*-------------------------------------------------------------------------
 *
 * lists.c
 *	  Reading an option's value as a list of names.
 *
 * In our own syntax a name is either in double quotes, as in SQL, or bare with
 * backslash escapes, as in wal2json.  SplitIdentifierString() knows neither
 * those escapes nor qualified names, and would fold case.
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

#define SPACES " \t\n\r\f\v"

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
option_reject(const DefElem *option, int sqlstate, const char *detail,
			  const char *hint)
{
	const char *value = option_value(option);
	int shown = pg_mbcliplen(value, strlen(value), MAX_ECHOED_LENGTH);

	ereport(ERROR,
			(errcode(sqlstate),
			 errmsg("invalid value for option \"%s\": \"%.*s%s\"",
					option->defname, shown, value, value[shown] ? "..." : ""),
			 errdetail("%s", detail), hint ? errhint("%s", hint) : 0));
}

typedef struct Reader
{
	const DefElem *option;
	int sqlstate; /* of a syntax error */
	const char *next;
	StringInfoData name; /* the one being read */
} Reader;

static void
reject(const Reader *reader, const char *detail, const char *hint)
{
	option_reject(reader->option, reader->sqlstate, detail, hint);
}

static void
skip_spaces(Reader *reader)
{
	while (scanner_isspace(*reader->next))
		reader->next++;
}

static void
read_quoted(Reader *reader)
{
	for (reader->next++;; reader->next++)
	{
		if (*reader->next == '\0')
			reject(reader, "A quoted name is not closed.", NULL);
		if (*reader->next == '"' && *++reader->next != '"')
			break;
		appendStringInfoChar(&reader->name, *reader->next);
	}
	skip_spaces(reader);
}

/*
 * Leaves out trailing spaces.  "stops" has a backslash and the separators.
 * Returns whether anything was escaped.
 */
static bool
read_bare(Reader *reader, const char *stops)
{
	StringInfo name = &reader->name;
	int escaped_length = 0;

	for (;;)
	{
		int run = strcspn(reader->next, stops);

		appendBinaryStringInfo(name, reader->next, run);
		reader->next += run;
		if (*reader->next != '\\')
			break;
		if (*++reader->next == '\0')
			reject(reader, "The list ends in a backslash.", NULL);
		appendStringInfoChar(name, *reader->next++);
		escaped_length = name->len;
	}

	while (name->len > escaped_length &&
		   scanner_isspace(name->data[name->len - 1]))
		name->len--;
	return escaped_length > 0;
}

static ListName
take_name(Reader *reader, bool verbatim)
{
	ListName name = {pnstrdup(reader->name.data, reader->name.len), verbatim};

	resetStringInfo(&reader->name);
	return name;
}

/* Stops at the separator after the name, or at the end. */
static ListName
read_name(Reader *reader, const char *stops)
{
	bool verbatim = true;

	skip_spaces(reader);
	if (*reader->next == '"')
		read_quoted(reader);
	else
	{
		verbatim = read_bare(reader, stops);
		if (reader->name.len == 0)
			reject(reader, "A name in the list is empty.", NULL);
	}
	if (*reader->next == '\\' || strchr(stops, *reader->next) == NULL)
		reject(reader, "There is text after a quoted name.", NULL);
	return take_name(reader, verbatim);
}

/* Reads a part of a table's name, and shortens it as SQL would. */
static ListName
read_identifier(Reader *reader)
{
	ListName name = read_name(reader, "\\,.");

	if (name.text[0] == '\0')
		reject(reader, "A name in the list is empty.", NULL);
	truncate_identifier(name.text, strlen(name.text), false);
	return name;
}

static void
skip_period(Reader *reader, const ListName *before)
{
	if (*reader->next != '.')
		reject(reader, psprintf("Table \"%s\" has no schema.", before->text),
			   "Write schema.table, or *.table for any schema.");
	reader->next++;
}

static void
read_entry(Reader *reader, ListKind kind, ListEntry *entry)
{
	if (kind != LIST_OF_TABLES)
	{
		entry->name = read_name(reader, "\\,");
		return;
	}

	entry->schema = read_identifier(reader);
	skip_period(reader, &entry->schema);
	entry->name = read_identifier(reader);
	if (*reader->next == '.')
		reject(reader, "A table name has too many periods.",
			   "Put a name that contains one in double quotes.");
}

/*
 * wal2json has no quoting, and a space ends an entry.  It takes any period
 * after the first as part of the table's name, and removes backslashes only
 * from the names of tables.
 */
static void
read_wal2json_entry(Reader *reader, ListKind kind, ListEntry *entry)
{
	if (*reader->next == ',' || *reader->next == '\0')
	{
		if (kind != LIST_OF_ORIGINS)
			reject(reader, "A name in the list is empty.", NULL);
	}
	else if (kind == LIST_OF_TABLES)
	{
		entry->schema = take_name(reader, read_bare(reader, "\\,." SPACES));
		skip_period(reader, &entry->schema);
	}

	entry->name = take_name(reader, read_bare(reader, "\\," SPACES));
	if (kind != LIST_OF_TABLES)
		entry->name =
			(ListName){pnstrdup(entry->typed, reader->next - entry->typed)};

	reader->next += strspn(reader->next, SPACES);
	if (*reader->next != ',' && *reader->next != '\0')
		reject(reader, "There is a space within an entry.",
			   "Separate entries with commas.");
}

static List *
split(const DefElem *option, ListKind kind, int sqlstate,
	  void (*read)(Reader *, ListKind, ListEntry *))
{
	Reader reader = {option, sqlstate, option_value(option)};
	List *entries = NIL;

	initStringInfo(&reader.name);
	do
	{
		ListEntry *entry;
		const char *end;

		skip_spaces(&reader);
		if (*reader.next == '\0' &&
			(entries == NIL || kind == LIST_OF_ORIGINS))
			break;

		entry = palloc0(sizeof(ListEntry));
		entry->option = option;
		entry->typed = reader.next;
		read(&reader, kind, entry);

		end = reader.next;
		while (end > entry->typed && scanner_isspace(end[-1]))
			end--;
		entry->typed_length = end - entry->typed;
		entries = lappend(entries, entry);
	} while (*reader.next++ == ',');

	return entries;
}

List *
option_split(const DefElem *option, ListKind kind)
{
	const char *value = option_value(option);

	if (strlen(value + strspn(value, SPACES)) > MAX_VALUE_LENGTH)
		option_reject(option, ERRCODE_INVALID_PARAMETER_VALUE,
					  "The list is longer than 16 MB.", NULL);
	return split(option, kind, ERRCODE_INVALID_PARAMETER_VALUE, read_entry);
}

List *
option_split_as_wal2json(const DefElem *option, ListKind kind)
{
	if (option->arg == NULL)
		return NIL;
	return split(option, kind, ERRCODE_INVALID_NAME, read_wal2json_entry);
}
