/*-------------------------------------------------------------------------
 *
 * upgrade.h
 *	  What the parts of logical_toggle_upgrade share.
 *
 * Start reading at steps.c.
 *
 *-------------------------------------------------------------------------
 */
#ifndef UPGRADE_H
#define UPGRADE_H

#include "common/logging.h"
#include "fe_utils/query_utils.h"
#include "fe_utils/string_utils.h"

#include "upgrade/server/fence.h"

#define PROGRAM_NAME "logical_toggle_upgrade"

/* The new cluster's fence file takes this name when its fence is lifted. */
#define RESTORED_FILE PROGRAM_NAME ".restored"

typedef struct Cluster
{
	const char *label;		/* "old" or "new" */
	const char *fence_file; /* its name in the data directory */

	/* As given, by options or the environment */
	char *bindir;
	char *directory; /* of the data, or only of the configuration */
	char *options;	 /* for the server, as text for a shell */
	int port;

	/* As found */
	bool exists;
	char *datadir;
	int major;
	char *last_start; /* postmaster.opts, or NULL */
} Cluster;

typedef enum Command
{
	COMMAND_RUN,
	COMMAND_SAVE,
	COMMAND_RESTORE,
	COMMAND_CANCEL
} Command;

typedef struct Options
{
	Command command;
	const char *username; /* NULL leaves it to libpq */
	char *socketdir;
	bool check;
	PQExpBuffer for_pg_upgrade; /* more arguments, quoted for a shell */
} Options;

typedef struct Slot
{
	char *name;
	char *database;
	char *plugin;
	bool two_phase;
	bool failover;
} Slot;

/* Only the queries in subscriptions.c understand the last two. */
typedef struct Subscription
{
	char *name;
	char *database;
	uint64 origin; /* the ID of its replication origin, or 0 */
	char *position;
	char *tables;
} Subscription;

/* What is carried, and how to recognize the cluster that it belongs in. */
typedef struct Saved
{
	int version; /* of the file that this was read from, or 0 */

	/* The old cluster, when its slots were found drained */
	uint64 system_identifier;
	uint64 next_xid; /* with its epoch */
	uint64 next_oid;
	uint64 end_of_wal;

	char *old_datadir;	 /* as save found it, or NULL */
	char *new_directory; /* as given to save, or NULL */

	Slot *slots;
	int nslots;
	char **requests; /* words that only the library understands */
	int nrequests;
	Subscription *subscriptions;
	int nsubscriptions;

	bool upgraded;		/* has pg_upgrade been seen to have finished? */
	uint64 restored_at; /* the new cluster's end of WAL after restore, or 0 */
	bool shares_files;	/* has the old cluster no files of its own left? */
	bool cancelled;
} Saved;

/* steps.c has the table of what each command does in each of these. */
typedef enum State
{
	STATE_UNSAVED,		 /* no save has finished for these two clusters */
	STATE_SAVED,		 /* pg_upgrade has not changed the new cluster */
	STATE_HALF_UPGRADED, /* it has, but did not finish */
	STATE_UPGRADED,		 /* it has finished */
	STATE_RESTORED,		 /* the new cluster has taken over */
	STATE_ABANDONED,	 /* the new cluster is from an upgrade that is over */
	STATE_REPLACED		 /* another new cluster has taken over from the old */
} State;

#define is_true(result, row, column) (*PQgetvalue(result, row, column) == 't')
#define copy_value(result, row, column)                                       \
	pg_strdup(PQgetvalue(result, row, column))

/* Each file calls only into those that come before it here. */

/* options.c */
extern Options options;
extern Cluster old_cluster;
extern Cluster new_cluster;
extern void parse_command_line(int argc, char **argv);

/* files.c */
extern void use_permissions_of(const Cluster *cluster);
extern bool has_file(const Cluster *cluster, const char *name);
extern bool is_same_file(const Cluster *one, const Cluster *other,
						 const char *name);
extern char *read_file(const Cluster *cluster, const char *name,
					   size_t *length);
extern void write_file(const Cluster *cluster, const char *name,
					   const char *text);
extern void rename_file(const Cluster *cluster, const char *from,
						const char *to);
extern bool remove_file(const Cluster *cluster, const char *name);

/* saved.c */
extern Slot *add_slot(Saved *saved);
extern void add_request(Saved *saved, char *word);
extern Subscription *add_subscription(Saved *saved);
extern void write_saved(const Cluster *cluster, const Saved *saved);
extern Saved *read_saved(const Cluster *cluster, const char *name);
extern Saved *read_saved_of_new(const Cluster *cluster);
extern bool is_same_save(const Saved *a, const Saved *b);

/* lock.c */
extern void lock_upgrade(void);
extern int run_under_lock(const char *command);

/* command.c */
extern PQExpBuffer begin_command(const Cluster *cluster, const char *program);
extern void append_option(PQExpBuffer command, const char *option,
						  const char *value);
extern int run_command(PQExpBuffer command);
extern char *read_command(PQExpBuffer command, const char *prefix);

/* locate.c */
extern void locate_clusters(void);

/* server.c */
extern bool last_start_was_ordinary(const Cluster *cluster);
extern void put_back_last_start(const Cluster *cluster);
extern void forget_last_start(const Cluster *cluster);
extern bool is_running(const Cluster *cluster);
extern void take_over_cluster(Cluster *cluster);
extern void stop_leftover_server(const Cluster *cluster);
extern void require_stopped(const Cluster *cluster);
extern PGconn *start_server(const Cluster *cluster, const char *more);
extern PGconn *connect_to_live_server(const Cluster *cluster);
extern PGconn *connect_beside(PGconn *conn, const char *database);
extern bool abandon_server(void);
extern void stop_server(PGconn *conn);
extern char *query_value(PGconn *conn, const char *query);
extern bool query_is_true(PGconn *conn, const char *query);
extern uint64 query_number(PGconn *conn, const char *query);
extern char *quoted(PGconn *conn, const char *text);

/* state.c */
extern bool old_cluster_is_usable(void);
extern bool old_cluster_was_swapped(void);
extern bool old_cluster_gave_its_files(PGconn *conn);
extern void mark_new_cluster(const Saved *saved);
extern char *find_unfinished_run(void);
extern const char *why_not_upgraded(PGconn *conn, const Saved *saved);
extern State find_state(Saved **result);

/* subscriptions.c */
extern bool read_subscriptions(PGconn *conn, Saved *saved);
extern void restore_subscriptions(PGconn *conn, const Saved *saved);
extern bool subscription_has_moved(PGconn *conn, const Subscription *sub);

/* inspect.c */
extern Saved *inspect_clusters(void);

/* restore.c */
extern void require_no_missed_writes(PGconn *conn, const Saved *saved);
extern void restore_slots(PGconn *conn, const Saved *saved);
extern void restore_requests(PGconn *conn, const Saved *saved);
extern void report_consumers(PGconn *conn, const Saved *saved);

#endif /* UPGRADE_H */
