/*-------------------------------------------------------------------------
 *
 * restore.c
 *	  Making the slots and requests in the new cluster, and going back on that.
 *
 * All of it can be done again, so an interrupted attempt needs no undoing.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "upgrade/upgrade.h"

static const char *
sql_boolean(bool value)
{
	return value ? "true" : "false";
}

/* pg_upgrade makes the slots from 17 on, and an earlier attempt may have. */
static bool
has_arrived(PGconn *conn, const Slot *slot)
{
	const char *matches = query_value(
		conn,
		psprintf("SELECT (SELECT plugin IS NOT DISTINCT FROM %s "
				 "AND database = current_database() AND wal_status <> 'lost' "
				 "AND two_phase = %s AND %s = %s "
				 "FROM pg_replication_slots WHERE slot_name = %s)",
				 quoted(conn, slot->plugin), sql_boolean(slot->two_phase),
				 new_cluster.major >= 17 ? "failover" : "false",
				 sql_boolean(slot->failover), quoted(conn, slot->name)));

	if (*matches == 'f')
		pg_fatal(
			"replication slot \"%s\" exists in the new cluster, but is not as it was saved",
			slot->name);
	return *matches == 't';
}

/*
 * Without the library, or with that of release 1.1, a superuser can write
 * after "pg_ctl restart".  That shows in the statistics, since pg_upgrade
 * neither carries them nor writes a row of a user's table.  A refused write
 * does not add to this counter.
 */
void
require_no_missed_writes(PGconn *conn, const Saved *saved)
{
	for (int i = 0; i < saved->nslots; i++)
	{
		const Slot *slot = &saved->slots[i];
		PGconn *database = connect_beside(conn, slot->database);

		if (!has_arrived(database, slot) &&
			query_is_true(database,
						  "SELECT count(*) > 0 FROM pg_stat_user_tables "
						  "WHERE n_mod_since_analyze > 0"))
			pg_fatal(
				"replication slot \"%s\" would miss rows that were written to the new cluster in spite of the fence",
				slot->name);
		PQfinish(database);
	}
}

static void
create_slot(PGconn *conn, const Slot *slot)
{
	pg_log_debug("creating replication slot \"%s\"", slot->name);
	(void) query_value(
		conn,
		psprintf(
			"SELECT pg_create_logical_replication_slot(%s, %s, twophase => %s%s)",
			quoted(conn, slot->name), quoted(conn, slot->plugin),
			sql_boolean(slot->two_phase),
			slot->failover ? ", failover => true" : ""));
}

void
restore_slots(PGconn *conn, const Saved *saved)
{
	PGconn *database = NULL;

	for (int i = 0; i < saved->nslots; i++)
	{
		const Slot *slot = &saved->slots[i];

		if (database == NULL || strcmp(PQdb(database), slot->database) != 0)
		{
			PQfinish(database);
			database = connect_beside(conn, slot->database);
		}
		if (!has_arrived(database, slot))
			create_slot(database, slot);
	}
	PQfinish(database);
}

/*
 * Call after restore_slots(), since an event trigger may write when we create
 * our function.  That is temporary, and needs no extension in the database.
 */
void
restore_requests(PGconn *conn, const Saved *saved)
{
	if (saved->nrequests == 0)
		return;

	executeCommand(
		conn,
		"CREATE FUNCTION pg_temp.restore_request(text) RETURNS void STRICT "
		"LANGUAGE C AS '$libdir/logical_toggle', '" RESTORE_REQUEST_SYMBOL "'",
		false);

	pg_log_debug("storing the requests");
	for (int i = 0; i < saved->nrequests; i++)
		(void) query_value(conn, psprintf("SELECT pg_temp.restore_request(%s)",
										  quoted(conn, saved->requests[i])));
}

static bool
slot_has_moved(PGconn *conn, const Slot *slot, uint64 restored_at)
{
	return !query_is_true(
		conn,
		psprintf("SELECT (SELECT confirmed_flush_lsn - '0/0' <= " UINT64_FORMAT
				 " FROM pg_replication_slots WHERE slot_name = %s)",
				 restored_at, quoted(conn, slot->name)));
}

/*
 * Say who cannot go back to the old cluster.  A consumer that has read from
 * the new one is at a later LSN, and would skip all that the old one writes up
 * to there.  A subscription's publisher does not send twice what the new one
 * has confirmed.  Without a connection to the new cluster, we name them all.
 */
void
report_consumers(PGconn *conn, const Saved *saved)
{
	const char *why =
		conn != NULL ? "since it has read from" : "if it has read from";

	for (int i = 0; i < saved->nslots; i++)
	{
		const Slot *slot = &saved->slots[i];

		if (conn == NULL || slot_has_moved(conn, slot, saved->restored_at))
			pg_log_warning(
				"the consumer of replication slot \"%s\" needs a new copy, %s the new cluster",
				slot->name, why);
	}
	for (int i = 0; i < saved->nsubscriptions; i++)
	{
		const Subscription *sub = &saved->subscriptions[i];

		if (conn == NULL || subscription_has_moved(conn, sub))
			pg_log_warning(
				"subscription \"%s\" needs a new copy, %s it has received changes in the new cluster",
				sub->name, conn != NULL ? "since" : "if");
	}
	pg_log_warning(
		"the old cluster lacks whatever was written to the new one");
	if (conn != NULL && saved->nslots > 0)
		pg_log_warning_hint(
			"A consumer that read from the new cluster but confirmed nothing needs a new copy too.");
}
