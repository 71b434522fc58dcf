/*-------------------------------------------------------------------------
 *
 * inspect.c
 *	  What the old cluster has to carry, and what stands in the way.
 *
 * Nothing here takes an XID, and under --check nothing is left behind.  A
 * problem is reported and the search goes on, so that one attempt shows all
 * there is to mend.
 *
 * Under --check the old cluster may be in use.  Its slots are then expected to
 * be behind, and the settings in fence.h do not exist.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "access/transam.h"
#include "fe_utils/simple_list.h"

#include "upgrade/upgrade.h"

#define TRIAL_SLOT "'" PROGRAM_NAME "_trial'"

static int problems = 0;
static bool old_is_live;

#define report_problem(...)                                                   \
	do                                                                        \
	{                                                                         \
		problems++;                                                           \
		pg_log_error(__VA_ARGS__);                                            \
	} while (0)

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

	if (!query_is_true(conn,
					   cluster == &old_cluster && old_is_live ?
						   "SELECT count(*) > 0 FROM pg_settings "
						   "WHERE name = 'logical_toggle.published_only'" :
						   "SELECT current_setting('" REQUESTS_SETTING
						   "', true) IS NOT NULL"))
	{
		report_problem(
			"the %s cluster has not loaded a logical_toggle that supports upgrades",
			cluster->label);
		pg_log_error_hint(
			"Install this release for PostgreSQL %d, and restart the server if it is running.",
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
	/* The checks need to know only whether there are any. */
	char *words = query_value(
		conn,
		old_is_live ?
			"SELECT max('some') FROM pg_shseclabel WHERE provider ~ '^logical_toggle(:|$)'" :
			"SHOW " REQUESTS_SETTING);

	for (char *word = strtok(words, ","); word; word = strtok(NULL, ","))
		add_request(saved, word);
}

static PGresult *
query_slots(PGconn *conn, bool can_see_pending)
{
	return executeQuery(
		conn,
		psprintf(
			"SELECT slot_name, database, plugin, two_phase, %s, datallowconn, "
			"wal_status = 'lost', %s, active, pg_size_pretty(nullif(greatest("
			"pg_current_wal_flush_lsn() - confirmed_flush_lsn, 0), 0)) "
			"FROM pg_replication_slots "
			"LEFT JOIN pg_database ON oid = datoid "
			"WHERE slot_type = 'logical' AND NOT temporary ORDER BY 1",
			old_cluster.major >= 17 ? "failover" : "false",
			can_see_pending ? "slot_name IN (SELECT string_to_table("
							  "current_setting('" DRAINED_SLOTS_SETTING
							  "'), ','))" :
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
		ACTIVE,
		UNCONFIRMED
	};
	PGresult *result = query_slots(conn, has_library && !old_is_live);
	bool any_pending = false;

	for (int i = 0; i < PQntuples(result); i++)
	{
		Slot *slot = add_slot(saved);

		slot->name = copy_value(result, i, NAME);
		slot->database = copy_value(result, i, DATABASE);
		slot->plugin = copy_value(result, i, PLUGIN);
		slot->two_phase = is_true(result, i, TWO_PHASE);
		slot->failover = is_true(result, i, FAILOVER);

		if (is_true(result, i, INVALIDATED))
		{
			report_problem("replication slot \"%s\" is invalidated",
						   slot->name);
			pg_log_error_hint("Drop it.");
		}
		else if (!is_true(result, i, DRAINED))
		{
			report_problem("replication slot \"%s\" has changes pending",
						   slot->name);
			any_pending = true;
		}
		else if (old_is_live && !PQgetisnull(result, i, UNCONFIRMED))
			pg_log_info(
				"note: replication slot \"%s\" has %s of WAL pending%s",
				slot->name, PQgetvalue(result, i, UNCONFIRMED),
				is_true(result, i, ACTIVE) ? "" :
											 ", and no consumer is connected");
		if (!is_true(result, i, ALLOWS_CONNECTIONS))
			report_problem(
				"replication slot \"%s\" is in database \"%s\", which does not allow connections",
				slot->name, slot->database);
	}
	if (any_pending)
		pg_log_error_hint(
			"Start the old cluster with the writers kept away. Let each consumer catch up, stop it, and only then stop the server. If a slot stays pending although its consumer has stored the last change that was written, it is safe to move it to pg_current_wal_lsn() with pg_replication_slot_advance().");
	PQclear(result);
}

/*
 * From 17 on pg_upgrade has its own test of a slot, which takes any
 * transaction for a change, even an ANALYZE.  A consumer may never confirm
 * those.  We have seen that no change is pending and the fence admits none, so
 * moving the slot past them loses nothing.
 */
static void
skip_empty_transactions(PGconn *conn, const Slot *slot)
{
	const char *name = quoted(conn, slot->name);
	PGconn *database;

	if (query_is_true(
			conn,
			psprintf("SELECT binary_upgrade_logical_slot_has_caught_up(%s)",
					 name)))
		return;

	if (options.check)
	{
		pg_log_info(
			"note: replication slot \"%s\" has only empty transactions pending; \"pg_upgrade --check\" refuses that, but \"run\" and \"save\" skip them",
			slot->name);
		return;
	}
	database = connect_beside(conn, slot->database);
	(void) query_value(
		database,
		psprintf(
			"SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())",
			name));
	PQfinish(database);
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
note_slots_on_standbys(PGconn *conn)
{
	const char *names = query_value(
		conn, "SELECT string_agg(slot_name, '\", \"' ORDER BY slot_name) "
			  "FROM pg_replication_slots "
			  "WHERE slot_type = 'physical' AND catalog_xmin IS NOT NULL");

	if (*names != '\0')
		pg_log_info(
			"note: the standbys that use \"%s\" have logical slots; any that were created there are not carried",
			names);
}

static void
inspect_old_cluster(PGconn *conn, Saved *saved)
{
	bool has_library = check_library(conn, &old_cluster);

	read_counters(conn, saved);
	read_slots(conn, has_library, saved);
	note_slots_on_standbys(conn);
	if (has_library)
		read_requests(conn, saved);
	if (!read_subscriptions(conn, saved))
		problems++;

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
			"Disable each with ALTER SUBSCRIPTION, and enable it in the new cluster. It goes on from where it was.");

	if (old_cluster.major >= 17 && !old_is_live && problems == 0)
	{
		for (int i = 0; i < saved->nslots; i++)
			skip_empty_transactions(conn, &saved->slots[i]);
	}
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
		appendPQExpBuffer(query, ", %s", quoted(conn, saved->slots[i].name));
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

/* Each subscription has a replication origin. */
static void
check_origins(PGconn *conn, const Saved *saved)
{
	const char *name = new_cluster.major >= 18 ?
						   "max_active_replication_origins" :
						   "max_replication_slots";
	int limit = (int) query_number(conn, psprintf("SHOW %s", name));

	if (saved->nsubscriptions > limit)
		report_problem(
			"%s is %d in the new cluster, but must be at least %d for the subscriptions",
			name, limit, saved->nsubscriptions);
}

/* pg_upgrade refuses this too, but mark_new_cluster() comes before it. */
static void
check_empty(PGconn *conn)
{
	PGresult *result = executeQuery(
		conn, "SELECT datname FROM pg_database WHERE datallowconn ORDER BY 1",
		false);
	int before = problems;

	for (int i = 0; i < PQntuples(result); i++)
	{
		PGconn *database = connect_beside(conn, PQgetvalue(result, i, 0));

		if (query_is_true(database,
						  psprintf("SELECT count(*) > 0 FROM pg_class "
								   "WHERE oid >= %u AND relkind IN ('r', 'm') "
								   "AND relpersistence <> 't'",
								   FirstNormalObjectId)))
			report_problem("database \"%s\" of the new cluster is not empty",
						   PQdb(database));
		PQfinish(database);
	}
	if (problems > before)
		pg_log_error_hint("Create the new cluster afresh with initdb.");
	PQclear(result);
}

/* Returns whether it could try the plugins. */
static bool
inspect_new_cluster(PGconn *conn, const Saved *saved)
{
	bool can_decode = check_library(conn, &new_cluster);

	check_empty(conn);
	check_origins(conn, saved);
	if (saved->nslots == 0 && saved->nrequests == 0)
		return true;

	if (strcmp(query_value(conn, "SHOW wal_level"), "minimal") == 0)
	{
		report_problem(
			"wal_level is \"minimal\" in the new cluster, but must be \"replica\" or \"logical\"");
		can_decode = false;
	}
	check_existing_slots(conn, saved);
	if (!check_room(conn, saved) || !can_decode)
		return false;
	check_plugins(conn, saved);
	return true;
}

/* Starts and stops each server.  Returns NULL if it has reported a problem. */
Saved *
inspect_clusters(void)
{
	Saved *saved = pg_malloc0(sizeof(Saved));
	PGconn *conn;

	old_is_live = options.check && is_running(&old_cluster);
	conn = old_is_live ? connect_to_live_server(&old_cluster) :
						 start_server(&old_cluster, "");
	inspect_old_cluster(conn, saved);
	stop_server(conn);

	conn = start_server(&new_cluster, "");
	if (!inspect_new_cluster(conn, saved))
	{
		/* The settings are at fault, and must not hide a plugin that is. */
		uint64 used =
			query_number(conn, "SELECT count(*) FROM pg_replication_slots");

		stop_server(conn);
		conn = start_server(
			&new_cluster,
			psprintf("--wal_level=logical --max_replication_slots=%d",
					 (int) used + 1));
		check_plugins(conn, saved);
	}
	stop_server(conn);

	return problems == 0 ? saved : NULL;
}
