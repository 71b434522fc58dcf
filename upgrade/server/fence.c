/*-------------------------------------------------------------------------
 *
 * fence.c
 *	  Keeping writes out of both clusters during a major upgrade.
 *
 * logical_toggle_upgrade sees that the old slots have nothing pending, and
 * later makes new ones.  A change committed in between would be in the tables
 * but reach neither.  So for that time it leaves a file in each data
 * directory, and with that present the server starts only in binary-upgrade
 * mode, which admits none but superusers.  Even they can write only to the new
 * cluster, and only if the upgrade itself has started it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/parallel.h"
#include "access/xact.h"
#include "common/controldata_utils.h"
#include "common/string.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/guc.h"

#include "upgrade/server/fence.h"
#include "upgrade/server/server.h"

#define PG_UPGRADE_LOGS PG_UPGRADE_OUTPUT "/*/log/pg_upgrade_"

/* How far the upgrade has come, in the words of a refusal */
typedef struct Stage
{
	const char *when;
	const char *hint;
} Stage;

static const Stage under_way = {
	"while logical_toggle_upgrade is under way",
	"To go on, repeat \"logical_toggle_upgrade run\", or finish pg_upgrade and use \"logical_toggle_upgrade restore\". To give up, use \"logical_toggle_upgrade cancel\"."};
static const Stage replaced = {
	"after logical_toggle_upgrade has replaced this cluster",
	"Use the new cluster. To go back to this one, use \"logical_toggle_upgrade cancel\"."};
static const Stage given_up = {
	"after logical_toggle_upgrade has given up this cluster",
	"Use the old cluster. To upgrade again, create this one afresh with initdb."};

static const char *fence_file = NULL;
static bool is_old_cluster;
static const Stage *stage;
static bool may_write;

/* The server is in its data directory.  If we cannot tell, it stays down. */
static bool
has_file(const char *name)
{
	if (access(name, F_OK) == 0)
		return true;
	if (errno != ENOENT)
		ereport(FATAL, errcode_for_file_access(),
				errmsg("could not access file \"%s\": %m", name));
	return false;
}

static bool
has_line(const char *path, const char *beginning)
{
	FILE *file = AllocateFile(path, "r");
	bool found = false;
	char *line;

	if (file == NULL)
		return false;
	while (!found && (line = pg_get_line(file, NULL)) != NULL)
	{
		found = strncmp(line, beginning, strlen(beginning)) == 0;
		pfree(line);
	}
	FreeFile(file);
	return found;
}

static const Stage *
read_stage(void)
{
	if (!has_line(fence_file, is_old_cluster ? RESTORED_WORD : CANCELLED_WORD))
		return &under_way;
	return is_old_cluster ? &replaced : &given_up;
}

/* Is our standard error one of the files that match this pattern? */
static bool
output_goes_to(const char *pattern)
{
	struct stat output;
	struct stat file;
	glob_t paths;
	bool found = false;

	if (fstat(STDERR_FILENO, &output) != 0 ||
		glob(pattern, 0, NULL, &paths) != 0)
		return false;
	for (size_t i = 0; i < paths.gl_pathc && !found; i++)
		found = stat(paths.gl_pathv[i], &file) == 0 &&
				file.st_dev == output.st_dev && file.st_ino == output.st_ino;
	globfree(&paths);
	return found;
}

/*
 * Did pg_upgrade or logical_toggle_upgrade start this server?  The command
 * line cannot tell, since "pg_ctl restart" repeats theirs.  It does not repeat
 * where they send the output.
 */
static bool
started_by_upgrade(void)
{
	return output_goes_to(SERVER_LOG_FILE) ||
		   output_goes_to(PG_UPGRADE_LOGS "server.log");
}

/*
 * pg_upgrade's log of its commands is our evidence that it stopped halfway.  A
 * power failure must not take that and leave the marks of a finished upgrade,
 * which come after this start.  pg_fsync() would heed pg_upgrade's fsync=off.
 */
static void
sync_pg_upgrade_logs(void)
{
	glob_t paths;

	if (glob(PG_UPGRADE_LOGS "utility.log", 0, NULL, &paths) != 0)
		return;
	for (size_t i = 0; i < paths.gl_pathc; i++)
	{
		int fd = BasicOpenFile(paths.gl_pathv[i], O_RDWR);

		if (fd < 0 || fsync(fd) != 0)
			ereport(
				FATAL, errcode_for_file_access(),
				errmsg("could not fsync file \"%s\": %m", paths.gl_pathv[i]));
		close(fd);
	}
	globfree(&paths);
}

/*
 * Stop a pg_upgrade whose result restore would refuse, before it disables the
 * old cluster.  The new one may have been made afresh since the save, or a
 * refused write may have used up an XID here.  pg_upgrade sends our output to
 * the new cluster's directory.
 */
static void
require_save_in_new_cluster(void)
{
	char new_directory[PATH_MAX];
	const ControlFileData *control;
	char *logs;
	bool crc_ok;

	if (getenv(ONLY_CHECKING_VARIABLE) != NULL ||
		realpath("/dev/stderr", new_directory) == NULL ||
		(logs = strstr(new_directory, "/" PG_UPGRADE_OUTPUT "/")) == NULL)
		return;
	*logs = '\0';

	control = get_controlfile(DataDir, &crc_ok);
	if (!has_line(psprintf("%s/" NEW_FENCE_FILE, new_directory),
				  psprintf(CLUSTER_LINE_START, control->system_identifier,
						   U64FromFullTransactionId(
							   control->checkPointCopy.nextXid))))
		ereport(
			FATAL, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("new cluster \"%s\" has no current save of this cluster",
				   new_directory),
			errhint(
				"Repeat \"logical_toggle_upgrade save\", and then pg_upgrade."));
}

static void
refuse(int level, const char *action)
{
	ereport(
		level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot %s %s", action, stage->when),
		errdetail(
			"File \"%s/%s\" marks this as the %s cluster. A change made now would not reach the consumers.",
			DataDir, fence_file, is_old_cluster ? "old" : "new"),
		errhint("%s", stage->hint));
}

/* Call before each commit and prepare. */
void
toggle_check_fence(void)
{
	if (fence_file == NULL)
		return;

	/*
	 * Binary-upgrade mode starts the workers of extensions, and before 17
	 * those of subscriptions.  Connecting to a database ends with a commit, so
	 * this stops them before they write.  Later would be too late: pg_upgrade
	 * has read the next XID by now, and the new cluster will use it again.
	 */
	if (MyBackendType == B_BG_WORKER && OidIsValid(MyDatabaseId) &&
		!IsParallelWorker())
		refuse(FATAL, "run a background worker");

	if (!may_write && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		refuse(ERROR, "commit a write");
}

/* Call while preloading, at any wal_level. */
void
toggle_fence_init(void)
{
	is_old_cluster = has_file(OLD_FENCE_FILE);
	if (!is_old_cluster && !has_file(NEW_FENCE_FILE))
		return;

	fence_file = is_old_cluster ? OLD_FENCE_FILE : NEW_FENCE_FILE;
	stage = read_stage();
	may_write = !is_old_cluster && stage == &under_way && started_by_upgrade();

	if (!IsBinaryUpgrade)
		refuse(FATAL, "start the server");
	if (is_old_cluster)
		require_save_in_new_cluster();
	if (may_write)
		sync_pg_upgrade_logs();

	/* From 17 on, a login trigger could write in pg_upgrade's own sessions. */
	if (GetConfigOption("event_triggers", true, false) != NULL)
		SetConfigOption("event_triggers", "off", PGC_POSTMASTER,
						PGC_S_OVERRIDE);
}
