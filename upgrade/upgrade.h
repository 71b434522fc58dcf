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
	bool no_sync;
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

/* What is carried, and how to recognize the cluster that it belongs in. */
typedef struct Saved
{
	/* The old cluster, when its slots were found drained */
	uint64 system_identifier;
	uint64 next_xid; /* with its epoch */
	uint64 next_oid;
	uint64 end_of_wal;

	Slot *slots;
	int nslots;
	char **requests; /* words that only the library understands */
	int nrequests;

	bool upgraded; /* has pg_upgrade been seen to have finished? */
} Saved;

#define is_true(result, row, column) (*PQgetvalue(result, row, column) == 't')

/* Each file calls only into those that come before it here. */

/* options.c */
extern Options options;
extern Cluster old_cluster;
extern Cluster new_cluster;
extern void parse_command_line(int argc, char **argv);

/* files.c */
extern bool has_file(const Cluster *cluster, const char *name);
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
extern void write_saved(const Cluster *cluster, const Saved *saved);
extern Saved *read_saved(const Cluster *cluster);

/* lock.c */
extern void lock_upgrade(void);
extern int run_under_lock(const char *command);

/* command.c */
extern PQExpBuffer begin_command(const Cluster *cluster, const char *program);
extern void append_option(PQExpBuffer command, const char *option,
						  const char *value);
extern int run_command(PQExpBuffer command);

/* locate.c */
extern void locate_clusters(void);

/* server.c */
extern bool last_start_was_ordinary(const Cluster *cluster);
extern void stop_leftover_server(const Cluster *cluster);
extern void require_stopped(const Cluster *cluster);
extern PGconn *start_server(const Cluster *cluster);
extern PGconn *connect_to(const Cluster *cluster, const char *database);
extern bool abandon_server(void);
extern void stop_server(PGconn *conn);

/* inspect.c */
extern Saved *inspect_clusters(void);

/* restore.c */
extern const char *why_not_upgraded(PGconn *conn, const Saved *saved);
extern void restore_slots(const Saved *saved);
extern void restore_requests(PGconn *conn, const Saved *saved);

#endif /* UPGRADE_H */
