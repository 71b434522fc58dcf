/*-------------------------------------------------------------------------
 *
 * server.c
 *	  Running a cluster's server for our own use.
 *
 * We start a server as pg_upgrade does: in binary-upgrade mode, which the
 * fence lets through, and with only a private socket.  One runs at a time.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "fe_utils/connect_utils.h"

#include "upgrade/upgrade.h"

#define LOG_FILE PROGRAM_NAME ".log"

/* The server keeps its last command line here, each argument in quotes. */
#define OPTIONS_FILE "postmaster.opts"
#define OUR_MARK "cluster_name=" PROGRAM_NAME

static const Cluster *running = NULL;
static char *options_before;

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

static bool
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
	(void) remove_file(cluster, LOG_FILE);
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
server_options(const Cluster *cluster)
{
	PQExpBuffer text = createPQExpBuffer();

	appendPQExpBuffer(text, "%s -b -p %d -c " OUR_MARK, cluster->options,
					  cluster->port);
	append_option(text, "-c", "listen_addresses=");
	append_option(text, "-c", "unix_socket_permissions=0700");
	append_option(text, "-k", psprintf("\"%s\"", options.socketdir));

	/* Under --check there is no fence, and still nothing may change. */
	append_option(text, "-c", "max_slot_wal_keep_size=-1");
	if (cluster->major >= 17)
		append_option(text, "-c", "event_triggers=off");
	else
		append_option(text, "-c", "max_logical_replication_workers=0");
	return text->data;
}

/* Returns a connection to template1. */
PGconn *
start_server(const Cluster *cluster)
{
	PQExpBuffer command = begin_command(cluster, "pg_ctl");

	Assert(running == NULL);

	append_option(command, "start -s -w -D", cluster->directory);
	append_option(command, "-o", server_options(cluster));
	append_option(command, ">", psprintf("%s/%s", cluster->datadir, LOG_FILE));
	appendPQExpBufferStr(command, " 2>&1");

	pg_log_debug("starting the %s server with %s", cluster->label,
				 command->data);
	options_before = read_file(cluster, OPTIONS_FILE, NULL);
	running = cluster;
	if (run_command(command) != 0)
	{
		const char *log = read_file(cluster, LOG_FILE, NULL);

		pg_log_error("could not start the %s server", cluster->label);
		if (log != NULL)
			pg_log_error_detail("Its output was:\n%s", log);
		exit(1);
	}
	return connect_to(cluster, "template1");
}

/*
 * Names are bytes to us, as they are in the shared catalogs, so nothing may
 * convert them.  Nor may a setting of the role or the database, or a
 * synchronous standby that cannot connect, get in the way.
 */
PGconn *
connect_to(const Cluster *cluster, const char *database)
{
	ConnParams params = {
		.dbname = "hostaddr='' client_encoding=SQL_ASCII options='"
				  "-c default_transaction_read_only=off "
				  "-c statement_timeout=0 -c idle_session_timeout=0 "
				  "-c synchronous_commit=local -c role=none'",
		.override_dbname = database,
		.pghost = options.socketdir,
		.pgport = psprintf("%d", cluster->port),
		.pguser = options.username,
		.prompt_password = TRI_NO};

	Assert(running == cluster);

	return connectDatabase(&params, PROGRAM_NAME, false, false, false);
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

		/* After a refusal, "pg_ctl restart" must not repeat our options. */
		if (cluster == &old_cluster && options_before != NULL)
			write_file(cluster, OPTIONS_FILE, options_before);
	}
	(void) remove_file(cluster, LOG_FILE);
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
