/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the files of new_slots/ share.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_NEW_SLOTS_INTERNAL_H
#define TOGGLE_NEW_SLOTS_INTERNAL_H

#include "toggle/new_slots/new_slots.h"

/* feedback.c */
extern void toggle_feedback_init(void);
extern List *toggle_missing_feedback_settings(void);
extern bool toggle_report_slots(int timeout_ms, bool wait_for_connection);
extern void toggle_relay_report(void);

#endif /* TOGGLE_NEW_SLOTS_INTERNAL_H */
