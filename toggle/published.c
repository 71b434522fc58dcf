/*-------------------------------------------------------------------------
 *
 * published.c
 *	  Whether a table is in any publication.
 *
 * Core's RelationBuildPublicationDesc() answers another question: it goes by
 * the actions that are published, and lags behind a change to an ancestor.
 *
 * A writer needs the answer at each row, where it must not read a catalog; see
 * spare.c.  So it looks tables up beforehand, and at the row only consults a
 * cache.  A table that is missing there is looked up at the next opportunity.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_publication.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "toggle/internal.h"

typedef struct CachedTable
{
	Oid table;
	enum
	{
		TABLE_UNPUBLISHED,
		TABLE_MAY_BE_SENT,
		TABLE_IS_ANCESTOR /* the entries of its partitions depend on it */
	} state;
} CachedTable;

static HTAB *cache = NULL;

/* The tables that a writer has asked about in vain.  Others can ask again. */
static Oid missed[64];
static int nmissed = 0;

/* Finding a publication FOR ALL TABLES takes a scan of pg_publication. */
static Oid for_all_tables;
static bool for_all_tables_is_valid = false;

/* A lookup can accept an invalidation, and must then start again. */
static uint64 invalidations = 0;

static void
reset_cache(void)
{
	hash_destroy(cache);
	cache = NULL;
}

static void
relation_changed(Datum arg, Oid relation)
{
	const CachedTable *entry =
		cache ? hash_search(cache, &relation, HASH_FIND, NULL) : NULL;

	invalidations++;
	if (!OidIsValid(relation) || (entry && entry->state == TABLE_IS_ANCESTOR))
		reset_cache();
	else if (entry != NULL)
		hash_search(cache, &relation, HASH_REMOVE, NULL);
}

static void
publication_changed(Datum arg, int catalog, uint32 hash)
{
	invalidations++;
	for_all_tables_is_valid = false;
	reset_cache();
}

/* Nothing is spent on invalidations in a process that never asks. */
static void
watch_catalogs(void)
{
	static bool watching = false;

	if (watching)
		return;
	CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(PUBLICATIONOID, publication_changed,
								  (Datum) 0);
	CacheRegisterSyscacheCallback(PUBLICATIONRELMAP, publication_changed,
								  (Datum) 0);
	CacheRegisterSyscacheCallback(PUBLICATIONNAMESPACEMAP, publication_changed,
								  (Datum) 0);
	watching = true;
}

/* Frees the list. */
static Oid
first_of(List *publications)
{
	Oid first = publications != NIL ? linitial_oid(publications) : InvalidOid;

	list_free(publications);
	return first;
}

/* The table, and then its ancestors up to one that is being detached */
static List *
lineage_of(Oid table)
{
	return lcons_oid(table, get_rel_relispartition(table) ?
								get_partition_ancestors(table) :
								NIL);
}

/* The routes are those that pgoutput's get_rel_sync_entry() follows. */
static Oid
publication_of_lineage(List *lineage)
{
	Oid publication;
	ListCell *cell;

	while (!for_all_tables_is_valid)
	{
		uint64 before = invalidations;

		for_all_tables = first_of(GetAllTablesPublications());
		for_all_tables_is_valid = invalidations == before;
	}

	publication = for_all_tables;
	foreach(cell, lineage)
	{
		if (!OidIsValid(publication))
			publication = first_of(GetRelationPublications(lfirst_oid(cell)));
		if (!OidIsValid(publication))
			publication = first_of(
				GetSchemaPublications(get_rel_namespace(lfirst_oid(cell))));
	}
	return publication;
}

/*
 * DETACH PARTITION CONCURRENTLY hides the parent from the catalogs in its
 * first transaction, but need not invalidate the partition until its last.
 * pgoutput goes on sending the partition's rows meanwhile.
 */
static bool
lineage_is_being_detached(List *lineage)
{
	return get_rel_relispartition(llast_oid(lineage));
}

/* One of the publications that the table is in, or InvalidOid. */
Oid
toggle_publication_of(Oid table)
{
	watch_catalogs();
	return publication_of_lineage(lineage_of(table));
}

bool
toggle_is_being_detached(Oid table)
{
	return lineage_is_being_detached(lineage_of(table));
}

static CachedTable *
enter(Oid table)
{
	HASHCTL options = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(CachedTable)};

	if (cache == NULL)
		cache = hash_create("logical_toggle publications", 64, &options,
							HASH_ELEM | HASH_BLOBS);
	return hash_search(cache, &table, HASH_ENTER, NULL);
}

/* Put a table in the cache.  This may accept invalidations. */
void
toggle_look_up_table(Oid table)
{
	List *lineage;
	bool may_be_sent;
	uint64 before;
	ListCell *cell;

	if (cache != NULL && hash_search(cache, &table, HASH_FIND, NULL) != NULL)
		return;

	watch_catalogs();
	do
	{
		CHECK_FOR_INTERRUPTS();
		before = invalidations;
		lineage = lineage_of(table);
		may_be_sent = OidIsValid(publication_of_lineage(lineage)) ||
					  lineage_is_being_detached(lineage);
	} while (invalidations != before);

	for_each_from(cell, lineage, 1)
		enter(lfirst_oid(cell))->state = TABLE_IS_ANCESTOR;
	enter(table)->state = may_be_sent ? TABLE_MAY_BE_SENT : TABLE_UNPUBLISHED;
	list_free(lineage);
}

/* The same for those that toggle_is_known_unpublished() has not found. */
void
toggle_look_up_missed_tables(void)
{
	while (nmissed > 0)
	{
		Oid table = missed[--nmissed];

		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(table)))
			toggle_look_up_table(table);
	}
}

/* As of the invalidations accepted so far.  Reads no catalog. */
bool
toggle_is_known_unpublished(Oid table)
{
	const CachedTable *entry =
		cache ? hash_search(cache, &table, HASH_FIND, NULL) : NULL;

	if (entry != NULL)
		return entry->state == TABLE_UNPUBLISHED;

	for (int i = 0; i < nmissed; i++)
	{
		if (missed[i] == table)
			return false;
	}
	if (nmissed < lengthof(missed))
		missed[nmissed++] = table;
	return false;
}
