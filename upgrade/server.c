/*-------------------------------------------------------------------------
 *
 * server.c
 *	  Running a cluster's server for our own use, and querying it.
 *
 * We start a server as pg_upgrade does: in binary-upgrade mode, which the
 * fence lets through, and with only a private socket.  One runs at a time.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "fe_utils/connect_utils.h"
#include "utils/pidfile.h"

#include "upgrade/upgrade.h"

/* The server keeps its last command line here, each argument in quotes. */
#define OPTIONS_FILE "postmaster.opts"
#define OUR_MARK "cluster_name=" PROGRAM_NAME

static const Cluster *running = NULL;

static bool
last_start_had(const Cluster *cluster, const char *argument)
{
	const char *line = read_file(cluster, OPTIONS_FILE, NULL);

	return line != NULL && strstr(line, psprintf(" \"%s\"", argument)) != NULL;
}

/* A start that the fence refused leaves no trace here. */
bool
last_start_was_ordinary(const Cluster *cluster)
{
	return !last_start_had(cluster, "-b");
}

/*
 * "pg_ctl restart" repeats the last command line, and should not repeat ours
 * or pg_upgrade's.  This puts back the one that we found.
 */
void
put_back_last_start(const Cluster *cluster)
{
	const char *line = read_file(cluster, OPTIONS_FILE, NULL);

	if (cluster->last_start == NULL)
		(void) remove_file(cluster, OPTIONS_FILE);
	else if (line == NULL || strcmp(line, cluster->last_start) != 0)
		write_file(cluster, OPTIONS_FILE, cluster->last_start);
}

/* And this leaves a plain one in place of one in binary-upgrade mode. */
void
forget_last_start(const Cluster *cluster)
{
	if (!last_start_was_ordinary(cluster))
		write_file(cluster, OPTIONS_FILE,
				   psprintf("%s/postgres \"-D\" \"%s\"\n", cluster->bindir,
							cluster->directory));
}

bool
is_running(const Cluster *cluster)
{
	PQExpBuffer command;

	if (!has_file(cluster, "postmaster.pid"))
		return false;

	command = begin_command(cluster, "pg_ctl");
	append_option(command, "status -D", cluster->datadir);
	append_option(command, ">", DEVNULL);
	return run_command(command) == 0;
}

static bool
shut_down(const Cluster *cluster)
{
	PQExpBuffer command = begin_command(cluster, "pg_ctl");

	pg_log_debug("stopping the %s server", cluster->label);
	append_option(command, "stop -s -w -m fast -D", cluster->datadir);
	if (run_command(command) == 0)
		return true;

	pg_log_error("could not stop the %s server", cluster->label);
	return false;
}

/*
 * Stop a server that we or pg_upgrade left running when killed.  The caller
 * holds the lock, which shows that neither is alive.
 */
void
stop_leftover_server(const Cluster *cluster)
{
	if (!last_start_was_ordinary(cluster) &&
		(has_file(cluster, cluster->fence_file) ||
		 last_start_had(cluster, OUR_MARK)) &&
		is_running(cluster) && !shut_down(cluster))
		exit(1);
	(void) remove_file(cluster, SERVER_LOG_FILE);
}

/* Call once, with the lock held. */
void
take_over_cluster(Cluster *cluster)
{
	if (!cluster->exists)
		return;
	stop_leftover_server(cluster);
	cluster->last_start = read_file(cluster, OPTIONS_FILE, NULL);
}

void
require_stopped(const Cluster *cluster)
{
	if (!is_running(cluster))
		return;

	pg_log_error("the %s cluster's server is running", cluster->label);
	pg_log_error_hint("Shut it down, and try again.");
	exit(1);
}

/* Ours come last, so that they prevail. */
static char *
server_options(const Cluster *cluster, const char *more)
{
	PQExpBuffer text = createPQExpBuffer();

	appendPQExpBuffer(text, "%s %s -b -p %d -c " OUR_MARK, cluster->options,
					  more, cluster->port);
	append_option(text, "-c", "listen_addresses=");
	append_option(text, "-c", "unix_socket_permissions=0700");
	append_option(text, "-k", psprintf("\"%s\"", options.socketdir));

	/* Under --check there is no fence, and still nothing may change. */
	append_option(text, "-c", "max_slot_wal_keep_size=-1");
	if (cluster->major >= 17)
		append_option(text, "-c", "event_triggers=off");
	else
		append_option(text, "-c", "max_logical_replication_workers=0");

	/* Advancing a failover slot would wait for standbys that cannot connect.
	 */
	if (cluster->major >= 17)
		append_option(text, "-c", "synchronized_standby_slots=");
	return text->data;
}

/*
 * Names are bytes to us, as they are in the shared catalogs, so nothing may
 * convert them.  Nor may a setting of the role or the database, or a
 * synchronous standby that cannot connect, get in the way.
 */
static PGconn *
connect_at(const char *host, const char *port, const char *database)
{
	ConnParams params = {
		.dbname = "hostaddr='' client_encoding=SQL_ASCII options='"
				  "-c default_transaction_read_only=off "
				  "-c statement_timeout=0 -c idle_session_timeout=0 "
				  "-c synchronous_commit=local -c role=none'",
		.override_dbname = database,
		.pghost = host,
		.pgport = port,
		.pguser = options.username,
		.prompt_password = TRI_NO};

	return connectDatabase(&params, PROGRAM_NAME, false, false, false);
}

/* Another connection to the same server */
PGconn *
connect_beside(PGconn *conn, const char *database)
{
	return connect_at(PQhost(conn), PQport(conn), database);
}

/* Connects to template1 of a server that someone else has started. */
PGconn *
connect_to_live_server(const Cluster *cluster)
{
	char *rest = read_file(cluster, "postmaster.pid", NULL);
	const char *lines[LOCK_FILE_LINE_SOCKET_DIR + 1];

	for (int i = 1; i <= LOCK_FILE_LINE_SOCKET_DIR; i++)
	{
		lines[i] = rest;
		if (rest == NULL || (rest = strchr(rest, '\n')) == NULL)
			pg_fatal("the %s cluster's server is starting or stopping",
					 cluster->label);
		*rest++ = '\0';
	}
	if (*lines[LOCK_FILE_LINE_SOCKET_DIR] == '\0')
		lines[LOCK_FILE_LINE_SOCKET_DIR] = "localhost";
	return connect_at(lines[LOCK_FILE_LINE_SOCKET_DIR],
					  lines[LOCK_FILE_LINE_PORT], "template1");
}

/* Takes more options for the server.  Returns a connection to template1. */
PGconn *
start_server(const Cluster *cluster, const char *more)
{
	PQExpBuffer command = begin_command(cluster, "pg_ctl");

	Assert(running == NULL);

	append_option(command, "start -s -w -D", cluster->directory);
	append_option(command, "-o", server_options(cluster, more));
	append_option(command, ">",
				  psprintf("%s/%s", cluster->datadir, SERVER_LOG_FILE));
	appendPQExpBufferStr(command, " 2>&1");

	pg_log_debug("starting the %s server with %s", cluster->label,
				 command->data);
	use_permissions_of(cluster);
	running = cluster;
	if (run_command(command) != 0)
	{
		const char *log = read_file(cluster, SERVER_LOG_FILE, NULL);

		pg_log_error("could not start the %s server", cluster->label);
		if (log != NULL)
			pg_log_error_detail("Its output was:\n%s", log);
		exit(1);
	}
	return connect_at(options.socketdir, psprintf("%d", cluster->port),
					  "template1");
}

/* Stop the server that we started, if any.  Returns false on failure. */
bool
abandon_server(void)
{
	const Cluster *cluster = running;

	if (cluster == NULL)
		return true;
	running = NULL;

	/* If the start failed, it may be that someone else's came first. */
	if (last_start_had(cluster, OUR_MARK))
	{
		if (is_running(cluster) && !shut_down(cluster))
			return false;

		/* While the new cluster is fenced, ours shows that the fence held. */
		if (!has_file(cluster, NEW_FENCE_FILE))
			put_back_last_start(cluster);
	}
	(void) remove_file(cluster, SERVER_LOG_FILE);
	return true;
}

/* Takes the connection that start_server() returned. */
void
stop_server(PGconn *conn)
{
	PQfinish(conn);
	if (!abandon_server())
		exit(1);
}

/* The first value of a query, which is empty if it is null */
char *
query_value(PGconn *conn, const char *query)
{
	PGresult *result = executeQuery(conn, query, false);
	char *value = copy_value(result, 0, 0);

	PQclear(result);
	return value;
}

bool
query_is_true(PGconn *conn, const char *query)
{
	return *query_value(conn, query) == 't';
}

uint64
query_number(PGconn *conn, const char *query)
{
	return strtou64(query_value(conn, query), NULL, 10);
}

/* Text as an SQL literal */
char *
quoted(PGconn *conn, const char *text)
{
	char *literal = PQescapeLiteral(conn, text, strlen(text));

	if (literal == NULL)
		pg_fatal("could not quote \"%s\": %s", text, PQerrorMessage(conn));
	return literal;
}
