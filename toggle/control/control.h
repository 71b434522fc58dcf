/*-------------------------------------------------------------------------
 *
 * control.h
 *	  Deciding whether decoding should be on, and running the transitions.
 *
 * This folder keeps the stored requests and the other reasons for decoding to
 * be on.  It changes the level only through levelapi.h, and is the same on
 * every major.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_CONTROL_H
#define TOGGLE_CONTROL_H

#include "access/xlog.h"
#include "datatype/timestamp.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"

/* Each has a row in the table in reasons.c. */
typedef enum ToggleReasonKind
{
	REASON_REQUEST,	   /* stored by logical_toggle_enable() */
	REASON_SETTING,	   /* wal_level = logical in the configuration */
	REASON_SLOT,	   /* a logical slot on this server */
	REASON_STANDBY,	   /* a physical slot with a catalog_xmin */
	REASON_CONNECTION, /* the hold of a logical replication connection */
	REASON_CREATION,   /* the hold of a transaction that creates a slot */
	REASON_REPACK,	   /* a running REPACK (CONCURRENTLY), from 19 */
	REASON_WAIT, /* standbys may have slots that they have yet to report */
	REASON_KINDS
} ToggleReasonKind;

/* Something that keeps decoding on.  What does not apply is zero or empty. */
typedef struct ToggleReason
{
	ToggleReasonKind kind;
	NameData name; /* of the request, setting, slot or application */
	NameData role; /* who asked for it */
	Oid database;
	int pid;			/* the process that is using it */
	bool ends_with_pid; /* does it go away with that process? */
	TimestampTz since;
	TimestampTz expires_at;
	XLogRecPtr restart_lsn;
} ToggleReason;

/* pg_upgrade needs the level to stay "logical" while it creates slots. */
#define toggle_transitions_can_run()                                          \
	(IsUnderPostmaster && !IsBinaryUpgrade && !RecoveryInProgress())

/* requests.c */
extern List *toggle_read_requests(void);
extern bool toggle_is_unnamed_request(const ToggleReason *reason);

/*
 * Write or delete a request as given, role and times included.  Other than in
 * a transition, this is only for binary-upgrade mode, where there are none.
 */
extern void toggle_store_request(const ToggleReason *request, bool present);

/* reasons.c */
extern List *toggle_reasons(List *requests);
extern List *toggle_reasons_to_show(void);
extern List *toggle_valid_slot_names(void);
extern const char *toggle_reason_kind_name(ToggleReasonKind kind);
extern char *toggle_describe_reason(const ToggleReason *reason);
extern bool toggle_reason_turns_on(ToggleReasonKind kind);
extern bool toggle_has_hold(void);
extern void toggle_release_hold(ToggleReasonKind kind);

/* transition.c */
extern void toggle_refuse_prepare_in_transition(void);
extern void toggle_forget_uncommitted_request(SubTransactionId ending);

/* settle.c */
extern void toggle_control_init(void);
extern bool toggle_take_hold(ToggleReasonKind kind, const char *name);
extern void toggle_settle_at_commit(void);
extern void toggle_settle_after_reload(void);

/*
 * commands.c: these return whether anything changed.  The unnamed request is
 * "", and "expires_at" is 0 for never.
 */
extern bool toggle_enable(const char *request, TimestampTz expires_at);
extern bool toggle_release(const char *request);
extern bool toggle_disable(bool drop_slots, bool force);

#endif /* TOGGLE_CONTROL_H */
