/*-------------------------------------------------------------------------
 *
 * lock.c
 *	  One command at a time for an upgrade.
 *
 * A command stops servers that a killed one left running, and cancel lifts the
 * fence.  Neither may happen under a command that is alive, nor under a
 * pg_upgrade that has outlived the command that started it.
 *
 * So each of the two locks a byte of one file.  A record lock suits: it ends
 * with its process and lasts through exec(), but is not inherited by the
 * servers, which may outlive both.  A pg_upgrade that someone else has started
 * holds no lock, but it does hold its log open.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/file_perm.h"

#include "upgrade/upgrade.h"

#define OUR_BYTE 0
#define PG_UPGRADE_BYTE 1

static const Cluster *locked;
static char *lock_path;
static int lock_fd;

static bool
set_lock(off_t byte, short type)
{
	struct flock lock = {
		.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};

	return fcntl(lock_fd, F_SETLK, &lock) == 0;
}

static void
give_way_to(const char *program)
{
	pg_log_error("%s is still at work on \"%s\"", program, locked->datadir);
	pg_log_error_hint("Wait for it to finish, or end it.");
	exit(1);
}

static void
lock_or_exit(off_t byte, const char *holder)
{
	if (set_lock(byte, F_WRLCK))
		return;
	if (errno != EACCES && errno != EAGAIN)
		pg_fatal("could not lock file \"%s\": %m", lock_path);
	give_way_to(holder);
}

/* Does any path that matches the pattern lead to a file under the directory?
 */
static bool
leads_into(const char *pattern, const char *directory)
{
	char path[PATH_MAX];
	bool found = false;
	glob_t links;

	if (glob(pattern, 0, NULL, &links) != 0)
		return false;
	for (size_t i = 0; i < links.gl_pathc && !found; i++)
		found = realpath(links.gl_pathv[i], path) != NULL &&
				path_is_prefix_of_path(directory, path);
	globfree(&links);
	return found;
}

/* Its servers inherit its open files, so we go by the program too. */
static bool
pg_upgrade_is_alive(void)
{
	char logs[PATH_MAX];
	char program[PATH_MAX];
	bool found = false;
	glob_t processes;

	if (!new_cluster.exists ||
		!realpath(psprintf("%s/" PG_UPGRADE_OUTPUT, new_cluster.datadir),
				  logs) ||
		glob("/proc/[0-9]*", 0, NULL, &processes) != 0)
		return false;
	for (size_t i = 0; i < processes.gl_pathc && !found; i++)
	{
		const char *process = processes.gl_pathv[i];

		found = realpath(psprintf("%s/exe", process), program) != NULL &&
				strcmp(get_progname(program), "pg_upgrade") == 0 &&
				leads_into(psprintf("%s/fd/*", process), logs);
	}
	globfree(&processes);
	return found;
}

static void
remove_lock_file(void)
{
	(void) unlink(lock_path);
}

void
lock_upgrade(void)
{
	struct stat status;

	locked = old_cluster.exists ? &old_cluster : &new_cluster;
	lock_path = psprintf("%s/%s.lock", locked->datadir, PROGRAM_NAME);
	use_permissions_of(locked);

	/* The last holder may remove the file between our opening and locking. */
	for (;;)
	{
		lock_fd = open(lock_path, O_RDWR | O_CREAT, pg_file_create_mode);
		if (lock_fd < 0)
			pg_fatal("could not open file \"%s\": %m", lock_path);
		lock_or_exit(OUR_BYTE, "another " PROGRAM_NAME);
		if (fstat(lock_fd, &status) != 0 || status.st_nlink > 0)
			break;
		close(lock_fd);
	}

	lock_or_exit(PG_UPGRADE_BYTE, "pg_upgrade");
	(void) set_lock(PG_UPGRADE_BYTE, F_UNLCK);
	atexit(remove_lock_file);
	if (pg_upgrade_is_alive())
		give_way_to("pg_upgrade");
}

/* Like system(), for a simple command that runs pg_upgrade. */
int
run_under_lock(const char *command)
{
	int status;
	pid_t child;

	pg_log_debug("running %s", command);
	fflush(NULL);
	child = fork();
	if (child < 0)
		pg_fatal("could not fork: %m");
	if (child == 0)
	{
		if (set_lock(PG_UPGRADE_BYTE, F_WRLCK))
			execl("/bin/sh", "sh", "-c", psprintf("exec %s", command),
				  (char *) NULL);
		pg_log_error("could not run pg_upgrade: %m");
		_exit(1);
	}

	if (waitpid(child, &status, 0) != child)
		pg_fatal("could not wait for pg_upgrade: %m");
	return status;
}
