/*-------------------------------------------------------------------------
 *
 * format.h
 *	  The interface of an output format.
 *
 * decoder_plugin.c decides what is written and when; a format decides what it
 * looks like.  A new one needs a file of its own and a line in formats.c.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_FORMAT_H
#define DECODER_FORMAT_H

#include "replication/reorderbuffer.h"

/* The values are format 2's "action", and the letters that pgoutput uses. */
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

/* The groups of options that not every format takes */
#define OPTIONS_JSON 0x01
#define OPTIONS_REWRITES 0x02
#define OPTIONS_STREAMING 0x04

typedef struct Decoder Decoder;

typedef struct Format
{
	int version;	  /* its format-version, or 0 if it has none */
	const char *name; /* for errors */

	int option_groups;
	bool xids_by_default;
	bool some_switches_need_values; /* see NEEDS_VALUE in options.c */

	bool has_two_phase;
	const char *deferred_gid; /* a GID containing this waits for its commit */
	bool streams_data;		  /* or only announces a streamed change? */
	bool message_is_change;	  /* for skip-empty-xacts */
	bool truncates_singly;	  /* is truncate() given one table at a time? */

	/*
	 * Optional.  Runs once the options are read, and may override them.  It
	 * can use the catalogs if any option was given.
	 */
	void (*startup)(Decoder *decoder);

	/* Each of these appends to a line that the caller starts and sends. */
	void (*boundary)(Decoder *decoder, ReorderBufferTXN *txn,
					 Boundary boundary);
	void (*row)(Decoder *decoder, ReorderBufferTXN *txn, Relation relation,
				ReorderBufferChange *change);
	void (*truncate)(Decoder *decoder, ReorderBufferTXN *txn, List *relations,
					 ReorderBufferChange *change);
	void (*message)(Decoder *decoder, ReorderBufferTXN *txn,
					const Message *message);
} Format;

extern const Format decoder_text_format;
extern const Format decoder_json1_format;
extern const Format decoder_json2_format;

extern const Format *format_of(int version);

#endif /* DECODER_FORMAT_H */
