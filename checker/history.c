/*-------------------------------------------------------------------------
 *
 * history.c
 *	  A random walk of one session through the moves of grammar.c.
 *
 * The server says where each move has left the session, so a move may fail or
 * not as timing has it.  But it may fail only in the ways that it lists, or
 * that an earlier move has laid up for the end of the transaction.
 *
 *-------------------------------------------------------------------------
 */
#include "history.h"

#include <pthread.h>

/* After at most this many moves, a history only winds up. */
#define MAX_MOVES 6
#define MAX_POOLED_MOVES 2

typedef enum Aim
{
	ANY_MOVE,
	A_WRITE,
	A_BLOCK,
	A_FAILURE,
	AN_END,	 /* of the transaction, chained or not */
	THE_END, /* of the block */
} Aim;

/* Shared while a transaction runs its first DDL. */
static pthread_rwlock_t ddl_gate = PTHREAD_RWLOCK_INITIALIZER;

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
		pthread_rwlock_unlock(&ddl_gate);
	else
		pthread_rwlock_wrlock(&ddl_gate);
}

/*
 * A session's parallel queries get a worker only while no other has one, which
 * leaves worker slots for the transitions that faults are aimed at.
 */
void
session_connect(Session *session, const char *name)
{
	PQfinish(session->conn);
	session->conn = connect_to(primary, name);
	sql(session->conn, "SET max_parallel_workers = 1;"
					   "SET parallel_setup_cost = 0;"
					   "SET parallel_tuple_cost = 0");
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

static void
note(History *history, Event kind)
{
	if (kind == NO_EVENT)
		return;
	count(kind);
	history->marks |= MARK(kind);
}

static State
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
	} while (pthread_rwlock_tryrdlock(&ddl_gate) != 0);

	result = run_move(history, *move);
	pthread_rwlock_unlock(&ddl_gate);
	return result;
}

/* Returns false if the session was lost in a crash that a fault explains. */
static bool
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

/*
 * The session must hold no lock.  The history gets dice of its own, so that
 * one whose course timing has changed does not change the next.
 */
static History
begin_history(Session *session, Random *random)
{
	History history = {.session = session, .state = state_of(session->conn)};

	for (int i = 0; i < lengthof(history.random.state); i++)
		history.random.state[i] = random_below(random, 1 << 16);
	history.table = random_below(random, TABLE_SPARE);
	history.shared_key = SHARED_KEY + random_below(random, 2);
	return history;
}

static bool
wander(History *history, int max_moves)
{
	int left = 1 + random_below(&history->random, max_moves);

	/* An empty block would be a waste, so opening one is free. */
	while (left > 0)
	{
		bool was_idle = history->state == IDLE;

		if (!step(history, ANY_MOVE))
			return false;
		left -= !(was_idle && history->state == OPEN);
	}
	return true;
}

static bool
wind_up(History *history)
{
	while (history->state != IDLE)
	{
		if (!step(history, THE_END))
			return false;
	}
	return true;
}

/* From idle to idle.  Returns false if the session was lost in a crash. */
bool
run_history(Session *session, Random *random)
{
	History history = begin_history(session, random);

	if (!wander(&history, MAX_MOVES) || !wind_up(&history))
		return false;

	/* What a transaction has left wrong shows only in a later write. */
	return random_below(&history.random, 2) == 0 || step(&history, A_WRITE);
}

/*
 * Would nobody have to wait for the session?  It has no XID and no lock in a
 * block that has failed as a whole, or in one that has just been chained.
 */
static bool
holds_nothing(const History *history)
{
	return history->state == IDLE ||
		   (history->state == FAILED && history->savepoints == 0) ||
		   (history->state == OPEN && !history->is_used);
}

/*
 * The last that a pooled session does before it sits idle.  What counts is how
 * its last transaction ends, so this is short, and mostly a single block.  A
 * careless application may leave the session in a block.
 */
void
run_last_history(Session *session, Random *random)
{
	History history = begin_history(session, random);
	bool is_careless = random_below(random, 3) == 0;

	if (history.state == IDLE && random_below(random, 5) > 0)
		(void) step(&history, A_BLOCK);
	(void) wander(&history, MAX_POOLED_MOVES);
	if (history.state == OPEN && random_below(random, 2) == 0)
		(void) step(&history, A_FAILURE);

	if (!is_careless)
		(void) wind_up(&history);
	while (!holds_nothing(&history))
		(void) step(&history, AN_END);
}

/*
 * Write before anything else, unless a failed block has to be ended first, and
 * commit.  Any other transaction would give the server a chance to put right
 * what the session's last history has left wrong.
 */
void
run_first_write(Session *session, Random *random, Event kind)
{
	History history = begin_history(session, random);

	if (history.state == FAILED)
		(void) step(&history, AN_END);
	note(&history, kind);
	(void) step(&history, A_WRITE);
	if (history.state == OPEN)
		sql(session->conn, "COMMIT");
}
