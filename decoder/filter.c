/*-------------------------------------------------------------------------
 *
 * filter.c
 *	  Which tables, actions, origins and messages the reader wants.
 *
 * Tables are matched by the names in the catalog snapshot that the server
 * decodes the change with.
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
#include "decoder/warnings.h"

/*
 * Bare names keep their case, as in wal2json.  A reader who expects SQL's
 * folding would miss rows, so we also enter the folded form, just to warn.
 * That covers the tables that do not exist when filter_check() looks.
 */
typedef struct PatternEntry
{
	Pattern pattern; /* hash key */
	bool listed;
	const ListEntry *folded_from;
} PatternEntry;

/* Each entry must start with a Pattern. */
HTAB *
pattern_hash_create(Size entrysize)
{
	HASHCTL control = {.keysize = sizeof(Pattern),
					   .entrysize = entrysize,
					   .hcxt = CurrentMemoryContext};

	return hash_create("logical_toggle patterns", 16, &control,
					   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

void *
pattern_search(HTAB *hash, const char *schema, const char *table,
			   HASHACTION action, bool *found)
{
	Pattern pattern;

	namestrcpy(&pattern.schema, schema);
	namestrcpy(&pattern.table, table);
	return hash_search(hash, &pattern, action, found);
}

static bool
is_possible_name(const char *name)
{
	return name[0] != '\0' && strlen(name) < NAMEDATALEN;
}

/*
 * wal2json's syntax allows names that are empty or too long.  They match
 * nothing, whereas a Pattern would take them for a wildcard or shorten them.
 */
bool
pattern_is_possible(const ListEntry *entry)
{
	return is_possible_name(entry->schema.text) &&
		   is_possible_name(entry->name.text);
}

static ReorderBufferChangeType
parse_action(const Dialect *dialect, const ListEntry *entry)
{
	int (*compare)(const char *, const char *) =
		dialect->exact_spelling ? strcmp : pg_strcasecmp;
	const char *name = entry->name.text;

	if (compare(name, "insert") == 0)
		return REORDER_BUFFER_CHANGE_INSERT;
	if (compare(name, "update") == 0)
		return REORDER_BUFFER_CHANGE_UPDATE;
	if (compare(name, "delete") == 0)
		return REORDER_BUFFER_CHANGE_DELETE;
	if (compare(name, "truncate") != 0)
		option_reject(entry->option, ERRCODE_INVALID_PARAMETER_VALUE,
					  psprintf("\"%s\" is not an action.", name),
					  "Use insert, update, delete and truncate.");
	return REORDER_BUFFER_CHANGE_TRUNCATE;
}

bits32
filter_parse_actions(const Dialect *dialect, List *entries)
{
	bits32 actions = 0;
	ListCell *cell;

	foreach(cell, entries)
		actions |= 1 << parse_action(dialect, lfirst(cell));
	return actions;
}

static RepOriginId
parse_origin(const ListEntry *entry)
{
	const char *text = entry->name.text;
	RepOriginId origin;

	if (!entry->name.verbatim && text[strspn(text, "0123456789")] == '\0')
	{
		unsigned long number = strtoul(text, NULL, 10);

		if (number > PG_UINT16_MAX)
			option_reject(entry->option, ERRCODE_INVALID_PARAMETER_VALUE,
						  "An origin ID is at most 65535.", NULL);
		return number;
	}

	origin = replorigin_by_name(text, true);
	if (origin == InvalidRepOriginId)
		option_reject(
			entry->option, ERRCODE_INVALID_PARAMETER_VALUE,
			psprintf("Replication origin \"%s\" does not exist.", text), NULL);
	return origin;
}

/* wal2json takes the number that an entry starts with, and refuses nothing. */
static RepOriginId
parse_wal2json_origin(const ListEntry *entry)
{
	char *rest;
	uint32 number = strtol(entry->name.text, &rest, 10);

	if (*rest != '\0' || number > PG_UINT16_MAX)
		warn_of_entry(
			entry, "is not an origin ID",
			"Origins are given by their numbers, separated by commas.");
	return number > PG_UINT16_MAX ? InvalidRepOriginId : number;
}

Bitmapset *
filter_parse_origins(const Dialect *dialect, List *entries)
{
	Bitmapset *origins = NULL;
	ListCell *cell;

	foreach(cell, entries)
		origins =
			bms_add_member(origins, dialect->wal2json_values ?
										parse_wal2json_origin(lfirst(cell)) :
										parse_origin(lfirst(cell)));
	return origins;
}

static const char *
pattern_part(const ListName *name, bool fold)
{
	if (name_is_wildcard(name))
		return "";
	if (!name->verbatim && fold)
		return downcase_identifier(name->text, strlen(name->text), false,
								   false);
	return name->text;
}

static PatternEntry *
enter_pattern(HTAB *patterns, const ListEntry *entry, bool fold)
{
	bool found;
	PatternEntry *pattern =
		pattern_search(patterns, pattern_part(&entry->schema, fold),
					   pattern_part(&entry->name, fold), HASH_ENTER, &found);

	if (!found)
		*pattern = (PatternEntry){.pattern = pattern->pattern};
	return pattern;
}

void
filter_add_tables(TableFilter *filter, List *entries)
{
	hash_destroy(filter->patterns);
	filter->patterns = pattern_hash_create(sizeof(PatternEntry));
	filter->entries = list_concat(filter->entries, entries);
}

/* Fills the hash at its first use, which an empty poll never comes to. */
static HTAB *
patterns_of(const TableFilter *filter)
{
	ListCell *cell;

	if (hash_get_num_entries(filter->patterns) > 0)
		return filter->patterns;

	foreach(cell, filter->entries)
	{
		const ListEntry *entry = lfirst(cell);

		if (!pattern_is_possible(entry))
			continue;
		enter_pattern(filter->patterns, entry, false)->listed = true;
		enter_pattern(filter->patterns, entry, true)->folded_from = entry;
	}
	return filter->patterns;
}

/* A reader who repeats an option is likely to expect the lists to add up. */
void
filter_replace_tables(TableFilter *filter, List *entries)
{
	List *earlier = filter->entries;
	ListCell *cell;

	*filter = (TableFilter){0};
	filter_add_tables(filter, entries);

	foreach(cell, earlier)
	{
		const ListEntry *entry = lfirst(cell);
		const PatternEntry *kept = pattern_search(
			patterns_of(filter), pattern_part(&entry->schema, false),
			pattern_part(&entry->name, false), HASH_FIND, NULL);

		if (kept == NULL || !kept->listed)
			warn_of_entry(entry, "is ignored",
						  "A repeat of the option replaces its list.");
	}
}

static bool
matches_name(HTAB *patterns, const char *schema, const char *table)
{
	const ListEntry *near_miss = NULL;

	for (int any = 0; any < 4; any++)
	{
		const PatternEntry *entry =
			pattern_search(patterns, any & 1 ? "" : schema,
						   any & 2 ? "" : table, HASH_FIND, NULL);

		if (entry != NULL && entry->listed)
			return true;
		if (entry != NULL)
			near_miss = entry->folded_from;
	}

	if (near_miss != NULL)
		warn_of_case(near_miss, schema, table);
	return false;
}

static bool
matches_any(const TableFilter *filter, List *relids)
{
	HTAB *patterns = patterns_of(filter);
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
	const TableFilter *added = &options->add_tables;
	const TableFilter *filtered = &options->filter_tables;
	List *relids;

	if (!filter_names_tables(options))
		return true;

	relids = options->dialect->ignores_ancestors ? list_make1_oid(relid) :
												   table_and_ancestors(relid);
	if (filtered->patterns != NULL && matches_any(filtered, relids))
		return false;
	return added->patterns == NULL || matches_any(added, relids);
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
is_listed(List *entries, const char *prefix)
{
	const ListEntry *near_miss = NULL;
	ListCell *cell;

	foreach(cell, entries)
	{
		const ListEntry *entry = lfirst(cell);

		if (pg_strcasecmp(entry->name.text, prefix) != 0)
			continue;
		if (strcmp(entry->name.text, prefix) == 0)
			return true;
		near_miss = entry;
	}

	if (near_miss != NULL)
		warn_of_case(near_miss, NULL, prefix);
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
