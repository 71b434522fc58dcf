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

#include "replication/decode.h"

typedef void (*DecodeFunction)(LogicalDecodingContext *ctx,
							   XLogRecordBuffer *buf);

extern void toggle_check_record(LogicalDecodingContext *ctx,
								XLogRecordBuffer *buf,
								DecodeFunction core_decode);

#endif /* TOGGLE_CHECK_H */
