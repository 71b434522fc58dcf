/*-------------------------------------------------------------------------
 *
 * writers.c
 *	  The threads that keep the primary busy.
 *
 * Their sessions last from one crash to the next, across many toggles.
 *
 * Work that no toggle and no slot meets only slows the cycles down.  So
 * writers rest for long between histories, and the cycle prods them when it
 * matters.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

#include <pthread.h>
#include <time.h>

#define MAX_REST_MICROSECONDS 100000

/* Writers that are prodded together should not start together. */
#define MAX_STAGGER_MICROSECONDS 3000

static Session writers[WRITERS];

/* Holds the lock that histories time out on.  It has no XID. */
static PGconn *blocker;

static atomic_long histories_run;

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
	until.tv_nsec += 1000L * random_below(random, MAX_REST_MICROSECONDS);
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
		crashed = !run_history(writer, &random);
		end_work();

		histories_run += !crashed;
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

/* Have each writer that is resting start a history. */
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

/* Call while paused.  Also commits what a crash has left prepared. */
void
writers_reconnect(void)
{
	for (int i = 0; i < WRITERS; i++)
	{
		session_connect(&writers[i], "writer");
		if (sql(primary->control,
				"SELECT true FROM pg_prepared_xacts WHERE gid = 'session%d'",
				i))
			sql(primary->control, "COMMIT PREPARED 'session%d'", i);
	}

	PQfinish(blocker);
	blocker = connect_to(primary, "blocker");
	sql(blocker, "BEGIN; LOCK TABLE barred IN SHARE MODE");
}

void
writers_start(void)
{
	writers_reconnect();
	for (int i = 0; i < WRITERS; i++)
	{
		pthread_t thread;

		writers[i].number = i;
		if (pthread_create(&thread, NULL, writer_main, &writers[i]) != 0)
			fail("could not start a thread");
	}
}

/* Until this many more histories have ended. */
void
writers_await_work(int histories)
{
	long goal = histories_run + histories;
	Wait wait = wait_for("the writers to get work done");

	while (histories_run < goal)
	{
		writers_prod();
		keep_waiting(&wait);
	}
}
