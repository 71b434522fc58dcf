/*-------------------------------------------------------------------------
 *
 * tables.h
 *	  What we remember about each table between its rows.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_TABLES_H
#define DECODER_TABLES_H

#include "access/htup_details.h"
#include "datatype/timestamp.h"
#include "utils/hsearch.h"
#include "utils/rel.h"

#include "decoder/options.h"
#include "decoder/values.h"

typedef struct Column
{
	int index; /* in the tuple descriptor */
	ValueType type;

	/* Filled in by the format */
	Span label;	  /* goes before the value */
	Span trailer; /* goes after it */
	bool in_identity;
	bool in_primary_key;
	bool is_virtual;
	bool omitted; /* never written? */
} Column;

typedef struct Table
{
	MemoryContext context;	/* holds this and all that it points to */
	uint64 built_at;		/* the count of invalidations then */
	bool depends_on_others; /* on any other relation? */

	bool wanted;	  /* if not, the fields below are unset */
	const char *name; /* qualified and quoted */
	int ncolumns;
	Column *columns; /* without the dropped ones */

	/* Filled in by the format, which sets "described" last */
	bool described;
	Span label;			  /* goes before the columns */
	Span trailer;		  /* goes after them */
	bool has_key;		  /* is there a replica identity index? */
	bool full_identity;	  /* REPLICA IDENTITY FULL? */
	void *format_private; /* anything else */
} Table;

typedef struct TableCache
{
	const DecoderOptions *options;
	MemoryContext context; /* holds the hash and each Table's context */
	HTAB *hash;

	/* What the entries are valid for */
	uint64 reset_at; /* the count of invalidations then */
	TimestampTz reload_time;

	/* The last lookup, which saves 1% to 2% on the bulk loads */
	Oid last_relid;
	Table *last_table;
} TableCache;

/* A tuple taken apart, indexed by Column.index */
typedef struct Row
{
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];
} Row;

extern void table_cache_init(TableCache *cache, const DecoderOptions *options);
extern Table *table_cache_lookup(TableCache *cache, Relation relation);

#endif /* DECODER_TABLES_H */
