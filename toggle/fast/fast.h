/*-------------------------------------------------------------------------
 *
 * fast.h
 *	  Making logical decoding cheaper, under any output plugin.
 *
 * The consumer gets the same messages, with the same LSNs, in the same order.
 * The head of each file says why.  All of it can be switched on or off between
 * any two records, by logical_toggle.fast_decoding.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_FAST_H
#define TOGGLE_FAST_H

#include "replication/decode.h"

/* socket.c */
extern void toggle_batch_output(LogicalDecodingContext *ctx);
extern void toggle_drain_page(LogicalDecodingContext *ctx);

#endif /* TOGGLE_FAST_H */
