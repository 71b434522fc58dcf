/*-------------------------------------------------------------------------
 *
 * publications.c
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
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "toggle/published_only/internal.h"

typedef struct CachedTable
{
	Oid table;
	bool may_be_sent;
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

/* A partition is also invalidated when an ancestor is attached. */
static void
relation_changed(Datum arg, Oid relation)
{
	invalidations++;
	if (!OidIsValid(relation))
		reset_cache();
	else if (cache != NULL)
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
List *
toggle_lineage_of(Oid table)
{
	return lcons_oid(table, get_rel_relispartition(table) ?
								get_partition_ancestors(table) :
								NIL);
}

/*
 * One of the publications that the table is in, or InvalidOid.  The routes are
 * those that pgoutput's get_rel_sync_entry() follows.
 */
Oid
toggle_publication_of(Oid table)
{
	Oid publication;
	ListCell *cell;

	watch_catalogs();
	while (!for_all_tables_is_valid)
	{
		uint64 before = invalidations;

		for_all_tables = first_of(GetAllTablesPublications());
		for_all_tables_is_valid = invalidations == before;
	}

	publication = for_all_tables;
	foreach(cell, toggle_lineage_of(table))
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
bool
toggle_is_being_detached(Oid table)
{
	return get_rel_relispartition(llast_oid(toggle_lineage_of(table)));
}

/* Put a table in the cache.  This may accept invalidations. */
void
toggle_look_up_table(Oid table)
{
	bool may_be_sent;
	uint64 before;
	HASHCTL options = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(CachedTable)};

	if (cache != NULL && hash_search(cache, &table, HASH_FIND, NULL) != NULL)
		return;

	do
	{
		CHECK_FOR_INTERRUPTS();
		before = invalidations;
		may_be_sent = OidIsValid(toggle_publication_of(table)) ||
					  toggle_is_being_detached(table);
	} while (invalidations != before);

	if (cache == NULL)
		cache = hash_create("logical_toggle publications", 64, &options,
							HASH_ELEM | HASH_BLOBS);
	((CachedTable *) hash_search(cache, &table, HASH_ENTER, NULL))
		->may_be_sent = may_be_sent;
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
		return !entry->may_be_sent;

	for (int i = 0; i < nmissed; i++)
	{
		if (missed[i] == table)
			return false;
	}
	if (nmissed < lengthof(missed))
		missed[nmissed++] = table;
	return false;
}
