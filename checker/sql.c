/*-------------------------------------------------------------------------
 *
 * sql.c
 *	  Sessions and statements.
 *
 * connectDatabase() and executeQuery() of fe_utils do not serve here.  They
 * wait without a deadline, and on an error they exit without a verdict.
 *
 *-------------------------------------------------------------------------
 */
#include "support.h"

/* A crash sends every session a warning. */
static void
ignore_notice(void *arg, const char *message)
{
}

/* The session named "slot" speaks the replication protocol. */
PGconn *
try_connect(const Node *node, const char *name)
{
	char *rest = psprintf(
		"port=%d user=checker dbname=postgres connect_timeout=%d replication=%s",
		node->port, PATIENCE_SECONDS,
		strcmp(name, "slot") == 0 ? "database" : "off");
	PGconn *conn = PQconnectdbParams(
		(const char *[]){"dbname", "host", "application_name", NULL},
		(const char *[]){rest, folder, name, NULL}, true);

	PQsetNoticeProcessor(conn, ignore_notice, NULL);
	pfree(rest);
	return conn;
}

PGconn *
connect_to(const Node *node, const char *name)
{
	PGconn *conn = try_connect(node, name);

	if (PQstatus(conn) != CONNECTION_OK)
		fail("session \"%s\" could not connect: %s", name,
			 PQerrorMessage(conn));
	return conn;
}

/* Does not wait.  Any failure shows in receive(). */
void
send_sql(PGconn *conn, const char *format, ...)
{
	char *text;

	FORMAT_ARGUMENTS(text, format);
	(void) PQsendQuery(conn, text);
	pfree(text);
}

bool
has_answered(PGconn *conn)
{
	return !PQconsumeInput(conn) || !PQisBusy(conn);
}

bool
succeeded(const PGresult *result)
{
	return PQresultStatus(result) != PGRES_FATAL_ERROR;
}

bool
has_sqlstate(const PGresult *result, const char *prefix)
{
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	return state != NULL && strncmp(state, prefix, strlen(prefix)) == 0;
}

/* Errors without a SQLSTATE are libpq's own. */
bool
lost_connection(const PGresult *result)
{
	return !succeeded(result) &&
		   (!has_sqlstate(result, "") || has_sqlstate(result, "57P"));
}

/* Returns the first error, the start of a COPY, or else the last result. */
PGresult *
receive(PGconn *conn, const char *what)
{
	Wait wait = wait_for(what);
	PGresult *kept = NULL;

	for (;;)
	{
		PGresult *next;

		while (PQisBusy(conn) && PQstatus(conn) == CONNECTION_OK)
			await_input(conn, &wait);
		if ((next = PQgetResult(conn)) == NULL)
			break;

		if (kept != NULL && !succeeded(kept))
			PQclear(next);
		else
		{
			PQclear(kept);
			kept = next;
		}
		if (PQresultStatus(kept) == PGRES_COPY_IN ||
			PQresultStatus(kept) == PGRES_COPY_BOTH ||
			PQstatus(conn) != CONNECTION_OK)
			break;
	}
	return kept ? kept : PQmakeEmptyPGresult(conn, PGRES_FATAL_ERROR);
}

PGresult *
receive_ok(PGconn *conn, const char *what)
{
	PGresult *result = receive(conn, what);

	if (!succeeded(result))
		fail("%s\n  %s", what, PQresultErrorMessage(result));
	return result;
}

/* The statement must succeed.  The caller clears the result. */
PGresult *
query(PGconn *conn, const char *format, ...)
{
	char *text;
	PGresult *result;

	FORMAT_ARGUMENTS(text, format);
	send_sql(conn, "%s", text);
	result = receive_ok(conn, text);
	pfree(text);
	return result;
}

/* The same, but returns the first value as a number: 1 if true, 0 if none. */
long
sql(PGconn *conn, const char *format, ...)
{
	char *text;
	PGresult *result;
	long number = 0;

	FORMAT_ARGUMENTS(text, format);
	result = query(conn, "%s", text);
	if (PQntuples(result) > 0)
	{
		const char *value = PQgetvalue(result, 0, 0);

		number = strcmp(value, "t") == 0 ? 1 : strtol(value, NULL, 10);
	}
	PQclear(result);
	pfree(text);
	return number;
}

/* Repeat the statement until it returns true. */
void
await_sql(PGconn *conn, const char *format, ...)
{
	char *text;
	Wait wait;

	FORMAT_ARGUMENTS(text, format);
	wait = wait_for(text);
	while (!sql(conn, "%s", text))
		keep_waiting(&wait);
	pfree(text);
}
