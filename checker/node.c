/*-------------------------------------------------------------------------
 *
 * node.c
 *	  One throwaway server: making, starting and stopping it, and its log.
 *
 *-------------------------------------------------------------------------
 */
#include "support.h"

#include "common/string.h"
#include "lib/stringinfo.h"

/* No fault loses what the kernel has been given, so fsync can be off. */
static const char common_settings[] = "listen_addresses = ''\n"
									  "fsync = off\n"
									  "full_page_writes = off\n"
									  "shared_buffers = 16MB\n"
									  "max_wal_size = 32MB\n"
									  "min_wal_size = 8MB\n"
									  "checkpoint_completion_target = 0\n"
									  "checkpoint_warning = 0\n"
									  "log_checkpoints = off\n"
									  "jit = off\n"
									  "wal_sender_timeout = 0\n"
									  "log_line_prefix = '%m [%p] %a %e '\n";

/* Run a shell command, which must succeed. */
void
run_tool(const char *format, ...)
{
	char *command;
	pid_t pid;
	int status;
	Wait wait;

	FORMAT_ARGUMENTS(command, format);
	if (!start_child(&pid, CHILD_TOOL, "tools.log", command))
		fail("could not run \"%s\": %m", command);

	wait = wait_for(command);
	while (!has_exited(&pid, &status))
		keep_waiting(&wait);
	if (status != 0)
		fail("%s, see tools.log: %s", wait_result_to_str(status), command);
	pfree(command);
}

static void
start_postmaster(Node *node)
{
	char *log = psprintf("%s.log", node->name);
	StringInfoData command;

	initStringInfo(&command);
	appendStringInfo(&command, "exec postgres -D %s -p %d -k \"$PWD\"",
					 node->name, node->port);
	if (node->upstream_port != 0)
		appendStringInfo(
			&command,
			" -c primary_conninfo=\"host='$PWD' port=%d user=checker\"",
			node->upstream_port);
	if (!start_child(&node->postmaster, CHILD_SERVER, log, command.data))
		fail("could not start server %s: %m", node->name);
	pfree(command.data);
	pfree(log);
}

/*
 * Start the node unless it is running, and give it a new control session.
 * Starting fails for as long as a killed postmaster has children left.
 */
void
node_await(Node *node)
{
	Wait wait = wait_for("a server to accept connections");

	for (;;)
	{
		if (has_exited(&node->postmaster, NULL))
			start_postmaster(node);

		PQfinish(node->control);
		node->control = try_connect(node, "control");
		if (PQstatus(node->control) == CONNECTION_OK)
			return;
		pg_usleep(10000);
		keep_waiting(&wait);
	}
}

/* Make a data directory with these lines of configuration, and start it. */
void
node_create(Node *node, const char *settings)
{
	char *path = psprintf("%s/postgresql.conf", node->name);
	FILE *file;

	run_tool("initdb -D %s -U checker --auth=trust --no-sync --wal-segsize=1",
			 node->name);
	if ((file = fopen(path, "a")) == NULL)
		fail("could not open file \"%s\": %m", path);
	fprintf(file, "%s%s", common_settings, settings);
	if (fclose(file) != 0)
		fail("could not write file \"%s\": %m", path);

	/* Older minor releases refuse to start with this set. */
	run_tool(
		"if postgres --describe-config | grep -q ^output_plugin_libraries; then "
		"echo \"output_plugin_libraries = 'logical_toggle, pgoutput'\" >>%s; fi",
		path);
	pfree(path);
	node_await(node);
}

void
node_stop(Node *node, int signal)
{
	Wait wait = wait_for("a server to stop");

	if (has_exited(&node->postmaster, NULL))
		fail("server %s has stopped by itself", node->name);
	kill(node->postmaster, signal);
	while (!has_exited(&node->postmaster, NULL))
		keep_waiting(&wait);
}

/* Returns whether the server crashed, which it does unless pid had exited. */
bool
node_kill_child(Node *node, pid_t pid)
{
	Wait wait = wait_for("a killed process to be reaped");
	PGresult *result;
	bool crashed;

	kill(pid, SIGKILL);
	while (kill(pid, 0) == 0)
		keep_waiting(&wait);

	/* Once the postmaster answers again, it has told every backend to quit. */
	PQfinish(try_connect(node, "probe"));
	send_sql(node->control, "SELECT");
	result = receive(node->control, "an answer or a crash");
	crashed = !succeeded(result);
	PQclear(result);
	return crashed;
}

/*
 * In PostgreSQL 18, crash recovery under a postmaster that has been a standby
 * can take itself for consistent from the start, and give up on the first
 * dropped table.  node_await() then starts a new postmaster.  Were the pages
 * really missing, that one would never come up.
 */
static bool
is_known_panic(const Node *node, const char *line)
{
	return PG_VERSION_NUM >= 180000 && node->upstream_port != 0 &&
		   (strstr(line, "WAL contains references to invalid pages") ||
			(strstr(line, "startup process") && strstr(line, "by signal 6")));
}

static bool
reports_crash(const char *line)
{
	return strstr(line, "TRAP:") || strstr(line, "PANIC:") ||
		   (strstr(line, "terminated by signal") &&
			!strstr(line, "by signal 9") && !strstr(line, "by signal 3:"));
}

/*
 * Read what the log has gained since the last call, since a real crash could
 * have hidden behind one that we caused.  check_line may be NULL.
 */
void
node_check_log(Node *node, void (*check_line)(const char *line))
{
	char *path = psprintf("%s.log", node->name);
	FILE *log = fopen(path, "r");
	StringInfoData line;

	if (log == NULL || fseeko(log, node->log_checked, SEEK_SET) != 0)
		fail("could not read file \"%s\": %m", path);
	initStringInfo(&line);

	/* A line that is still being written is left for the next call. */
	while (pg_get_line_buf(log, &line) && pg_str_endswith(line.data, "\n"))
	{
		node->log_checked = ftello(log);
		if (reports_crash(line.data) && !is_known_panic(node, line.data))
			fail("%s has: %s", path, line.data);
		if (check_line != NULL)
			check_line(line.data);
	}
	fclose(log);
	pfree(line.data);
	pfree(path);
}
