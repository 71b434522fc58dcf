/*-------------------------------------------------------------------------
 *
 * fence.c
 *	  Keeping writes out of both clusters during a major upgrade.
 *
 * logical_toggle_upgrade sees that the old slots have nothing pending, and
 * later makes new ones.  A change committed in between would be in the tables
 * but reach neither.  So for that time it leaves a file in each data
 * directory, and with that present the server starts only in binary-upgrade
 * mode, which admits none but superusers.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "upgrade/server/fence.h"
#include "upgrade/server/server.h"

#define FENCE_HINT                                                            \
	"To go on, repeat \"logical_toggle_upgrade run\", or finish pg_upgrade and use \"logical_toggle_upgrade restore\". To give up, use \"logical_toggle_upgrade cancel\"."

static bool is_fenced = false;
static bool is_old_cluster;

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

static void
refuse(int level, const char *action)
{
	ereport(
		level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot %s while logical_toggle_upgrade is under way", action),
		errdetail(
			"File \"%s/%s\" marks this as the %s cluster. A change made now would not reach the replication slots.",
			DataDir, is_old_cluster ? OLD_FENCE_FILE : NEW_FENCE_FILE,
			is_old_cluster ? "old" : "new"),
		errhint(FENCE_HINT));
}

/* Call before each commit and prepare. */
void
toggle_check_fence(void)
{
	if (!is_fenced)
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

	/* In the new cluster, pg_upgrade itself has to write. */
	if (is_old_cluster && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		refuse(ERROR, "commit a write");
}

/* Call while preloading, at any wal_level. */
void
toggle_fence_init(void)
{
	is_old_cluster = has_file(OLD_FENCE_FILE);
	is_fenced = is_old_cluster || has_file(NEW_FENCE_FILE);
	if (!is_fenced)
		return;

	if (!IsBinaryUpgrade)
		refuse(FATAL, "start the server");

	/* From 17 on, a login trigger could write in pg_upgrade's own sessions. */
	if (GetConfigOption("event_triggers", true, false) != NULL)
		SetConfigOption("event_triggers", "off", PGC_POSTMASTER,
						PGC_S_OVERRIDE);
}
