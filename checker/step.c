/*-------------------------------------------------------------------------
 *
 * step.c
 *	  One step of a history: picking a move, and judging how it went.
 *
 * The server says where each move has left the session, so a move may fail or
 * not as timing has it.  But it may fail only in the ways that it lists, or
 * that an earlier move has laid up for the end of the transaction.
 *
 *-------------------------------------------------------------------------
 */
#include "history.h"

#include <pthread.h>

/* Shared while a transaction runs its first DDL. */
static pthread_rwlock_t ddl_barrier = PTHREAD_RWLOCK_INITIALIZER;

/*
 * While it is not allowed, transactions that have run DDL may run more, and
 * others choose another move.  They must not wait: the slot may be waiting for
 * them.
 *
 * PostgreSQL itself overlooks a catalog change made between the first two
 * running-transactions records of a new slot, whatever the wal_level, and may
 * then fail with "could not map filenumber".
 */
void
allow_new_ddl(bool allowed)
{
	if (allowed)
		pthread_rwlock_unlock(&ddl_barrier);
	else
		pthread_rwlock_wrlock(&ddl_barrier);
}

static bool
is_possible(const History *history, const Move *move, Aim aim)
{
	int traits = move->traits;

	if (!(move->states & history->state) ||
		((traits & NEEDS_SAVEPOINT) && history->savepoints == 0) ||
		((traits & NEEDS_CURSOR) && history->cursor == 0) ||
		(traits & (history->table == TABLE_BRIEF ? NEEDS_OTHER : NEEDS_BRIEF)))
		return false;

	switch (aim)
	{
		case A_WRITE:
			return traits & WRITES;
		case A_BLOCK:
			return traits & BEGINS;
		case A_FAILURE:
			return traits & FAILS;
		case AN_END:
			return traits & ENDS;
		case THE_END:
			return (traits & (ENDS | CHAINS)) == ENDS;
		default:
			return true;
	}
}

static const Move *
pick(History *history, Aim aim)
{
	const Move *picked = NULL;
	int total = 0;

	/* Each move displaces the pick with its share of the weight so far. */
	for (const Move *move = moves; move < moves + move_count; move++)
	{
		if (!is_possible(history, move, aim))
			continue;
		total += move->weight;
		if (random_below(&history->random, total) < move->weight)
			picked = move;
	}
	if (picked == NULL)
		fail("the grammar has no move for state %d", history->state);
	return picked;
}

static bool
is_expected(const History *history, const Move *move, const PGresult *result)
{
	const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	/* The victim of a deadlock with DDL can be any statement. */
	if (history->table == TABLE_BRIEF && has_sqlstate(result, "40P01"))
		return true;
	return code != NULL && move->errors != NULL && strstr(move->errors, code);
}

/* Outside a block, a move also commits what it has itself laid up. */
static bool
failed_at_commit(const History *history, const Move *move,
				 const PGresult *result)
{
	int done = history->done | move->traits;

	if (history->state != IDLE &&
		!(history->state == OPEN && (move->traits & (ENDS | UNDOES)) == ENDS))
		return false;

	return ((done & BREAKS_CONSTRAINT) && has_sqlstate(result, "23505")) ||
		   ((done & BREAKS_CURSOR) && has_sqlstate(result, "22012")) ||
		   ((done & BARS_PREPARE) && (done & PREPARES) &&
			has_sqlstate(result, "0A000"));
}

/* Did the move do what its kind stands for? */
static bool
came_off(const Move *move, const PGresult *result)
{
	if (move->traits & FAILS)
		return !succeeded(result) && !has_sqlstate(result, "40P01");
	if (succeeded(result) && (move->traits & IN_PARALLEL))
		return strstr(PQgetvalue(result, 0, 0), "\"Workers Launched\": 1");
	return succeeded(result);
}

/* Count it, and mark the rows that the history goes on to write. */
void
note(History *history, Event kind)
{
	if (kind == NO_EVENT)
		return;
	count(kind);
	history->marks |= MARK(kind);
}

State
state_of(const PGconn *conn)
{
	switch (PQtransactionStatus(conn))
	{
		case PQTRANS_INTRANS:
			return OPEN;
		case PQTRANS_INERROR:
			return FAILED;
		default:
			return IDLE;
	}
}

/* Bring our picture of the session up to date after a move. */
static void
follow(History *history, const Move *move, bool ok)
{
	int traits = move->traits;
	bool is_prepared = history->state == PREPARED ? !(traits & ENDS) :
													ok && (traits & PREPARES);

	history->state = is_prepared ? PREPARED : state_of(history->session->conn);

	/* Forgetting a cursor that has survived does no harm. */
	if (!ok || (traits & UNDOES))
		history->cursor = 0;
	else if (traits & DECLARES)
		history->cursor = traits;

	if (history->state == IDLE || (traits & ENDS))
	{
		history->savepoints = 0;
		history->done = 0;
		history->is_used = false;
		if (!(history->cursor & HOLDS))
			history->cursor = 0;
	}
	else if (ok)
	{
		history->savepoints += !!(traits & SAVES) - !!(traits & RELEASES);
		history->done |= traits;
		history->is_used = true;
	}
	else
	{
		/* Not even ROLLBACK TO undoes the use of a temporary table. */
		history->done |= traits & BARS_PREPARE;
	}
}

/* Pick a move and run it, keeping DDL away from a slot's creation. */
static PGresult *
try_move(History *history, Aim aim, const Move **move)
{
	PGresult *result;

	do
	{
		*move = pick(history, aim);
		if (!((*move)->traits & IS_DDL) || (history->done & IS_DDL))
			return run_move(history, *move);
	} while (pthread_rwlock_tryrdlock(&ddl_barrier) != 0);

	result = run_move(history, *move);
	pthread_rwlock_unlock(&ddl_barrier);
	return result;
}

/* Returns false if the session was lost in a crash that a fault explains. */
bool
step(History *history, Aim aim)
{
	const Move *move;
	PGresult *result = try_move(history, aim, &move);
	bool ok = succeeded(result);
	bool alive = true;

	if (ok || is_expected(history, move, result))
		note(history, came_off(move, result) ? move->kind : NO_EVENT);
	else if (failed_at_commit(history, move, result))
		note(history, WORK_COMMIT_ERROR);
	else
	{
		/* A leader can hear of its worker's death before its own. */
		alive = false;
		if (!history->session->may_crash ||
			!(lost_connection(result) ||
			  ((move->traits & IN_PARALLEL) && has_sqlstate(result, "55000"))))
			fail("process %d got an error that nothing explains, from: %s\n"
				 "  %s",
				 PQbackendPID(history->session->conn), move->text,
				 PQresultErrorMessage(result));
	}
	PQclear(result);
	follow(history, move, ok);
	return alive;
}
