/*-------------------------------------------------------------------------
 *
 * worker.c
 *	  The short-lived background worker that does one task.
 *
 * A worker has a transaction of its own.  So the stored request outlives a
 * ROLLBACK of the caller, and the caller gets no XID, which would keep it
 * from creating a slot.
 *
 * A worker started for a caller finds its task in the control struct and
 * relies on the lock that the caller holds.  One started to settle the level
 * has no caller, and takes the lock itself.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dlfcn.h>

#include "access/xact.h"
#include "catalog/pg_database.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "toggle/internal.h"

/*
 * The deadlock detector cannot see a caller wait for its worker, which might
 * be queued behind one of the caller's catalog locks.
 */
#define WORKER_LOCK_TIMEOUT "10s"

/* A caller's task, and the worker that is doing it. */
typedef struct Errand
{
	ToggleTask *task;
	BackgroundWorkerHandle *worker;
} Errand;

PGDLLEXPORT void logical_toggle_task_main(Datum database);
PGDLLEXPORT void logical_toggle_settle_main(Datum unused);

static void
start_worker_transaction(Oid database, const char *activity)
{
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	SetConfigOption("lock_timeout", WORKER_LOCK_TIMEOUT, PGC_SUSET,
					PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_isolation", "read committed",
					PGC_SUSET, PGC_S_OVERRIDE);

	/* The caller waits for standbys, once it has let go of the lock. */
	SetConfigOption("synchronous_commit", "local", PGC_SUSET, PGC_S_OVERRIDE);
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
	pgstat_report_activity(STATE_RUNNING, activity);
}

static void
copy_text(char *to, int size, const char *from)
{
	if (from != NULL)
		strlcpy(to, from, pg_mbcliplen(from, strlen(from), size - 1) + 1);
}

void
logical_toggle_task_main(Datum database)
{
	PG_TRY();
	{
		start_worker_transaction(DatumGetObjectId(database),
								 toggle_control->task.cause);
		toggle_perform(&toggle_control->task, true);
		if (toggle_control->task.request_changed)
			toggle_note_requests_lsn(XactLastCommitEnd);
	}
	PG_CATCH();
	{
		ToggleError *to = &toggle_control->error;
		const ErrorData *from;

		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(TopMemoryContext);
		from = CopyErrorData();
		FlushErrorState();

		to->sqlerrcode = from->sqlerrcode;
		copy_text(to->message, sizeof(to->message), from->message);
		copy_text(to->detail, sizeof(to->detail), from->detail);
		copy_text(to->hint, sizeof(to->hint), from->hint);

		/* The caller reports it.  Our exit aborts the transaction. */
		proc_exit(0);
	}
	PG_END_TRY();
}

void
logical_toggle_settle_main(Datum unused)
{
	start_worker_transaction(InvalidOid, "settling the WAL level");
	toggle_settle_here();
	CommitTransactionCommand();
}

/*
 * Name this library by the path that it was loaded from, since
 * dynamic_library_path may not lead there.  "$libdir/" would not do from 18,
 * which strips it.  Before 17 a path may be too long for the field.
 */
static void
set_library_name(BackgroundWorker *worker)
{
	const size_t size = sizeof(worker->bgw_library_name);
	const char *name = "logical_toggle";
	Dl_info library;

	if (dladdr(logical_toggle_task_main, &library) != 0)
	{
		if (strlen(library.dli_fname) < size)
			name = library.dli_fname;
		else if (path_is_prefix_of_path(pkglib_path, library.dli_fname))
			name =
				psprintf("$libdir%s", library.dli_fname + strlen(pkglib_path));
	}
	strlcpy(worker->bgw_library_name, name, size);
}

static bool
start_worker(const char *function, Oid database,
			 BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = {.bgw_name = "logical_toggle worker",
							   .bgw_type = "logical_toggle worker",
							   .bgw_flags =
								   BGWORKER_SHMEM_ACCESS |
								   BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_ConsistentState,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_main_arg = ObjectIdGetDatum(database),
							   .bgw_notify_pid = handle ? MyProcPid : 0};

	set_library_name(&worker);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return RegisterDynamicBackgroundWorker(&worker, handle);
}

/* Does not wait.  Returns false if no worker slot is free. */
bool
toggle_start_settle_worker(void)
{
	return start_worker("logical_toggle_settle_main", InvalidOid, NULL);
}

/*
 * The worker must be gone before its caller lets go of the lock.  It may have
 * done the task all the same, which the caller's error has to say.
 */
static void
stop_worker(int code, Datum arg)
{
	const Errand *errand = (const Errand *) DatumGetPointer(arg);

	HOLD_INTERRUPTS();
	TerminateBackgroundWorker(errand->worker);
	(void) WaitForBackgroundWorkerShutdown(errand->worker);
	*errand->task = toggle_control->task;
	RESUME_INTERRUPTS();
}

static void
report_worker_failure(const ToggleError *error)
{
	const char *hint = error->hint;

	if (error->sqlerrcode == 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("logical_toggle worker exited before it had finished"),
			errhint("The server log may say why. It is safe to try again."));

	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		hint =
			"Look in pg_locks for sessions that hold or await a lock on pg_shseclabel.";

	ereport(ERROR, errcode(error->sqlerrcode),
			errmsg_internal("%s", error->message),
			error->detail[0] ? errdetail_internal("%s", error->detail) : 0,
			hint[0] ? errhint("%s", hint) : 0,
			errcontext("logical_toggle worker"));
}

/*
 * Writing a catalog takes a database, even if the catalog is shared, but any
 * will do.  DROP DATABASE and its kin lock new sessions out of one while they
 * wait for the old ones to leave, as the caller will not.
 */
static Oid
choose_database(void)
{
	const Oid candidates[] = {MyDatabaseId, PostgresDbOid, Template1DbOid,
							  Template0DbOid};

	for (int i = 0; i < lengthof(candidates); i++)
	{
		LOCKTAG tag;

		/* Were we to keep the lock, a DROP could queue between us and the
		 * worker. */
		SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, candidates[i],
						   0);
		if (!try_lock(&tag, RowExclusiveLock))
			continue;
		LockRelease(&tag, RowExclusiveLock, false);
		if (SearchSysCacheExists1(DATABASEOID,
								  ObjectIdGetDatum(candidates[i])))
			return candidates[i];
	}
	return MyDatabaseId;
}

/*
 * The caller holds the transition lock.  Returns false, having done nothing,
 * if no worker slot is free.
 */
bool
toggle_run_in_worker(ToggleTask *task)
{
	bool writes = task_changes_requests(task);
	Errand errand = {.task = task};

	toggle_control->task = *task;
	memset(&toggle_control->error, 0, sizeof(ToggleError));
	if (!start_worker("logical_toggle_task_main",
					  writes ? choose_database() : InvalidOid, &errand.worker))
		return false;

	/* Waiting for the exit leaves the worker slot free for the next call. */
	PG_ENSURE_ERROR_CLEANUP(stop_worker, PointerGetDatum(&errand));
	{
		if (WaitForBackgroundWorkerShutdown(errand.worker) ==
			BGWH_POSTMASTER_DIED)
			proc_exit(1);
	}
	PG_END_ENSURE_ERROR_CLEANUP(stop_worker, PointerGetDatum(&errand));
	pfree(errand.worker);

	*task = toggle_control->task;
	if (!task->done)
		report_worker_failure(&toggle_control->error);
	return true;
}
