/*-------------------------------------------------------------------------
 *
 * hold.c
 *	  Holds, which keep decoding on for a process that may create a slot.
 *
 * A hold is granted only while "logical" is announced, and keeps it so.  A
 * slot made under one therefore starts after the announcement, which is what
 * copies of it rely on, here and on standbys.
 *
 * This is also where slots are refused while decoding is off.  That is
 * policy, not safety: a slot made from C is safe by the rule in lower.c.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "toggle/internal.h"

static emit_log_hook_type next_emit_log;
static object_access_hook_type next_object_access;

static ToggleReason *my_hold = NULL;

/*
 * Take the hold if the level is "logical" and no transition could be about to
 * change that.  Where none can run, core decides whether slots are allowed; a
 * hold taken on a standby counts once that is promoted.
 */
static bool
try_hold(const ToggleReason *hold, bool in_transition)
{
	Assert(my_hold == NULL && MyProc - ProcGlobal->allProcs < MaxBackends);

	LWLockAcquire(toggle_control->lock, LW_EXCLUSIVE);
	if (!toggle_transitions_can_run() ||
		((toggle_control->settled || in_transition) && toggle_is_on()))
	{
		my_hold = &toggle_my_backend()->hold;
		*my_hold = *hold;
	}
	LWLockRelease(toggle_control->lock);

	return my_hold != NULL;
}

/* Is it plain, without a transition to find out, that decoding stays off? */
static bool
stays_off(void)
{
	List *requests;

	return toggle_control->settled && toggle_recall_requests(&requests) &&
		   toggle_reasons(requests) == NIL && !toggle_is_on();
}

/* Returns false if decoding is off and neither we nor others turn it on. */
static bool
take_hold(ToggleReasonKind kind, const char *name)
{
	ToggleReason hold = {.kind = kind,
						 .database = MyDatabaseId,
						 .pid = MyProcPid,
						 .ends_with_pid = true,
						 .since = GetCurrentTimestamp()};
	ToggleTask task;

	namestrcpy(&hold.name, name);
	namestrcpy(&hold.role, GetUserNameFromId(GetSessionUserId(), false));
	if (my_hold != NULL || try_hold(&hold, false))
		return true;

	if (toggle_reason_turns_on(kind))
		task = toggle_make_task(TASK_TURN_ON, toggle_reason_as_cause(kind));
	else if (stays_off())
		return false;
	else
		task = toggle_make_task(TASK_SETTLE, "check before slot creation");

	toggle_begin_transition(&task);
	toggle_run(&task);
	(void) try_hold(&hold, true);
	toggle_end_transition();

	return my_hold != NULL;
}

static void
release_hold(int code, Datum arg)
{
	LWLockAcquire(toggle_control->lock, LW_EXCLUSIVE);
	my_hold->pid = 0;
	LWLockRelease(toggle_control->lock);
	my_hold = NULL;
	toggle_restart_off_delay();
}

void
toggle_release_creation_hold(void)
{
	if (my_hold != NULL && my_hold->kind == REASON_CREATION)
		release_hold(0, 0);
}

static void
refuse(int level, const char *what, const char *hint)
{
	ereport(level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg_internal(DECODING_IS_OFF),
			errdetail("Cannot %s while logical decoding is off.", what),
			errhint("%s", hint));
}

/*
 * Call before every commit.
 *
 * Replication commands have no hook, so the whole connection has a hold.  It
 * is taken as the last transaction of the login commits: the one in which core
 * checks the role and the database or, if it follows, that of the login event
 * triggers.  A login that either refuses thus moves nothing.
 */
void
toggle_hold_for_connection(void)
{
	if (!am_db_walsender || proc_exit_inprogress ||
		(my_hold != NULL && my_hold->kind == REASON_CONNECTION) ||
		(IsInitProcessingMode() && login_triggers_follow()))
		return;

	/* A trigger may have called for a slot. */
	toggle_release_creation_hold();
	if (!take_hold(REASON_CONNECTION, application_name))
		refuse(FATAL, "accept a logical replication connection",
			   "Call logical_toggle_enable() first.");
	before_shmem_exit(release_hold, 0);
}

/* Core turns other roles away.  They must not move or pin the level. */
static bool
may_use_slots(Oid role)
{
	return superuser_arg(role) || has_rolreplication(role);
}

static bool
reads_logical_slot(Oid function)
{
	return function == F_PG_LOGICAL_SLOT_GET_CHANGES ||
		   function == F_PG_LOGICAL_SLOT_GET_BINARY_CHANGES ||
		   function == F_PG_LOGICAL_SLOT_PEEK_CHANGES ||
		   function == F_PG_LOGICAL_SLOT_PEEK_BINARY_CHANGES;
}

static bool
creates_logical_slot(Oid function)
{
	return function == F_PG_CREATE_LOGICAL_REPLICATION_SLOT ||
		   function == F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME ||
		   function == F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME_BOOL ||
		   function == F_PG_COPY_LOGICAL_REPLICATION_SLOT_NAME_NAME_BOOL_NAME;
}

/* This runs when the call is set up, before any part of its statement. */
static void
object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id,
			  void *arg)
{
	if (next_object_access)
		next_object_access(access, class_id, object_id, sub_id, arg);

	if (access != OAT_FUNCTION_EXECUTE)
		return;

	if (creates_logical_slot(object_id) && may_use_slots(GetUserId()))
	{
		if (!take_hold(REASON_CREATION, ""))
			refuse(
				ERROR, "create a logical replication slot",
				"Call logical_toggle_enable() first, in a statement of its own.");
	}
	else if (!reads_logical_slot(object_id))
		return;

	/* If we are lowered, core would blame wal_level and not the real cause. */
	toggle_restore_level();
}

/*
 * On a standby it is core that refuses, with no hint.  Core does not promise
 * to send a message as this hook leaves it; all that is at stake is the hint.
 */
static void
emit_log(ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE &&
		error->hint == NULL && error->message_id != NULL &&
		strcmp(error->message_id, DECODING_IS_OFF_ON_PRIMARY) == 0)
		error->hint = pstrdup("Call logical_toggle_enable() on the primary.");

	if (next_emit_log)
		next_emit_log(error);
}

void
toggle_hold_init(void)
{
	next_emit_log = emit_log_hook;
	emit_log_hook = emit_log;
	next_object_access = object_access_hook;
	object_access_hook = object_access;
}
