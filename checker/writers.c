/*-------------------------------------------------------------------------
 *
 * writers.c
 *	  The threads that keep the primary busy.
 *
 * Their sessions last from one crash to the next, across many toggles.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

#include <pthread.h>

#define MAX_THINK_MICROSECONDS 8000

typedef struct Writer
{
	int number;
	PGconn *conn;
} Writer;

static Writer writers[WRITERS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool paused = false;
static bool crash_expected = false;
static int at_work = 0;

static void
begin_unit(bool after_crash)
{
	pthread_mutex_lock(&lock);
	while (paused || (after_crash && crash_expected))
		pthread_cond_wait(&changed, &lock);
	at_work++;
	pthread_mutex_unlock(&lock);
}

static void
end_unit(const PGresult *error)
{
	pthread_mutex_lock(&lock);
	if (error != NULL && !(crash_expected && lost_connection(error)))
		fail("a writer got an error that no fault explains: %s",
			 PQresultErrorMessage(error));
	at_work--;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

static void *
writer_main(void *arg)
{
	const Writer *writer = arg;
	Random random = random_stream(1 + writer->number);
	bool crashed = false;

	for (;;)
	{
		PGresult *error;

		begin_unit(crashed);
		error = do_work(writer->conn, writer->number, &random);
		end_unit(error);

		crashed = error != NULL;
		PQclear(error);
		nap(random_below(&random, MAX_THINK_MICROSECONDS));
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
	set_flag(&crash_expected, expected);
}

/* Call while paused.  Also commits what a crash has left prepared. */
void
writers_reconnect(void)
{
	for (int i = 0; i < WRITERS; i++)
	{
		PQfinish(writers[i].conn);
		writers[i].conn = connect_to(primary, "writer");
		if (sql(primary->control,
				"SELECT true FROM pg_prepared_xacts WHERE gid = 'writer%d'",
				i))
			sql(primary->control, "COMMIT PREPARED 'writer%d'", i);
	}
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

/* Until this many more units of work are done. */
void
writers_await_work(int units)
{
	long goal = counted(0, WORK_KINDS - 1) + units;
	Wait wait = wait_for("the writers to get work done");

	while (counted(0, WORK_KINDS - 1) < goal)
		keep_waiting(&wait);
}
