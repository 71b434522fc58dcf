/*-------------------------------------------------------------------------
 *
 * filter.h
 *	  Which tables, actions, origins and messages the reader wants.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_FILTER_H
#define DECODER_FILTER_H

#include "nodes/parsenodes.h"
#include "replication/reorderbuffer.h"

#include "decoder/options.h"

extern bits32 filter_parse_actions(const DefElem *option);
extern HTAB *filter_parse_tables(const DefElem *option, HTAB *patterns);
extern Bitmapset *filter_parse_origins(const DefElem *option);

extern bool filter_wants_table(const DecoderOptions *options, Oid relid);
extern bool filter_wants_origin(const DecoderOptions *options,
								RepOriginId origin);
extern bool filter_wants_prefix(const DecoderOptions *options,
								const char *prefix);

static inline bool
filter_wants_action(const DecoderOptions *options,
					ReorderBufferChangeType action)
{
	return (options->actions & (1 << action)) != 0;
}

static inline bool
filter_names_tables(const DecoderOptions *options)
{
	return options->add_tables != NULL || options->filter_tables != NULL;
}

#endif /* DECODER_FILTER_H */
