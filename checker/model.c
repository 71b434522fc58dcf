/*-------------------------------------------------------------------------
 *
 * model.c
 *	  A consumer's copy of the tables, kept from the plugin's text format.
 *
 * Each change must fit the copy exactly: an INSERT finds no row, an UPDATE
 * finds the version before its own, and an old row is the one that we have.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

/* A row as a line of the stream has it. */
typedef struct Tuple
{
	int id;
	bool key_only;
	bool body_unchanged;
	Row row;
} Tuple;

/* FNV-1a */
static uint64_t
hash(const char *text, size_t length)
{
	uint64_t value = 0xcbf29ce484222325;

	for (size_t i = 0; i < length; i++)
		value = (value ^ (unsigned char) text[i]) * 0x100000001b3;
	return value;
}

static bool
same_row(const Row *a, const Row *b)
{
	if (!a->exists || !b->exists)
		return a->exists == b->exists;
	return a->version == b->version && a->work == b->work &&
		   a->body_hash == b->body_hash;
}

/* Read the tables, in a REPEATABLE READ transaction or with writers paused. */
void
model_load(Model *model, PGconn *conn)
{
	PGresult *rows = query(conn,
						   "SELECT %d, * FROM plain UNION ALL "
						   "SELECT %d, * FROM whole UNION ALL "
						   "SELECT %d, * FROM brief",
						   TABLE_PLAIN, TABLE_WHOLE, TABLE_BRIEF);

	memset(model, 0, sizeof(Model));
	for (int i = 0; i < PQntuples(rows); i++)
	{
		int table = atoi(PQgetvalue(rows, i, 0));
		int id = atoi(PQgetvalue(rows, i, 1));

		if (id < 0 || id >= KEYS || model->rows[table][id].exists)
			fail_with_loss("table %s has a stray row %d", table_names[table],
						   id);
		model->rows[table][id] =
			(Row){.exists = true,
				  .version = atoi(PQgetvalue(rows, i, 2)),
				  .work = atoi(PQgetvalue(rows, i, 3)),
				  .body_hash =
					  hash(PQgetvalue(rows, i, 4), PQgetlength(rows, i, 4))};
	}
	PQclear(rows);

	/* TRUNCATE hides rows even from a snapshot that is older. */
	model->awaits_truncate =
		sql(conn, "SELECT relfilenode <> pg_relation_filenode(oid) "
				  "FROM pg_class WHERE oid = 'brief'::regclass");
}

static bool
skip(const char **at, const char *text)
{
	size_t length = strlen(text);

	if (strncmp(*at, text, length) != 0)
		return false;
	*at += length;
	return true;
}

static bool
parse_number(const char **at, const char *label, int *number)
{
	char *end;

	if (!skip(at, label))
		return false;
	*number = (int) strtol(*at, &end, 10);
	*at = end;
	return true;
}

/* No body that we write has a quote in it. */
static bool
parse_tuple(const char **at, Tuple *tuple)
{
	size_t length;

	*tuple = (Tuple){.row.exists = true};
	if (!parse_number(at, " id[integer]:", &tuple->id) || tuple->id < 0 ||
		tuple->id >= KEYS)
		return false;

	tuple->key_only =
		!parse_number(at, " version[integer]:", &tuple->row.version);
	if (tuple->key_only)
		return true;
	if (!parse_number(at, " work[integer]:", &tuple->row.work))
		return false;

	tuple->body_unchanged = skip(at, " body[text]:unchanged-toast-datum");
	if (tuple->body_unchanged)
		return true;
	if (!skip(at, " body[text]:'"))
		return false;
	length = strcspn(*at, "'");
	tuple->row.body_hash = hash(*at, length);
	*at += length;
	return skip(at, "'");
}

/* These return what is wrong with the change, or NULL. */

static const char *
add_row(Row *rows, const Tuple *new)
{
	if (rows[new->id].exists)
		return "the row exists already";
	rows[new->id] = new->row;
	count_decoded(new->row.work);
	return NULL;
}

static const char *
remove_row(Row *rows, const Tuple *old)
{
	if (!rows[old->id].exists)
		return "the row does not exist";
	if (!old->key_only && !same_row(&rows[old->id], &old->row))
		return "the old row is not the one last delivered";
	rows[old->id].exists = false;
	return NULL;
}

static const char *
apply_insert(Table table, Row *rows, const char *at)
{
	Tuple new;

	if (!parse_tuple(&at, &new) || new.key_only || new.body_unchanged)
		return "the new row is incomplete";
	if (table == TABLE_SPARE && !skip(&at, " extra[integer]:null"))
		return "the added column is missing";
	count(CHANGE_INSERT);
	return add_row(rows, &new);
}

static const char *
apply_update(Table table, Row *rows, const char *at)
{
	Tuple old = {.key_only = true};
	Tuple new;
	bool has_old = skip(&at, " old-key:");
	const char *fault;

	if (has_old && !(parse_tuple(&at, &old) && skip(&at, " new-tuple:")))
		return "the old row is incomplete";
	if (!parse_tuple(&at, &new) || new.key_only)
		return "the new row is incomplete";
	if (table == TABLE_WHOLE && old.key_only)
		return "the old row is missing";
	if (!has_old)
		old.id = new.id;

	if ((fault = remove_row(rows, &old)) != NULL)
		return fault;
	if (new.row.version != rows[old.id].version + 1)
		return "the version does not follow the one last delivered";
	if (new.body_unchanged)
	{
		new.row.body_hash = rows[old.id].body_hash;
		count(CHANGE_UNCHANGED_TOAST);
	}
	count(CHANGE_UPDATE);
	return add_row(rows, &new);
}

static const char *
apply_delete(Table table, Row *rows, const char *at)
{
	Tuple old;

	if (!parse_tuple(&at, &old) || (table == TABLE_WHOLE && old.key_only))
		return "the old row is incomplete";
	count(CHANGE_DELETE);
	return remove_row(rows, &old);
}

static const char *
apply_change(Model *model, const char *at)
{
	Table table = 0;

	if (!skip(&at, "table public."))
		return "this is not a change";
	while (!skip(&at, table_names[table]))
	{
		if (++table == TABLES)
			return "there is no such table";
	}

	/* Each writer numbers its own spare table. */
	at += strspn(at, "0123456789");

	if (table == TABLE_BRIEF && skip(&at, ": TRUNCATE:"))
	{
		memset(model->rows[table], 0, sizeof(model->rows[table]));
		model->awaits_truncate = false;
		count(CHANGE_TRUNCATE);
		return NULL;
	}
	if (table == TABLE_BRIEF && model->awaits_truncate)
		return NULL;

	if (skip(&at, ": INSERT:"))
		return apply_insert(table, model->rows[table], at);
	if (skip(&at, ": UPDATE:"))
		return apply_update(table, model->rows[table], at);
	if (skip(&at, ": DELETE:"))
		return apply_delete(table, model->rows[table], at);
	return "no writer does this";
}

void
model_apply(Model *model, const char *line)
{
	const char *fault;

	if (skip(&line, "BEGIN") || skip(&line, "COMMIT"))
		return;
	if ((fault = apply_change(model, line)) != NULL)
		fail_with_loss("%s: %.300s", fault, line);
}

void
model_compare(const Model *decoded, const Model *tables)
{
	if (decoded->awaits_truncate)
		fail_with_loss("a TRUNCATE was not delivered");

	for (Table table = 0; table < TABLES; table++)
	{
		for (int id = 0; id < KEYS; id++)
		{
			const Row *got = &decoded->rows[table][id];
			const Row *real = &tables->rows[table][id];

			if (!same_row(got, real))
				fail_with_loss(
					"row %d of table %s differs: the table has version %d, "
					"snapshot plus stream has version %d (-1 is no row)",
					id, table_names[table], real->exists ? real->version : -1,
					got->exists ? got->version : -1);
		}
	}
}
