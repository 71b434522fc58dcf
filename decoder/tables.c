/*-------------------------------------------------------------------------
 *
 * tables.c
 *	  What we remember about each table between its rows.
 *
 * An entry depends on far more than its own table: the names of its types,
 * schemas and partition ancestors, whatever could hide those in the search
 * path, and every object that a default mentions.  Rather than track all that,
 * we discard the whole cache when any of it may have changed.  Building an
 * entry costs about as much as writing one row without a cache, and dropped
 * tables leave nothing behind.
 *
 * Invalidations arrive at any catalog access, so the callbacks only count
 * them and the next lookup acts.  They hold no pointer to a cache, which can
 * therefore vanish with its decoding context after an error.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "decoder/filter.h"
#include "decoder/tables.h"

typedef struct TableEntry
{
	Oid relid; /* hash key */
	Table *table;
} TableEntry;

/* Zero until the callbacks are registered, which is for good. */
static uint64 catalog_version = 0;

static void
relation_changed(Datum arg, Oid relid)
{
	catalog_version++;
}

static void
object_changed(Datum arg, int cacheid, uint32 hashvalue)
{
	catalog_version++;
}

static void
watch_catalogs(void)
{
	static const int catalogs[] = {
		/* names, and output functions */
		NAMESPACEOID, TYPEOID, PROCOID,
		/* which schemas of the search path the reader may use */
		AUTHOID, AUTHMEMROLEMEM, DATABASEOID,
		/* what else a default can mention */
		ENUMOID, OPEROID, COLLOID, TSCONFIGOID, TSDICTOID};

	CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	for (int i = 0; i < lengthof(catalogs); i++)
		CacheRegisterSyscacheCallback(catalogs[i], object_changed, (Datum) 0);
	catalog_version = 1;
}

void
table_cache_init(TableCache *cache, const DecoderOptions *options)
{
	if (catalog_version == 0)
		watch_catalogs();

	*cache = (TableCache){.options = options};
	cache->context = AllocSetContextCreate(
		CurrentMemoryContext, "logical_toggle tables", ALLOCSET_DEFAULT_SIZES);
}

static void
reset_cache(TableCache *cache)
{
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(TableEntry),
					   .hcxt = cache->context};

	MemoryContextReset(cache->context);
	cache->hash = hash_create("logical_toggle table hash", 16, &control,
							  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	cache->last_relid = InvalidOid;
	cache->catalog_version = catalog_version;
	cache->reload_time = PgReloadTime;
}

static Table *
build_table(TableCache *cache, Relation relation)
{
	TupleDesc desc = RelationGetDescr(relation);
	Table *table = MemoryContextAllocZero(cache->context, sizeof(Table));

	/* The transient heap of a rewrite stands for the table it replaces. */
	Oid relid = OidIsValid(relation->rd_rel->relrewrite) ?
					relation->rd_rel->relrewrite :
					RelationGetRelid(relation);

	table->wanted = filter_wants_table(cache->options, relid);
	if (!table->wanted)
		return table;

	table->name = MemoryContextStrdup(
		cache->context, quote_qualified_identifier(
							get_namespace_name(RelationGetNamespace(relation)),
							get_rel_name(relid)));
	table->columns =
		MemoryContextAllocZero(cache->context, desc->natts * sizeof(Column));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		Column *column;

		if (attr->attisdropped)
			continue;
		column = &table->columns[table->ncolumns++];
		column->index = i;
		value_type_init(&column->type, attr->atttypid, cache->context);
	}
	return table;
}

/* The result is valid until the next lookup. */
Table *
table_cache_lookup(TableCache *cache, Relation relation)
{
	Oid relid = RelationGetRelid(relation);
	TableEntry *entry;

	/* A reload can change a walsender's search_path, among other things. */
	if (cache->catalog_version != catalog_version ||
		cache->reload_time != PgReloadTime)
		reset_cache(cache);
	else if (relid == cache->last_relid)
		return cache->last_table;

	entry = hash_search(cache->hash, &relid, HASH_FIND, NULL);
	if (entry == NULL)
	{
		/*
		 * Enter only a finished table.  Catalog access fails if a streamed or
		 * prepared transaction has aborted, and decoding goes on after that.
		 */
		Table *table = build_table(cache, relation);

		entry = hash_search(cache->hash, &relid, HASH_ENTER, NULL);
		entry->table = table;
	}
	cache->last_relid = relid;
	cache->last_table = entry->table;
	return entry->table;
}
