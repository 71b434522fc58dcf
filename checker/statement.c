/*-------------------------------------------------------------------------
 *
 * statement.c
 *	  Turning a move into SQL, and running it.
 *
 * In the text of a move:
 *
 * @t       the history's table      @b  a value for the body
 * @k, @l   a run of its own keys    @m  the marks for the rows
 * @s       its shared key           @d  a delay in seconds
 * @n       the session's number     @o  a timeout in milliseconds
 * @W       any write                @E  any end of a transaction
 *
 *-------------------------------------------------------------------------
 */
#include "history.h"

#include "lib/stringinfo.h"

#define ROWS_PER_STATEMENT 4
#define MAX_DELAY_MICROSECONDS 4000
#define MAX_TIMEOUT_MILLISECONDS 3

/* The choices that hold for a whole move. */
typedef struct Choices
{
	History *history;
	int key;
	Marks marks;
	int delay;
	int body;
} Choices;

/* @W stands for a text with signs of its own. */
static void expand(StringInfo out, const char *text, const Choices *choices);

static void
put_choice(StringInfo out, char letter, const Choices *choices)
{
	History *history = choices->history;

	switch (letter)
	{
		case 'b':
			appendStringInfo(out, "%06x", (unsigned) choices->body);
			break;
		case 'd':
			appendStringInfo(out, "%f", choices->delay / 1e6);
			break;
		case 'k':
			appendStringInfo(out, "%d", choices->key);
			break;
		case 'l':
			appendStringInfo(out, "%d", choices->key + ROWS_PER_STATEMENT - 1);
			break;
		case 'm':
			appendStringInfo(out, "%lld", choices->marks);
			break;
		case 'n':
			appendStringInfo(out, "%d", history->session->number);
			break;
		case 'o':
			appendStringInfo(
				out, "%d",
				1 + random_below(&history->random, MAX_TIMEOUT_MILLISECONDS));
			break;
		case 's':
			appendStringInfo(out, "%d", history->shared_key);
			break;
		case 't':
			appendStringInfoString(out, table_names[history->table]);
			break;
		case 'E':
			appendStringInfoString(out, any_ending(&history->random));
			break;
		case 'W':
			expand(out, any_write(&history->random), choices);
			break;
		default:
			fail("a move has the unknown sign @%c", letter);
	}
}

static void
expand(StringInfo out, const char *text, const Choices *choices)
{
	for (const char *at = text; *at != '\0'; at++)
	{
		if (*at == '@')
			put_choice(out, *++at, choices);
		else
			appendStringInfoChar(out, *at);
	}
}

static Choices
choose(History *history, const Move *move)
{
	pg_prng_state *random = &history->random;
	Choices choices = {.history = history, .marks = history->marks};

	/* If the move fails, no row keeps the mark. */
	if (move->kind != NO_EVENT && !(move->traits & FAILS))
		choices.marks |= MARK(move->kind);
	choices.key =
		history->session->number * KEYS_PER_RANGE +
		random_below(random, KEYS_PER_RANGE - ROWS_PER_STATEMENT + 1);
	choices.body = random_below(random, 1 << 24);

	/* The whole cycle waits for a pooled session. */
	if (history->session->number != POOL_NUMBER)
		choices.delay = random_below(random, MAX_DELAY_MICROSECONDS);
	return choices;
}

static void
send_rows(PGconn *conn, const Choices *choices)
{
	pg_usleep(choices->delay);
	for (int i = 0; i < ROWS_PER_STATEMENT; i++)
	{
		char row[64];
		int length = snprintf(row, sizeof(row), "%d\t0\t%lld\t%d\n",
							  choices->key + i, choices->marks, choices->body);

		(void) PQputCopyData(conn, row, length);
	}
	(void) PQputCopyEnd(conn, NULL);
}

/*
 * PQcancel() returns once the backend has been signalled, and an idle backend
 * forgets the signal.  So a cancel that comes late misses the next move too.
 */
static void
cancel_soon(History *history)
{
	PGcancel *cancel = PQgetCancel(history->session->conn);
	char error[256];

	pg_usleep(random_below(&history->random, MAX_DELAY_MICROSECONDS / 2));
	if (cancel != NULL)
		(void) PQcancel(cancel, error, sizeof(error));
	PQfreeCancel(cancel);
}

/* Returns the first error, or else the last result.  The caller clears it. */
PGresult *
run_move(History *history, const Move *move)
{
	PGconn *conn = history->session->conn;
	Choices choices = choose(history, move);
	PGresult *result;
	StringInfoData text;

	initStringInfo(&text);
	expand(&text, move->text, &choices);

	send_sql(conn, "%s", text.data);
	if (move->traits & IS_CANCELLED)
		cancel_soon(history);
	result = receive(conn, text.data);
	if (PQresultStatus(result) == PGRES_COPY_IN)
	{
		PQclear(result);
		send_rows(conn, &choices);
		result = receive(conn, text.data);
	}
	pfree(text.data);
	return result;
}
