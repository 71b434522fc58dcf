/*-------------------------------------------------------------------------
 *
 * process.c
 *	  Child processes, none of which outlives the checker.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_COMMAND 1024

/* Protects the PIDs of children, so that none is signalled once reaped. */
static pthread_mutex_t children_lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t tool;
static int last_status;
static sigset_t stop_signals;

static void *
await_signal(void *arg)
{
	int signal;

	sigwait(&stop_signals, &signal);
	fail("interrupted by signal %d", signal);
}

/* Call before any other thread exists. */
void
stop_on_signals(void)
{
	pthread_t thread;

	sigemptyset(&stop_signals);
	sigaddset(&stop_signals, SIGHUP);
	sigaddset(&stop_signals, SIGINT);
	sigaddset(&stop_signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
	if (pthread_create(&thread, NULL, await_signal, NULL) != 0)
		fail("could not start a thread");
}

/* Start a shell command, with its output appended to "log". */
void
spawn(pid_t *pid, const char *log, const char *format, ...)
{
	char command[MAX_COMMAND];
	int output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	va_list args;
	pid_t child;

	if (output < 0)
		fail("could not open %s: %s", log, strerror(errno));
	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);

	pthread_mutex_lock(&children_lock);
	child = fork();
	if (child == 0)
	{
		/* Out of the terminal's reach, but not of our own sudden death. */
		setsid();
		prctl(PR_SET_PDEATHSIG, SIGQUIT);
		sigprocmask(SIG_UNBLOCK, &stop_signals, NULL);
		signal(SIGQUIT, SIG_DFL);
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		execl("/bin/sh", "sh", "-c", command, (char *) NULL);
		_exit(127);
	}
	*pid = child > 0 ? child : 0;
	pthread_mutex_unlock(&children_lock);

	if (child < 0)
		fail("could not fork: %s", strerror(errno));
	close(output);
}

/* Sets *pid to 0 if so. */
bool
has_exited(pid_t *pid)
{
	pthread_mutex_lock(&children_lock);
	if (*pid != 0 && waitpid(*pid, &last_status, WNOHANG) == *pid)
		*pid = 0;
	pthread_mutex_unlock(&children_lock);
	return *pid == 0;
}

/* Run a shell command, which must succeed. */
void
run_tool(const char *format, ...)
{
	char command[MAX_COMMAND];
	va_list args;
	Wait wait;

	va_start(args, format);
	vsnprintf(command, sizeof(command), format, args);
	va_end(args);

	spawn(&tool, "tools.log", "%s", command);
	wait = wait_for(command);
	while (!has_exited(&tool))
		keep_waiting(&wait);
	if (last_status != 0)
		fail("this command failed, see tools.log: %s", command);
}

/* On the way out.  Keeps the lock, so that nothing starts afterwards. */
void
stop_processes(void)
{
	pthread_mutex_lock(&children_lock);
	if (tool != 0)
		kill(-tool, SIGTERM);
	if (primary->postmaster != 0)
		kill(primary->postmaster, SIGQUIT);
	if (standby->postmaster != 0)
		kill(standby->postmaster, SIGQUIT);

	while (wait(NULL) > 0)
		continue;
}
