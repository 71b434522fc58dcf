/*-------------------------------------------------------------------------
 *
 * history.c
 *	  The shapes of histories: how they start, how long they run, how they end.
 *
 *-------------------------------------------------------------------------
 */
#include "history.h"

/* After at most this many moves, a history only winds up. */
#define MAX_MOVES 6
#define MAX_POOLED_MOVES 2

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

/* Call before the writers start, or while they are paused. */
void
reconnect_writers(void)
{
	/* This holds the lock that histories time out on.  It has no XID. */
	static PGconn *blocker;

	for (int i = 0; i < WRITERS; i++)
		session_connect(&writers[i], "writer");
	writers_commit_prepared(primary->control);

	PQfinish(blocker);
	blocker = connect_to(primary, "blocker");
	sql(blocker, "BEGIN; LOCK TABLE barred IN SHARE MODE");
}

/*
 * The session must hold no lock.  The history gets dice of its own, so that
 * one whose course timing has changed does not change the next.
 */
static History
begin_history(Session *session, pg_prng_state *random)
{
	History history = {.session = session, .state = state_of(session->conn)};

	pg_prng_seed(&history.random, pg_prng_uint64(random));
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
run_history(Session *session, pg_prng_state *random)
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
run_last_history(Session *session, pg_prng_state *random)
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
run_first_write(Session *session, pg_prng_state *random, Event kind)
{
	History history = begin_history(session, random);

	if (history.state == FAILED)
		(void) step(&history, AN_END);
	note(&history, kind);
	(void) step(&history, A_WRITE);
	if (history.state == OPEN)
		sql(session->conn, "COMMIT");
}
