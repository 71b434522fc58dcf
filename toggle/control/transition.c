/*-------------------------------------------------------------------------
 *
 * transition.c
 *	  Changing the requests and the level, one task at a time, in a worker.
 *
 * Whoever wants a change holds the transition lock from
 * toggle_begin_transition() to toggle_end_transition(), also while a worker
 * does the task for it.  It is a heavyweight lock, so it dies with its holder
 * and the deadlock detector sees who waits for it.
 *
 * A worker has a transaction of its own.  So the stored request outlives a
 * ROLLBACK of the caller, and the caller gets no XID, which would keep it from
 * creating a slot.  If there is no worker to be had, the caller does the task.
 * A worker that only settles the level has no caller, and takes the lock
 * itself.
 *
 * The requests change first but commit last.  A refusal or an interrupt thus
 * changes nothing.  A crash leaves the old requests, and the level is settled
 * for them after recovery.  An error needs no clean-up: it leaves holds
 * disallowed, so the next commit has the level settled.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <dlfcn.h>

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "catalog/pg_shseclabel.h"
#include "mb/pg_wchar.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "toggle/control/internal.h"

/*
 * The deadlock detector cannot see a caller wait for its worker, which might
 * be queued behind one of the caller's catalog locks.
 */
#define WORKER_LOCK_TIMEOUT "10s"

/* From a worker's exit until the postmaster has freed its slot, generously */
#define SLOT_RELEASE_MS 20

#define WORKER_NAME "logical_toggle worker"

/* An error on its way from the worker to the caller. */
typedef struct ToggleError
{
	int sqlerrcode; /* 0 if there is none */
	char message[1024];
	char detail[1024];
	char hint[1024];
} ToggleError;

/* This belongs to the holder of the transition lock, and to its worker. */
static struct
{
	ToggleTask task;
	ToggleError error;
	Latch *caller;
	volatile bool answered; /* then the worker touches none of this again */
	pid_t last_worker;		/* it has answered, but may not have exited */
} * shared;

/* A caller's task, and the worker that is doing it */
typedef struct Errand
{
	ToggleTask *task;
	BackgroundWorkerHandle *worker;
} Errand;

/* What decides whether decoding may go off, and what keeps it on if not */
typedef struct OffCheck
{
	List *requests;
	bool force;
	List *reasons;
} OffCheck;

PGDLLEXPORT void logical_toggle_task_main(Datum database);
PGDLLEXPORT void logical_toggle_settle_main(Datum unused);

/*
 * The subtransaction in which this transaction changed the stored requests
 * itself, for lack of a worker.  It then keeps the lock until that change is
 * committed or rolled back, as no other process could see it.
 */
static SubTransactionId uncommitted_since = InvalidSubTransactionId;

void
toggle_transition_init(void)
{
	toggle_define_shared("logical_toggle task", &shared, sizeof(*shared), 0,
						 NULL);
}

/* A task on behalf of this session. */
ToggleTask
toggle_make_task(ToggleTaskKind kind, const char *why)
{
	const char *user = GetUserNameFromId(GetSessionUserId(), false);
	ToggleTask task = {.kind = kind, .request.kind = REASON_REQUEST};

	namestrcpy(&task.request.role, user);
	snprintf(task.cause, sizeof(task.cause), "%s, by user \"%s\" (PID %d)",
			 why, user, MyProcPid);
	return task;
}

bool
toggle_request_is_uncommitted(void)
{
	return uncommitted_since != InvalidSubTransactionId;
}

/* The request's own address would be the lock that NOTIFY commits under. */
static const LOCKTAG *
transition_lock(void)
{
	static LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, SharedSecLabelRelationId, InvalidOid,
					   0);
	return &tag;
}

/* Wait for our turn.  A release finds out later whether it may go down. */
void
toggle_begin_transition(const ToggleTask *task)
{
	Assert(toggle_transitions_can_run());

	if (IsParallelWorker())
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
			errmsg(
				"cannot turn logical decoding on or off in a parallel worker"));

	(void) LockAcquire(transition_lock(), ExclusiveLock, false, false);
	if (task->kind != TASK_ENABLE && task->kind != TASK_TURN_ON &&
		task->kind != TASK_RELEASE)
		toggle_allow_holds(false);
}

void
toggle_end_transition(void)
{
	if (toggle_request_is_uncommitted())
		return;

	toggle_allow_holds(true);
	LockRelease(transition_lock(), ExclusiveLock, false);
}

/* The lock would stay taken, even across a restart. */
void
toggle_refuse_prepare_in_transition(void)
{
	if (toggle_request_is_uncommitted())
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot PREPARE a transaction that has enabled or disabled logical decoding without a background worker"),
			errhint("Commit it, or increase max_worker_processes."));
}

/*
 * Call as the transaction ends, or as a subtransaction is rolled back.  If
 * that contains the change, core releases the lock.  IDs only grow, so an open
 * subtransaction contains the change unless its ID is higher.
 */
void
toggle_forget_uncommitted_request(SubTransactionId ending)
{
	if (ending <= uncommitted_since)
		uncommitted_since = InvalidSubTransactionId;
}

static bool
is_tasks_request(const ToggleTask *task, const ToggleReason *request)
{
	return strcmp(NameStr(request->name), NameStr(task->request.name)) == 0;
}

/* Without a worker, the change becomes part of the caller's transaction. */
static void
store(const ToggleReason *request, bool present, bool in_worker)
{
	if (!in_worker && XactReadOnly)
		ereport(
			ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
			errmsg(
				"cannot enable or disable logical decoding in a read-only transaction without a background worker"),
			errhint(
				"Use a read-write transaction, or increase max_worker_processes."));

	toggle_store_request(request, present);
	if (!in_worker)
	{
		toggle_remember_requests(NIL, false);
		if (!toggle_request_is_uncommitted())
			uncommitted_since = GetCurrentSubTransactionId();
	}
}

static void
check_room_for(const ToggleReason *request, List *others)
{
	int named = 0;
	ListCell *cell;

	foreach(cell, others)
		named += !toggle_is_unnamed_request(lfirst(cell));

	if (named >= MAX_NAMED_REQUESTS && !toggle_is_unnamed_request(request))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot store more than %d named requests",
					   MAX_NAMED_REQUESTS),
				errhint("Release some with logical_toggle_release()."));
}

/*
 * Returns the requests that are stored afterwards.  Expired ones are deleted
 * along with any other change, and are no change by themselves.
 */
static List *
change_requests(ToggleTask *task, bool in_worker)
{
	List *kept = NIL;
	List *doomed = NIL;
	ToggleReason *renewed = NULL;
	ListCell *cell;

	foreach(cell, toggle_read_requests())
	{
		ToggleReason *request = lfirst(cell);

		if (toggle_has_expired(request))
			doomed = lappend(doomed, request);
		else if (task->kind != TASK_FORCE_DISABLE &&
				 !is_tasks_request(task, request))
			kept = lappend(kept, request);
		else if (task->kind == TASK_ENABLE)
			renewed = request;
		else
		{
			doomed = lappend(doomed, request);
			task->request_changed = true;
		}
	}

	if (renewed != NULL && renewed->expires_at == task->request.expires_at)
		return lappend(kept, renewed);
	if (task->kind == TASK_ENABLE)
	{
		check_room_for(&task->request, kept);
		if (renewed != NULL)
			task->request.since = renewed->since;
		task->request_changed = true;
	}
	if (!task->request_changed)
		return kept;

	foreach(cell, doomed)
		store(lfirst(cell), false, in_worker);
	if (task->kind != TASK_ENABLE)
		return kept;
	store(&task->request, true, in_worker);
	return lappend(kept, &task->request);
}

static bool
is_unneeded(void *arg)
{
	OffCheck *check = arg;

	check->reasons = toggle_reasons(check->requests);
	if (check->force)
		check->reasons = toggle_remove_forceable_reasons(check->reasons);
	return check->reasons == NIL;
}

/* Returns what keeps decoding on afterwards. */
static List *
change_level(ToggleTask *task, List *requests, bool may_go_down)
{
	OffCheck check = {requests, task->kind == TASK_FORCE_DISABLE};

	if (may_go_down && toggle_can_turn_off())
		task->level_changed_at = toggle_turn_off(is_unneeded, &check);
	else
		check.reasons = toggle_reasons(requests);

	if (check.reasons != NIL && (check.force || task->kind == TASK_DISABLE))
		toggle_refuse_disable(check.reasons);
	if (check.reasons != NIL || task->kind == TASK_TURN_ON)
	{
		toggle_restart_off_delay();
		task->level_changed_at = toggle_turn_on();
	}
	return check.reasons;
}

/* "reloaded_down" is for a task of the server's that follows such a reload. */
static void
log_transition(const ToggleTask *task, List *reasons, bool reloaded_down)
{
	const char *state = toggle_is_on() ? "on" : "off";
	const char *cause = task->cause;

	if (reloaded_down)
		cause = "wal_level = replica in the configuration";
	else if (cause[0] == '\0' && reasons == NIL)
		cause = "nothing needs it, by the server";
	else if (cause[0] == '\0')
		cause =
			toggle_reason_as_cause(((ToggleReason *) linitial(reasons))->kind);

	if (!XLogRecPtrIsInvalid(task->level_changed_at))
		ereport(LOG,
				errmsg("logical decoding turned %s at %X/%X: %s", state,
					   LSN_FORMAT_ARGS(task->level_changed_at), cause),
				errhidestmt(true), errhidecontext(true));
	else if (task->request_changed || reloaded_down)
		ereport(LOG,
				errmsg("logical decoding stays %s at %X/%X: %s", state,
					   LSN_FORMAT_ARGS(GetXLogInsertRecPtr()), cause),
				reasons != NIL && task->kind != TASK_ENABLE ?
					errdetail("It is kept on by: %s.",
							  toggle_describe_reasons(reasons)) :
					0,
				errhidestmt(true), errhidecontext(true));
}

/*
 * Do the task in this process.  A worker passes "commit" to have its
 * transaction committed, and is in a memory context that outlasts that.
 */
static void
perform(ToggleTask *task, bool commit)
{
	bool reloaded_down = task->kind == TASK_SETTLE &&
						 toggle_consume_reload_flag() &&
						 toggle_configured_level() == WAL_LEVEL_REPLICA;
	bool may_go_down = task->kind != TASK_ENABLE && task->kind != TASK_TURN_ON;
	bool known = true;
	List *requests;
	List *reasons;

	Assert(IsTransactionState());

	if (task_changes_requests(task))
		requests = change_requests(task, commit);
	else
		known = toggle_peek_at_requests(&requests);

	/* Only what nobody has asked for waits out the delay. */
	if (task->kind == TASK_SETTLE ||
		(task->kind == TASK_RELEASE && !task->request_changed))
		may_go_down = known && (reloaded_down ||
								toggle_off_is_due(toggle_reasons(requests)));
	else if (task->kind == TASK_RELEASE)
		may_go_down = toggle_reasons(requests) == NIL;
	if (may_go_down)
		toggle_allow_holds(false);

	/* Any ereport() or commit callback would otherwise act on a SIGTERM. */
	HOLD_INTERRUPTS();
	reasons = change_level(task, requests, may_go_down);
	if (commit)
		CommitTransactionCommand();
	if (!toggle_request_is_uncommitted())
		toggle_remember_requests(requests, known);
	task->committed = commit;
	task->done = true;
	log_transition(task, reasons, reloaded_down);
	RESUME_INTERRUPTS();
}

/* A whole transition that nobody has asked for, in this process. */
static void
settle_here(void)
{
	ToggleTask task = {.kind = TASK_SETTLE};

	toggle_begin_transition(&task);
	perform(&task, false);
	toggle_end_transition();
}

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
	Latch *caller;

	PG_TRY();
	{
		start_worker_transaction(DatumGetObjectId(database),
								 shared->task.cause);
		perform(&shared->task, true);
		if (shared->task.request_changed)
			toggle_note_requests_lsn(XactLastCommitEnd);
	}
	PG_CATCH();
	{
		ToggleError *to = &shared->error;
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

	/* Waiting for our exit would take the caller half as long again. */
	caller = shared->caller;
	shared->last_worker = MyProcPid;
	pg_memory_barrier();
	shared->answered = true;
	SetLatch(caller);
}

void
logical_toggle_settle_main(Datum unused)
{
	start_worker_transaction(InvalidOid, "settling the WAL level");
	settle_here();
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
	BackgroundWorker worker = {.bgw_name = WORKER_NAME,
							   .bgw_type = WORKER_NAME,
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
	*errand->task = shared->task;
	RESUME_INTERRUPTS();
}

static void
report_worker_failure(void)
{
	const ToggleError *error = &shared->error;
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
			hint[0] ? errhint("%s", hint) : 0, errcontext(WORKER_NAME));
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

		/* If we kept the lock, a DROP could queue ahead of the worker. */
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
 * Returns NULL if no worker slot is free.  The worker of the last task may
 * still have the only one, and is waited for.
 */
static BackgroundWorkerHandle *
start_task_worker(Oid database)
{
	BackgroundWorkerHandle *worker;
	int polls = 0;

	while (!start_worker("logical_toggle_task_main", database, &worker))
	{
		const char *type;

		if (shared->last_worker == 0)
			return NULL;

		/* Another worker may have that PID by now. */
		type = GetBackgroundWorkerTypeByPid(shared->last_worker);
		if ((type == NULL || strcmp(type, WORKER_NAME) != 0) &&
			++polls > SLOT_RELEASE_MS)
			shared->last_worker = 0;

		(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 1,
						 WAIT_EVENT_BGWORKER_SHUTDOWN);
		CHECK_FOR_INTERRUPTS();
	}
	return worker;
}

/* Returns once the worker has answered, or has exited without. */
static void
wait_for_answer(BackgroundWorkerHandle *worker)
{
	pid_t pid;

	while (!shared->answered &&
		   GetBackgroundWorkerPid(worker, &pid) != BGWH_STOPPED)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0,
						 WAIT_EVENT_BGWORKER_SHUTDOWN);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	pg_read_barrier();
}

/*
 * Have a worker do the task or, if there is none to be had, do it here.  The
 * caller holds the transition lock.
 */
void
toggle_run(ToggleTask *task)
{
	Errand errand = {.task = task};

	shared->task = *task;
	memset(&shared->error, 0, sizeof(shared->error));
	shared->caller = MyLatch;
	shared->answered = false;
	if (!toggle_request_is_uncommitted())
		errand.worker = start_task_worker(
			task_changes_requests(task) ? choose_database() : InvalidOid);
	if (errand.worker == NULL)
	{
		perform(task, false);
		return;
	}

	PG_ENSURE_ERROR_CLEANUP(stop_worker, PointerGetDatum(&errand));
	{
		wait_for_answer(errand.worker);
	}
	PG_END_ENSURE_ERROR_CLEANUP(stop_worker, PointerGetDatum(&errand));
	pfree(errand.worker);

	*task = shared->task;
	if (!task->done)
		report_worker_failure();
}

/*
 * Before a commit: have the level settled, unless a transition is under way,
 * be it our own.  A parallel worker cannot tell, since it shares the locks of
 * its leader.  This never fails the transaction.
 */
void
toggle_settle_soon(void)
{
	if (toggle_request_is_uncommitted() || IsParallelWorker() ||
		!try_lock(transition_lock(), ExclusiveLock))
		return;

	if (!toggle_start_settle_worker())
		toggle_run_in_subtransaction(settle_here);
	LockRelease(transition_lock(), ExclusiveLock, false);
}
