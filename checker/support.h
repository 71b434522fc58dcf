/*-------------------------------------------------------------------------
 *
 * support.h
 *	  Processes, sessions, waits and verdicts, whatever is being checked.
 *
 * Each file calls only those above it.  The Makefile lists the objects in the
 * same order, and checks it against their symbols.
 *
 *-------------------------------------------------------------------------
 */
#ifndef SUPPORT_H
#define SUPPORT_H

#include "postgres_fe.h"

#include <signal.h>
#include <stdatomic.h>

#include "common/pg_prng.h"
#include "libpq-fe.h"

#define PRINTF_LIKE(n) pg_attribute_printf(n, (n) + 1)

/* PostgreSQL's own macro for this changed its name and its place in 18. */
#define NO_RETURN __attribute__((noreturn))

/* Whatever takes longer than this is stuck. */
#define PATIENCE_SECONDS 60

/* format.c */
extern char *format_va(const char *format, va_list args)
	pg_attribute_printf(1, 0);

/* Formats the calling function's variable arguments into a new string. */
#define FORMAT_ARGUMENTS(text, format)                                        \
	do                                                                        \
	{                                                                         \
		va_list args;                                                         \
		va_start(args, format);                                               \
		(text) = format_va(format, args);                                     \
		va_end(args);                                                         \
	} while (0)

/* random.c */
extern pg_prng_state dice; /* the main thread's */
extern void random_init(int seed);
extern pg_prng_state random_stream(int number);
extern int random_below(pg_prng_state *random, int limit);
extern bool one_in(int n);

/* folder.c */
extern char folder[];
extern void folder_create(void);
extern void folder_remove(void);

/* children.c */
typedef enum ChildKind
{
	CHILD_SERVER,
	CHILD_TOOL
} ChildKind;

extern bool start_child(pid_t *pid, ChildKind kind, const char *log,
						const char *command);
extern bool has_exited(pid_t *pid, int *status);
extern void stop_children(void);

/* verdict.c */
extern bool loss_is_expected;
extern void set_context(const char *format, ...) PRINTF_LIKE(1);
extern NO_RETURN void fail(const char *format, ...) PRINTF_LIKE(1);
extern NO_RETURN void fail_with_alarm(const char *format, ...) PRINTF_LIKE(1);
extern NO_RETURN void fail_with_loss(const char *format, ...) PRINTF_LIKE(1);
extern void fail_on_signals(void);

/* wait.c */
typedef struct Wait
{
	const char *what;
	double start;
} Wait;

extern double now(void);
extern Wait wait_for(const char *what);
extern void keep_waiting(const Wait *wait);
extern void await_input(PGconn *conn, const Wait *wait);

/* sql.c */
typedef struct Node
{
	const char *name; /* of its data directory and its log */
	int port;
	int upstream_port; /* what it follows as a standby, or 0 */
	pid_t postmaster;  /* 0 while it is down */
	PGconn *control;   /* the main thread's session */
	off_t log_checked; /* how much of its log has been read */
} Node;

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

/* node.c */
extern void run_tool(const char *format, ...) PRINTF_LIKE(1);
extern void node_create(Node *node, const char *settings);
extern void node_await(Node *node);
extern void node_stop(Node *node, int signal);
extern bool node_kill_child(Node *node, pid_t pid);
extern void node_check_log(Node *node, void (*check_line)(const char *line));

/* writers.c */
#define WRITERS 3

/* A connection that writes. */
typedef struct Session
{
	PGconn *conn;
	int number;
	atomic_bool may_crash; /* a fault is about to end it, or has */
} Session;

/* A piece of work.  It returns false if the session was lost in a crash. */
typedef bool (*Work)(Session *session, pg_prng_state *random);

extern Session writers[WRITERS];
extern void writers_start(Work work, int max_rest_microseconds);
extern void writers_prod(void);
extern void writers_pause(void);
extern void writers_resume(void);
extern void writers_expect_crash(bool expected);
extern void writers_await_work(int pieces);
extern void writers_commit_prepared(PGconn *conn);

/* tally.c */

/*
 * What a mode counts, and has to have done at least once.  Events are numbered
 * from 0, and "total" stands for no event.
 */
typedef struct Events
{
	const char *const *headings; /* at the first event of each group */
	const char *const *names;
	int total;
	int checked_kinds; /* the first so many must pass count_checked() too */
	int first_fault;   /* faults come last */
} Events;

extern void tally_init(const Events *mode_events);
extern void count(int event);
extern void count_many(int event, long times);
extern void count_checked(int event);
extern void rule_out(int event, const char *why);
extern void rule_out_checks(void);
extern const char *event_name(int event);
extern int fault_kinds(void);
extern long faults_injected(void);
extern const char *first_gap(bool with_faults);
extern void print_summary(void);

#endif /* SUPPORT_H */
