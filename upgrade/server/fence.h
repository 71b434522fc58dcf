/*-------------------------------------------------------------------------
 *
 * fence.h
 *	  What the library and logical_toggle_upgrade agree on.
 *
 * The program includes this too, and may be of another release than either
 * cluster's library.  So none of these names or formats may change.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_FENCE_H
#define TOGGLE_FENCE_H

/* A data directory is fenced while it holds one of these, even if empty. */
#define OLD_FENCE_FILE "logical_toggle_upgrade.old"
#define NEW_FENCE_FILE "logical_toggle_upgrade.new"

/* The logical slots that have nothing left to deliver, between commas. */
#define DRAINED_SLOTS_SETTING "logical_toggle.drained_slots"

/*
 * The requests that have not expired, between commas.  Each is a word that
 * only RESTORE_REQUEST_SYMBOL, which takes it as text, need understand.
 */
#define REQUESTS_SETTING "logical_toggle.requests"
#define RESTORE_REQUEST_SYMBOL "logical_toggle_restore_request"

#endif /* TOGGLE_FENCE_H */
