/*-------------------------------------------------------------------------
 *
 * evidence.h
 *	  Telling from the WAL alone that a transaction was lowered.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_EVIDENCE_H
#define TOGGLE_EVIDENCE_H

#include "access/xlogreader.h"
#include "utils/hsearch.h"

/*
 * The marker of spare.c: a record of the XLOG resource manager, with a code
 * that core has not used since PostgreSQL 11.  It holds one zero byte, as no
 * record may be empty.
 */
#define XLOG_SPARING_MARKER 0xC0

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

extern bool toggle_parse_xact_end(XLogReaderState *record, XactEnd *end);
extern bool toggle_record_has_new_row(XLogReaderState *record);

extern Evidence *toggle_evidence_create(MemoryContext context);
extern Finding toggle_evidence_add(Evidence *evidence,
								   XLogReaderState *record);
extern bool toggle_evidence_against(Evidence *evidence, TransactionId xid,
									Oid *database);
extern bool toggle_evidence_of_sparing(Evidence *evidence, TransactionId xid);
extern void toggle_evidence_note_lost_snapshots(Evidence *evidence,
												TransactionId xid);
extern bool toggle_evidence_of_lost_snapshots(Evidence *evidence,
											  TransactionId xid);
extern bool toggle_evidence_at_end(Evidence *evidence, const XactEnd *end,
								   Oid *database);

#endif /* TOGGLE_EVIDENCE_H */
