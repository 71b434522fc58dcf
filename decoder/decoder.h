/*-------------------------------------------------------------------------
 *
 * decoder.h
 *	  State of one decoding session.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_DECODER_H
#define DECODER_DECODER_H

#include "replication/logical.h"
#include "utils/datetime.h"

#include "decoder/line.h"
#include "decoder/options.h"
#include "decoder/tables.h"

struct Decoder
{
	DecoderOptions options;
	Line line;
	TableCache tables;
	MemoryContext line_context; /* reset after each line */

	/* The transaction or streamed block in progress; they never overlap */
	Boundary opening;
	bool opened; /* has its opening been written? */

	/* Does a transaction go out as one line?  The format's startup says. */
	bool joins_transactions;
	bool first_change; /* for the format: is none written in this one yet? */

	bool drops_truncate; /* the format's startup says this too */

	int unsent; /* changes left out or joined since progress was reported */

	/* The last commit time that JSON formatted */
	TimestampTz stamp_time;
	char stamp[MAXDATELEN + 1];
};

/* streaming.c */
extern void streaming_mark_subxacts(ReorderBufferTXN *txn);
extern void streaming_flush_caches(const ReorderBufferTXN *txn);
extern void streaming_restore_origin(ReorderBufferTXN *txn,
									 XLogReaderState *record);

static inline bool
decoder_in_stream(const Decoder *decoder)
{
	return decoder->opening == BOUNDARY_STREAM_START;
}

static inline ReorderBufferTXN *
decoder_top_txn(ReorderBufferTXN *txn)
{
	return txn->toptxn ? txn->toptxn : txn;
}

/*
 * Has anything been written for this top-level transaction?  That bit is all
 * we keep of one, so the pointer is only a flag and there is nothing to free.
 */
static inline bool
decoder_has_written(const ReorderBufferTXN *txn)
{
	return txn->output_plugin_private != NULL;
}

#endif /* DECODER_DECODER_H */
