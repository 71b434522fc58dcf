/*-------------------------------------------------------------------------
 *
 * decoder.h
 *	  State of one decoding session, and the interface of an output format.
 *
 * decoder_plugin.c decides what is written and when; a format decides what
 * it looks like.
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

/* The values are JSON's "action", and the letters that pgoutput uses. */
typedef enum Boundary
{
	BOUNDARY_BEGIN = 'B',
	BOUNDARY_COMMIT = 'C',
	BOUNDARY_BEGIN_PREPARE = 'b',
	BOUNDARY_PREPARE = 'P',
	BOUNDARY_COMMIT_PREPARED = 'K',
	BOUNDARY_ROLLBACK_PREPARED = 'r',
	BOUNDARY_STREAM_START = 'S',
	BOUNDARY_STREAM_STOP = 'E',
	BOUNDARY_STREAM_ABORT = 'A',
	BOUNDARY_STREAM_PREPARE = 'p',
	BOUNDARY_STREAM_COMMIT = 'c'
} Boundary;

typedef struct Message
{
	XLogRecPtr lsn;
	bool transactional;
	const char *prefix;
	const char *content;
	Size size;
} Message;

typedef struct Decoder Decoder;

/* Each function appends to a line that the caller starts and sends. */
typedef struct Format
{
	void (*boundary)(Decoder *decoder, ReorderBufferTXN *txn,
					 Boundary boundary);
	void (*row)(Decoder *decoder, ReorderBufferTXN *txn, Relation relation,
				ReorderBufferChange *change);
	void (*truncate)(Decoder *decoder, ReorderBufferTXN *txn, List *relations,
					 ReorderBufferChange *change);
	void (*message)(Decoder *decoder, ReorderBufferTXN *txn,
					const Message *message);
} Format;

struct Decoder
{
	DecoderOptions options;
	const Format *format;
	Line line;
	TableCache tables;
	MemoryContext line_context; /* reset after each line */

	/* The transaction or streamed block in progress; they never overlap */
	Boundary opening;
	bool opened; /* has its opening been written? */

	int filtered; /* changes left out since progress was last reported */

	/* The last commit time that JSON formatted */
	TimestampTz stamp_time;
	char stamp[MAXDATELEN + 1];
};

extern const Format decoder_text_format;
extern const Format decoder_json_format;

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
