/*-------------------------------------------------------------------------
 *
 * folder.c
 *	  The private folder of a run.
 *
 * It holds the data directories, their logs and the only sockets that the
 * servers listen on, and it is the working directory.
 *
 *-------------------------------------------------------------------------
 */
#include "support.h"

#include <unistd.h>

#include "common/logging.h"

char folder[MAXPGPATH];

/* Call before any process is started, as a failure here stops none. */
void
folder_create(void)
{
	char name[] = "checker.XXXXXX";

	if (mkdtemp(name) == NULL || chdir(name) != 0 ||
		getcwd(folder, sizeof(folder)) == NULL)
		pg_fatal("could not create a folder here: %m");

	/* It would take precedence over the socket. */
	unsetenv("PGHOSTADDR");
	setenv("LC_ALL", "C", true);
}

/* Call once the servers have stopped. */
void
folder_remove(void)
{
	if (!rmtree(folder, true))
		pg_fatal("could not remove \"%s\"", folder);
}
