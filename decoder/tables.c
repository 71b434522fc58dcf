/*-------------------------------------------------------------------------
 *
 * tables.c
 *	  What we remember about each table between its rows.
 *
 * An entry depends on far more than its own table: the names of its types and
 * schemas, whatever could hide those in the search path, and every object that
 * a default mentions.  Rather than track all that, we discard the whole cache
 * when any such object changes.  Building an entry costs about as much as
 * writing one row without a cache.  A dropped table takes its row type with
 * it, and so leaves nothing behind.
 *
 * Relations are invalidated much more often, by TRUNCATE, VACUUM and ANALYZE.
 * That outdates only the relation's own entry, and the entries with defaults.
 * An entry can also depend on the name of an ancestor, or of the table that is
 * being rewritten, but renaming or moving a table changes its row type too.
 * Attaching one does not invalidate a partition below it whose detach is
 * pending, so under a filter any invalidation outdates every partition.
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

#define RELATION_BUCKETS 1024

/* Zero until the callbacks are registered, which is for good. */
static uint64 invalidations = 0;

/*
 * The count at the last one for everything, and for each bucket of OIDs.
 * Relations that share a bucket only have their entries built more often.
 */
static uint64 all_changed_at;
static uint64 relation_changed_at[RELATION_BUCKETS];

static void
relation_changed(Datum arg, Oid relid)
{
	if (OidIsValid(relid))
		relation_changed_at[relid % RELATION_BUCKETS] = ++invalidations;
	else
		all_changed_at = ++invalidations;
}

static void
object_changed(Datum arg, int cacheid, uint32 hashvalue)
{
	all_changed_at = ++invalidations;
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
	all_changed_at = ++invalidations;
}

void
table_cache_init(TableCache *cache, const DecoderOptions *options)
{
	if (invalidations == 0)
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
	cache->reset_at = invalidations;
	cache->reload_time = PgReloadTime;
}

static bool
depends_on_others(const DecoderOptions *options, Relation relation)
{
	const TupleConstr *constraints = RelationGetDescr(relation)->constr;

	if (relation->rd_rel->relispartition && filter_names_tables(options) &&
		!options->dialect->ignores_ancestors)
		return true;

	/* A default can name any relation, and any other could hide that name. */
	return options->include_default && constraints != NULL &&
		   constraints->num_defval > 0;
}

static inline bool
is_current(const Table *table, Oid relid)
{
	return table->built_at >=
		   (table->depends_on_others ?
				invalidations :
				relation_changed_at[relid % RELATION_BUCKETS]);
}

static Table *
build_table(TableCache *cache, Relation relation)
{
	TupleDesc desc = RelationGetDescr(relation);
	MemoryContext context = AllocSetContextCreate(
		cache->context, "logical_toggle table", ALLOCSET_SMALL_SIZES);
	Table *table = MemoryContextAllocZero(context, sizeof(Table));

	/* The transient heap of a rewrite stands for the table it replaces. */
	Oid relid = OidIsValid(relation->rd_rel->relrewrite) ?
					relation->rd_rel->relrewrite :
					RelationGetRelid(relation);

	table->context = context;
	table->built_at = invalidations;
	table->depends_on_others = depends_on_others(cache->options, relation);
	table->wanted = filter_wants_table(cache->options, relid);
	if (!table->wanted)
		return table;

	table->name = MemoryContextStrdup(
		context, quote_qualified_identifier(
					 get_namespace_name(RelationGetNamespace(relation)),
					 get_rel_name(relid)));
	table->columns =
		MemoryContextAllocZero(context, desc->natts * sizeof(Column));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		Column *column;

		if (attr->attisdropped)
			continue;
		column = &table->columns[table->ncolumns++];
		column->index = i;
		value_type_init(&column->type, attr->atttypid, context);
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
	if (cache->reset_at < all_changed_at || cache->reload_time != PgReloadTime)
		reset_cache(cache);
	else if (relid == cache->last_relid &&
			 is_current(cache->last_table, relid))
		return cache->last_table;

	entry = hash_search(cache->hash, &relid, HASH_FIND, NULL);
	if (entry == NULL || !is_current(entry->table, relid))
	{
		/*
		 * Change the cache only once the table is finished.  Catalog access
		 * fails if a streamed or prepared transaction has aborted, and
		 * decoding goes on after that.
		 */
		Table *table = build_table(cache, relation);

		if (entry != NULL)
			MemoryContextDelete(entry->table->context);
		else
			entry = hash_search(cache->hash, &relid, HASH_ENTER, NULL);
		entry->table = table;
	}
	cache->last_relid = relid;
	cache->last_table = entry->table;
	return entry->table;
}
