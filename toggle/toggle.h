/*-------------------------------------------------------------------------
 *
 * toggle.h
 *	  What the parts of the toggle share.
 *
 * README has the processes and the lock order.  Start reading at lower.c.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_H
#define TOGGLE_H

#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "datatype/timestamp.h"
#include "executor/execdesc.h"
#include "nodes/pg_list.h"
#include "port/atomics.h"
#include "replication/slot.h"
#include "storage/lwlock.h"

typedef enum ToggleTaskKind
{
	TASK_ENABLE,		/* store the request and go up */
	TASK_DISABLE,		/* remove it and go down, or fail */
	TASK_FORCE_DISABLE, /* the same, whatever standbys need */
	TASK_RAISE,			/* go up */
	TASK_SETTLE			/* go to the level that is wanted now */
} ToggleTaskKind;

typedef enum RequestState
{
	REQUEST_UNKNOWN,
	REQUEST_ABSENT,
	REQUEST_STORED
} RequestState;

/* One transition: what to do, and how it went. */
typedef struct ToggleTask
{
	ToggleTaskKind kind;
	char cause[256]; /* who and why, for the log */

	bool done;
	bool committed; /* in a worker's transaction, whatever the caller's does */
	bool level_changed;
	bool request_changed;
	RequestState request; /* once it is done */
} ToggleTask;

/* An error on its way from the worker to the caller. */
typedef struct ToggleError
{
	int sqlerrcode; /* 0 if there is none */
	char message[1024];
	char detail[1024];
	char hint[1024];
} ToggleError;

typedef enum ToggleReasonKind
{
	REASON_SLOT,	   /* a logical slot on this server */
	REASON_STANDBY,	   /* a physical slot with a catalog_xmin */
	REASON_CONNECTION, /* the hold of a logical replication connection */
	REASON_CREATION	   /* the hold of a transaction that creates a slot */
} ToggleReasonKind;

/* Something other than the stored request that keeps decoding on. */
typedef struct ToggleReason
{
	ToggleReasonKind kind;
	NameData name;		/* of the slot or the application */
	int pid;			/* the process that is using it, or 0 */
	bool ends_with_pid; /* does it go away with that process? */
} ToggleReason;

typedef struct ToggleControl
{
	/*
	 * Is "replica" the level announced in WAL?  Writers read this without a
	 * lock.  It starts false, as the startup process announces "logical".
	 */
	volatile bool writers_may_lower;

	/* When a process last compared the level with what is wanted. */
	pg_atomic_uint64 last_look;

	/* Until replay.c has checked the slots that start before this, or 0. */
	pg_atomic_uint64 unchecked_before;

	/* Did this server start as a standby, or from a backup or a standby? */
	bool has_foreign_wal;

	/* These belong to the holder of the transition lock and to its worker. */
	volatile RequestState request; /* a copy, which anybody may read */
	ToggleTask task;
	ToggleError error;

	LWLock *lock; /* protects the rest */

	/*
	 * False at server start, and from the start of a transition that may go
	 * down until one has succeeded.  Meanwhile a new hold needs the transition
	 * lock.
	 */
	bool settled;

	TimestampTz changed_at; /* of the last announcement since start, or 0 */
	XLogRecPtr changed_lsn;

	/* One for each backend's PGPROC; in use if pid is set. */
	ToggleReason holds[FLEXIBLE_ARRAY_MEMBER];
} ToggleControl;

/* control.c */
extern ToggleControl *toggle_control; /* NULL unless preloaded */
extern void toggle_control_init(void);

/* setting.c */
extern int toggle_configured_level;
extern bool toggle_auto_enable;
extern void toggle_setting_init(void);
extern const char *toggle_level_name(int level);

/* lower.c */
extern bool toggle_could_lower(void);
extern void toggle_lower(void);
extern void toggle_lower_for_write(void);
extern void toggle_raise(void);
extern int toggle_lowering_blocked;

/* statement.c */
extern void toggle_statement_init(void);

/* modify.c */
extern void toggle_watch_writes(QueryDesc *query);

/* copy.c */
extern Relation toggle_begin_copy(const CopyStmt *copy);
extern void toggle_end_copy(Relation table);
extern void toggle_release_partitions(void);

/* ddl.c */
extern void toggle_lower_for_ddl(const Node *statement,
								 const char *query_string);
extern void toggle_lower_for_table_as(const IntoClause *into);

/* intercept.c */
extern void toggle_intercept_init(void);
extern void toggle_set_intercepted(Relation table, bool on);
extern void toggle_intercept_write(Relation table);
extern void toggle_stop_intercepting(void);

/* announce.c */
extern void toggle_announce_attach(void);
extern int toggle_announced_level(void);
extern const ControlFileData *toggle_control_file(void);
extern int toggle_level_in_record(XLogReaderState *record);
extern void toggle_note_announcement(XLogRecPtr lsn);
extern bool toggle_announce_logical(void);
extern bool toggle_announce_replica(bool despite_standbys, List **reasons);

/* request.c */
extern bool toggle_request_is_stored(void);
extern RequestState toggle_peek_at_request(void);
extern void toggle_store_request(bool requested);

/* slots.c */
extern void toggle_mark_unused_slots(void);
extern bool toggle_slot_needs_decoding(ReplicationSlot *slot);
extern bool toggle_slots_need_decoding(void);

/* reasons.c */
extern List *toggle_reasons(bool with_standbys);
extern char *toggle_describe_reason(const ToggleReason *reason);
extern void toggle_report_reasons(List *reasons);

/* hold.c */
extern void toggle_hold_init(void);
extern void toggle_hold_for_connection(void);
extern void toggle_release_creation_hold(void);

/* transition.c */
extern bool toggle_transitions_can_run(void);
extern void toggle_begin_transition(const ToggleTask *task);
extern bool toggle_try_transition_lock(void);
extern void toggle_unlock_transitions(void);
extern ToggleTask toggle_make_task(ToggleTaskKind kind, const char *why);
extern void toggle_perform(ToggleTask *task, bool commit);
extern void toggle_run(ToggleTask *task);
extern void toggle_end_transition(void);
extern void toggle_rethrow(const ToggleTask *task, const char *effects);
extern void toggle_refuse_prepare_in_transition(void);
extern void toggle_forget_uncommitted_request(SubTransactionId ending);

/* worker.c */
extern bool toggle_run_in_worker(ToggleTask *task);
extern bool toggle_start_settle_worker(void);

/* housekeeping.c */
extern void toggle_keep_house(void (*work)(void));

/* settle.c */
extern void toggle_look_at_level(void);
extern void toggle_settle_here(void);

/* disable.c */
extern bool toggle_disable(bool drop_slots, bool force);

/* pending.c */
extern List *toggle_pending_slots(List *names);

/* reader.c */
extern void toggle_reader_init(void);

/* replay.c */
extern void toggle_replay_init(void);
extern void toggle_check_slots_after_start(void);

/* events.c */
extern void toggle_events_init(void);

#endif /* TOGGLE_H */
