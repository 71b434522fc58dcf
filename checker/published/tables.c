/*-------------------------------------------------------------------------
 *
 * tables.c
 *	  The tables, and the trigger that judges each change to their copies.
 *
 * Every change adds one to a row's "version".  An owed change also adds one
 * to "owed", and has "is_owed" 1 in place of 0.  A row that is deleted is
 * inserted again by the same statement, so a table always has every key.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

#define COLUMNS                                                               \
	"id int PRIMARY KEY, version int, owed int, is_owed int, body text"

const char *const original_names[TABLES] = {"plain", "leaf"};
const char *const copy_names[COPIES] = {"own.plain", "leaves.leaf",
										"shown.plain"};
bool has_full_identity[TABLES];

/*
 * The trigger writes down in "breaches" each change that does not follow from
 * the one before, so that a later change cannot cover up a lost one.
 *
 * Of a DELETE and an INSERT that are not owed, either may arrive without the
 * other.  So a DELETE only marks its row, and an INSERT replaces any row that
 * it finds.  Otherwise the apply worker would skip the next UPDATE, or stop.
 */
static void
create_copy(const char *name)
{
	sql(subscriber.control,
		"CREATE TABLE %s (" COLUMNS ", is_gone bool DEFAULT false)", name);
	sql(subscriber.control,
		"CREATE FUNCTION %1$s() RETURNS trigger LANGUAGE plpgsql AS $$ "
		"DECLARE had %1$s := OLD; breach text; "
		"BEGIN "
		"  IF TG_OP = 'DELETE' THEN "
		"    UPDATE %1$s SET is_gone = true WHERE id = OLD.id; "
		"    RETURN NULL; "
		"  ELSIF TG_OP = 'INSERT' THEN "
		"    DELETE FROM %1$s WHERE id = NEW.id RETURNING * INTO had; "
		"  END IF; "
		"  breach := CASE "
		"    WHEN NEW.version <= had.version THEN 'a change was repeated' "
		"    WHEN NEW.owed - NEW.is_owed <> had.owed THEN 'a change was lost' "
		"    WHEN TG_OP = 'INSERT' AND NEW.is_owed = 1 AND NOT had.is_gone "
		"      THEN 'a DELETE was lost' END; "
		"  IF breach IS NOT NULL THEN "
		"    INSERT INTO public.breaches "
		"    VALUES (breach, '%1$s', NEW.id, had.version, NEW.version); "
		"  END IF; "
		"  NEW.is_gone := false; "
		"  RETURN NEW; "
		"END $$",
		name);
	sql(subscriber.control,
		"CREATE TRIGGER judge BEFORE INSERT OR UPDATE OR DELETE ON %1$s "
		"FOR EACH ROW WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION %1$s();"
		"ALTER TABLE %1$s ENABLE ALWAYS TRIGGER judge",
		name);
}

static void
create_originals(PGconn *conn)
{
	sql(conn, "CREATE TABLE own.plain (" COLUMNS ");"
			  "CREATE TABLE shown.host (LIKE plain) PARTITION BY RANGE (id);"
			  "CREATE TABLE roots.root (" COLUMNS ") PARTITION BY RANGE (id);"
			  "CREATE TABLE leaves.leaf PARTITION OF root DEFAULT");

	/* Sparing gains most if the next version of a row fits on its page. */
	for (Table table = 0; table < TABLES; table++)
		sql(conn,
			"ALTER TABLE %1$s ALTER body SET STORAGE EXTERNAL, SET (fillfactor = 20);"
			"INSERT INTO %1$s SELECT generate_series(0, %2$d), 0, 0, 0, ''",
			original_names[table], KEYS - 1);

	/* Any extension that can change its schema would do. */
	sql(conn,
		"CREATE EXTENSION tcn SCHEMA roots; ALTER EXTENSION tcn ADD TABLE root");
	sql(conn, "INSERT INTO beat VALUES (0);"
			  "CREATE PUBLICATION standing FOR TABLES IN SCHEMA shown;"
			  "CREATE PUBLICATION changing");
}

void
create_tables(void)
{
	static const char on_both[] =
		"CREATE SCHEMA own; CREATE SCHEMA roots; CREATE SCHEMA leaves;"
		"CREATE SCHEMA shown; CREATE TABLE shown.beat (n bigint PRIMARY KEY)";

	sql(publisher.control, on_both);
	create_originals(publisher.control);

	sql(subscriber.control, on_both);
	sql(subscriber.control,
		"CREATE TABLE breaches (what text, copy text, id int, had int, got int)");
	for (Copy copy = 0; copy < COPIES; copy++)
		create_copy(copy_names[copy]);
}

/* Call while nothing writes.  A DELETE is spared only under FULL. */
void
flip_identity(Table table)
{
	has_full_identity[table] = !has_full_identity[table];
	sql(publisher.control, "ALTER TABLE %s REPLICA IDENTITY %s",
		original_names[table], has_full_identity[table] ? "FULL" : "DEFAULT");
}

/* What the module says of the table. */
bool
is_spared(Table table)
{
	return !publisher_is_stock &&
		   sql(publisher.control,
			   "SELECT spared FROM logical_toggle_spared('%s')",
			   original_names[table]);
}
