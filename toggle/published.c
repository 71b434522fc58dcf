/*-------------------------------------------------------------------------
 *
 * published.c
 *	  Whether a table is in any publication.
 *
 * Writers ask for every row, and readers under a historic snapshot.  Core's
 * RelationBuildPublicationDesc() answers another question: it goes by the
 * actions that are published, and lags behind a change to an ancestor.
 *
 * An answer depends on the table's ancestors and their schemas as well.  We do
 * not track which: any change to a relation or to a publication makes all
 * answers stale, and a fresh one takes a few lookups.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_publication.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "toggle/internal.h"

typedef struct Answer
{
	Oid table;
	Oid publication;
	uint64 generation;
	bool historic;
} Answer;

/* By OID, with a newcomer evicting whatever is in its place */
static Answer answers[1021];

/* Only answers that were worked out wholly within this one are good. */
static uint64 generation = 1;

static void
relation_changed(Datum arg, Oid relation)
{
	generation++;
}

static void
publication_changed(Datum arg, int cache, uint32 hash)
{
	generation++;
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

/* The routes are those that pgoutput's get_rel_sync_entry() follows. */
static Oid
look_up(Relation table)
{
	List *publications = GetAllTablesPublications();
	List *lineage = list_make1_oid(RelationGetRelid(table));
	ListCell *cell;

	if (table->rd_rel->relispartition)
		lineage = list_concat(
			lineage, get_partition_ancestors(RelationGetRelid(table)));
	foreach(cell, lineage)
	{
		Oid member = lfirst_oid(cell);

		publications =
			list_concat(publications, GetRelationPublications(member));
		publications = list_concat(
			publications, GetSchemaPublications(get_rel_namespace(member)));
	}
	return publications != NIL ? linitial_oid(publications) : InvalidOid;
}

/*
 * One of the publications that the table is in, or InvalidOid.  This is as of
 * the invalidations taken in before the call, or later.
 */
Oid
toggle_publication_of(Relation table)
{
	Answer *kept = &answers[RelationGetRelid(table) % lengthof(answers)];
	Answer fresh = {.table = RelationGetRelid(table),
					.generation = generation,
					.historic = HistoricSnapshotActive()};
	MemoryContext scratch;
	MemoryContext caller;

	if (kept->table == fresh.table && kept->generation == fresh.generation &&
		kept->historic == fresh.historic)
		return kept->publication;

	watch_catalogs();
	scratch = AllocSetContextCreate(CurrentMemoryContext,
									"logical_toggle publications",
									ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	fresh.publication = look_up(table);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);

	*kept = fresh;
	return fresh.publication;
}
