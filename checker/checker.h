/*-------------------------------------------------------------------------
 *
 * checker.h
 *	  What the parts of the mode that toggles decoding share.
 *
 * The main thread runs cycles (cycle.c; start reading there) and injects
 * faults.  Each writer has a thread of its own.
 *
 * Each file calls only those above it here, and those of support.h.
 *
 *-------------------------------------------------------------------------
 */
#ifndef CHECKER_H
#define CHECKER_H

#include "support.h"

#define WORKER_SLOTS 4

/* Writers are numbered from 0.  All pooled sessions go by the next number. */
#define POOL_NUMBER WRITERS

/* Each number has a key range.  The next is shared, the last the cycle's. */
#define KEYS_PER_RANGE 24
#define SHARED_KEY ((POOL_NUMBER + 1) * KEYS_PER_RANGE)
#define CYCLE_KEY (SHARED_KEY + KEYS_PER_RANGE)
#define KEYS (CYCLE_KEY + KEYS_PER_RANGE)

/* The prefix of the message that ends what a cycle reads of its stream. */
#define END_PREFIX "end"

/* Everything that a run counts, and has to have done at least once. */
typedef enum Event
{
	WORK_PLAIN,
	WORK_SLOW,
	WORK_COPY,
	WORK_UPSERT,
	WORK_TOAST,
	WORK_DDL,
	WORK_TRUNCATE,
	WORK_CURSOR,
	WORK_HELD_CURSOR,
	WORK_PARALLEL,
	WORK_PROCEDURE,
	WORK_PROCEDURE_ROLLBACK,
	WORK_EXCEPTION,
	WORK_SAVEPOINT,
	WORK_SAVEPOINT_UNDONE,
	WORK_SAVEPOINT_FAILED,
	WORK_ROLLBACK,
	WORK_CHAIN,
	WORK_PREPARED,
	WORK_PREPARED_ROLLBACK,
	WORK_ERROR,
	WORK_STATEMENT_TIMEOUT,
	WORK_LOCK_TIMEOUT,
	WORK_CANCEL,
	WORK_COMMIT_ERROR,
	WORK_FAILED_ROLLBACK,
	WORK_FAILED_COMMIT,
	WORK_FAILED_CHAIN,

	POOL_IDLE,
	POOL_LONG_IDLE,
	POOL_IN_BLOCK,
	POOL_IN_FAILED_BLOCK,

	RACE_LOWERED_OPEN,
	RACE_LOWERED_PREPARED,
	RACE_LATE_XID,

	ON_BY_HAND,
	ON_AUTOMATIC,
	OFF_BY_HAND,
	OFF_AUTOMATIC,
	OFF_REFUSED,

	SLOT_ON_PRIMARY,
	SLOT_ON_STANDBY,
	READ_WITH_TEXT,
	READ_WITH_PGOUTPUT,

	CHANGE_INSERT,
	CHANGE_UPDATE,
	CHANGE_DELETE,
	CHANGE_TRUNCATE,
	CHANGE_UNCHANGED_TOAST,

	FAULT_KILL_BACKEND,
	FAULT_KILL_WORKER,
	FAULT_KILL_POSTMASTER,
	FAULT_CANCEL_CALLER,
	FAULT_NO_WORKER,
	FAULT_RESTART_STANDBY,
	FAULT_PROMOTE,
	FAULT_FORCE_OFF, /* last, as only 16 and later have it */

	EVENTS,
	NO_EVENT = EVENTS,
	NO_FAULT = EVENTS
} Event;

#define WORK_KINDS (POOL_IN_FAILED_BLOCK + 1)
#define FIRST_FAULT FAULT_KILL_BACKEND

/*
 * A row carries a bit for the kind of work that wrote it, and for each kind
 * that came earlier in the same history.  That shows which kinds were followed
 * by a write that a slot then had to deliver.
 */
typedef long long Marks;
#define MARK(kind) ((Marks) 1 << (kind))
_Static_assert(WORK_KINDS < 64, "the marks must fit in a bigint");

typedef enum Table
{
	TABLE_PLAIN, /* identified by its primary key */
	TABLE_WHOLE, /* REPLICA IDENTITY FULL */
	TABLE_BRIEF, /* truncated and altered */
	TABLE_SPARE, /* created and dropped within a transaction */
	TABLES
} Table;

typedef struct Row
{
	bool exists;
	int version; /* each UPDATE adds one */
	Marks marks;
	uint64 body_hash;
} Row;

/* The contents of the tables, as a consumer would have them. */
typedef struct Model
{
	Row rows[TABLES][KEYS];
	bool awaits_truncate; /* TABLE_BRIEF is unknown until then */
} Model;

/* How much of a row a change has. */
typedef enum Extent
{
	NO_ROW,
	KEY_ONLY,
	BODY_UNCHANGED, /* all but a TOASTed body */
	WHOLE_ROW
} Extent;

typedef struct Tuple
{
	Extent extent;
	int id;
	Row row;
	bool has_extra; /* the column that is added to a spare table */
} Tuple;

typedef enum Action
{
	ACTION_INSERT,
	ACTION_UPDATE,
	ACTION_DELETE,
	ACTION_TRUNCATE,
	ACTION_NONE, /* nothing that the model needs */
	ACTION_END	 /* the message with END_PREFIX */
} Action;

/* One message of a stream, whichever plugin wrote it. */
typedef struct Change
{
	Action action;
	Table table; /* TABLES if it is none of ours */
	Tuple old;
	Tuple new;
} Change;

typedef struct Plugin
{
	const char *name;
	const char *options; /* of START_REPLICATION */
	Event event;
	Change (*parse)(const char *data, int length);
} Plugin;

typedef struct Slot
{
	const Plugin *plugin;
	Node *node;
	PGconn *conn; /* NULL after slot_hang_up() */
	int walsender;
	char snapshot[64];
	Model model;
} Slot;

/* events.c */
extern const Events toggle_events;
extern void count_decoded(Marks marks);

/* schema.c */
extern const char *const table_names[TABLES];
extern Table table_named(const char *name, size_t length);
extern void create_schema(PGconn *conn);

/* cluster.c */
extern Node *primary;
extern Node *standby;
extern bool standbys_can_decode;
extern void cluster_create(void);
extern void cluster_remove(void);
extern void cluster_fail_over(void);
extern void await_replay(void);
extern void await_feedback(bool has_logical_slot);

/* grammar.c, statement.c and the rest of step.c are in history.h. */

/* step.c */
extern void allow_new_ddl(bool allowed);

/* history.c */
extern void session_connect(Session *session, const char *name);
extern void reconnect_writers(void);
extern bool run_history(Session *session, pg_prng_state *random);
extern void run_last_history(Session *session, pg_prng_state *random);
extern void run_first_write(Session *session, pg_prng_state *random,
							Event kind);

/* pool.c */
extern void pool_reconnect(void);
extern void pool_park(void);
extern void pool_wake(void);

/* level.c */
extern bool level_is_on(const Node *node);
extern bool request_is_stored(const Node *node);
extern void set_automatic(bool automatic);
extern void turn(bool on);
extern void expect_refusal(void);
extern bool waits_for_standbys(void);
extern void await_agreement(const Slot *slot);

/* race.c */
extern void race_reconnect(void);
extern void race_begin_lowered(bool prepare);
extern void race_end_lowered(void);
extern void race_begin_late(void);
extern void race_end_late(void);

/* model.c */
extern uint64 hash_body(const char *text, int length);
extern void model_load(Model *model, PGconn *conn);
extern void model_apply(Model *model, const Change *change);
extern void model_compare(const Model *decoded, const Model *tables);

/* text_format.c */
extern const Plugin text_plugin;

/* pgoutput.c */
extern const Plugin pgoutput_plugin;

/* slot.c */
extern void slot_begin_creation(Slot *slot, Node *node, const Plugin *plugin);
extern void slot_end_creation(Slot *slot);
extern void slot_read_snapshot(Slot *slot);
extern void slot_start_stream(Slot *slot);
extern void slot_mark_end(void);
extern bool slot_read_stream(Slot *slot, bool may_be_invalid);
extern void slot_hang_up(Slot *slot);
extern void slot_drop(Slot *slot);

/* barrier.c */
typedef struct Barrier
{
	PGconn *conn;	 /* holds the lock */
	bool at_request; /* or else at the worker's connection */
} Barrier;

extern Barrier barrier_close(bool changes_request);
extern pid_t barrier_await_worker(const Barrier *barrier);
extern void barrier_open(const Barrier *barrier);

/* fault.c */
extern void inject_fault(Event fault, bool enable, Slot *slot);

/* hogs.c */
extern void occupy_workers(void);
extern void release_workers(void);

/* cycle.c */
extern void run_cycle(long number, Event fault, const Plugin *plugin);

#endif /* CHECKER_H */
