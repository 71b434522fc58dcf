/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the files of new_slots/ share.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_NEW_SLOTS_INTERNAL_H
#define TOGGLE_NEW_SLOTS_INTERNAL_H

#include "libpq/libpq.h"

#include "toggle/new_slots/new_slots.h"

/* feedback.c */
extern void toggle_feedback_init(PQcommMethods *comm);
extern List *toggle_missing_feedback_settings(void);
extern bool toggle_report_slots(int timeout_ms);
extern void toggle_relay_report(void);

#endif /* TOGGLE_NEW_SLOTS_INTERNAL_H */
