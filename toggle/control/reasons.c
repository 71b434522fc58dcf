/*-------------------------------------------------------------------------
 *
 * reasons.c
 *	  What turns decoding on, and what keeps it on.
 *
 * This is the one place that decides.  Decoding is wanted exactly if
 * toggle_reasons() finds something, and everything that is said about a reason
 * comes from the table below.
 *
 * A server that has just left recovery has heard from none of its standbys,
 * and gives them time to report their slots.  That wait is in the table only
 * to be shown.  It puts off going off by itself, and stands in nobody's way.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "toggle/control/internal.h"

typedef struct ReasonClass
{
	const char *name; /* in the view */
	enum
	{
		TURNS_ON_NEVER,
		TURNS_ON_IN_AUTOMATIC_MODE,
		TURNS_ON_ALWAYS
	} turns_on;
	enum
	{
		KEEPS_ON_UNLESS_FORCED,
		KEEPS_ON_ALWAYS
	} keeps_on;
	char *(*describe)(const ToggleReason *reason);
	const char *cause;	 /* for the log, if the server turns on for it */
	const char *way_out; /* for the hint, if it stands in disable's way */
} ReasonClass;

/* Under toggle_lwlock */
static struct
{
	/*
	 * False at server start, and from the start of a transition that may go
	 * down until one has succeeded.  Meanwhile a new hold needs the transition
	 * lock.
	 */
	bool holds_allowed;

	/* One for each backend, in use if its pid is set */
	ToggleReason holds[FLEXIBLE_ARRAY_MEMBER];
} * shared;

static ToggleReason *my_hold = NULL;

/* Since when nothing has been seen to need decoding, or 0 */
static pg_atomic_uint64 *unneeded_since;

/* Until when standbys may report their slots, or 0 before the first look */
static pg_atomic_uint64 *standby_deadline;

void
toggle_reasons_init(void)
{
	toggle_define_shared("logical_toggle holds", &shared, sizeof(*shared),
						 sizeof(ToggleReason), NULL);
	toggle_define_shared_u64("logical_toggle off delay", &unneeded_since);
	toggle_define_shared_u64("logical_toggle standby wait", &standby_deadline);
}

static char *
describe_request(const ToggleReason *reason)
{
	if (toggle_is_unnamed_request(reason))
		return pstrdup("logical_toggle_enable()");
	return psprintf("request \"%s\"", NameStr(reason->name));
}

static char *
describe_setting(const ToggleReason *reason)
{
	return pstrdup("wal_level = logical in the configuration");
}

static char *
describe_slot(const ToggleReason *reason)
{
	if (reason->pid == 0)
		return psprintf("logical slot \"%s\"", NameStr(reason->name));
	return psprintf("logical slot \"%s\" (active for PID %d)",
					NameStr(reason->name), reason->pid);
}

static char *
describe_standby(const ToggleReason *reason)
{
	return psprintf("standby with logical slots (physical slot \"%s\")",
					NameStr(reason->name));
}

static char *
describe_connection(const ToggleReason *reason)
{
	return psprintf(
		"logical replication connection (PID %d, application \"%s\")",
		reason->pid, NameStr(reason->name));
}

static char *
describe_creation(const ToggleReason *reason)
{
	return psprintf("transaction that creates a logical slot (PID %d)",
					reason->pid);
}

static char *
describe_repack(const ToggleReason *reason)
{
	return psprintf("REPACK (CONCURRENTLY) (PID %d)", reason->pid);
}

static char *
describe_wait(const ToggleReason *reason)
{
	return psprintf("waiting until %s for standbys to report logical slots",
					timestamptz_to_str(reason->expires_at));
}

/* clang-format off */
static const ReasonClass classes[REASON_KINDS] = {
	[REASON_REQUEST] = {
		"request", TURNS_ON_ALWAYS, KEEPS_ON_UNLESS_FORCED, describe_request,
		"the request is stored, by the server",
		"Release the requests with logical_toggle_release(), or pass force => true to remove them."},
	[REASON_SETTING] = {
		"setting", TURNS_ON_ALWAYS, KEEPS_ON_ALWAYS, describe_setting,
		"wal_level = logical in the configuration",
		CONFIGURE_REPLICA},
	[REASON_SLOT] = {
		"slot", TURNS_ON_ALWAYS, KEEPS_ON_ALWAYS, describe_slot,
		"a logical slot exists, by the server",
		"Stop the consumers and drop the slots with pg_drop_replication_slot(), or pass drop_slots => true to drop those that are idle with nothing pending."},
	[REASON_STANDBY] = {
		"standby", TURNS_ON_NEVER, KEEPS_ON_UNLESS_FORCED, describe_standby,
		"a standby has logical slots, by the server",
		"Drop the logical slots on the standby, or pass force => true to have them invalidated."},
	[REASON_CONNECTION] = {
		"connection", TURNS_ON_IN_AUTOMATIC_MODE, KEEPS_ON_ALWAYS, describe_connection,
		"logical_toggle.auto_enable",
		"Close the replication connections, or pass both drop_slots => true and force => true to end them and drop every logical slot."},
	[REASON_CREATION] = {
		"creation", TURNS_ON_IN_AUTOMATIC_MODE, KEEPS_ON_ALWAYS, describe_creation,
		"logical_toggle.auto_enable",
		"Wait for the transactions to end."},
	[REASON_REPACK] = {
		"repack", TURNS_ON_ALWAYS, KEEPS_ON_ALWAYS, describe_repack,
		"REPACK (CONCURRENTLY) is running, by the server",
		"Wait for REPACK to finish, or cancel it with pg_cancel_backend()."},
	[REASON_WAIT] = {
		"wait", TURNS_ON_NEVER, KEEPS_ON_UNLESS_FORCED, describe_wait}};
/* clang-format on */

const char *
toggle_reason_kind_name(ToggleReasonKind kind)
{
	return classes[kind].name;
}

const char *
toggle_reason_as_cause(ToggleReasonKind kind)
{
	return classes[kind].cause;
}

char *
toggle_describe_reason(const ToggleReason *reason)
{
	return classes[reason->kind].describe(reason);
}

bool
toggle_reason_turns_on(ToggleReasonKind kind)
{
	return classes[kind].turns_on == TURNS_ON_ALWAYS ||
		   (classes[kind].turns_on == TURNS_ON_IN_AUTOMATIC_MODE &&
			toggle_auto_enable);
}

void
toggle_allow_holds(bool allow)
{
	LWLockAcquire(toggle_lwlock, LW_EXCLUSIVE);
	shared->holds_allowed = allow;
	LWLockRelease(toggle_lwlock);
}

bool
toggle_holds_are_allowed(void)
{
	return shared->holds_allowed;
}

/*
 * Take the hold if the level is "logical" and no transition could be about to
 * change that.  Where none can run, core decides whether slots are allowed; a
 * hold taken on a standby counts once that is promoted.
 */
bool
toggle_try_hold(const ToggleReason *hold, bool in_transition)
{
	Assert(my_hold == NULL && my_backend_number() < MaxBackends);

	LWLockAcquire(toggle_lwlock, LW_EXCLUSIVE);
	if (!toggle_transitions_can_run() ||
		((shared->holds_allowed || in_transition) && toggle_is_on()))
	{
		my_hold = &shared->holds[my_backend_number()];
		*my_hold = *hold;
	}
	LWLockRelease(toggle_lwlock);

	return my_hold != NULL;
}

bool
toggle_has_hold(void)
{
	return my_hold != NULL;
}

/* Does nothing unless this process has a hold of that kind. */
void
toggle_release_hold(ToggleReasonKind kind)
{
	if (my_hold == NULL || my_hold->kind != kind)
		return;

	LWLockAcquire(toggle_lwlock, LW_EXCLUSIVE);
	my_hold->pid = 0;
	LWLockRelease(toggle_lwlock);
	my_hold = NULL;
	toggle_restart_off_delay();
}

/* While decoding is off, what can only keep it on does not count. */
static List *
add_reason(List *reasons, const ToggleReason *reason)
{
	if (toggle_is_on() || toggle_reason_turns_on(reason->kind))
		return toggle_append_reason(reasons, reason);
	return reasons;
}

/* The session that a worker works for or, once that is gone, the worker */
static int
leader_of(int pid)
{
	const PGPROC *worker = BackendPidGetProc(pid);
	const PGPROC *leader = worker ? worker->lockGroupLeader : NULL;

	return leader ? leader->pid : pid;
}

static List *
add_slot(List *reasons, ReplicationSlot *slot)
{
	ToggleReason reason = {0};
	bool serves_standby_slots;
	bool unfinished;

	Assert(LWLockHeldByMe(ReplicationSlotControlLock));

	SpinLockAcquire(&slot->mutex);
	reason.kind = SlotIsLogical(slot) ? REASON_SLOT : REASON_STANDBY;
	reason.name = slot->data.name;
	reason.database = slot->data.database;
	reason.pid = SlotIsLogical(slot) ? slot_owner(slot) : 0;
	reason.ends_with_pid = slot->data.persistency != RS_PERSISTENT;
	reason.restart_lsn = slot->data.restart_lsn;
	unfinished = slot_is_unfinished(slot);

	/* Standby feedback carries a catalog_xmin only for logical slots. */
	serves_standby_slots = SlotIsPhysical(slot) &&
						   !physical_slot_is_dead(slot) &&
						   TransactionIdIsValid(slot->data.catalog_xmin);
	SpinLockRelease(&slot->mutex);

	/* From 19, the array has further entries that only REPACK uses. */
	if (ReplicationSlotIndex(slot) >= max_replication_slots)
	{
		reason.kind = REASON_REPACK;
		reason.pid = leader_of(reason.pid);
	}

	/* It must turn nothing on, as new_slots/ may be about to refuse it. */
	if (unfinished && !toggle_is_on())
		return reasons;
	if (toggle_slot_needs_decoding(slot) || serves_standby_slots)
		return add_reason(reasons, &reason);
	return reasons;
}

/*
 * Returns a list of ToggleReason: all that calls for "logical" now, given the
 * stored requests.  Reads no catalog, and takes only lightweight locks.
 *
 * Nothing on a standby has a say, but it has the primary's requests.
 */
List *
toggle_reasons(List *requests)
{
	static const ToggleReason setting = {REASON_SETTING, {"wal_level"}};
	bool on_standby = RecoveryInProgress();
	List *reasons = NIL;
	ListCell *cell;

	if (toggle_configured_level() == WAL_LEVEL_LOGICAL && !on_standby)
		reasons = add_reason(reasons, &setting);
	foreach(cell, requests)
	{
		if (!toggle_has_expired(lfirst(cell)))
			reasons = add_reason(reasons, lfirst(cell));
	}
	if (on_standby)
		return reasons;

	/* Holds come first, as a hold ends only after its slot has appeared. */
	LWLockAcquire(toggle_lwlock, LW_SHARED);
	for (int i = 0; i < MaxBackends; i++)
	{
		if (shared->holds[i].pid != 0)
			reasons = add_reason(reasons, &shared->holds[i]);
	}
	LWLockRelease(toggle_lwlock);

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < SLOT_ARRAY_SIZE; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (slot->in_use)
			reasons = add_slot(reasons, slot);
	}
	LWLockRelease(ReplicationSlotControlLock);

	return reasons;
}

static bool
has_physical_slot(void)
{
	bool found = false;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		const ReplicationSlot *slot =
			&ReplicationSlotCtl->replication_slots[i];

		found |= slot->in_use && SlotIsPhysical(slot) &&
				 slot->data.persistency == RS_PERSISTENT;
	}
	LWLockRelease(ReplicationSlotControlLock);
	return found;
}

/*
 * When the wait for standbys ends, or 0 if there is none.  A server that has
 * just been promoted does not even know whether others will follow it.
 */
static TimestampTz
standby_wait_ends(void)
{
	uint64 unset = 0;
	TimestampTz now;
	TimestampTz ends;

	if (RecoveryInProgress() || !toggle_is_on_since_recovery())
		return 0;

	now = GetCurrentTimestamp();
	(void) pg_atomic_compare_exchange_u64(
		standby_deadline, &unset, now + STANDBY_WAIT_SECS * USECS_PER_SEC);
	ends = pg_atomic_read_u64(standby_deadline);
	if (now < ends && (toggle_is_newly_promoted() || has_physical_slot()))
		return ends;
	return 0;
}

/* All reasons or, if there is none, the wait for standbys. */
List *
toggle_reasons_to_show(void)
{
	List *reasons = toggle_reasons(toggle_read_requests());
	ToggleReason wait = {.kind = REASON_WAIT,
						 .expires_at = standby_wait_ends()};

	if (reasons == NIL && wait.expires_at != 0)
		return add_reason(NIL, &wait);
	return reasons;
}

/* The names of the logical slots that need decoding */
List *
toggle_valid_slot_names(void)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, toggle_reasons(NIL))
	{
		ToggleReason *reason = lfirst(cell);

		if (reason->kind == REASON_SLOT)
			names = lappend(names, NameStr(reason->name));
	}
	return names;
}

/* Takes those that yield to force out of the list. */
List *
toggle_remove_forceable_reasons(List *reasons)
{
	ListCell *cell;

	foreach(cell, reasons)
	{
		const ToggleReason *reason = lfirst(cell);

		if (classes[reason->kind].keeps_on == KEEPS_ON_UNLESS_FORCED)
			reasons = foreach_delete_current(reasons, cell);
	}
	return reasons;
}

/* Call when something needs decoding, however briefly. */
void
toggle_restart_off_delay(void)
{
	pg_atomic_write_u64(unneeded_since, 0);
}

/*
 * Should decoding, which is on, now go off by itself?  The delay runs from the
 * first call that finds no reason, so it is never cut short.
 */
bool
toggle_off_is_due(List *reasons)
{
	bool waits_for_standbys = standby_wait_ends() != 0;
	uint64 since = 0;
	TimestampTz now;

	if (reasons != NIL)
	{
		toggle_restart_off_delay();
		return false;
	}

	now = GetCurrentTimestamp();
	if (pg_atomic_compare_exchange_u64(unneeded_since, &since, now))
		since = now;
	return !waits_for_standbys &&
		   (toggle_off_delay == 0 ||
			TimestampDifferenceExceeds(since, now, toggle_off_delay));
}

char *
toggle_describe_reasons(List *reasons)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, reasons)
		appendStringInfo(&text, "%s%s", text.len ? ", " : "",
						 toggle_describe_reason(lfirst(cell)));
	return text.data;
}

/* Fail a disable that these reasons stand in the way of. */
void
toggle_refuse_disable(List *reasons)
{
	bool hinted[REASON_KINDS] = {false};
	StringInfoData hint;
	ListCell *cell;

	initStringInfo(&hint);
	foreach(cell, reasons)
	{
		const ToggleReason *reason = lfirst(cell);

		if (!hinted[reason->kind])
			appendStringInfo(&hint, "%s%s", hint.len ? " " : "",
							 classes[reason->kind].way_out);
		hinted[reason->kind] = true;
	}

	ereport(
		ERROR, errcode(ERRCODE_OBJECT_IN_USE),
		errmsg("cannot disable logical decoding while it is in use"),
		errdetail("It is kept on by: %s.", toggle_describe_reasons(reasons)),
		errhint("%s", hint.data));
}
