/*-------------------------------------------------------------------------
 *
 * children.c
 *	  Child processes, none of which outlives the checker.
 *
 * A verdict stops them, so nothing here gives one: failures are returned.
 *
 *-------------------------------------------------------------------------
 */
#include "support.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Two servers and a tool are the most that run at once. */
#define MAX_CHILDREN 3

typedef struct Child
{
	pid_t pid; /* 0 if the entry is free */
	ChildKind kind;
} Child;

/* The lock sees to it that no child is signalled once it has been reaped. */
static pthread_mutex_t children_lock = PTHREAD_MUTEX_INITIALIZER;
static Child children[MAX_CHILDREN];

/* Call with the lock held. */
static Child *
find_child(pid_t pid)
{
	for (int i = 0; i < MAX_CHILDREN; i++)
	{
		if (children[i].pid == pid)
			return &children[i];
	}
	abort();
}

static NO_RETURN void
become(const char *command, int output)
{
	sigset_t none;

	/* Be out of the terminal's reach, but not of our own sudden death. */
	setsid();
	prctl(PR_SET_PDEATHSIG, SIGQUIT);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGQUIT, SIG_DFL);

	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	execl("/bin/sh", "sh", "-c", command, (char *) NULL);
	_exit(127);
}

/*
 * Start a shell command, with its output appended to "log".  Returns false,
 * with errno set, if that fails.
 */
bool
start_child(pid_t *pid, ChildKind kind, const char *log, const char *command)
{
	int output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	if (output < 0)
		return false;

	pthread_mutex_lock(&children_lock);
	if ((*pid = fork()) == 0)
		become(command, output);
	if (*pid > 0)
		*find_child(0) = (Child){*pid, kind};
	pthread_mutex_unlock(&children_lock);

	close(output);
	return *pid > 0;
}

/* If so, this sets *pid to 0, and *status unless that is NULL. */
bool
has_exited(pid_t *pid, int *status)
{
	pthread_mutex_lock(&children_lock);
	if (*pid != 0 && waitpid(*pid, status, WNOHANG) == *pid)
	{
		find_child(*pid)->pid = 0;
		*pid = 0;
	}
	pthread_mutex_unlock(&children_lock);
	return *pid == 0;
}

/* Call on the way out.  It keeps the lock, so nothing starts afterwards. */
void
stop_children(void)
{
	pthread_mutex_lock(&children_lock);
	for (Child *child = children; child < children + MAX_CHILDREN; child++)
	{
		if (child->pid == 0)
			continue;
		if (child->kind == CHILD_SERVER)
			kill(child->pid, SIGQUIT);
		else
			kill(-child->pid, SIGTERM);
	}

	while (wait(NULL) > 0)
		continue;
}
