/*-------------------------------------------------------------------------
 *
 * filter.h
 *	  Which tables, actions, origins and messages the reader wants.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_FILTER_H
#define DECODER_FILTER_H

#include "replication/reorderbuffer.h"

#include "decoder/lists.h"
#include "decoder/options.h"

/* The key of a hash of table names.  An empty name stands for any. */
typedef struct Pattern
{
	NameData schema;
	NameData table;
} Pattern;

extern HTAB *pattern_hash_create(Size entrysize);
extern void *pattern_search(HTAB *hash, const char *schema, const char *table,
							HASHACTION action, bool *found);
extern bool pattern_is_possible(const ListEntry *entry);

extern bits32 filter_parse_actions(const Dialect *dialect, List *entries);
extern Bitmapset *filter_parse_origins(const Dialect *dialect, List *entries);
extern void filter_add_tables(TableFilter *filter, List *entries);
extern void filter_replace_tables(TableFilter *filter, List *entries);

extern bool filter_wants_table(const DecoderOptions *options, Oid relid);
extern bool filter_wants_origin(const DecoderOptions *options,
								RepOriginId origin);
extern bool filter_wants_prefix(const DecoderOptions *options,
								const char *prefix);

/* filter_check.c */
extern void filter_check(const DecoderOptions *options, List *given);
extern void filter_check_again(void);

static inline bool
filter_wants_action(const DecoderOptions *options,
					ReorderBufferChangeType action)
{
	return (options->actions & (1 << action)) != 0;
}

static inline bool
filter_names_tables(const DecoderOptions *options)
{
	return options->add_tables.patterns != NULL ||
		   options->filter_tables.patterns != NULL;
}

#endif /* DECODER_FILTER_H */
