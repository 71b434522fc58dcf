/*-------------------------------------------------------------------------
 *
 * read.h
 *	  Reading WAL on behalf of slots, on every major.
 *
 * This folder tells from the records alone what a transaction has written, and
 * whether a slot has anything left to deliver.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_READ_H
#define TOGGLE_READ_H

#include "access/xlogreader.h"
#include "nodes/pg_list.h"
#include "replication/decode.h"
#include "utils/hsearch.h"

/* A resource manager's rm_decode */
typedef void (*DecodeFunction)(LogicalDecodingContext *ctx,
							   XLogRecordBuffer *buf);

/* What a record shows */
typedef enum Finding
{
	FOUND_NOTHING,
	FOUND_LOWERED_ROW, /* a change that proves its transaction lowered */
	FOUND_MARKER,
	FOUND_SPARED_ROW /* an update or delete without its row, after a marker */
} Finding;

/* A commit, abort or prepare record. */
typedef struct XactEnd
{
	uint8 operation; /* XLOG_XACT_COMMIT and so on */
	bool commits;
	bool two_phase; /* PREPARE, COMMIT PREPARED or ROLLBACK PREPARED */
	TransactionId xid;
	int nsubxacts;
	const TransactionId *subxacts; /* those not rolled back */
	bool names_database; /* even if that is none, as for some workers */
	Oid database;		 /* InvalidOid if the record names none */
} XactEnd;

/* What has been seen of the transactions that are open at a point in WAL. */
typedef HTAB Evidence;

/* evidence.c */
extern bool toggle_parse_xact_end(XLogReaderState *record, XactEnd *end);
extern bool toggle_record_has_new_row(XLogReaderState *record);

extern Evidence *toggle_evidence_create(MemoryContext context);
extern Finding toggle_evidence_add(Evidence *evidence,
								   XLogReaderState *record);
extern bool toggle_evidence_against(Evidence *evidence, TransactionId xid,
									Oid *database);
extern bool toggle_evidence_of_sparing(Evidence *evidence, TransactionId xid);
extern bool toggle_evidence_at_end(Evidence *evidence, const XactEnd *end,
								   Oid *database);

/* pending.c, which needs no preloading */
extern List *toggle_pending_slots(List *names, bool allow_active);

#endif /* TOGGLE_READ_H */
