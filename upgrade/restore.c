/*-------------------------------------------------------------------------
 *
 * restore.c
 *	  Making the slots and requests in the new cluster.
 *
 * All of it can be done again, so an interrupted attempt needs no undoing.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "upgrade/upgrade.h"

/*
 * Is this the cluster that was saved, with pg_upgrade done?  Returns NULL if
 * so, and otherwise a sentence.  Whoever ran pg_upgrade, it left three marks:
 *
 * - It froze template0 at the old cluster's next XID.  If that is the saved
 *   one, no transaction came between our check and its copy.
 * - It set the next OID to the old cluster's, and only once the last file was
 *   in place.  Our own work moves that, so the caller must record our answer.
 * - It began the WAL past the old cluster's.  A subscriber asks to resume at
 *   its old position, and would skip any change that lay before that.
 */
const char *
why_not_upgraded(PGconn *conn, const Saved *saved)
{
	PGresult *result = executeQuery(
		conn,
		psprintf("SELECT datfrozenxid = '%u', next_oid = '%u', "
				 "pg_current_wal_lsn() - '0/0' > " UINT64_FORMAT " "
				 "FROM pg_database, pg_control_checkpoint() "
				 "WHERE datname = 'template0'",
				 (uint32) saved->next_xid, (Oid) saved->next_oid,
				 saved->end_of_wal),
		false);
	const char *reason = NULL;

	if (PQntuples(result) != 1 || !is_true(result, 0, 0))
		reason =
			"Either pg_upgrade has not run, or the old cluster was written to after the save.";
	else if (!is_true(result, 0, 1))
		reason = "pg_upgrade has not finished.";
	else if (!is_true(result, 0, 2))
		reason =
			"Its WAL position is not past the old cluster's, so consumers would skip changes.";
	PQclear(result);
	return reason;
}

static void
append_literal(PQExpBuffer query, const char *before, const char *value,
			   PGconn *conn)
{
	appendPQExpBufferStr(query, before);
	appendStringLiteralConn(query, value, conn);
}

static const char *
sql_boolean(bool value)
{
	return value ? "true" : "false";
}

/* pg_upgrade makes the slots from 17 on, and an earlier attempt may have. */
static bool
has_arrived(PGconn *conn, const Slot *slot)
{
	PQExpBuffer query = createPQExpBuffer();
	PGresult *result;
	bool found;

	append_literal(query, "SELECT plugin = ", slot->plugin, conn);
	appendPQExpBuffer(query,
					  " AND database = current_database()"
					  " AND wal_status <> 'lost' AND two_phase = %s",
					  sql_boolean(slot->two_phase));
	if (new_cluster.major >= 17)
		appendPQExpBuffer(query, " AND failover = %s",
						  sql_boolean(slot->failover));
	append_literal(query,
				   " FROM pg_replication_slots WHERE slot_name = ", slot->name,
				   conn);

	result = executeQuery(conn, query->data, false);
	found = PQntuples(result) > 0;
	if (found && !is_true(result, 0, 0))
		pg_fatal(
			"replication slot \"%s\" exists in the new cluster, but is not as it was saved",
			slot->name);
	PQclear(result);
	destroyPQExpBuffer(query);
	return found;
}

static void
create_slot(PGconn *conn, const Slot *slot)
{
	PQExpBuffer query = createPQExpBuffer();

	append_literal(query, "SELECT pg_create_logical_replication_slot(",
				   slot->name, conn);
	append_literal(query, ", ", slot->plugin, conn);
	appendPQExpBuffer(query, ", twophase => %s%s)",
					  sql_boolean(slot->two_phase),
					  slot->failover ? ", failover => true" : "");

	pg_log_debug("creating replication slot \"%s\"", slot->name);
	PQclear(executeQuery(conn, query->data, false));
	destroyPQExpBuffer(query);
}

void
restore_slots(const Saved *saved)
{
	PGconn *conn = NULL;

	for (int i = 0; i < saved->nslots; i++)
	{
		const Slot *slot = &saved->slots[i];

		if (conn == NULL || strcmp(PQdb(conn), slot->database) != 0)
		{
			PQfinish(conn);
			conn = connect_to(&new_cluster, slot->database);
		}
		if (!has_arrived(conn, slot))
			create_slot(conn, slot);
	}
	PQfinish(conn);
}

/*
 * Call after restore_slots(), since an event trigger may write when we create
 * our function.  That is temporary, and needs no extension in the database.
 */
void
restore_requests(PGconn *conn, const Saved *saved)
{
	PQExpBuffer query;

	if (saved->nrequests == 0)
		return;

	query = createPQExpBuffer();
	appendPQExpBufferStr(
		query,
		"CREATE FUNCTION pg_temp.restore_request(text) RETURNS void STRICT "
		"LANGUAGE C AS '$libdir/logical_toggle', '" RESTORE_REQUEST_SYMBOL
		"'");
	executeCommand(conn, query->data, false);

	pg_log_debug("storing the requests");
	for (int i = 0; i < saved->nrequests; i++)
	{
		resetPQExpBuffer(query);
		append_literal(query, "SELECT pg_temp.restore_request(",
					   saved->requests[i], conn);
		appendPQExpBufferChar(query, ')');
		PQclear(executeQuery(conn, query->data, false));
	}
	destroyPQExpBuffer(query);
}
