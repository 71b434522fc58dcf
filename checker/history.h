/*-------------------------------------------------------------------------
 *
 * history.h
 *	  What the files that generate histories share.
 *
 * A history is a random walk of one session through the moves of grammar.c.
 * history.c steers it, step.c picks and judges each move, and statement.c
 * turns the move into SQL and runs it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef HISTORY_H
#define HISTORY_H

#include "checker.h"

/* Where a session stands.  These are bits, as a move may suit several. */
typedef enum State
{
	IDLE = 1 << 0,
	OPEN = 1 << 1,	  /* in a transaction block */
	FAILED = 1 << 2,  /* in a block, after an error */
	PREPARED = 1 << 3 /* idle, with a prepared transaction to finish */
} State;

/* What a move needs besides a state, and what it does. */
typedef enum Trait
{
	NEEDS_SAVEPOINT = 1 << 0,
	NEEDS_CURSOR = 1 << 1,
	NEEDS_BRIEF = 1 << 2, /* the history's table is TABLE_BRIEF */
	NEEDS_OTHER = 1 << 3, /* it is not */

	WRITES = 1 << 4, /* at once, so it can wake a pooled session */
	FAILS = 1 << 5,	 /* and counts only if it does */
	IS_DDL = 1 << 6,
	IS_CANCELLED = 1 << 7,
	IN_PARALLEL = 1 << 8,

	BEGINS = 1 << 9,
	SAVES = 1 << 10,
	RELEASES = 1 << 11,
	ENDS = 1 << 12, /* the transaction */
	CHAINS = 1 << 13,
	PREPARES = 1 << 14,
	UNDOES = 1 << 15, /* rolls back, which may take the cursor along */

	DECLARES = 1 << 16,
	HOLDS = 1 << 17, /* its cursor outlives a commit */

	/* These leave an error for the end of the transaction. */
	BREAKS_CONSTRAINT = 1 << 18,
	BREAKS_CURSOR = 1 << 19,
	BARS_PREPARE = 1 << 20
} Trait;

typedef struct Move
{
	int states;
	int weight; /* against the other moves that are possible */
	Event kind;
	int traits;
	const char *text;	/* statement.c explains the @ signs */
	const char *errors; /* the SQLSTATEs that it may end with, or NULL */
} Move;

/* What the next move is to be. */
typedef enum Aim
{
	ANY_MOVE,
	A_WRITE,
	A_BLOCK,
	A_FAILURE,
	AN_END,	 /* of the transaction, chained or not */
	THE_END, /* of the block */
} Aim;

/* One session's walk, and all that the next move depends on. */
typedef struct History
{
	Session *session;
	pg_prng_state random;
	Table table;
	int shared_key;
	Marks marks;

	State state;
	int savepoints;
	int cursor;	  /* the traits of the move that declared it, or 0 */
	int done;	  /* the traits that this transaction's moves have left it */
	bool is_used; /* a move has succeeded in it, be it BEGIN */
} History;

/* grammar.c */
extern const Move moves[];
extern const int move_count;
extern const char *any_write(pg_prng_state *random);
extern const char *any_ending(pg_prng_state *random);

/* statement.c */
extern PGresult *run_move(History *history, const Move *move);

/* step.c */
extern State state_of(const PGconn *conn);
extern void note(History *history, Event kind);
extern bool step(History *history, Aim aim);

#endif /* HISTORY_H */
