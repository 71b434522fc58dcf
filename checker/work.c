/*-------------------------------------------------------------------------
 *
 * work.c
 *	  The tables, and what the writers do to them.
 *
 * Every UPDATE adds one to a row's version, so that a later change cannot
 * cover up a lost one.  No statement may fail: a transaction keeps to one
 * table and to its writer's keys, or to one shared row, and so cannot
 * deadlock.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

#include <pthread.h>

#define ROWS_PER_STATEMENT 4
#define MAX_DELAY_MICROSECONDS 6000

const char *const table_names[TABLES] = {"plain", "whole", "brief", "spare"};

/* The choices for one unit of work; expand() puts them into its steps. */
typedef struct Unit
{
	Event kind;
	int writer;
	Table table;
	int key;
	int shared_key;
	int delay;
	int body;
} Unit;

#define RANGE "id BETWEEN @k AND @l"
#define NEW_ROWS "SELECT i, 0, @w, '@b' FROM generate_series(@k, @l) i"
#define INSERT "INSERT INTO @t " NEW_ROWS " WHERE i NOT IN (SELECT id FROM @t)"
#define BUMP "SET version = t.version + 1, work = @w"
#define UPDATE "UPDATE @t t " BUMP ", body = '@b' WHERE " RANGE
#define DELETE "DELETE FROM @t WHERE id = @k"
#define SLOWLY " AND (SELECT true FROM pg_sleep(@d))"
#define SLEEP "SELECT pg_sleep(@d)"

/* Each step is sent on its own.  Those outside BEGIN commit one by one. */
typedef struct Script
{
	Event kind;
	const char *steps[12];
} Script;

/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
static const Script scripts[] = {
	{WORK_SLOW, {INSERT SLOWLY}},
	{WORK_SLOW, {UPDATE SLOWLY}},
	{WORK_SLOW, {"BEGIN", DELETE SLOWLY, INSERT, "COMMIT"}},
	{WORK_SLOW,
	 {"UPDATE @t t " BUMP ", id = @l WHERE id = @k "
	  "AND @l NOT IN (SELECT id FROM @t)" SLOWLY}},
	{WORK_SAVEPOINT,
	 {"BEGIN; SAVEPOINT a", INSERT, "SAVEPOINT b", DELETE, SLEEP,
	  "ROLLBACK TO b", UPDATE, "RELEASE a; COMMIT"}},
	{WORK_SAVEPOINT,
	 {"BEGIN; SAVEPOINT a", UPDATE, "ROLLBACK TO a", DELETE SLOWLY, INSERT,
	  "COMMIT"}},
	{WORK_PREPARED,
	 {"BEGIN", INSERT, UPDATE, "PREPARE TRANSACTION 'writer@n'", SLEEP,
	  "COMMIT PREPARED 'writer@n'"}},
	{WORK_PREPARED,
	 {"BEGIN", UPDATE, DELETE, "PREPARE TRANSACTION 'writer@n'", SLEEP,
	  "ROLLBACK PREPARED 'writer@n'"}},
	{WORK_COPY, {"DELETE FROM @t WHERE " RANGE, "COPY @t FROM STDIN"}},
	{WORK_UPSERT,
	 {"INSERT INTO @t AS t VALUES (@s, 0, @w, '@b') "
	  "ON CONFLICT (id) DO UPDATE " BUMP,
	  "DELETE FROM @t WHERE id = @s AND version > 1"}},
	{WORK_UPSERT, {"INSERT INTO @t " NEW_ROWS " ON CONFLICT DO NOTHING"}},
	{WORK_UPSERT,
	 {"MERGE INTO @t t USING generate_series(@k, @l) i ON id = i "
	  "WHEN MATCHED AND version > 3 THEN DELETE "
	  "WHEN MATCHED THEN UPDATE " BUMP " "
	  "WHEN NOT MATCHED THEN INSERT VALUES (i, 0, @w, '@b')"}},
	{WORK_TOAST,
	 {"INSERT INTO @t AS t VALUES (@k, 0, @w, repeat('@b', 500)) "
	  "ON CONFLICT (id) DO UPDATE " BUMP ", body = excluded.body",
	  "UPDATE @t t " BUMP " WHERE id = @k"}},
	{WORK_DDL,
	 {"BEGIN; CREATE TABLE spare@n (LIKE plain)",
	  "ALTER TABLE spare@n REPLICA IDENTITY FULL, ADD extra int",
	  "INSERT INTO spare@n " NEW_ROWS, "ALTER TABLE spare@n DROP extra",
	  "DELETE FROM spare@n", "DROP TABLE spare@n", "COMMIT"}},
	{WORK_DDL,
	 {"BEGIN; ALTER TABLE @t REPLICA IDENTITY FULL", UPDATE,
	  "ALTER TABLE @t REPLICA IDENTITY DEFAULT", DELETE, "COMMIT"}},
	{WORK_TRUNCATE, {"BEGIN; TRUNCATE @t", INSERT, "COMMIT"}},
	{WORK_PROCEDURE,
	 {"CALL commit_each($$" INSERT "$$, $$" UPDATE SLOWLY "$$, $$" DELETE
	  "$$)"}}};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

/* Shared for the first step of DDL, which gets the XID. */
static pthread_rwlock_t ddl_gate = PTHREAD_RWLOCK_INITIALIZER;

void
create_schema(PGconn *conn)
{
	sql(conn, "CREATE EXTENSION logical_toggle");
	for (Table table = 0; table < TABLE_SPARE; table++)
		sql(conn,
			"CREATE TABLE %s (id int PRIMARY KEY, version int, work int, body text);"
			"ALTER TABLE %s ALTER body SET STORAGE EXTERNAL",
			table_names[table], table_names[table]);
	sql(conn, "ALTER TABLE whole REPLICA IDENTITY FULL");
	sql(conn,
		"CREATE PROCEDURE commit_each(VARIADIC steps text[]) "
		"LANGUAGE plpgsql AS $$ DECLARE step text; BEGIN "
		"FOREACH step IN ARRAY steps LOOP EXECUTE step; COMMIT; END LOOP; "
		"END $$");
}

static void
put_choice(FILE *out, char letter, const Unit *unit)
{
	switch (letter)
	{
		case 'b':
			fprintf(out, "%06x", (unsigned) unit->body);
			break;
		case 'd':
			fprintf(out, "%f", unit->delay / 1e6);
			break;
		case 'k':
			fprintf(out, "%d", unit->key);
			break;
		case 'l':
			fprintf(out, "%d", unit->key + ROWS_PER_STATEMENT - 1);
			break;
		case 'n':
			fprintf(out, "%d", unit->writer);
			break;
		case 's':
			fprintf(out, "%d", unit->shared_key);
			break;
		case 't':
			fputs(table_names[unit->table], out);
			break;
		case 'w':
			fprintf(out, "%d", (int) unit->kind);
			break;
	}
}

/* The caller frees the result. */
static char *
expand(const char *step, const Unit *unit)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (out == NULL)
		fail("out of memory");
	for (const char *at = step; *at != '\0'; at++)
	{
		if (*at == '@')
			put_choice(out, *++at, unit);
		else
			fputc(*at, out);
	}
	fclose(out);
	return text;
}

static void
send_rows(PGconn *conn, const Unit *unit)
{
	nap(unit->delay);
	for (int i = 0; i < ROWS_PER_STATEMENT; i++)
	{
		char row[64];
		int length = snprintf(row, sizeof(row), "%d\t0\t%d\t%d\n",
							  unit->key + i, (int) unit->kind, unit->body);

		(void) PQputCopyData(conn, row, length);
	}
	(void) PQputCopyEnd(conn, NULL);
}

static PGresult *
run_step(PGconn *conn, const char *step, const Unit *unit)
{
	char *text = expand(step, unit);
	PGresult *result;

	send_sql(conn, "%s", text);
	result = receive(conn, text);
	if (PQresultStatus(result) == PGRES_COPY_IN)
	{
		PQclear(result);
		send_rows(conn, unit);
		result = receive(conn, text);
	}
	free(text);
	return result;
}

/*
 * While it is not allowed, DDL that has its XID goes on, and other DDL waits.
 *
 * PostgreSQL itself overlooks a catalog change made between the first two
 * running-transactions records of a new slot, whatever the wal_level, and may
 * then fail with "could not map filenumber".
 */
void
allow_new_ddl(bool allowed)
{
	if (allowed)
		pthread_rwlock_unlock(&ddl_gate);
	else
		pthread_rwlock_wrlock(&ddl_gate);
}

/* Run one script.  Returns the error that stopped it, or NULL. */
PGresult *
do_work(PGconn *conn, int writer, Random *random)
{
	const Script *script = &scripts[random_below(random, lengthof(scripts))];
	Unit unit = {.kind = script->kind, .writer = writer};
	bool is_ddl = unit.kind == WORK_DDL || unit.kind == WORK_TRUNCATE;

	unit.key = writer * KEYS_PER_RANGE +
			   random_below(random, KEYS_PER_RANGE - ROWS_PER_STATEMENT + 1);
	unit.shared_key = SHARED_KEY + random_below(random, 2);
	unit.delay = random_below(random, MAX_DELAY_MICROSECONDS);
	unit.body = random_below(random, 1 << 24);

	/* An exclusive lock on the others would wait for race.c, and it for us. */
	unit.table = is_ddl ? TABLE_BRIEF : random_below(random, TABLE_SPARE);

	for (const char *const *step = script->steps; *step != NULL; step++)
	{
		bool gated = is_ddl && step == script->steps;
		PGresult *result;

		if (gated)
			pthread_rwlock_rdlock(&ddl_gate);
		result = run_step(conn, *step, &unit);
		if (gated)
			pthread_rwlock_unlock(&ddl_gate);

		if (!succeeded(result))
			return result;
		PQclear(result);
	}
	count(unit.kind);
	return NULL;
}
