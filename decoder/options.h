/*-------------------------------------------------------------------------
 *
 * options.h
 *	  The options of the output plugin.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_OPTIONS_H
#define DECODER_OPTIONS_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "utils/hsearch.h"

#include "compat.h"
#include "decoder/dialect.h"
#include "decoder/format.h"

typedef struct TableFilter
{
	List *entries;	/* of ListEntry */
	HTAB *patterns; /* NULL if the option was not given */
} TableFilter;

typedef struct DecoderOptions
{
	const Dialect *dialect;
	const Format *format;

	bool include_xids;
	bool include_timestamp;
	bool skip_empty_xacts;
	bool stream_changes;
	bool force_binary;

	/* Text only */
	bool include_rewrites;

	/* JSON only */
	bool include_transaction;
	bool include_lsn;
	bool include_origin;
	bool include_schemas;
	bool include_types;
	bool include_typmod;
	bool include_type_oids;
	bool include_domain_data_type;
	bool include_not_null;
	bool include_column_positions;
	bool include_default;
	bool include_pk;
	bool numbers_as_strings;
	bool pretty_print;
	bool write_in_chunks;

	/* Filters; see filter.c */
	bool only_local;
	Bitmapset *filter_origins;
	bits32 actions; /* one bit for each ReorderBufferChangeType */
	TableFilter add_tables;
	TableFilter filter_tables;
	List *add_prefixes; /* of ListEntry */
	List *filter_prefixes;
} DecoderOptions;

extern void decoder_parse_options(DecoderOptions *options,
								  const Dialect *dialect, List *given);

#endif /* DECODER_OPTIONS_H */
