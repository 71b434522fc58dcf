/*-------------------------------------------------------------------------
 *
 * toggle.h
 *	  What the toggle offers to the SQL functions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_H
#define TOGGLE_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"

/* Named requests that have not expired */
#define MAX_NAMED_REQUESTS 1000

/* Each has a row in the table in reasons.c. */
typedef enum ToggleReasonKind
{
	REASON_REQUEST,	   /* stored by logical_toggle_enable() */
	REASON_SETTING,	   /* wal_level = logical in the configuration */
	REASON_SLOT,	   /* a logical slot on this server */
	REASON_STANDBY,	   /* a physical slot with a catalog_xmin */
	REASON_CONNECTION, /* the hold of a logical replication connection */
	REASON_CREATION,   /* the hold of a transaction that creates a slot */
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

/* What has happened since the server started. */
typedef struct ToggleStats
{
	bool counted; /* if not, none of it is known */
	uint64 lowered_xacts;
	uint64 unlowered_xacts;
	uint64 spared_rows;
	uint64 transitions_up;
	uint64 transitions_down;
	int64 microseconds_on;
	TimestampTz changed_at; /* of the last announcement, or 0 */
	XLogRecPtr changed_lsn;
} ToggleStats;

/* For _PG_init(), which calls them in this order. */
extern void toggle_fence_init(void);
extern void toggle_carry_init(void);
extern void toggle_confirmed_init(void);
extern void toggle_control_init(void);
extern void toggle_setting_init(void);
extern void toggle_hooks_init(void);

/* Only these two work without preloading. */
extern void toggle_require_preloading(void);
extern List *toggle_pending_slots(List *names, bool allow_active);

extern int toggle_configured_level(void);
extern int toggle_announced_level(void);
extern const char *toggle_level_name(int level);
extern bool toggle_transitions_can_run(void);
extern ToggleStats toggle_stats(void);
extern const char *toggle_why_not_spared(Relation table);

extern List *toggle_read_requests(void);
extern bool toggle_is_unnamed_request(const ToggleReason *reason);
extern List *toggle_reasons(List *requests);
extern List *toggle_reasons_to_show(void);
extern const char *toggle_reason_kind_name(ToggleReasonKind kind);
extern char *toggle_describe_reason(const ToggleReason *reason);

/* These return whether anything changed.  The unnamed request is "". */
extern bool toggle_enable(const char *request, TimestampTz expires_at);
extern bool toggle_release(const char *request);
extern bool toggle_disable(bool drop_slots, bool force);

/*
 * Write or delete a request as given, role and times included.  Other than in
 * a transition, this is only for binary-upgrade mode, where there are none.
 */
extern void toggle_store_request(const ToggleReason *request, bool present);

#endif /* TOGGLE_H */
