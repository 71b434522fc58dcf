/*-------------------------------------------------------------------------
 *
 * outsider.c
 *	  A slot of another plugin than pgoutput.
 *
 * It knows nothing of publications, so it is owed every change to every table
 * from its start.  The versions in its stream must lead one by one from its
 * snapshot to the tables.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

typedef struct Versions
{
	int of[TABLES][KEYS];
	bool is_gone[TABLES][KEYS];
} Versions;

static Versions decoded;

static Versions
read_versions(void)
{
	Versions versions = {0};

	for (Table table = 0; table < TABLES; table++)
	{
		PGresult *rows =
			query(publisher.control, "SELECT version FROM %s ORDER BY id",
				  original_names[table]);

		if (PQntuples(rows) != KEYS)
			fail_with_loss("a snapshot has %d rows of table %s",
						   PQntuples(rows), original_names[table]);
		for (int id = 0; id < KEYS; id++)
			versions.of[table][id] = atoi(PQgetvalue(rows, id, 0));
		PQclear(rows);
	}
	return versions;
}

/* Call while the straddler has no XID, which the slot would wait for. */
void
outsider_create(void)
{
	PGconn *conn = connect_to(&publisher, "slot");
	PGresult *slot;

	writers_prod();
	slot = query(
		conn,
		"CREATE_REPLICATION_SLOT outsider LOGICAL logical_toggle (SNAPSHOT 'export')");

	/* The snapshot sees a commit a moment before its backend has done so. */
	writers_pause();
	sql(publisher.control,
		"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '%s'",
		PQgetvalue(slot, 0, PQfnumber(slot, "snapshot_name")));
	decoded = read_versions();
	sql(publisher.control, "COMMIT");
	writers_resume();

	PQclear(slot);
	PQfinish(conn);
}

/* Returns -1 if the text has no such column. */
static int
number_after(const char *text, const char *label)
{
	const char *found = strstr(text, label);

	return found != NULL ? atoi(found + strlen(label)) : -1;
}

/* Returns what is wrong with this line of the text format, or NULL. */
static const char *
apply_line(const char *line)
{
	Table table = strstr(line, ".leaf: ") ? LEAF : PLAIN;
	bool is_insert = strstr(line, ": INSERT: ") != NULL;
	bool is_delete = strstr(line, ": DELETE: ") != NULL;
	const char *new_row = strstr(line, " new-tuple:");
	int id = number_after(line, " id[integer]:");
	int version = number_after(line, " version[integer]:");

	if (id < 0 || id >= KEYS)
		return "a change has no key";
	if (decoded.is_gone[table][id] != is_insert)
		return "an INSERT or a DELETE was lost";
	if (has_full_identity[table] && !is_insert &&
		version != decoded.of[table][id])
		return "the old row is not the one last delivered";

	decoded.is_gone[table][id] = is_delete;
	if (new_row != NULL)
		version = number_after(new_row, " version[integer]:");
	if (!is_delete && version != ++decoded.of[table][id])
		return "the version does not follow the one last delivered";
	return NULL;
}

static PGresult *
read_stream(void)
{
	PGresult *lines;

	send_sql(
		publisher.control,
		"SELECT data FROM pg_logical_slot_get_changes("
		"'outsider', NULL, NULL, 'add-tables', '*.plain,*.leaf') WHERE data LIKE 'table %%'");
	lines =
		receive(publisher.control, "the changes of the other plugin's slot");
	if (has_sqlstate(lines, "55000"))
		fail_with_alarm("%s", PQresultErrorMessage(lines));
	if (!succeeded(lines))
		fail("the other plugin's slot cannot be read: %s",
			 PQresultErrorMessage(lines));
	return lines;
}

/* Call while nothing writes. */
void
outsider_check_and_drop(void)
{
	PGresult *lines = read_stream();
	Versions real = read_versions();

	for (int i = 0; i < PQntuples(lines); i++)
	{
		const char *wrong = apply_line(PQgetvalue(lines, i, 0));

		if (wrong != NULL)
			fail_with_loss("in the other plugin's slot, %s: %.200s", wrong,
						   PQgetvalue(lines, i, 0));
	}
	PQclear(lines);

	for (Table table = 0; table < TABLES; table++)
	{
		for (int id = 0; id < KEYS; id++)
		{
			if (decoded.is_gone[table][id] ||
				decoded.of[table][id] != real.of[table][id])
				fail_with_loss(
					"row %d of table %s has version %d, but the other plugin's slot ends at version %d",
					id, original_names[table], real.of[table][id],
					decoded.of[table][id]);
		}
	}
	sql(publisher.control, "SELECT pg_drop_replication_slot('outsider')");
	count(OUTSIDER_CHECKED);
}
