/*-------------------------------------------------------------------------
 *
 * model.c
 *	  A consumer's copy of the tables, kept from a stream's changes.
 *
 * Each change must fit the copy exactly: an INSERT finds no row, an UPDATE
 * finds the version before its own, and an old row is the one that we have.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

#include "common/hashfn.h"

uint64
hash_body(const char *text, int length)
{
	return hash_bytes_extended((const unsigned char *) text, length, 0);
}

static bool
same_row(const Row *a, const Row *b)
{
	if (!a->exists || !b->exists)
		return a->exists == b->exists;
	return a->version == b->version && a->marks == b->marks &&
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
				  .marks = atoll(PQgetvalue(rows, i, 3)),
				  .body_hash = hash_body(PQgetvalue(rows, i, 4),
										 PQgetlength(rows, i, 4))};
	}
	PQclear(rows);

	/* TRUNCATE hides rows even from a snapshot that is older. */
	model->awaits_truncate =
		sql(conn, "SELECT relfilenode <> pg_relation_filenode(oid) "
				  "FROM pg_class WHERE oid = 'brief'::regclass");
}

/* These return what is wrong with the change, or NULL. */

static const char *
add_row(Row *rows, int id, Row row)
{
	if (rows[id].exists)
		return "the row exists already";
	rows[id] = row;
	rows[id].exists = true;
	count_decoded(row.marks);
	return NULL;
}

static const char *
remove_row(Row *rows, Table table, Tuple old)
{
	if (old.extent != WHOLE_ROW &&
		(old.extent != KEY_ONLY || table == TABLE_WHOLE))
		return "the old row is incomplete";
	if (!rows[old.id].exists)
		return "the row does not exist";

	old.row.exists = true;
	if (old.extent == WHOLE_ROW && !same_row(&rows[old.id], &old.row))
		return "the old row is not the one last delivered";
	rows[old.id].exists = false;
	return NULL;
}

static const char *
apply_insert(Row *rows, const Change *change)
{
	if (change->new.extent != WHOLE_ROW)
		return "the new row is incomplete";
	if (change->table == TABLE_SPARE && !change->new.has_extra)
		return "the added column is missing";
	count(CHANGE_INSERT);
	return add_row(rows, change->new.id, change->new.row);
}

static const char *
apply_update(Row *rows, const Change *change)
{
	Tuple old = change->old;
	Tuple new = change->new;
	const char *fault;

	if (new.extent < BODY_UNCHANGED)
		return "the new row is incomplete";

	/* A key that has not changed is not sent twice. */
	if (old.extent == NO_ROW)
		old = (Tuple){.extent = KEY_ONLY, .id = new.id};
	if ((fault = remove_row(rows, change->table, old)) != NULL)
		return fault;

	if (new.row.version != rows[old.id].version + 1)
		return "the version does not follow the one last delivered";
	if (new.extent == BODY_UNCHANGED)
	{
		new.row.body_hash = rows[old.id].body_hash;
		count(CHANGE_UNCHANGED_TOAST);
	}
	count(CHANGE_UPDATE);
	return add_row(rows, new.id, new.row);
}

static const char *
apply_change(Model *model, const Change *change)
{
	Row *rows = model->rows[change->table];

	if (change->old.id < 0 || change->old.id >= KEYS || change->new.id < 0 ||
		change->new.id >= KEYS)
		return "no session has this key";

	if (change->action == ACTION_TRUNCATE)
	{
		if (change->table != TABLE_BRIEF)
			return "no session does this";
		memset(rows, 0, KEYS * sizeof(Row));
		model->awaits_truncate = false;
		count(CHANGE_TRUNCATE);
		return NULL;
	}
	if (change->table == TABLE_BRIEF && model->awaits_truncate)
		return NULL;

	if (change->action == ACTION_INSERT)
		return apply_insert(rows, change);
	if (change->action == ACTION_UPDATE)
		return apply_update(rows, change);
	count(CHANGE_DELETE);
	return remove_row(rows, change->table, change->old);
}

/* The action must be one of those that change a table. */
void
model_apply(Model *model, const Change *change)
{
	static const char *const verbs[] = {"INSERT", "UPDATE", "DELETE",
										"TRUNCATE"};
	const Tuple *tuple =
		change->new.extent != NO_ROW ? &change->new : &change->old;
	const char *fault;

	if (change->table == TABLES)
		fail_with_loss("%s on a table that no session changes",
					   verbs[change->action]);
	if ((fault = apply_change(model, change)) != NULL)
		fail_with_loss("%s: %s on table %s, row %d, version %d", fault,
					   verbs[change->action], table_names[change->table],
					   tuple->id, tuple->row.version);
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
