/*-------------------------------------------------------------------------
 *
 * wait.c
 *	  Waiting, always with a deadline.
 *
 *-------------------------------------------------------------------------
 */
#include "support.h"

#include <poll.h>

#include "portability/instr_time.h"

double
now(void)
{
	instr_time time;

	INSTR_TIME_SET_CURRENT(time);
	return INSTR_TIME_GET_DOUBLE(time);
}

Wait
wait_for(const char *what)
{
	return (Wait){what, now()};
}

static double
seconds_waited(const Wait *wait)
{
	double seconds = now() - wait->start;

	if (seconds > PATIENCE_SECONDS)
		fail("stuck for %d s waiting for: %s", PATIENCE_SECONDS, wait->what);
	return seconds;
}

/* Call between two looks at a condition.  They get rarer as time passes. */
void
keep_waiting(const Wait *wait)
{
	double seconds = seconds_waited(wait);

	pg_usleep(seconds < 0.5 ? 500 + (int) (seconds * 100000) : 50000);
}

/* A broken connection shows in the next result. */
void
await_input(PGconn *conn, const Wait *wait)
{
	struct pollfd input = {.fd = PQsocket(conn), .events = POLLIN};

	(void) seconds_waited(wait);
	(void) poll(&input, 1, 1000);
	(void) PQconsumeInput(conn);
}
