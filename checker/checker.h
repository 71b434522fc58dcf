/*-------------------------------------------------------------------------
 *
 * checker.h
 *	  What the parts of the consistency checker share.
 *
 * The main thread runs cycles (cycle.c; start reading there) and injects
 * faults.  Each writer has a thread of its own.
 *
 *-------------------------------------------------------------------------
 */
#ifndef CHECKER_H
#define CHECKER_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include <libpq-fe.h>

#define lengthof(array) ((int) (sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))
#define NO_RETURN __attribute__((noreturn))

/* Whatever takes longer than this is stuck. */
#define PATIENCE_SECONDS 60

#define WORKER_SLOTS 3
#define WRITERS 3

/* Each writer has a key range.  The next is shared, the last the cycle's. */
#define KEYS_PER_RANGE 24
#define SHARED_KEY (WRITERS * KEYS_PER_RANGE)
#define CYCLE_KEY (SHARED_KEY + KEYS_PER_RANGE)
#define KEYS (CYCLE_KEY + KEYS_PER_RANGE)

/* Everything that a run counts, and has to have done at least once. */
typedef enum Event
{
	WORK_SLOW,
	WORK_SAVEPOINT,
	WORK_PREPARED,
	WORK_COPY,
	WORK_UPSERT,
	WORK_TOAST,
	WORK_DDL,
	WORK_TRUNCATE,
	WORK_PROCEDURE,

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
	NO_FAULT = EVENTS
} Event;

#define WORK_KINDS (WORK_PROCEDURE + 1)
#define FIRST_FAULT FAULT_KILL_BACKEND

typedef struct Random
{
	unsigned short state[3];
} Random;

typedef struct Node
{
	const char *name; /* of its data directory and its log */
	int port;
	pid_t postmaster; /* 0 while it is down */
	PGconn *control;  /* the main thread's session */
} Node;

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
	int work;	 /* the Event that wrote it */
	uint64_t body_hash;
} Row;

/* The contents of the tables, as a consumer would have them. */
typedef struct Model
{
	Row rows[TABLES][KEYS];
	bool awaits_truncate; /* TABLE_BRIEF is unknown until then */
} Model;

typedef struct Slot
{
	Node *node;
	PGconn *conn; /* NULL after slot_hang_up() */
	int walsender;
	char snapshot[64];
	Model model;
} Slot;

/* main.c */
extern Random dice; /* the main thread's */
extern Random random_stream(int number);
extern int random_below(Random *random, int limit);

/* report.c */
extern bool loss_is_expected;
extern void count(Event event);
extern void count_decoded(int work);
extern long counted(Event first, Event last);
extern const char *event_name(Event event);
extern const char *first_gap(bool with_faults);
extern void set_context(const char *format, ...) PRINTF_LIKE(1);
extern void print_summary(void);
extern NO_RETURN void fail(const char *format, ...) PRINTF_LIKE(1);
extern NO_RETURN void fail_with_loss(const char *format, ...) PRINTF_LIKE(1);

/* wait.c */
typedef struct Wait
{
	const char *what;
	double start;
} Wait;

extern double now(void);
extern void nap(int microseconds);
extern Wait wait_for(const char *what);
extern void keep_waiting(const Wait *wait);
extern void await_input(PGconn *conn, const Wait *wait);

/* sql.c */
extern PGconn *try_connect(const Node *node, const char *name);
extern PGconn *connect_to(const Node *node, const char *name);
extern void send_sql(PGconn *conn, const char *format, ...) PRINTF_LIKE(2);
extern bool has_answered(PGconn *conn);
extern PGresult *receive(PGconn *conn, const char *what);
extern PGresult *receive_ok(PGconn *conn, const char *what);
extern bool succeeded(const PGresult *result);
extern bool has_sqlstate(const PGresult *result, const char *prefix);
extern bool lost_connection(const PGresult *result);
extern PGresult *query(PGconn *conn, const char *format, ...) PRINTF_LIKE(2);
extern long sql(PGconn *conn, const char *format, ...) PRINTF_LIKE(2);
extern void await_sql(PGconn *conn, const char *format, ...) PRINTF_LIKE(2);

/* process.c */
extern void stop_on_signals(void);
extern void spawn(pid_t *pid, const char *log, const char *format, ...)
	PRINTF_LIKE(3);
extern bool has_exited(pid_t *pid);
extern void run_tool(const char *format, ...) PRINTF_LIKE(1);
extern void stop_processes(void);

/* cluster.c */
extern char folder[];
extern Node *primary;
extern Node *standby;
extern bool standbys_can_decode;
extern void cluster_create(void);
extern void cluster_remove(void);
extern void cluster_fail_over(void);
extern void node_stop(Node *node, int signal);
extern void node_await(Node *node);
extern void await_replay(void);
extern void await_feedback(bool has_logical_slot);

/* work.c */
extern const char *const table_names[TABLES];
extern void create_schema(PGconn *conn);
extern void allow_new_ddl(bool allowed);
extern PGresult *do_work(PGconn *conn, int writer, Random *random);

/* writers.c */
extern void writers_start(void);
extern void writers_pause(void);
extern void writers_resume(void);
extern void writers_expect_crash(bool expected);
extern void writers_reconnect(void);
extern void writers_await_work(int units);

/* race.c */
extern void race_reconnect(void);
extern void race_begin_lowered(bool prepare);
extern void race_end_lowered(void);
extern void race_begin_late(void);
extern void race_end_late(void);

/* model.c */
extern void model_load(Model *model, PGconn *conn);
extern void model_apply(Model *model, const char *line);
extern void model_compare(const Model *decoded, const Model *tables);

/* slot.c */
extern void slot_begin_creation(Slot *slot, Node *node);
extern void slot_end_creation(Slot *slot);
extern void slot_read_snapshot(Slot *slot);
extern void slot_start_stream(Slot *slot);
extern void slot_mark_end(void);
extern bool slot_read_stream(Slot *slot, bool may_be_invalid);
extern void slot_hang_up(Slot *slot);
extern void slot_drop(Slot *slot);

/* level.c */
extern bool level_is_on(const Node *node);
extern bool request_is_stored(const Node *node);
extern void set_automatic(bool automatic);
extern void turn(bool on);
extern void expect_refusal(void);
extern void await_agreement(const Slot *slot);

/* fault.c */
extern void inject_fault(Event fault, bool enable, Slot *slot);
extern void occupy_workers(void);
extern void release_workers(void);

/* cycle.c */
extern void run_cycle(long number, Event fault);

#endif /* CHECKER_H */
