/*-------------------------------------------------------------------------
 *
 * filter.c
 *	  Which tables, actions, origins and messages the reader wants.
 *
 * Tables are matched by the names they had when the change was made.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "parser/scansup.h"
#include "replication/origin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "decoder/filter.h"
#include "decoder/lists.h"

/* An empty name stands for any. */
typedef struct Pattern
{
	NameData schema;
	NameData table;
} Pattern;

/*
 * Bare names keep their case, as in wal2json.  A reader who expects SQL's
 * folding would miss rows, so we also enter the folded form, just to warn.
 */
typedef struct PatternEntry
{
	Pattern pattern; /* hash key */
	bool listed;
	const char *folded_from; /* NULL once we have warned */
} PatternEntry;

bits32
filter_parse_actions(const DefElem *option)
{
	List *names = option_split(option, false);
	bits32 actions = 0;
	ListCell *cell;

	foreach(cell, names)
	{
		const char *name = ((ListName *) lfirst(cell))->text;

		if (pg_strcasecmp(name, "insert") == 0)
			actions |= 1 << REORDER_BUFFER_CHANGE_INSERT;
		else if (pg_strcasecmp(name, "update") == 0)
			actions |= 1 << REORDER_BUFFER_CHANGE_UPDATE;
		else if (pg_strcasecmp(name, "delete") == 0)
			actions |= 1 << REORDER_BUFFER_CHANGE_DELETE;
		else if (pg_strcasecmp(name, "truncate") == 0)
			actions |= 1 << REORDER_BUFFER_CHANGE_TRUNCATE;
		else
			option_reject(option, psprintf("\"%s\" is not an action.", name),
						  "Use insert, update, delete and truncate.");
	}
	return actions;
}

static RepOriginId
parse_origin(const DefElem *option, const ListName *name)
{
	RepOriginId origin;

	if (!name->verbatim && name->text[strspn(name->text, "0123456789")] == 0)
	{
		unsigned long number = strtoul(name->text, NULL, 10);

		if (number > PG_UINT16_MAX)
			option_reject(option, "An origin ID is at most 65535.", NULL);
		return number;
	}

	origin = replorigin_by_name(name->text, true);
	if (origin == InvalidRepOriginId)
		option_reject(
			option,
			psprintf("Replication origin \"%s\" does not exist.", name->text),
			NULL);
	return origin;
}

Bitmapset *
filter_parse_origins(const DefElem *option)
{
	List *names = option_split(option, false);
	Bitmapset *origins = NULL;
	ListCell *cell;

	foreach(cell, names)
		origins = bms_add_member(origins, parse_origin(option, lfirst(cell)));
	return origins;
}

static const char *
pattern_part(const DefElem *option, ListName *name, bool fold)
{
	int len = strlen(name->text);

	if (len == 0)
		option_reject(option, "A name in the list is empty.", NULL);
	if (!name->verbatim && strcmp(name->text, "*") == 0)
		return "";
	if (!name->verbatim && fold)
		return downcase_truncate_identifier(name->text, len, false);
	truncate_identifier(name->text, len, false);
	return name->text;
}

static PatternEntry *
search_pattern(HTAB *patterns, const char *schema, const char *table,
			   HASHACTION action)
{
	Pattern pattern;
	PatternEntry *entry;
	bool found;

	namestrcpy(&pattern.schema, schema);
	namestrcpy(&pattern.table, table);
	entry = hash_search(patterns, &pattern, action, &found);
	if (action == HASH_ENTER && !found)
		*entry = (PatternEntry){.pattern = pattern};
	return entry;
}

/* Adds to "patterns", unless that is NULL. */
HTAB *
filter_parse_tables(const DefElem *option, HTAB *patterns)
{
	List *names = option_split(option, true);
	HASHCTL control = {.keysize = sizeof(Pattern),
					   .entrysize = sizeof(PatternEntry),
					   .hcxt = CurrentMemoryContext};

	if (patterns == NULL)
		patterns = hash_create("logical_toggle patterns", 16, &control,
							   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	for (int i = 0; i < list_length(names); i += 2)
	{
		ListName *schema = list_nth(names, i);
		ListName *table = list_nth(names, i + 1);
		PatternEntry *entry;

		entry = search_pattern(patterns, pattern_part(option, schema, false),
							   pattern_part(option, table, false), HASH_ENTER);
		entry->listed = true;

		entry = search_pattern(patterns, pattern_part(option, schema, true),
							   pattern_part(option, table, true), HASH_ENTER);
		if (!entry->listed)
			entry->folded_from = psprintf("%s.%s", schema->text, table->text);
	}
	return patterns;
}

static bool
matches_name(HTAB *patterns, const char *schema, const char *table)
{
	PatternEntry *near_miss = NULL;

	for (int any = 0; any < 4; any++)
	{
		PatternEntry *entry = search_pattern(patterns, any & 1 ? "" : schema,
											 any & 2 ? "" : table, HASH_FIND);

		if (entry != NULL && entry->listed)
			return true;
		if (entry != NULL && entry->folded_from != NULL)
			near_miss = entry;
	}

	if (near_miss != NULL)
	{
		ereport(WARNING,
				(errmsg("filter \"%s\" does not match table \"%s.%s\"",
						near_miss->folded_from, schema, table),
				 errdetail("Names in table filters are case-sensitive.")));
		near_miss->folded_from = NULL;
	}
	return false;
}

static bool
matches_any(HTAB *patterns, List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);
		const char *table = get_rel_name(relid);
		const char *schema = get_namespace_name(get_rel_namespace(relid));

		if (table == NULL || schema == NULL)
			elog(ERROR, "cache lookup failed for relation %u", relid);
		if (matches_name(patterns, schema, table))
			return true;
	}
	return false;
}

/*
 * Unlike get_partition_ancestors(), this goes on past a partition that is
 * being detached concurrently: statements under way still route rows to it.
 */
static List *
table_and_ancestors(Oid relid)
{
	List *relids = list_make1_oid(relid);

	while (get_rel_relispartition(relid) && has_superclass(relid))
	{
		relid = get_partition_parent(relid, true);
		relids = lappend_oid(relids, relid);
	}
	return relids;
}

/* A partition also answers to the name of each of its ancestors. */
bool
filter_wants_table(const DecoderOptions *options, Oid relid)
{
	List *relids;

	if (!filter_names_tables(options))
		return true;

	relids = table_and_ancestors(relid);
	if (options->filter_tables && matches_any(options->filter_tables, relids))
		return false;
	return !options->add_tables || matches_any(options->add_tables, relids);
}

bool
filter_wants_origin(const DecoderOptions *options, RepOriginId origin)
{
	if (origin == InvalidRepOriginId)
		return true;
	return !options->only_local &&
		   !bms_is_member(origin, options->filter_origins);
}

static bool
is_listed(List *names, const char *prefix)
{
	ListCell *cell;

	foreach(cell, names)
	{
		if (strcmp(((ListName *) lfirst(cell))->text, prefix) == 0)
			return true;
	}
	return false;
}

bool
filter_wants_prefix(const DecoderOptions *options, const char *prefix)
{
	if (is_listed(options->filter_prefixes, prefix))
		return false;
	return options->add_prefixes == NIL ||
		   is_listed(options->add_prefixes, prefix);
}
