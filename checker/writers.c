/*-------------------------------------------------------------------------
 *
 * writers.c
 *	  The threads that keep a server busy.
 *
 * Their sessions last from one crash to the next, across many cycles.
 *
 * Work that meets nothing else only slows the cycles down.  So writers rest
 * for long after each piece, and the cycle prods them when it matters.
 *
 *-------------------------------------------------------------------------
 */
#include "support.h"

#include <pthread.h>
#include <time.h>

/* Writers that are prodded together should not start together. */
#define MAX_STAGGER_MICROSECONDS 3000

Session writers[WRITERS];

static Work do_work;
static int max_rest;
static atomic_long pieces_done;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_cond_t prodded = PTHREAD_COND_INITIALIZER;
static bool paused = false;
static bool crash_expected = false;
static int at_work = 0;

static void
begin_work(bool after_crash)
{
	pthread_mutex_lock(&lock);
	while (paused || (after_crash && crash_expected))
		pthread_cond_wait(&changed, &lock);
	at_work++;
	pthread_mutex_unlock(&lock);
}

static void
end_work(void)
{
	pthread_mutex_lock(&lock);
	at_work--;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

static void
rest(pg_prng_state *random)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec += 1000L * random_below(random, max_rest);
	until.tv_sec += until.tv_nsec / 1000000000;
	until.tv_nsec %= 1000000000;

	/* Waking early does no harm. */
	pthread_mutex_lock(&lock);
	(void) pthread_cond_timedwait(&prodded, &lock, &until);
	pthread_mutex_unlock(&lock);
	pg_usleep(random_below(random, MAX_STAGGER_MICROSECONDS));
}

static void *
writer_main(void *arg)
{
	Session *writer = arg;
	pg_prng_state random = random_stream(1 + writer->number);
	bool crashed = false;

	for (;;)
	{
		begin_work(crashed);
		crashed = !do_work(writer, &random);
		end_work();

		pieces_done += !crashed;
		rest(&random);
	}
	return NULL;
}

static void
set_flag(bool *flag, bool value)
{
	pthread_mutex_lock(&lock);
	*flag = value;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

/* Have each writer that is resting start a piece of work. */
void
writers_prod(void)
{
	pthread_cond_broadcast(&prodded);
}

/* Returns once no writer has a transaction, open or prepared. */
void
writers_pause(void)
{
	pthread_mutex_lock(&lock);
	paused = true;
	while (at_work > 0)
		pthread_cond_wait(&changed, &lock);
	pthread_mutex_unlock(&lock);
}

void
writers_resume(void)
{
	set_flag(&paused, false);
}

/* While this is set, and only then, a writer may lose its session. */
void
writers_expect_crash(bool expected)
{
	for (int i = 0; i < WRITERS; i++)
		writers[i].may_crash = expected;
	set_flag(&crash_expected, expected);
}

/*
 * Call while paused, for what a crash has left prepared.  A writer names such
 * a transaction "session" and its number.
 */
void
writers_commit_prepared(PGconn *conn)
{
	for (int i = 0; i < WRITERS; i++)
	{
		if (sql(conn,
				"SELECT true FROM pg_prepared_xacts WHERE gid = 'session%d'",
				i))
			sql(conn, "COMMIT PREPARED 'session%d'", i);
	}
}

/* Call once their sessions are connected. */
void
writers_start(Work work, int max_rest_microseconds)
{
	do_work = work;
	max_rest = max_rest_microseconds;
	for (int i = 0; i < WRITERS; i++)
	{
		pthread_t thread;

		writers[i].number = i;
		if (pthread_create(&thread, NULL, writer_main, &writers[i]) != 0)
			fail("could not start a thread");
	}
}

/* Until this many more pieces of work have ended. */
void
writers_await_work(int pieces)
{
	long goal = pieces_done + pieces;
	Wait wait = wait_for("the writers to get work done");

	while (pieces_done < goal)
	{
		writers_prod();
		keep_waiting(&wait);
	}
}
