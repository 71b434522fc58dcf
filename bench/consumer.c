/*-------------------------------------------------------------------------
 *
 * consumer.c
 *	  A consumer so cheap that the walsender sets the pace.
 *
 * Usage: consumer CONNINFO SLOT OPTIONS END
 *
 * It reads a temporary copy of the slot.  First it prints the walsender's PID
 * and waits for a line of input.  Then it reads to the LSN "END", or until the
 * first TRUNCATE if that is "truncate", and prints the messages, their bytes,
 * and the 99th percentile of the microseconds from a commit to its arrival.
 * It stays connected until its input ends.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include <sys/time.h>

#include "datatype/timestamp.h"
#include "libpq-fe.h"
#include "port/pg_bswap.h"

/* Offsets in the messages of a walsender, and of pgoutput within them */
#define DATA 25
#define COMMIT_TIME (DATA + 18)

static PGconn *connection;
static int64 delays[1 << 20];

static void
fail(void)
{
	fputs(PQerrorMessage(connection), stderr);
	exit(1);
}

static void
run(const char *command, ExecStatusType expected)
{
	if (PQresultStatus(PQexec(connection, command)) != expected)
		fail();
}

static uint64
read_uint64(const char *data)
{
	uint64 value;

	memcpy(&value, data, sizeof(value));
	return pg_ntoh64(value);
}

static int64
now(void)
{
	struct timeval time;

	gettimeofday(&time, NULL);
	return (time.tv_sec -
			(int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY) *
			   USECS_PER_SEC +
		   time.tv_usec;
}

static int
compare(const void *a, const void *b)
{
	int64 difference = *(const int64 *) a - *(const int64 *) b;

	return (difference > 0) - (difference < 0);
}

int
main(int argc, char **argv)
{
	bool live = argc == 5 && strcmp(argv[4], "truncate") == 0;
	uint64 end = argc == 5 ? strtoull(argv[4], NULL, 10) : 0;
	long messages = 0;
	long bytes = 0;
	size_t commits = 0;
	bool done = false;

	if (argc != 5)
		return 2;
	connection = PQconnectdb(argv[1]);
	if (PQstatus(connection) != CONNECTION_OK)
		fail();
	run(psprintf("SELECT pg_copy_logical_replication_slot('%s', 'copy', true)",
				 argv[2]),
		PGRES_TUPLES_OK);
	printf("%d\n", PQbackendPID(connection));
	fflush(stdout);
	(void) getchar();

	run(psprintf("START_REPLICATION SLOT copy LOGICAL 0/0 %s", argv[3]),
		PGRES_COPY_BOTH);
	while (!done)
	{
		char *message;
		int length = PQgetCopyData(connection, &message, false);

		if (length <= 0)
			fail();
		if (message[0] == 'k')
			done = !live && read_uint64(message + 1) >= end;
		else
		{
			messages++;
			bytes += length;
			if (live && message[DATA] == 'C' && commits < lengthof(delays))
				delays[commits++] = now() - read_uint64(message + COMMIT_TIME);
			done = live && message[DATA] == 'T';
		}
		PQfreemem(message);
	}

	qsort(delays, commits, sizeof(int64), compare);
	printf("%ld %ld %ld\n", messages, bytes,
		   (long) delays[commits * 99 / 100]);
	fflush(stdout);
	while (getchar() != EOF)
		;
	PQfinish(connection);
	return 0;
}
