/*-------------------------------------------------------------------------
 *
 * compare.c
 *	  Comparing the subscriber's copies with the publisher's tables.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

#define ROWS "SELECT owed, is_owed, version, md5(body) FROM %s %s ORDER BY id"

enum
{
	OWED,
	IS_OWED,
	VERSION,
	BODY
};

static int
number_at(const PGresult *rows, int id, int column)
{
	return atoi(PQgetvalue(rows, id, column));
}

static void
check_breaches(void)
{
	PGresult *first =
		query(subscriber.control, "SELECT * FROM breaches LIMIT 1");

	if (PQntuples(first) > 0)
		fail_with_loss("%s: row %s of %s went from version %s to version %s",
					   PQgetvalue(first, 0, 0), PQgetvalue(first, 0, 2),
					   PQgetvalue(first, 0, 1), PQgetvalue(first, 0, 3),
					   PQgetvalue(first, 0, 4));
	PQclear(first);
}

/*
 * Without an initial sync, a row whose last change was not owed may be behind.
 * It must still have had every change that was.
 */
static bool
row_agrees(const PGresult *real, const PGresult *got, int id, bool is_synced)
{
	if (number_at(real, id, OWED) != number_at(got, id, OWED))
		return false;
	if (!is_synced && !number_at(real, id, IS_OWED))
		return true;
	return number_at(real, id, VERSION) == number_at(got, id, VERSION) &&
		   strcmp(PQgetvalue(real, id, BODY), PQgetvalue(got, id, BODY)) == 0;
}

static void
compare_copy(Copy copy, bool is_synced)
{
	static long owed_before[TABLES];
	Table table = TABLE_OF(copy);
	PGresult *real = query(publisher.control, ROWS, original_names[table], "");
	PGresult *got = query(subscriber.control, ROWS, copy_names[copy],
						  is_synced ? "WHERE NOT is_gone" : "");
	long owed = 0;

	if (PQntuples(real) != KEYS || PQntuples(got) != KEYS)
		fail_with_loss(
			"of %d rows, %s has %d on the publisher and %d on the subscriber",
			KEYS, copy_names[copy], PQntuples(real), PQntuples(got));
	for (int id = 0; id < KEYS; id++)
	{
		if (!row_agrees(real, got, id, is_synced))
			fail_with_loss(
				"row %d of %s differs: the publisher has version %d after %d owed changes, "
				"the subscriber version %d after %d",
				id, copy_names[copy], number_at(real, id, VERSION),
				number_at(real, id, OWED), number_at(got, id, VERSION),
				number_at(got, id, OWED));
		owed += number_at(real, id, OWED);
	}
	count_many(ROWS_OWED, owed - owed_before[table]);
	owed_before[table] = owed;
	PQclear(real);
	PQclear(got);
}

/* Call once nothing writes and the subscriber has caught up. */
void
compare_copies(Copies copies, Copies synced)
{
	check_breaches();
	for (Copy copy = 0; copy < COPIES; copy++)
	{
		if (copies & ONLY(copy))
			compare_copy(copy, (synced & ONLY(copy)) != 0);
	}
}
