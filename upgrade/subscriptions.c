/*-------------------------------------------------------------------------
 *
 * subscriptions.c
 *	  Carrying the progress of the old cluster's own subscriptions.
 *
 * Before 17, pg_upgrade makes each subscription anew, with no tables and no
 * position.  Once enabled, that discards every change and confirms it.  So we
 * carry both, as pg_upgrade does from 17 on, where restoring changes nothing.
 *
 * Tables keep their OIDs, and travel as an array of OID:STATE:LSN.
 * Subscriptions do not, and go by their database and name.
 *
 * pg_upgrade also numbers their origins anew.  We put the IDs back, or a
 * consumer that leaves out one origin by its ID would lose another's rows.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "upgrade/upgrade.h"

#define SUBSCRIPTIONS                                                         \
	"pg_subscription s JOIN pg_database d ON d.oid = subdbid "
#define ORIGIN "pg_replication_origin_oid('pg_' || s.oid)"
#define POSITION                                                              \
	"coalesce((SELECT remote_lsn FROM pg_replication_origin_status "          \
	"WHERE external_id = 'pg_' || s.oid), '0/0')"

/* A FROM clause for one subscription, as "s" */
static char *
from_subscription(PGconn *conn, const Subscription *sub)
{
	return psprintf(" FROM " SUBSCRIPTIONS
					"WHERE subname = %s AND datname = %s",
					quoted(conn, sub->name), quoted(conn, sub->database));
}

/*
 * A table that is neither ready nor waiting for its copy to begin has a slot
 * and an origin of its own, whose names hold the subscription's OID.
 */
static bool
read_tables(PGconn *conn, const char *oid, Subscription *sub)
{
	PGresult *syncing = executeQuery(
		conn,
		psprintf("SELECT srrelid::regclass::text FROM pg_subscription_rel "
				 "WHERE srsubid = %s AND srsubstate NOT IN ('i', 'r') "
				 "ORDER BY 1",
				 oid),
		false);
	int count = PQntuples(syncing);

	for (int i = 0; i < count; i++)
		pg_log_error("subscription \"%s\" is still synchronizing table \"%s\"",
					 sub->name, PQgetvalue(syncing, i, 0));
	if (count > 0)
		pg_log_error_hint("Keep it enabled until that has finished.");
	PQclear(syncing);

	sub->tables = query_value(
		conn, psprintf("SELECT ARRAY(SELECT format('%%s:%%s:%%s', srrelid, "
					   "srsubstate, srsublsn) FROM pg_subscription_rel "
					   "WHERE srsubid = %s)",
					   oid));
	return count == 0;
}

/* Returns false if it has reported one that cannot be carried. */
bool
read_subscriptions(PGconn *conn, Saved *saved)
{
	PGresult *result = executeQuery(
		conn,
		"SELECT subname, datname, " POSITION ", s.oid, "
		"datallowconn, " ORIGIN " FROM " SUBSCRIPTIONS "ORDER BY 1, 2",
		false);
	bool ok = true;

	for (int i = 0; i < PQntuples(result); i++)
	{
		Subscription *sub = add_subscription(saved);
		PGconn *database;

		sub->name = copy_value(result, i, 0);
		sub->database = copy_value(result, i, 1);
		sub->position = copy_value(result, i, 2);
		sub->origin = atooid(PQgetvalue(result, i, 5));
		if (!is_true(result, i, 4))
		{
			pg_log_error(
				"subscription \"%s\" is in database \"%s\", which does not allow connections",
				sub->name, sub->database);
			ok = false;
			continue;
		}
		database = connect_beside(conn, sub->database);
		ok &= read_tables(database, PQgetvalue(result, i, 3), sub);
		PQfinish(database);
	}
	PQclear(result);
	return ok;
}

static void
restore_subscription(PGconn *conn, const Subscription *sub)
{
	const char *oid =
		query_value(conn, psprintf("SELECT (SELECT s.oid%s)",
								   from_subscription(conn, sub)));

	if (*oid == '\0')
		pg_fatal("subscription \"%s\" is missing from the new cluster",
				 sub->name);

	pg_log_debug("restoring subscription \"%s\"", sub->name);
	executeCommand(
		conn,
		psprintf(
			"DELETE FROM pg_subscription_rel WHERE srsubid = %s; "
			"INSERT INTO pg_subscription_rel "
			"(srsubid, srrelid, srsubstate, srsublsn) "
			"SELECT %s, f[1]::oid, f[2]::\"char\", nullif(f[3], '')::pg_lsn "
			"FROM unnest(%s::text[]) t, string_to_array(t, ':') f",
			oid, oid, quoted(conn, sub->tables)),
		false);
	if (subscription_has_moved(conn, sub))
		(void) query_value(
			conn, psprintf("SELECT pg_replication_origin_advance('pg_%s', %s)",
						   oid, quoted(conn, sub->position)));
}

/* Core cannot make an origin with a given ID.  This loses the positions. */
static void
restore_origin_ids(PGconn *conn, const Saved *saved)
{
	for (int i = 0; i < saved->nsubscriptions; i++)
	{
		const Subscription *sub = &saved->subscriptions[i];

		PQclear(executeQuery(
			conn,
			psprintf("SELECT pg_replication_origin_drop('pg_' || s.oid)%s "
					 "AND " ORIGIN " <> " UINT64_FORMAT,
					 from_subscription(conn, sub), sub->origin),
			false));
	}
	for (int i = 0; i < saved->nsubscriptions; i++)
	{
		const Subscription *sub = &saved->subscriptions[i];

		if (sub->origin != 0)
			executeCommand(
				conn,
				psprintf("INSERT INTO pg_replication_origin (roident, roname) "
						 "SELECT " UINT64_FORMAT ", 'pg_' || s.oid%s "
						 "AND " ORIGIN " IS NULL",
						 sub->origin, from_subscription(conn, sub)),
				false);
	}
}

/* A save of version 1 has none, and the old cluster may be past asking. */
static void
warn_of_unsaved_subscriptions(PGconn *conn)
{
	PGresult *result = executeQuery(
		conn, "SELECT subname FROM pg_subscription ORDER BY 1", false);

	for (int i = 0; i < PQntuples(result); i++)
		pg_log_warning("the tables of subscription \"%s\" were not saved",
					   PQgetvalue(result, i, 0));
	if (PQntuples(result) > 0)
		pg_log_warning_hint(
			"If the old cluster was on PostgreSQL 15 or 16, such a subscription discards every change. Drop it, and create it again with a new copy.");
	PQclear(result);
}

void
restore_subscriptions(PGconn *conn, const Saved *saved)
{
	if (saved->nsubscriptions == 0 && old_cluster.major < 17)
		warn_of_unsaved_subscriptions(conn);

	restore_origin_ids(conn, saved);
	for (int i = 0; i < saved->nsubscriptions; i++)
	{
		const Subscription *sub = &saved->subscriptions[i];
		PGconn *database = connect_beside(conn, sub->database);

		restore_subscription(database, sub);
		PQfinish(database);
	}
}

/* Is it gone from this cluster, or at another position than was saved? */
bool
subscription_has_moved(PGconn *conn, const Subscription *sub)
{
	return !query_is_true(conn, psprintf("SELECT (SELECT " POSITION " = %s%s)",
										 quoted(conn, sub->position),
										 from_subscription(conn, sub)));
}
