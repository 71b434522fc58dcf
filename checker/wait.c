/*-------------------------------------------------------------------------
 *
 * wait.c
 *	  Waiting, always with a deadline.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

#include <poll.h>
#include <time.h>
#include <unistd.h>

double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

void
nap(int microseconds)
{
	usleep(microseconds);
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

	nap(seconds < 0.5 ? 500 + (int) (seconds * 100000) : 50000);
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
