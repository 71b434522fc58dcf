/*-------------------------------------------------------------------------
 *
 * cluster.c
 *	  The throwaway primary and its standby.
 *
 * Both live in a private folder, which is also the working directory, and
 * listen only on Unix sockets there.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

static Node nodes[] = {{.name = "a", .port = 5001},
					   {.name = "b", .port = 5002}};

char folder[PATH_MAX];
Node *primary = &nodes[0];
Node *standby = &nodes[1];
bool standbys_can_decode;

/*
 * No fault here loses what the kernel has been given, so fsync can be off.
 * max_connections bounds the size of an exported snapshot.  The standby hears
 * of an abort only once the WAL writer has flushed it.
 */
static const char settings[] = "shared_preload_libraries = 'logical_toggle'\n"
							   "wal_level = replica\n"
							   "listen_addresses = ''\n"
							   "fsync = off\n"
							   "full_page_writes = off\n"
							   "shared_buffers = 16MB\n"
							   "max_connections = 300\n"
							   "max_prepared_transactions = 10\n"
							   "max_logical_replication_workers = 0\n"
							   "wal_writer_delay = 10ms\n"
							   "max_wal_size = 32MB\n"
							   "min_wal_size = 8MB\n"
							   "checkpoint_completion_target = 0\n"
							   "checkpoint_warning = 0\n"
							   "log_checkpoints = off\n"
							   "autovacuum_naptime = 5s\n"
							   "deadlock_timeout = 100ms\n"
							   "jit = off\n"
							   "primary_slot_name = 'standby'\n"
							   "hot_standby_feedback = on\n"
							   "wal_receiver_status_interval = 1s\n"
							   "wal_retrieve_retry_interval = 50ms\n"
							   "wal_sender_timeout = 0\n"
							   "max_standby_streaming_delay = -1\n"
							   "log_line_prefix = '%m [%p] %a '\n";

static void
configure(void)
{
	FILE *file = fopen("a/postgresql.conf", "a");

	if (file == NULL)
		fail("could not open postgresql.conf: %s", strerror(errno));
	fprintf(file, "%smax_worker_processes = %d\n", settings, WORKER_SLOTS);
	if (fclose(file) != 0)
		fail("could not write postgresql.conf: %s", strerror(errno));

	/* Older minor releases refuse to start with this set. */
	run_tool(
		"if postgres --describe-config | grep -q ^output_plugin_libraries; then "
		"echo \"output_plugin_libraries = 'logical_toggle, pgoutput'\" >>a/postgresql.conf; fi");
}

/*
 * Start the node unless it is running, and give it a new control session.
 * Starting fails for as long as a killed postmaster has children left.
 */
void
node_await(Node *node)
{
	const Node *other = node == primary ? standby : primary;
	Wait wait = wait_for("a server to accept connections");
	char log[16];

	snprintf(log, sizeof(log), "%s.log", node->name);
	for (;;)
	{
		if (has_exited(&node->postmaster))
			spawn(&node->postmaster, log,
				  "exec postgres -D %s -p %d -k \"$PWD\" "
				  "-c primary_conninfo=\"host='$PWD' port=%d user=checker\"",
				  node->name, node->port, other->port);

		PQfinish(node->control);
		node->control = try_connect(node, "control");
		if (PQstatus(node->control) == CONNECTION_OK)
			return;
		nap(10000);
		keep_waiting(&wait);
	}
}

void
node_stop(Node *node, int signal)
{
	Wait wait = wait_for("a server to stop");

	if (has_exited(&node->postmaster))
		fail("server %s has stopped by itself", node->name);
	kill(node->postmaster, signal);
	while (!has_exited(&node->postmaster))
		keep_waiting(&wait);
}

/* Until the standby has replayed all that has been committed. */
void
await_replay(void)
{
	PGresult *lsn =
		query(primary->control, "SELECT pg_current_wal_flush_lsn()");

	await_sql(standby->control, "SELECT pg_last_wal_replay_lsn() >= '%s'",
			  PQgetvalue(lsn, 0, 0));
	PQclear(lsn);
}

/* Until the primary knows whether the standby has a logical slot. */
void
await_feedback(bool has_logical_slot)
{
	/* A reload makes the standby report at once. */
	kill(standby->postmaster, SIGHUP);
	await_sql(primary->control,
			  "SELECT active AND xmin IS NOT NULL AND catalog_xmin IS %s NULL "
			  "FROM pg_replication_slots WHERE slot_name = 'standby'",
			  has_logical_slot ? "NOT" : "");
}

static void
build_standby(void)
{
	run_tool(
		"rm -rf %s && pg_basebackup -h \"$PWD\" -p %d -U checker -D %s "
		"--checkpoint=fast --no-sync --no-manifest --create-slot --slot=standby "
		"&& touch %s/standby.signal",
		standby->name, primary->port, standby->name, standby->name);
	node_await(standby);

	/* Save the slot's xmin, or a crash would let needed rows be removed. */
	await_feedback(false);
	sql(primary->control, "CHECKPOINT");
}

void
cluster_create(void)
{
	char name[] = "checker.XXXXXX";

	if (mkdtemp(name) == NULL || chdir(name) != 0 ||
		getcwd(folder, sizeof(folder)) == NULL)
		fail("could not create a folder here: %s", strerror(errno));

	/* It would take precedence over the socket. */
	unsetenv("PGHOSTADDR");
	setenv("LC_ALL", "C", true);

	run_tool("initdb -D a -U checker --auth=trust --no-sync --wal-segsize=1");
	configure();
	node_await(primary);
	standbys_can_decode = PQserverVersion(primary->control) >= 160000;
	create_schema(primary->control);
	build_standby();
}

/* Call once the primary has stopped.  It is rebuilt as the standby. */
void
cluster_fail_over(void)
{
	Node *promoted = standby;

	standby = primary;
	primary = promoted;
	sql(primary->control, "SELECT pg_promote(wait => false)");
	await_sql(primary->control, "SELECT NOT pg_is_in_recovery()");
	build_standby();
}

static bool
reports_crash(const char *line)
{
	/*
	 * In PostgreSQL 18, crash recovery under a postmaster that has been a
	 * standby can take itself for consistent from the start, and give up on
	 * the first dropped table.  node_await() then starts a new postmaster.
	 * Were the pages really missing, that one would never come up.
	 */
	if (PQserverVersion(primary->control) >= 180000 &&
		(strstr(line, "WAL contains references to invalid pages") ||
		 (strstr(line, "startup process") && strstr(line, "by signal 6"))))
		return false;

	return strstr(line, "TRAP:") || strstr(line, "PANIC:") ||
		   (strstr(line, "terminated by signal") &&
			!strstr(line, "by signal 9") && !strstr(line, "by signal 3:"));
}

/* A real crash could have hidden behind one that we caused. */
static void
check_log(const char *name)
{
	FILE *log = fopen(name, "r");
	char line[1024];

	if (log == NULL)
		fail("could not open %s: %s", name, strerror(errno));
	while (fgets(line, sizeof(line), log) != NULL)
	{
		if (reports_crash(line))
			fail("%s has: %s", name, line);
	}
	fclose(log);
}

void
cluster_remove(void)
{
	node_stop(primary, SIGINT);
	node_stop(standby, SIGINT);
	check_log("a.log");
	check_log("b.log");
	run_tool("rm -rf \"$PWD\"");
}
