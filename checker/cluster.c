/*-------------------------------------------------------------------------
 *
 * cluster.c
 *	  The throwaway primary and its standby.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

static Node nodes[] = {{.name = "a", .port = 5001, .upstream_port = 5002},
					   {.name = "b", .port = 5002, .upstream_port = 5001}};

Node *primary = &nodes[0];
Node *standby = &nodes[1];
bool standbys_can_decode;

/*
 * max_connections bounds the size of an exported snapshot.  The standby hears
 * of an abort only once the WAL writer has flushed it.
 */
static const char settings[] = "shared_preload_libraries = 'logical_toggle'\n"
							   "wal_level = replica\n"
							   "max_connections = 300\n"
							   "max_prepared_transactions = 10\n"
							   "max_logical_replication_workers = 0\n"
							   "wal_writer_delay = 10ms\n"
							   "autovacuum_naptime = 5s\n"
							   "deadlock_timeout = 100ms\n"
							   "primary_slot_name = 'standby'\n"
							   "hot_standby_feedback = on\n"
							   "wal_receiver_status_interval = 1s\n"
							   "wal_retrieve_retry_interval = 50ms\n"
							   "max_standby_streaming_delay = -1\n";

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
	char *all_settings =
		psprintf("%smax_worker_processes = %d\n", settings, WORKER_SLOTS);

	node_create(primary, all_settings);
	pfree(all_settings);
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

void
cluster_remove(void)
{
	node_stop(primary, SIGINT);
	node_stop(standby, SIGINT);
	node_check_log(primary, NULL);
	node_check_log(standby, NULL);
}
