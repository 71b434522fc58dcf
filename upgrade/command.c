/*-------------------------------------------------------------------------
 *
 * command.c
 *	  Running a cluster's programs, with every argument quoted.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include <sys/wait.h>
#include <unistd.h>

#include "upgrade/upgrade.h"

/* A shell command that runs one of the cluster's programs. */
PQExpBuffer
begin_command(const Cluster *cluster, const char *program)
{
	const char *path = psprintf("%s/%s", cluster->bindir, program);
	PQExpBuffer command = createPQExpBuffer();

	if (access(path, X_OK) != 0)
		pg_fatal("could not execute \"%s\": %m", path);
	appendShellString(command, path);
	return command;
}

void
append_option(PQExpBuffer command, const char *option, const char *value)
{
	appendPQExpBuffer(command, " %s ", option);
	appendShellString(command, value);
}

/* Returns its exit status, or -1 if it had none. */
int
run_command(PQExpBuffer command)
{
	int status;

	fflush(NULL);
	status = system(command->data);
	destroyPQExpBuffer(command);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
