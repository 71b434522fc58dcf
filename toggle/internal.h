/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the parts of the toggle share.
 *
 * README has the processes and the lock order.  Start reading at lower.c.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_INTERNAL_H
#define TOGGLE_INTERNAL_H

#include "access/xlog.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_control.h"
#include "executor/execdesc.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "replication/slot.h"
#include "storage/lwlock.h"
#include "storage/proc.h"

#include "toggle/toggle.h"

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
	bool level_changed;
	bool request_changed;
} ToggleTask;

/* An error on its way from the worker to the caller. */
typedef struct ToggleError
{
	int sqlerrcode; /* 0 if there is none */
	char message[1024];
	char detail[1024];
	char hint[1024];
} ToggleError;

/* What belongs to one backend's PGPROC. */
typedef struct ToggleBackend
{
	/* Only that backend writes these, and "hold" keeps the next ones away. */
	pg_atomic_uint64 lowered_xacts;
	pg_atomic_uint64 unlowered_xacts;
	pg_atomic_uint64 spared_rows;

	ToggleReason hold; /* in use if its pid is set; under the control lock */
} ToggleBackend;

typedef struct ToggleControl
{
	/*
	 * Is "replica" the level announced in WAL?  Writers read this without a
	 * lock.  It starts false, as the startup process announces "logical".
	 */
	volatile bool writers_may_lower;

	/* The postmaster sets these, and takes no lock.  A worker clears one. */
	volatile int configured_level;
	volatile bool level_was_reloaded;
	bool has_foreign_wal; /* started as or from a standby, or from a backup? */
	bool was_standby;

	/* When a process last compared the level with what is wanted. */
	pg_atomic_uint64 last_look;

	/* Since when nothing has been seen to need decoding, or 0. */
	pg_atomic_uint64 unneeded_since;

	/* For reasons.c: until when standbys may report their slots, or 0. */
	pg_atomic_uint64 standby_wait_ends;

	/* Until replay.c has checked the slots that start before this, or 0. */
	pg_atomic_uint64 unchecked_before;

	/* These belong to the holder of the transition lock and to its worker. */
	ToggleTask task;
	ToggleError error;

	LWLock *lock; /* protects the rest */

	/*
	 * False at server start, and from the start of a transition that may go
	 * down until one has succeeded.  Meanwhile a new hold needs the transition
	 * lock.
	 */
	bool settled;

	ToggleStats stats;	  /* but for the backends' counts, and this spell on */
	TimestampTz on_since; /* meaningless while off */

	/* The end of the commit that last changed the requests, or 0 if unknown */
	XLogRecPtr requests_lsn;

	/* A copy of the stored requests, as the last transition left them. */
	bool requests_are_known;
	int nrequests;
	ToggleReason requests[MAX_NAMED_REQUESTS + 1];

	ToggleBackend backends[FLEXIBLE_ARRAY_MEMBER];
} ToggleControl;

#define toggle_control_size()                                                 \
	(offsetof(ToggleControl, backends) + MaxBackends * sizeof(ToggleBackend))
#define toggle_my_backend()                                                   \
	(&toggle_control->backends[MyProc - ProcGlobal->allProcs])

#define slot_uses_pgoutput(slot)                                              \
	(strncmp(NameStr((slot)->data.plugin), "pgoutput", NAMEDATALEN) == 0)

/* Is a logical slot still being created? */
#define slot_is_unfinished(slot)                                              \
	(SlotIsLogical(slot) && (slot)->data.persistency != RS_PERSISTENT &&      \
	 XLogRecPtrIsInvalid((slot)->data.confirmed_flush))

#define toggle_is_on() (toggle_announced_level() == WAL_LEVEL_LOGICAL)

/* Each file calls only into those that come before it here. */

/* slots.c */
extern void toggle_slots_init(void);
extern bool toggle_slot_needs_decoding(ReplicationSlot *slot);
extern bool toggle_slots_need_decoding(void);
extern bool toggle_find_slot_of_other_plugin(NameData *name);

/* control.c */
extern ToggleControl *toggle_control; /* NULL unless preloaded */
extern ControlFileData *toggle_control_file;
extern int toggle_level_setting;

/* stats.c */
extern void toggle_count_xact(bool lowered);
extern void toggle_count_spared_row(void);
extern void toggle_leave_xact_uncounted(void);
extern void toggle_note_announcement(XLogRecPtr lsn);
extern void toggle_note_end_of_recovery(void);

/* setting.c */
extern bool toggle_auto_enable;
extern int toggle_off_delay;
extern bool toggle_published_only;

/* level.c */
extern void toggle_find_control_file(void);
extern void toggle_level_init(void);
extern int toggle_shown_level(void);

/* lower.c */
extern void toggle_lower(void);
extern void toggle_lower_for_write(void);
extern void toggle_lower_at_end(void);
extern void toggle_restore_level(void);
extern int toggle_lowering_blocked;

/* From published.c to ddl.c */
#include "toggle/write.h"

/* request.c */
extern List *toggle_append_reason(List *reasons, const ToggleReason *reason);
extern bool toggle_has_expired(const ToggleReason *request);
extern bool toggle_recall_requests(List **requests);
extern bool toggle_peek_at_requests(List **requests);
extern void toggle_remember_requests(List *requests, bool known);
extern void toggle_note_requests_lsn(XLogRecPtr lsn);
extern XLogRecPtr toggle_requests_lsn(void);

/* reasons.c */
extern bool toggle_reason_turns_on(ToggleReasonKind kind);
extern const char *toggle_reason_as_cause(ToggleReasonKind kind);
extern List *toggle_despite_force(List *reasons);
extern void toggle_expect_standbys(bool expect);
extern bool toggle_off_is_due(List *reasons);
extern void toggle_restart_off_delay(void);
extern char *toggle_describe_reasons(List *reasons);
extern void toggle_refuse_disable(List *reasons);

/* announce.c */
extern int toggle_level_in_record(XLogReaderState *record);
extern bool toggle_level_is_wrong(List *reasons);
extern bool toggle_announce_logical(List *reasons, bool complete);
extern List *toggle_announce_replica(List *requests, bool force);

/* lock.c */
extern void toggle_begin_transition(const ToggleTask *task);
extern void toggle_keep_holds_out(void);
extern void toggle_end_transition(void);
extern bool toggle_try_transition_lock(void);
extern void toggle_unlock_transitions(void);
extern bool toggle_request_is_uncommitted(void);
extern void toggle_note_uncommitted_request(void);
extern void toggle_forget_uncommitted_request(SubTransactionId ending);
extern void toggle_refuse_prepare_in_transition(void);

/* work.c */
extern void toggle_perform(ToggleTask *task, bool commit);
extern void toggle_settle_here(void);

/* worker.c */
extern bool toggle_run_in_worker(ToggleTask *task);
extern bool toggle_start_settle_worker(void);

/* transition.c */
extern ToggleTask toggle_make_task(ToggleTaskKind kind, const char *why);
extern void toggle_run(ToggleTask *task);
extern void toggle_end_call(void);
extern void toggle_rethrow(const ToggleTask *task, const char *effects);

/* housekeeping.c */
extern void toggle_keep_house(void (*work)(void));

/* settle.c */
extern void toggle_look_at_level(void);

/* feedback.c */
extern void toggle_feedback_init(void);
extern List *toggle_missing_feedback_settings(void);
extern bool toggle_report_slots(int timeout_ms, bool wait_for_connection);

/* hold.c */
extern void toggle_hold_init(void);
extern void toggle_hold_for_connection(void);
extern void toggle_release_creation_hold(void);
extern void toggle_forget_creation(void);

/* replay.c */
extern void toggle_replay_init(void);
extern void toggle_check_slots_after_start(void);

/* assumptions.c */
extern void toggle_check_assumptions(void);

/* preload.c */
extern void toggle_preload_init(void);
extern int toggle_level_in_files(VariableSetStmt *alter_system);

/* reload.c, reader.c, statement.c and events.c, for hooks.c */
extern void toggle_reload_init(void);
extern void toggle_reader_init(void);
extern void toggle_statement_init(void);
extern void toggle_events_init(void);

#endif /* TOGGLE_INTERNAL_H */
