/*-------------------------------------------------------------------------
 *
 * verdict.c
 *	  Ending a run that has failed, from whichever thread noticed.
 *
 *-------------------------------------------------------------------------
 */
#include "support.h"

#include <pthread.h>
#include <unistd.h>

bool loss_is_expected = false;

/* The first thread to fail keeps this, so that its verdict is the only one. */
static pthread_mutex_t verdict_lock = PTHREAD_MUTEX_INITIALIZER;
static char *context = NULL;

static sigset_t stop_signals;

/* Says where the run is, for the message of a failure. */
void
set_context(const char *format, ...)
{
	pthread_mutex_lock(&verdict_lock);
	pg_free(context);
	FORMAT_ARGUMENTS(context, format);
	pthread_mutex_unlock(&verdict_lock);
}

static NO_RETURN void
give_verdict(const char *verdict, const char *message, bool is_expected)
{
	pthread_mutex_lock(&verdict_lock);
	fprintf(stderr, "%s %s:\n  %s\n", verdict,
			context ? context : "while setting up", message);
	stop_children();

	if (is_expected)
		puts("Self-test passed: the checker caught the broken build.");
	else
		fprintf(stderr, "The servers and their logs are in %s\n", folder);
	_exit(is_expected ? 0 : 1);
}

void
fail(const char *format, ...)
{
	char *message;

	FORMAT_ARGUMENTS(message, format);
	give_verdict("FAILED", message, false);
}

/*
 * For a slot that has refused a transaction.  The self-test does not pass on
 * this: the checker has to notice a loss without the server's help.
 */
void
fail_with_alarm(const char *format, ...)
{
	char *message;

	FORMAT_ARGUMENTS(message, format);
	give_verdict("LOST CHANGES OR A FALSE ALARM", message, false);
}

/* For the one kind of failure that the self-test is after. */
void
fail_with_loss(const char *format, ...)
{
	char *message;

	FORMAT_ARGUMENTS(message, format);
	give_verdict("LOST OR WRONG CHANGES", message, loss_is_expected);
}

static void *
await_signal(void *arg)
{
	int signal;

	sigwait(&stop_signals, &signal);
	fail("interrupted by signal %d", signal);
}

/* Call before any other thread exists. */
void
fail_on_signals(void)
{
	pthread_t thread;

	/* PQcancel() raises this if a fault ends the server just then. */
	signal(SIGPIPE, SIG_IGN);

	sigemptyset(&stop_signals);
	sigaddset(&stop_signals, SIGHUP);
	sigaddset(&stop_signals, SIGINT);
	sigaddset(&stop_signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
	if (pthread_create(&thread, NULL, await_signal, NULL) != 0)
		fail("could not start a thread");
}
