/*-------------------------------------------------------------------------
 *
 * schema.c
 *	  The tables and routines that the sessions use.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

const char *const table_names[TABLES] = {"plain", "whole", "brief", "spare"};

/* Returns TABLES if no stream should name it.  Spare tables are numbered. */
Table
table_named(const char *name, size_t length)
{
	Table table = 0;

	while (length > 0 && name[length - 1] >= '0' && name[length - 1] <= '9')
		length--;
	while (table < TABLES && (strlen(table_names[table]) != length ||
							  strncmp(table_names[table], name, length) != 0))
		table++;
	return table;
}

/* No change to these is ever decoded, so the model leaves them out. */
static void
create_props(PGconn *conn)
{
	/* Two equal rows make the commit fail. */
	sql(conn,
		"CREATE TABLE doomed (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)");

	/* history.c keeps this one locked, for others to time out on. */
	sql(conn, "CREATE UNLOGGED TABLE barred (n int)");

	/* The option makes this the only table that is scanned in parallel. */
	sql(conn, "CREATE TABLE wide WITH (parallel_workers = 1) AS "
			  "SELECT generate_series(1, 200) AS n; ANALYZE wide");
}

static void
create_routines(PGconn *conn)
{
	/* EXECUTE cannot end a transaction, so those steps are spelled out. */
	sql(conn, "CREATE PROCEDURE take_steps(VARIADIC steps text[]) "
			  "LANGUAGE plpgsql AS $$ DECLARE step text; BEGIN "
			  "FOREACH step IN ARRAY steps LOOP CASE step "
			  "WHEN 'COMMIT' THEN COMMIT; "
			  "WHEN 'ROLLBACK' THEN ROLLBACK; "
			  "WHEN 'COMMIT AND CHAIN' THEN COMMIT AND CHAIN; "
			  "WHEN 'ROLLBACK AND CHAIN' THEN ROLLBACK AND CHAIN; "
			  "ELSE EXECUTE step; END CASE; END LOOP; END $$");
	sql(conn, "CREATE FUNCTION run(step text) RETURNS void "
			  "LANGUAGE plpgsql AS $$ BEGIN EXECUTE step; END $$");
	sql(conn, "CREATE FUNCTION run_and_undo(step text) RETURNS void "
			  "LANGUAGE plpgsql AS $$ BEGIN EXECUTE step; PERFORM 1 / 0; "
			  "EXCEPTION WHEN division_by_zero THEN END $$");
}

void
create_schema(PGconn *conn)
{
	sql(conn, "CREATE EXTENSION logical_toggle");
	for (Table table = 0; table < TABLE_SPARE; table++)
		sql(conn,
			"CREATE TABLE %s (id int PRIMARY KEY, version int, marks bigint, body text);"
			"ALTER TABLE %s ALTER body SET STORAGE EXTERNAL",
			table_names[table], table_names[table]);
	sql(conn, "ALTER TABLE whole REPLICA IDENTITY FULL");
	create_props(conn);
	create_routines(conn);
	sql(conn, "CREATE PUBLICATION everything FOR ALL TABLES");
}
