/*-------------------------------------------------------------------------
 *
 * load.c
 *	  The writers' transactions.
 *
 * A writer keeps to its own keys, so it waits for nothing but DDL.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

#define MAX_STATEMENTS 6
#define MAX_PAUSE_MICROSECONDS 2000

/*
 * The arguments of these are the table, the key, whether the change is owed
 * (as 0 or 1), and the body.
 */
#define BUMP                                                                  \
	"SET version = t.version + 1, owed = t.owed + %3$s, is_owed = %3$s, body = %4$s"
#define UPDATE "UPDATE %1$s t " BUMP " WHERE id = %2$d"

/* A cached plan runs without the parser, which takes in invalidations. */
#define EXECUTE "EXECUTE bump_%1$s(%2$d, %3$s, %4$s)"
#define PREPARE                                                               \
	"PREPARE bump_%1$s(int, int, text) AS UPDATE %1$s "                       \
	"SET version = version + 1, owed = owed + $2, is_owed = $2, body = $3 WHERE id = $1"

/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
static const char *const writes[] = {
	UPDATE,
	EXECUTE,
	EXECUTE,
	"UPDATE %1$s t " BUMP " WHERE id / " CppAsString2(
		KEYS_PER_RANGE) " = %2$d / " CppAsString2(KEYS_PER_RANGE),
	"INSERT INTO %1$s AS t VALUES (%2$d) ON CONFLICT (id) DO UPDATE " BUMP,
	"MERGE INTO %1$s t USING (SELECT) s ON id = %2$d WHEN MATCHED THEN UPDATE " BUMP,
	"WITH gone AS (DELETE FROM %1$s WHERE id = %2$d RETURNING *) "
	"INSERT INTO %1$s SELECT id, version + 1, owed + %3$s, %3$s, %4$s FROM gone"};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

/* The main thread sets these after a commit, and clears them in a pause. */
atomic_bool is_owed[TABLES];

atomic_long deadlocks;

/* Call before the writers start, or while they are paused. */
void
load_reconnect(void)
{
	for (int i = 0; i < WRITERS; i++)
	{
		PQfinish(writers[i].conn);
		writers[i].conn = connect_to(&publisher, "writer");
		sql(writers[i].conn, "SET plan_cache_mode = force_generic_plan");
		sql(writers[i].conn, PREPARE, "root");
		for (Table table = 0; table < TABLES; table++)
			sql(writers[i].conn, PREPARE, original_names[table]);
	}
	writers_commit_prepared(publisher.control);
}

/* Send an UPDATE that can be spared.  "owed" is an SQL expression. */
void
send_update(PGconn *conn, Table table, int key, const char *owed)
{
	send_sql(conn, UPDATE, original_names[table], key, owed,
			 "md5(version::text) || repeat('x', 300)");
}

/*
 * Most rows are worth sparing, as they are wide and end as they did before.
 * The others are narrow, or TOASTed.
 */
static void
send_write(Session *session, pg_prng_state *random)
{
	static const int widths[] = {0,	  300, 300, 300, 300,
								 300, 300, 300, 300, 3000};
	Table table = random_below(random, TABLES);
	bool by_root = table == LEAF && random_below(random, 3) == 0;
	int key = session->number * KEYS_PER_RANGE +
			  random_below(random, KEYS_PER_RANGE);
	const char *write = writes[random_below(random, lengthof(writes))];
	char *body = psprintf("md5(random()::text) || repeat('x', %d)",
						  widths[random_below(random, lengthof(widths))]);

	send_sql(session->conn, write, by_root ? "root" : original_names[table],
			 key, is_owed[table] ? "1" : "0", body);
	pfree(body);
}

/*
 * Await the statement that was sent, and return whether it succeeded.  The
 * search for a table's name can miss it as it moves between two schemas.
 */
static bool
await_outcome(Session *session)
{
	PGresult *result = receive(session->conn, "a writer's statement");
	bool ok = succeeded(result);

	if (has_sqlstate(result, "40P01"))
		deadlocks++;
	else if (!ok && !has_sqlstate(result, "42P01") &&
			 !(session->may_crash && lost_connection(result)))
		fail("process %d got an error that nothing explains: %s",
			 PQbackendPID(session->conn), PQresultErrorMessage(result));
	PQclear(result);
	return ok;
}

static bool
command(Session *session, const char *text)
{
	send_sql(session->conn, "%s", text);
	return await_outcome(session);
}

/* Some writes have a savepoint, which is kept, released or undone. */
static bool
write_in_block(Session *session, pg_prng_state *random)
{
	bool saves = random_below(random, 3) == 0;

	if (saves && !command(session, "SAVEPOINT s"))
		return false;
	send_write(session, random);
	if (!await_outcome(session))
		return false;
	if (!saves)
		return true;

	count(WORK_SAVEPOINT);
	switch (random_below(random, 3))
	{
		case 0:
			return command(session, "RELEASE s");
		case 1:
			count(WORK_ROLLBACK);
			return command(session, "ROLLBACK TO s");
		default:
			return true;
	}
}

static bool
end_block(Session *session, pg_prng_state *random)
{
	switch (random_below(random, 8))
	{
		case 0:
			count(WORK_ROLLBACK);
			return command(session, "ROLLBACK");
		case 1:
			send_sql(session->conn, "PREPARE TRANSACTION 'session%d'",
					 session->number);
			if (!await_outcome(session))
				return false;
			pg_usleep(random_below(random, MAX_PAUSE_MICROSECONDS));
			count(WORK_PREPARED);
			send_sql(session->conn, "COMMIT PREPARED 'session%d'",
					 session->number);
			return await_outcome(session);
		default:
			return command(session, "COMMIT");
	}
}

static bool
run_block(Session *session, pg_prng_state *random)
{
	if (!command(session, "BEGIN"))
		return false;
	for (int left = 1 + random_below(random, MAX_STATEMENTS); left > 0; left--)
	{
		if (!write_in_block(session, random))
			return false;
		pg_usleep(random_below(random, MAX_PAUSE_MICROSECONDS));
	}
	count(WORK_LONG);
	return end_block(session, random);
}

/* From idle to idle.  Returns false if the session was lost in a crash. */
bool
run_transaction(Session *session, pg_prng_state *random)
{
	bool ok;

	if (random_below(random, 3) == 0)
		ok = run_block(session, random);
	else
	{
		send_write(session, random);
		ok = await_outcome(session);
		count(WORK_SHORT);
	}
	return ok || command(session, "ROLLBACK");
}
