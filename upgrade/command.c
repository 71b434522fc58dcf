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

#include "common/string.h"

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

/*
 * Runs a command, untranslated.  Returns the rest of the first line of its
 * output that begins with the prefix.
 */
char *
read_command(PQExpBuffer command, const char *prefix)
{
	FILE *output;
	char *line;
	char *rest = NULL;

	fflush(NULL);
	output = popen(psprintf("LC_ALL=C %s", command->data), "r");
	if (output == NULL)
		pg_fatal("could not execute command \"%s\": %m", command->data);
	while ((line = pg_get_line(output, NULL)) != NULL)
	{
		if (rest == NULL && strncmp(line, prefix, strlen(prefix)) == 0)
			rest = line + strlen(prefix);
	}
	if (pclose(output) != 0 || rest == NULL)
		pg_fatal("could not read the output of command \"%s\"", command->data);

	(void) pg_strip_crlf(rest);
	destroyPQExpBuffer(command);
	return rest;
}
