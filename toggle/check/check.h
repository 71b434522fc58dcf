/*-------------------------------------------------------------------------
 *
 * check.h
 *	  Stopping a slot that has reached a change which it cannot decode.
 *
 * This is the second line of defence behind write/ and published_only/.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_CHECK_H
#define TOGGLE_CHECK_H

#include "toggle/read/read.h"

/* catalogs.c */
extern bool toggle_catalogs_call_for_row(const ReorderBufferTXN *txn,
										 Relation table, bool deletes);

/* check.c */
extern void toggle_check_record(LogicalDecodingContext *ctx,
								XLogRecordBuffer *buf,
								DecodeFunction core_decode);

#endif /* TOGGLE_CHECK_H */
