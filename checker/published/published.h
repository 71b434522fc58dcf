/*-------------------------------------------------------------------------
 *
 * published.h
 *	  What the parts of the mode for logical_toggle.published_only share.
 *
 * The main thread runs cycles (cycle.c; start reading there) that publish a
 * table under load, and check it on a real subscriber.
 *
 * A change is "owed" to the subscriber if its statement was sent after the
 * table's publication had committed.  Each row counts the owed changes that
 * were made to it, so the subscriber can tell from the next change that it
 * gets whether it has missed one.  Earlier changes may arrive or not.
 *
 * Each file calls only those above it here, and those of support.h.
 *
 *-------------------------------------------------------------------------
 */
#ifndef PUBLISHED_H
#define PUBLISHED_H

#include "../support.h"

/* Each writer has a range of keys, and the straddler has the next. */
#define KEYS_PER_RANGE 4
#define STRADDLER_KEY (WRITERS * KEYS_PER_RANGE)
#define KEYS (STRADDLER_KEY + KEYS_PER_RANGE)

/* Everything that a run counts, and has to have done at least once. */
typedef enum Event
{
	BY_NAME,
	BY_NAME_OF_ROOT,
	BY_SCHEMA,
	BY_SCHEMA_OF_ROOT,
	FOR_ALL_TABLES,
	BY_ATTACHING,
	BY_MOVING,
	BY_MOVING_ROOT,
	BY_MOVING_EXTENSION,

	STRADDLED_BY_TRANSACTION,
	STRADDLED_BY_STATEMENT,

	SYNCED_BY_REFRESH,
	SYNCED_BY_CREATION,
	STILL_SUBSCRIBED,
	OUTSIDER_CHECKED,

	WORK_SHORT,
	WORK_LONG,
	WORK_SAVEPOINT,
	WORK_ROLLBACK,
	WORK_PREPARED,

	ROWS_OWED,
	ROWS_SPARED,
	SETTING_FLIPPED,

	FAULT_KILL_BACKEND,
	FAULT_KILL_WALSENDER,
	FAULT_KILL_POSTMASTER,
	FAULT_CANCEL_DDL,
	FAULT_RESTART_SUBSCRIBER,

	EVENTS,
	NO_FAULT = EVENTS
} Event;

#define ROUTES (BY_MOVING_EXTENSION + 1)

/* The publisher's tables, which are also the numbers of their first copies. */
typedef enum Table
{
	PLAIN,
	LEAF, /* the only partition of "root" */
	TABLES
} Table;

/*
 * The subscriber has a copy of a table for each name that the table can be
 * published under.
 */
typedef enum Copy
{
	PLAIN_COPY = PLAIN,
	LEAF_COPY = LEAF,
	MOVED_COPY, /* of PLAIN */
	COPIES
} Copy;

#define TABLE_OF(copy) ((copy) == LEAF_COPY ? LEAF : PLAIN)

/* A set of copies, with a bit for each. */
typedef int Copies;
#define ONLY(copy) (1 << (copy))

/* A way to publish tables, and the way back. */
typedef struct Route
{
	const char *publish;
	const char *unpublish;
	Copies copies;
	bool misses_leaves; /* core does not tell pgoutput; see routes.c */
} Route;

/* events.c */
extern const Events published_events;

/* servers.c */
extern Node publisher;
extern Node subscriber;
extern bool publisher_is_stock;
extern bool setting_is_on;
extern void servers_create(bool stock);
extern void flip_setting(void);
extern void count_spared_rows(void);
extern void check_logs(void);
extern void servers_remove(void);

/* routes.c */
extern const Route routes[ROUTES];
extern const char *const wake_pgoutput;

/* tables.c */
extern const char *const original_names[TABLES];
extern const char *const copy_names[COPIES];
extern bool has_full_identity[TABLES];
extern void create_tables(void);
extern void flip_identity(Table table);
extern bool is_spared(Table table);

/* load.c */
extern atomic_bool is_owed[TABLES];
extern atomic_long deadlocks;
extern void load_reconnect(void);
extern void send_update(PGconn *conn, Table table, int key, const char *owed);
extern bool run_transaction(Session *session, pg_prng_state *random);

/* straddler.c */
extern void straddler_reconnect(void);
extern void straddler_begin(Table table, bool with_xid);
extern bool straddler_blocks(const PGconn *other);
extern void straddler_end(void);

/* subscription.c */
extern void subscription_drop(void);
extern Copies subscription_follow(Copies copies);
extern Copies await_subscriber(void);

/* compare.c */
extern void compare_copies(Copies copies, Copies synced);

/* outsider.c */
extern void outsider_create(void);
extern void outsider_check_and_drop(void);

/* fault.c */
extern PGconn *ddl_session;
extern void reconnect_all(void);
extern void inject_fault_at_ddl(Event fault, const char *ddl, Table table);
extern void inject_fault_at_sync(Event fault);

/* cycle.c */
extern void run_published_cycle(long number, int fault);

#endif /* PUBLISHED_H */
