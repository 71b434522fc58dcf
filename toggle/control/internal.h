/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the files of control/ share.  Each calls only those before it here.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_CONTROL_INTERNAL_H
#define TOGGLE_CONTROL_INTERNAL_H

#include "toggle/common/common.h"
#include "toggle/control/control.h"
#include "toggle/levelapi.h"

/* Named requests that have not expired */
#define MAX_NAMED_REQUESTS 1000

typedef enum ToggleTaskKind
{
	TASK_ENABLE,		/* store a request and go up */
	TASK_RELEASE,		/* remove a named one, and go down if that is all */
	TASK_DISABLE,		/* remove the unnamed one and go down, or fail */
	TASK_FORCE_DISABLE, /* the same, whatever yields to force */
	TASK_TURN_ON,		/* go up, for a hold */
	TASK_SETTLE			/* go to the level that is wanted now */
} ToggleTaskKind;

#define task_changes_requests(task)                                           \
	((task)->kind != TASK_TURN_ON && (task)->kind != TASK_SETTLE)

/* One transition: what to do, and how it went. */
typedef struct ToggleTask
{
	ToggleTaskKind kind;
	ToggleReason request; /* to store or release */
	char cause[256];	  /* who and why, for the log; empty for the server */

	bool done;
	bool committed; /* in a worker's transaction, whatever the caller's does */
	bool request_changed;
	XLogRecPtr level_changed_at; /* or 0 */
} ToggleTask;

/* requests.c */
extern void toggle_requests_init(void);
extern List *toggle_append_reason(List *reasons, const ToggleReason *reason);
extern bool toggle_has_expired(const ToggleReason *request);
extern bool toggle_recall_requests(List **requests);
extern bool toggle_peek_at_requests(List **requests);
extern void toggle_remember_requests(List *requests, bool known);
extern void toggle_note_requests_lsn(XLogRecPtr lsn);
extern XLogRecPtr toggle_requests_lsn(void);

/* reasons.c */
extern void toggle_reasons_init(void);
extern void toggle_allow_holds(bool allow);
extern bool toggle_holds_are_allowed(void);
extern bool toggle_try_hold(const ToggleReason *hold, bool in_transition);
extern const char *toggle_reason_as_cause(ToggleReasonKind kind);
extern List *toggle_remove_forceable_reasons(List *reasons);
extern bool toggle_off_is_due(List *reasons);
extern void toggle_restart_off_delay(void);
extern char *toggle_describe_reasons(List *reasons);
extern void toggle_refuse_disable(List *reasons);

/* transition.c */
extern void toggle_transition_init(void);
extern ToggleTask toggle_make_task(ToggleTaskKind kind, const char *why);
extern bool toggle_request_is_uncommitted(void);
extern void toggle_begin_transition(const ToggleTask *task);
extern void toggle_run(ToggleTask *task);
extern void toggle_end_transition(void);
extern bool toggle_start_settle_worker(void);
extern void toggle_settle_soon(void);

#endif /* TOGGLE_CONTROL_INTERNAL_H */
