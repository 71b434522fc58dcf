/*-------------------------------------------------------------------------
 *
 * work.c
 *	  What a transition does: change the requests, then the level.
 *
 * A worker runs this or, if there is none to be had, the caller.  Either way
 * the transition lock is held for it.
 *
 * The requests change first but commit last.  A refusal or an interrupt thus
 * changes nothing.  A crash leaves the old requests and, as always after a
 * crash, the level "logical".
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"

#include "toggle/internal.h"

#define RELOADED_DOWN "wal_level = replica in the configuration"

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
		toggle_note_uncommitted_request();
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

/* Returns whether the level changed, and sets *reasons to what keeps it on. */
static bool
change_level(const ToggleTask *task, List *requests, bool known,
			 bool may_go_down, List **reasons)
{
	bool force = task->kind == TASK_FORCE_DISABLE;
	bool disables = force || task->kind == TASK_DISABLE;

	if (may_go_down && toggle_is_on())
	{
		*reasons = toggle_announce_replica(requests, force);
		if (*reasons == NIL)
			return true;
	}
	else
		*reasons = toggle_reasons(requests);

	if (disables && *reasons != NIL)
		toggle_refuse_disable(*reasons);
	return (*reasons != NIL || task->kind == TASK_TURN_ON) &&
		   toggle_announce_logical(*reasons, known);
}

/* "reloaded_down" is for a task of the server's that follows such a reload. */
static void
log_transition(const ToggleTask *task, List *reasons, bool reloaded_down)
{
	const char *state = toggle_is_on() ? "on" : "off";
	const char *cause = task->cause;

	if (reloaded_down)
		cause = RELOADED_DOWN;
	else if (cause[0] == '\0' && reasons == NIL)
		cause = "nothing needs it, by the server";
	else if (cause[0] == '\0')
		cause =
			toggle_reason_as_cause(((ToggleReason *) linitial(reasons))->kind);

	if (task->level_changed)
		ereport(LOG,
				errmsg("logical decoding turned %s at %X/%X: %s", state,
					   LSN_FORMAT_ARGS(toggle_control->stats.changed_lsn),
					   cause),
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
 * Has wal_level been reloaded to "replica" since a task last settled?  The
 * flag is cleared before the level is read, so no reload goes unheard.
 */
static bool
hear_of_reload(void)
{
	if (!toggle_control->level_was_reloaded)
		return false;

	toggle_control->level_was_reloaded = false;
	pg_memory_barrier();
	return toggle_configured_level() == WAL_LEVEL_REPLICA;
}

/*
 * Do the task in this process.  A worker passes "commit" to have its
 * transaction committed, and is in a memory context that outlasts that.
 */
void
toggle_perform(ToggleTask *task, bool commit)
{
	bool reloaded_down = task->kind == TASK_SETTLE && hear_of_reload();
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
	if (task->kind == TASK_SETTLE)
		may_go_down = known && (reloaded_down ||
								toggle_off_is_due(toggle_reasons(requests)));
	else if (task->kind == TASK_RELEASE)
		may_go_down = toggle_reasons(requests) == NIL;
	if (may_go_down)
		toggle_keep_holds_out();

	/* Any ereport() or commit callback would otherwise act on a SIGTERM. */
	HOLD_INTERRUPTS();
	task->level_changed =
		change_level(task, requests, known, may_go_down, &reasons);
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
void
toggle_settle_here(void)
{
	ToggleTask task = {.kind = TASK_SETTLE};

	toggle_begin_transition(&task);
	toggle_perform(&task, false);
	toggle_end_transition();
}
