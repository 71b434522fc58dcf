/*-------------------------------------------------------------------------
 *
 * start.c
 *	  What kind of start this is.
 *
 * These run before recovery, and take pg_control as the last shutdown left it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "access/xlog_internal.h"

#include "toggle/common/common.h"

bool
toggle_starts_from_backup(void)
{
	return access(RECOVERY_SIGNAL_FILE, F_OK) == 0;
}

/* A standby whose signal file was removed counts too. */
bool
toggle_starts_as_standby(const ControlFileData *file)
{
	return access(STANDBY_SIGNAL_FILE, F_OK) == 0 ||
		   (!toggle_starts_from_backup() &&
			(file->state == DB_SHUTDOWNED_IN_RECOVERY ||
			 file->state == DB_IN_ARCHIVE_RECOVERY));
}

/*
 * Will the server have been promoted only just, once recovery has ended?  A
 * restart must not make it forget a promotion, whose time is that of the
 * timeline's history file.
 */
bool
toggle_starts_newly_promoted(const ControlFileData *file)
{
	char path[MAXPGPATH];
	struct stat history;

	if (toggle_starts_as_standby(file))
		return true;

	TLHistoryFilePath(path, Max(file->checkPointCopy.ThisTimeLineID,
								file->minRecoveryPointTLI));
	return !toggle_starts_from_backup() && stat(path, &history) == 0 &&
		   time(NULL) - history.st_mtime < STANDBY_WAIT_SECS;
}
