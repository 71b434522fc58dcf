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

/* One of its lines begins with the old cluster's identifier and next XID. */
#define CLUSTER_LINE_START "cluster " UINT64_FORMAT " " UINT64_FORMAT " "

/*
 * The file gains a line that begins with one of these once the new cluster has
 * taken over, and once it has been given up.
 */
#define RESTORED_WORD "restored"
#define CANCELLED_WORD "cancelled"

/*
 * Where in the new data directory the program and pg_upgrade send a server's
 * output.  Each run of pg_upgrade has a subdirectory of PG_UPGRADE_OUTPUT.
 */
#define SERVER_LOG_FILE "logical_toggle_upgrade.log"
#define PG_UPGRADE_OUTPUT "pg_upgrade_output.d"

/* In the environment of a pg_upgrade that the program runs for --check */
#define ONLY_CHECKING_VARIABLE "LOGICAL_TOGGLE_UPGRADE_CHECKS"

/* The logical slots that have nothing left to deliver, between commas. */
#define DRAINED_SLOTS_SETTING "logical_toggle.drained_slots"

/*
 * The requests that have not expired, between commas.  Each is a word that
 * only RESTORE_REQUEST_SYMBOL, which takes it as text, need understand.
 */
#define REQUESTS_SETTING "logical_toggle.requests"
#define RESTORE_REQUEST_SYMBOL "logical_toggle_restore_request"

#endif /* TOGGLE_FENCE_H */
