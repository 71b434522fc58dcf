/*-------------------------------------------------------------------------
 *
 * grammar.c
 *	  The moves that a session can make.
 *
 * Every UPDATE adds one to a row's version, so that a later change cannot
 * cover up a lost one.  The model needs no record of what was committed: it is
 * compared with the tables themselves.
 *
 * A history keeps to one table, and there to its own keys and one shared row.
 * Only DDL takes a stronger lock, so only TABLE_BRIEF can see a deadlock, and
 * DDL gives up on its lock so soon that deadlocks are rare.
 *
 *-------------------------------------------------------------------------
 */
#include "history.h"

#define UNIQUE_VIOLATION "23505"
#define DIVISION_BY_ZERO "22012"
#define QUERY_CANCELED "57014"

/* Core reports a cancel if the timeout fires just as the lock is granted. */
#define LOCK_TIMEOUT "55P03 " QUERY_CANCELED

#define RANGE "id BETWEEN @k AND @l"
#define NEW_ROWS "SELECT i, 0, @m, '@b' FROM generate_series(@k, @l) i"
#define BUMP "SET version = t.version + 1, marks = @m"
#define OR_BUMP " ON CONFLICT (id) DO UPDATE " BUMP

#define INSERT "INSERT INTO @t " NEW_ROWS " WHERE i NOT IN (SELECT id FROM @t)"
#define UPDATE "UPDATE @t t " BUMP ", body = '@b' WHERE " RANGE
#define DELETE "DELETE FROM @t WHERE id = @k"
#define UPSERT "INSERT INTO @t AS t " NEW_ROWS OR_BUMP
#define MERGE                                                                 \
	"MERGE INTO @t t USING generate_series(@k, @l) i ON id = i "              \
	"WHEN MATCHED AND version > 3 THEN DELETE "                               \
	"WHEN MATCHED THEN UPDATE " BUMP " "                                      \
	"WHEN NOT MATCHED THEN INSERT VALUES (i, 0, @m, '@b')"
#define COPY "DELETE FROM @t WHERE " RANGE "; COPY @t FROM STDIN"

/* The statement sleeps before its first row, and so gets its XID late. */
#define SLOWLY " AND (SELECT true FROM pg_sleep(@d))"
#define SLEEP "SELECT pg_sleep(@d)"

#define IMPATIENTLY(text)                                                     \
	"SET LOCAL lock_timeout = @o; " text "; SET LOCAL lock_timeout = 0"
#define DECLARE "CLOSE ALL; DECLARE c CURSOR "

#define READY (IDLE | OPEN)

/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
const Move moves[] = {
	/* Writes */
	{READY, 8, WORK_PLAIN, WRITES, INSERT, NULL},
	{READY, 8, WORK_PLAIN, WRITES, UPDATE, NULL},
	{READY, 6, WORK_PLAIN, WRITES, DELETE, NULL},
	{READY, 3, WORK_PLAIN, WRITES,
	 "WITH gone AS (" DELETE " RETURNING 1) SELECT count(*) FROM gone", NULL},
	{READY, 4, WORK_SLOW, WRITES, INSERT SLOWLY, NULL},
	{READY, 4, WORK_SLOW, WRITES, UPDATE SLOWLY, NULL},
	{READY, 3, WORK_SLOW, WRITES,
	 "UPDATE @t t " BUMP ", id = @l WHERE id = @k "
	 "AND @l NOT IN (SELECT id FROM @t)" SLOWLY,
	 NULL},
	{READY, 5, WORK_COPY, WRITES, COPY, NULL},
	{READY, 4, WORK_UPSERT, WRITES, UPSERT, NULL},
	{READY, 4, WORK_UPSERT, WRITES, MERGE, NULL},
	{READY, 2, WORK_UPSERT, WRITES,
	 "INSERT INTO @t " NEW_ROWS " ON CONFLICT DO NOTHING", NULL},
	{READY, 4, WORK_UPSERT, WRITES,
	 "INSERT INTO @t AS t VALUES (@s, 0, @m, '@b')" OR_BUMP "; "
	 "DELETE FROM @t WHERE id = @s AND version > 1",
	 NULL},
	{READY, 4, WORK_TOAST, WRITES,
	 "INSERT INTO @t AS t VALUES (@k, 0, @m, repeat('@b', 500))" OR_BUMP
	 ", body = excluded.body; UPDATE @t t " BUMP " WHERE id = @k",
	 NULL},
	{OPEN | PREPARED, 8, NO_EVENT, 0, SLEEP, NULL},

	/*
	 * DDL.  Only TABLE_BRIEF can be locked exclusively: race.c has the others
	 * open for much of a cycle.
	 */
	{READY, 2, WORK_DDL, IS_DDL,
	 "CREATE TABLE spare@n (LIKE plain); "
	 "ALTER TABLE spare@n REPLICA IDENTITY FULL, ADD extra int; "
	 "INSERT INTO spare@n " NEW_ROWS "; ALTER TABLE spare@n DROP extra; "
	 "DELETE FROM spare@n; DROP TABLE spare@n",
	 NULL},
	{READY, 4, WORK_DDL, IS_DDL | NEEDS_BRIEF,
	 IMPATIENTLY("ALTER TABLE @t REPLICA IDENTITY FULL") "; @W", LOCK_TIMEOUT},
	{READY, 4, WORK_DDL, IS_DDL | NEEDS_BRIEF,
	 IMPATIENTLY("ALTER TABLE @t REPLICA IDENTITY DEFAULT") "; @W",
	 LOCK_TIMEOUT},
	{READY, 2, WORK_DDL, IS_DDL | NEEDS_BRIEF,
	 IMPATIENTLY("CREATE INDEX passing ON @t (version); @W; "
				 "DROP INDEX passing"),
	 LOCK_TIMEOUT},
	{READY, 1, WORK_DDL, IS_DDL | BARS_PREPARE,
	 "CREATE TEMP TABLE scratch AS SELECT @k AS n; @W; DROP TABLE scratch",
	 NULL},
	{READY, 8, WORK_TRUNCATE, IS_DDL | NEEDS_BRIEF,
	 IMPATIENTLY("TRUNCATE @t") "; " INSERT, LOCK_TIMEOUT},

	/* Routines.  In a block, a procedure is not allowed to commit. */
	{IDLE, 5, WORK_PROCEDURE, WRITES,
	 "CALL take_steps($$@W$$, 'COMMIT', $$@W$$, '@E', $$" UPDATE SLOWLY "$$)",
	 NULL},
	{IDLE, 5, WORK_PROCEDURE_ROLLBACK, 0,
	 "CALL take_steps($$@W$$, 'ROLLBACK', $$@W$$, '@E', $$@W$$, '@E')", NULL},
	{IDLE, 2, WORK_ERROR, FAILS,
	 "CALL take_steps($$@W$$, '@E', $$@W$$, 'SELECT 1 / 0')",
	 DIVISION_BY_ZERO},
	{OPEN, 1, WORK_ERROR, FAILS, "CALL take_steps($$@W$$, '@E')", "2D000"},
	{READY, 4, WORK_EXCEPTION, 0, "SELECT run_and_undo($$@W$$)", NULL},

	/*
	 * Cursors.  An open one would make DDL on its table fail.  The commit runs
	 * what is left of a held one, be that a write or an error.
	 */
	{OPEN, 6, WORK_CURSOR, DECLARES | NEEDS_OTHER,
	 DECLARE "FOR SELECT * FROM @t WHERE " RANGE " FOR UPDATE; MOVE c", NULL},
	{OPEN, 3, WORK_CURSOR, NEEDS_OTHER | DECLARES,
	 DECLARE "FOR SELECT * FROM @t WHERE " RANGE " FOR UPDATE; MOVE c; "
			 "UPDATE @t t " BUMP " WHERE CURRENT OF c",
	 "24000" /* if there is no row */},
	{READY, 2, WORK_HELD_CURSOR, DECLARES | HOLDS | BARS_PREPARE | NEEDS_OTHER,
	 DECLARE "WITH HOLD FOR SELECT * FROM @t", NULL},
	{READY, 3, WORK_HELD_CURSOR, DECLARES | HOLDS | BARS_PREPARE | NEEDS_OTHER,
	 DECLARE "WITH HOLD FOR SELECT run($$@W$$)", NULL},
	{READY, 15, NO_EVENT, NEEDS_CURSOR, "FETCH 2 FROM c", NULL},

	/* Parallel queries, which are rare because each starts a process. */
	{READY, 1, WORK_PARALLEL, IN_PARALLEL,
	 "@W; EXPLAIN (ANALYZE, FORMAT JSON) SELECT count(*) FROM wide", NULL},
	{OPEN, 1, WORK_ERROR, IN_PARALLEL | FAILS,
	 "SELECT count(*) FROM wide WHERE 1 / (n - 100) > 0", DIVISION_BY_ZERO},

	/* Failures, with and without a write before them. */
	{READY, 2, WORK_ERROR, FAILS, "SELECT 1 / 0", DIVISION_BY_ZERO},
	{OPEN, 10, WORK_ERROR, FAILS, "@W; SELECT 1 / 0", DIVISION_BY_ZERO},
	{READY, 4, WORK_ERROR, FAILS,
	 "INSERT INTO @t VALUES (@k, 0, @m, ''), (@k, 0, @m, '')",
	 UNIQUE_VIOLATION},
	{OPEN, 1, WORK_ERROR, FAILS, "not a statement", "42601"},
	{READY, 1, WORK_ERROR, FAILS, COPY " (DELIMITER ',')", "22P02"},
	{READY, 3, WORK_STATEMENT_TIMEOUT, FAILS,
	 "SET LOCAL statement_timeout = @o; @W; SELECT pg_sleep(3600)",
	 QUERY_CANCELED},
	{READY, 2, WORK_LOCK_TIMEOUT, FAILS,
	 "@W; " IMPATIENTLY("INSERT INTO barred VALUES (1)"), LOCK_TIMEOUT},
	{READY, 1, WORK_LOCK_TIMEOUT, FAILS | IS_DDL,
	 IMPATIENTLY("TRUNCATE barred"), LOCK_TIMEOUT},
	{READY, 3, WORK_CANCEL, FAILS | IS_CANCELLED,
	 "@W; " SLEEP "; @W; SELECT pg_sleep(0.003)", QUERY_CANCELED},
	{READY, 3, NO_EVENT, BREAKS_CONSTRAINT,
	 "@W; INSERT INTO doomed VALUES (@n), (@n)", NULL},
	{READY, 1, NO_EVENT, BREAKS_CURSOR | BARS_PREPARE | UNDOES,
	 "@W; " DECLARE "WITH HOLD FOR SELECT 1 / i FROM generate_series(0, 0) i",
	 NULL},
	{FAILED, 3, NO_EVENT, FAILS, "@W", "25P02"},

	/* Savepoints.  All have one name, which means the latest. */
	{OPEN, 18, WORK_SAVEPOINT, SAVES, "SAVEPOINT s", NULL},
	{OPEN, 15, NO_EVENT, NEEDS_SAVEPOINT | RELEASES, "RELEASE s", NULL},
	{OPEN, 50, WORK_SAVEPOINT_UNDONE, NEEDS_SAVEPOINT | UNDOES,
	 "ROLLBACK TO s", NULL},
	{OPEN, 60, WORK_ERROR, NEEDS_SAVEPOINT | FAILS, "@W; SELECT 1 / 0",
	 DIVISION_BY_ZERO},
	{FAILED, 60, WORK_SAVEPOINT_FAILED, NEEDS_SAVEPOINT | UNDOES,
	 "ROLLBACK TO s", NULL},

	/* Transactions.  Whatever ends a failed block rolls it back. */
	{IDLE, 120, NO_EVENT, BEGINS, "BEGIN", NULL},
	{OPEN, 16, NO_EVENT, ENDS, "COMMIT", NULL},
	{OPEN, 3, WORK_ROLLBACK, ENDS | UNDOES, "ROLLBACK", NULL},
	{OPEN, 6, WORK_CHAIN, ENDS | CHAINS, "COMMIT AND CHAIN", NULL},
	{OPEN, 3, WORK_CHAIN, ENDS | CHAINS | UNDOES, "ROLLBACK AND CHAIN", NULL},
	{OPEN, 7, NO_EVENT, ENDS | PREPARES, "PREPARE TRANSACTION 'session@n'",
	 NULL},
	{PREPARED, 10, WORK_PREPARED, ENDS, "COMMIT PREPARED 'session@n'", NULL},
	{PREPARED, 5, WORK_PREPARED_ROLLBACK, ENDS,
	 "ROLLBACK PREPARED 'session@n'", NULL},
	{FAILED, 8, WORK_FAILED_ROLLBACK, ENDS, "ROLLBACK", NULL},
	{FAILED, 5, WORK_FAILED_COMMIT, ENDS, "COMMIT", NULL},
	{FAILED, 1, WORK_FAILED_COMMIT, ENDS, "PREPARE TRANSACTION 'session@n'",
	 NULL},
	{FAILED, 3, WORK_FAILED_CHAIN, ENDS | CHAINS, "ROLLBACK AND CHAIN", NULL},
	{FAILED, 3, WORK_FAILED_CHAIN, ENDS | CHAINS, "COMMIT AND CHAIN", NULL}};

const int move_count = lengthof(moves);

/* A single statement, so that a routine can run it too. */
const char *
any_write(pg_prng_state *random)
{
	static const char *const writes[] = {INSERT, UPDATE, DELETE, UPSERT,
										 MERGE};

	return writes[random_below(random, lengthof(writes))];
}
/* NOLINTEND(bugprone-suspicious-missing-comma) */

/* A step of take_steps() that ends its transaction. */
const char *
any_ending(pg_prng_state *random)
{
	static const char *const endings[] = {
		"COMMIT", "ROLLBACK", "COMMIT AND CHAIN", "ROLLBACK AND CHAIN"};

	return endings[random_below(random, lengthof(endings))];
}
