/*-------------------------------------------------------------------------
 *
 * inspect.c
 *	  What the old cluster has to carry, and what stands in the way.
 *
 * Nothing here takes an XID or leaves anything behind.  A problem is reported
 * and the search goes on, so that one attempt shows all there is to mend.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "fe_utils/simple_list.h"

#include "upgrade/upgrade.h"

#define TRIAL_SLOT "'" PROGRAM_NAME "_trial'"

static int problems = 0;

#define report_problem(...)                                                   \
	do                                                                        \
	{                                                                         \
		problems++;                                                           \
		pg_log_error(__VA_ARGS__);                                            \
	} while (0)

static char *
copy_value(const PGresult *result, int row, int column)
{
	return pg_strdup(PQgetvalue(result, row, column));
}

static char *
query_value(PGconn *conn, const char *query)
{
	PGresult *result = executeQuery(conn, query, false);
	char *value = copy_value(result, 0, 0);

	PQclear(result);
	return value;
}

static bool
query_is_true(PGconn *conn, const char *query)
{
	return *query_value(conn, query) == 't';
}

static uint64
query_number(PGconn *conn, const char *query)
{
	return strtou64(query_value(conn, query), NULL, 10);
}

/*
 * The fence is in the library.  It must be the configuration files that load
 * that, since an ordinary start will not have the options that we were given.
 */
static bool
check_library(PGconn *conn, const Cluster *cluster)
{
	if (!query_is_true(conn, "SELECT (SELECT setting ~ '\\mlogical_toggle\\M' "
							 "FROM pg_file_settings "
							 "WHERE lower(name) = 'shared_preload_libraries' "
							 "ORDER BY seqno DESC LIMIT 1)"))
	{
		report_problem("the %s cluster does not preload logical_toggle",
					   cluster->label);
		pg_log_error_detail(
			"Nothing would keep it from being started during the upgrade.");
		pg_log_error_hint(
			"Add logical_toggle to shared_preload_libraries in its configuration file.");
		return false;
	}

	if (!query_is_true(conn, "SELECT current_setting('" REQUESTS_SETTING
							 "', true) IS NOT NULL"))
	{
		report_problem(
			"the %s cluster has not loaded a logical_toggle that supports upgrades",
			cluster->label);
		pg_log_error_hint("Install release 1.1 or later for PostgreSQL %d.",
						  cluster->major);
		return false;
	}
	return true;
}

/* Nothing has taken an XID or an OID since the checkpoint that we began at. */
static void
read_counters(PGconn *conn, Saved *saved)
{
	saved->system_identifier = query_number(
		conn, "SELECT system_identifier FROM pg_control_system()");
	saved->next_xid =
		query_number(conn, "SELECT pg_snapshot_xmax(pg_current_snapshot())");
	saved->next_oid =
		query_number(conn, "SELECT next_oid FROM pg_control_checkpoint()");
	saved->end_of_wal =
		query_number(conn, "SELECT pg_current_wal_lsn() - '0/0'");
}

static void
read_requests(PGconn *conn, Saved *saved)
{
	char *words = query_value(conn, "SHOW " REQUESTS_SETTING);

	for (char *word = strtok(words, ","); word; word = strtok(NULL, ","))
		add_request(saved, word);
}

/*
 * From 17 on pg_upgrade has its own test, which takes any transaction for a
 * change.  It would name the slots only in a file, so we ask it too.
 */
static PGresult *
query_slots(PGconn *conn, bool has_library)
{
	bool core_carries = old_cluster.major >= 17;

	return executeQuery(
		conn,
		psprintf(
			"SELECT slot_name, database, plugin, two_phase, %s, datallowconn, "
			"wal_status = 'lost', %s, "
			"CASE WHEN wal_status <> 'lost' THEN %s END "
			"FROM pg_replication_slots "
			"LEFT JOIN pg_database ON oid = datoid "
			"WHERE slot_type = 'logical' AND NOT temporary ORDER BY 1",
			core_carries ? "failover" : "false",
			has_library ? "slot_name IN (SELECT string_to_table("
						  "current_setting('" DRAINED_SLOTS_SETTING
						  "'), ','))" :
						  "true",
			core_carries ?
				"binary_upgrade_logical_slot_has_caught_up(slot_name)" :
				"true"),
		false);
}

static void
read_slots(PGconn *conn, bool has_library, Saved *saved)
{
	enum
	{
		NAME,
		DATABASE,
		PLUGIN,
		TWO_PHASE,
		FAILOVER,
		ALLOWS_CONNECTIONS,
		INVALIDATED,
		DRAINED,
		DRAINED_FOR_CORE
	};
	PGresult *result = query_slots(conn, has_library);
	int before = problems;

	for (int i = 0; i < PQntuples(result); i++)
	{
		Slot *slot = add_slot(saved);

		slot->name = copy_value(result, i, NAME);
		slot->database = copy_value(result, i, DATABASE);
		slot->plugin = copy_value(result, i, PLUGIN);
		slot->two_phase = is_true(result, i, TWO_PHASE);
		slot->failover = is_true(result, i, FAILOVER);

		if (is_true(result, i, INVALIDATED))
			report_problem("replication slot \"%s\" is invalidated",
						   slot->name);
		else if (!is_true(result, i, DRAINED))
			report_problem("replication slot \"%s\" has changes pending",
						   slot->name);
		else if (!is_true(result, i, DRAINED_FOR_CORE))
			report_problem(
				"replication slot \"%s\" has transactions pending, which pg_upgrade refuses even if they changed no rows",
				slot->name);
		if (!is_true(result, i, ALLOWS_CONNECTIONS))
			report_problem(
				"replication slot \"%s\" is in database \"%s\", which does not allow connections",
				slot->name, slot->database);
	}
	if (problems > before)
		pg_log_error_hint(
			"Start the old cluster, and shut it down while the consumers are connected. Drop any slot that is invalidated or not needed.");
	PQclear(result);
}

/* Reports each name that the query returns as a problem. */
static void
refuse_each(PGconn *conn, const char *query, const char *what,
			const char *hint)
{
	PGresult *result = executeQuery(conn, query, false);

	for (int i = 0; i < PQntuples(result); i++)
		report_problem("%s \"%s\"", what, PQgetvalue(result, i, 0));
	if (PQntuples(result) > 0)
		pg_log_error_hint("%s", hint);
	PQclear(result);
}

static void
inspect_old_cluster(PGconn *conn, Saved *saved)
{
	bool has_library = check_library(conn, &old_cluster);

	read_counters(conn, saved);
	read_slots(conn, has_library, saved);
	if (has_library)
		read_requests(conn, saved);

	/* A two-phase consumer would wait for ever to hear how it ended. */
	refuse_each(
		conn, "SELECT gid FROM pg_prepared_xacts ORDER BY 1",
		"the old cluster has prepared transaction",
		"Commit or roll back each, and let the consumers hear of that.");

	/* Before 17, binary-upgrade mode does not keep apply workers away. */
	if (old_cluster.major < 17)
		refuse_each(
			conn,
			"SELECT subname FROM pg_subscription WHERE subenabled ORDER BY 1",
			"the old cluster has enabled subscription",
			"Disable each with ALTER SUBSCRIPTION, so that it cannot write during the upgrade.");
}

/* Returns whether there is room for a trial. */
static bool
check_room(PGconn *conn, const Saved *saved)
{
	int limit = (int) query_number(conn, "SHOW max_replication_slots");
	int used =
		(int) query_number(conn, "SELECT count(*) FROM pg_replication_slots");
	int needed = used + saved->nslots;
	PQExpBuffer names = createPQExpBuffer();

	for (int i = 0; i < saved->nslots; i++)
		appendPQExpBuffer(names, "%s\"%s\"", i > 0 ? ", " : "",
						  saved->slots[i].name);

	/* From 19 on, the library keeps a slot while there is any request. */
	if (new_cluster.major >= 19 && saved->nrequests > 0)
		needed++;

	if (needed > limit)
	{
		report_problem(
			"max_replication_slots is %d in the new cluster, but must be at least %d",
			limit, needed);
		if (names->len > 0)
			pg_log_error_detail("The slots to be carried are %s.",
								names->data);
	}
	destroyPQExpBuffer(names);
	return used < limit;
}

/* The new cluster's own logical slots would lose their WAL to pg_upgrade. */
static void
check_existing_slots(PGconn *conn, const Saved *saved)
{
	PQExpBuffer query = createPQExpBuffer();

	appendPQExpBufferStr(query,
						 "SELECT slot_name FROM pg_replication_slots "
						 "WHERE slot_type = 'logical' OR slot_name IN (NULL");
	for (int i = 0; i < saved->nslots; i++)
	{
		appendPQExpBufferStr(query, ", ");
		appendStringLiteralConn(query, saved->slots[i].name, conn);
	}
	appendPQExpBufferStr(query, ") ORDER BY 1");
	refuse_each(
		conn, query->data, "the new cluster already has replication slot",
		"If it has been upgraded to before, start it as it is or create it afresh with initdb.");
	destroyPQExpBuffer(query);
}

/*
 * Returns why the server cannot use a plugin, or NULL.  Making a slot is the
 * one test that goes by all that a consumer's connection will:
 * dynamic_library_path, output_plugin_libraries and the plugin's entry point.
 */
static char *
try_plugin(PGconn *conn, const char *plugin)
{
	PGresult *result = PQexecParams(
		conn,
		"SELECT pg_drop_replication_slot(slot_name) "
		"FROM pg_create_logical_replication_slot(" TRIAL_SLOT ", $1, true)",
		1, NULL, &plugin, NULL, NULL, 0);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	char *reason = NULL;

	if (PQresultStatus(result) != PGRES_TUPLES_OK)
		reason = pg_strdup(message ? message : PQerrorMessage(conn));
	PQclear(result);
	return reason;
}

static void
check_plugins(PGconn *conn, const Saved *saved)
{
	SimpleStringList usable = {0};

	for (int i = 0; i < saved->nslots; i++)
	{
		const Slot *slot = &saved->slots[i];
		const char *reason;

		if (simple_string_list_member(&usable, slot->plugin))
			continue;

		reason = try_plugin(conn, slot->plugin);
		if (reason == NULL)
			simple_string_list_append(&usable, slot->plugin);
		else
			report_problem(
				"replication slot \"%s\" needs output plugin \"%s\", which the new cluster cannot load: %s",
				slot->name, slot->plugin, reason);
	}
}

static void
inspect_new_cluster(PGconn *conn, const Saved *saved)
{
	bool can_decode = check_library(conn, &new_cluster);

	if (saved->nslots == 0 && saved->nrequests == 0)
		return;

	if (strcmp(query_value(conn, "SHOW wal_level"), "minimal") == 0)
	{
		report_problem(
			"wal_level is \"minimal\" in the new cluster, but must be \"replica\" or \"logical\"");
		can_decode = false;
	}
	check_existing_slots(conn, saved);
	if (check_room(conn, saved) && can_decode)
		check_plugins(conn, saved);
}

/* Starts and stops each server.  Returns NULL if it has reported a problem. */
Saved *
inspect_clusters(void)
{
	Saved *saved = pg_malloc0(sizeof(Saved));
	PGconn *conn;

	conn = start_server(&old_cluster);
	inspect_old_cluster(conn, saved);
	stop_server(conn);

	conn = start_server(&new_cluster);
	inspect_new_cluster(conn, saved);
	stop_server(conn);

	return problems == 0 ? saved : NULL;
}
