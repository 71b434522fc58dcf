/*-------------------------------------------------------------------------
 *
 * new_slots.h
 *	  Admitting a new logical slot only where decoding will stay on for it.
 *
 * On a primary that takes a hold.  On a standby, the primary must learn of it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_NEW_SLOTS_H
#define TOGGLE_NEW_SLOTS_H

#include "replication/decode.h"

/* create.c */
extern void toggle_new_slots_init(void);
extern void toggle_hold_for_connection(void);
extern void toggle_before_function(Oid function);
extern void toggle_forget_creation(void);
extern bool toggle_is_creating_slot(void);
extern bool toggle_admit_slot(LogicalDecodingContext *ctx, XLogRecPtr lsn);
extern void toggle_report_new_slot(LogicalDecodingContext *ctx);

#endif /* TOGGLE_NEW_SLOTS_H */
