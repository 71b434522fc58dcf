/*-------------------------------------------------------------------------
 *
 * filter_check.c
 *	  Looking for mistyped filters before anything is decoded.
 *
 * We can only warn: a table may be missing because it has been dropped since
 * the changes that the slot still holds, or has yet to be created.
 *
 * An entry that matches costs only index lookups.  All those that do not share
 * one scan of pg_class, in search of what they may have meant, and are not
 * looked at again.  A polling reader comes here on every call, so we check the
 * same options again only once a change to the catalogs has been decoded.
 * With 1,000 entries the check takes about 3 ms, and an empty poll 0.5 ms.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "replication/slot.h"
#include "replication/walsender.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "decoder/filter.h"
#include "decoder/warnings.h"

/* A relation that an entry would match, if case and kind did not count */
typedef struct Lookalike
{
	Pattern folded; /* hash key */
	Oid relid;		/* invalid if there is none */
	char relkind;
} Lookalike;

/* The fingerprints of the slots and options that need no check; or NULL */
static HTAB *checked = NULL;

/* Can naming a relation of this kind select any change? */
static bool
is_table(const Dialect *dialect, char relkind)
{
	if (relkind == RELKIND_PARTITIONED_TABLE)
		return !dialect->ignores_ancestors;
	return relkind == RELKIND_RELATION || relkind == RELKIND_MATVIEW;
}

/* Looks in every schema if "schema" is invalid. */
static bool
has_table_named(const Dialect *dialect, Oid schema, const char *name)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	bool found = false;

	ScanKeyInit(&keys[0], Anum_pg_class_relname, BTEqualStrategyNumber,
				F_NAMEEQ, CStringGetDatum(name));
	ScanKeyInit(&keys[1], Anum_pg_class_relnamespace, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(schema));
	scan = systable_beginscan(catalog, ClassNameNspIndexId, true, NULL,
							  OidIsValid(schema) ? 2 : 1, keys);
	while (!found && (tuple = systable_getnext(scan)) != NULL)
		found = is_table(dialect, ((Form_pg_class) GETSTRUCT(tuple))->relkind);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* pg_class has no index by schema, but each table depends on its schema. */
static bool
has_any_table(const Dialect *dialect, Oid schema)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	bool found = false;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(NamespaceRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(schema));
	scan = systable_beginscan(catalog, DependReferenceIndexId, true, NULL, 2,
							  keys);
	while (!found && (tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend depend = (Form_pg_depend) GETSTRUCT(tuple);

		found = depend->classid == RelationRelationId &&
				is_table(dialect, get_rel_relkind(depend->objid));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

static bool
matches_a_table(const Dialect *dialect, const ListEntry *entry)
{
	bool any_name = name_is_wildcard(&entry->name);
	Oid schema;

	if (!pattern_is_possible(entry))
		return false;
	if (name_is_wildcard(&entry->schema))
		return any_name ||
			   has_table_named(dialect, InvalidOid, entry->name.text);

	schema = get_namespace_oid(entry->schema.text, true);
	if (!OidIsValid(schema))
		return false;
	return any_name ? has_any_table(dialect, schema) :
					  has_table_named(dialect, schema, entry->name.text);
}

static const char *
folded(const char *name)
{
	return asc_tolower(name, strlen(name));
}

static Lookalike *
lookalike_of(HTAB *lookalikes, const ListEntry *entry)
{
	bool found;
	Lookalike *lookalike = pattern_search(
		lookalikes,
		name_is_wildcard(&entry->schema) ? "" : folded(entry->schema.text),
		name_is_wildcard(&entry->name) ? "" : folded(entry->name.text),
		HASH_ENTER, &found);

	if (!found)
		*lookalike = (Lookalike){.folded = lookalike->folded};
	return lookalike;
}

/*
 * Offers a relation to the entries that resemble it.  Tables come first, and
 * the lowest OID among them, so that the order of pg_class does not matter.
 */
static void
offer(const Dialect *dialect, HTAB *lookalikes, Form_pg_class relation)
{
	const char *schema = get_namespace_name(relation->relnamespace);
	const char *name = folded(NameStr(relation->relname));
	bool table = is_table(dialect, relation->relkind);

	/* The schema may have been dropped since the scan began. */
	if (schema == NULL)
		return;
	schema = folded(schema);

	/* Only a table is of interest to an entry for a whole schema. */
	for (int any = 0; any < (table ? 3 : 2); any++)
	{
		Lookalike *lookalike =
			pattern_search(lookalikes, any & 1 ? "" : schema,
						   any & 2 ? "" : name, HASH_FIND, NULL);

		if (lookalike != NULL && (!is_table(dialect, lookalike->relkind) ||
								  (table && relation->oid < lookalike->relid)))
		{
			lookalike->relid = relation->oid;
			lookalike->relkind = relation->relkind;
		}
	}
}

static void
find_lookalikes(const Dialect *dialect, HTAB *lookalikes,
				MemoryContext scratch)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		offer(dialect, lookalikes, (Form_pg_class) GETSTRUCT(tuple));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static const char *
likely_cause(const ListEntry *entry, char lookalike_kind)
{
	const char *typo = likely_typo(entry);

	if (lookalike_kind == RELKIND_PARTITIONED_TABLE)
		return "A partitioned table does not stand for its partitions under this plugin's name.";
	if (lookalike_kind != '\0')
		return "The relation of that name is not a table.";
	if (typo != NULL)
		return typo;
	if (!pattern_is_possible(entry))
		return "A name in it is empty or too long.";
	if (strchr(entry->name.text, '.') != NULL && !entry->name.verbatim)
		return "Its second period is taken as part of the table's name.";
	if (!name_is_wildcard(&entry->schema) &&
		!OidIsValid(get_namespace_oid(entry->schema.text, true)))
		return "There is no such schema in this database.";
	return "The name may be misspelled, or the table dropped, renamed or not yet created.";
}

static void
warn_of_table(const Dialect *dialect, HTAB *lookalikes, const ListEntry *entry)
{
	char relkind = '\0';

	if (pattern_is_possible(entry))
	{
		const Lookalike *lookalike = lookalike_of(lookalikes, entry);
		Oid relid = lookalike->relid;
		const char *name = get_rel_name(relid);
		const char *schema = get_namespace_name(get_rel_namespace(relid));

		/* It may be gone by now. */
		if (name != NULL && schema != NULL)
			relkind = lookalike->relkind;
		if (is_table(dialect, relkind))
		{
			warn_of_case(entry, schema, name);
			return;
		}
	}
	warn_of_entry(entry, "matches no table", likely_cause(entry, relkind));
}

static void
check_tables(const Dialect *dialect, List *entries, MemoryContext scratch)
{
	HTAB *lookalikes = pattern_hash_create(sizeof(Lookalike));
	List *unmatched = NIL;
	ListCell *cell;

	foreach(cell, entries)
	{
		ListEntry *entry = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (warning_was_given(entry) || matches_a_table(dialect, entry))
			continue;
		unmatched = lappend(unmatched, entry);
		(void) lookalike_of(lookalikes, entry);
	}

	if (unmatched != NIL)
		find_lookalikes(dialect, lookalikes, scratch);

	foreach(cell, unmatched)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		warn_of_table(dialect, lookalikes, lfirst(cell));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
}

/* No catalog lists the prefixes of messages, so we go by their looks. */
static void
check_prefixes(List *entries, MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	foreach(cell, entries)
	{
		const char *typo = likely_typo(lfirst(cell));

		if (typo != NULL)
			warn_of_entry(lfirst(cell), "looks like a mistyped list", typo);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
}

static void
check_filters(const DecoderOptions *options)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "logical_toggle check", ALLOCSET_DEFAULT_SIZES);
	MemoryContext scratch = AllocSetContextCreate(
		context, "logical_toggle check entry", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	check_prefixes(options->add_prefixes, scratch);
	check_prefixes(options->filter_prefixes, scratch);

	if (filter_names_tables(options))
	{
		check_tables(options->dialect,
					 list_concat_copy(options->add_tables.entries,
									  options->filter_tables.entries),
					 scratch);

		/*
		 * The caches now hold the present names.  A walsender would go on to
		 * decode older changes with them, and filter out the wrong ones.
		 */
		InvalidateSystemCaches();
	}

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static uint64
hash_text(const char *text, uint64 seed)
{
	return hash_bytes_extended((const uint8 *) text, strlen(text), seed);
}

static uint64
fingerprint(List *given)
{
	uint64 hash = hash_text(NameStr(MyReplicationSlot->data.name), 0);
	ListCell *cell;

	hash = hash_text(NameStr(MyReplicationSlot->data.plugin), hash);
	foreach(cell, given)
	{
		const DefElem *option = lfirst(cell);

		hash = hash_text(option->defname, hash);
		if (option->arg != NULL)
			hash = hash_text(option_value(option), hash);
	}
	return hash;
}

/* Needs a transaction, unless "given", the source of "options", is NIL. */
void
filter_check(const DecoderOptions *options, List *given)
{
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(uint64)};
	uint64 key = fingerprint(given);

	/* A stream relies on the check to empty the caches; SQL calls do not. */
	if (!am_walsender && checked != NULL &&
		hash_search(checked, &key, HASH_FIND, NULL))
		return;

	check_filters(options);

	if (checked == NULL)
		checked = hash_create("logical_toggle checked filters", 16, &control,
							  HASH_ELEM | HASH_BLOBS);
	hash_search(checked, &key, HASH_ENTER, NULL);
}

/* A table that a filter names may have been renamed or dropped. */
void
filter_check_again(void)
{
	hash_destroy(checked);
	checked = NULL;
}
