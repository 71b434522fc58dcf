/*-------------------------------------------------------------------------
 *
 * feedback.c
 *	  Making sure that the primary knows of the logical slots on a standby.
 *
 * The primary goes by the catalog_xmin of a physical slot, which hot standby
 * feedback sets.  Left to core, that takes up to wal_receiver_status_interval
 * for each step of a cascade, and a crash before the next checkpoint loses it.
 * So a process that has made a slot on a standby waits for this exchange:
 *
 * 1. It asks the WAL receiver for a status message.
 * 2. That sends feedback, and then a status message that asks for an answer.
 * 3. The walsender reads both, in that order, and saves its slot.  If it is on
 *    a standby too, it starts at step 1 there, and until that is confirmed its
 *    answer says "not yet".
 * 4. The WAL receiver notes any other answer in shared memory.
 *
 * The messages are all core's, so either end may be a stock server.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlogrecovery.h"
#include "fmgr.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "storage/latch.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/new_slots/internal.h"

#define POLL_INTERVAL_MS 2
#define RETRY_INTERVAL_MS 50

#define FEEDBACK_MESSAGE 'h'

/*
 * Each of these ends with a byte that asks for an answer.  A keepalive that is
 * itself an answer does not, unless it is our "not yet".
 */
#define STATUS_MESSAGE 'r'
#define STATUS_LENGTH 34
#define KEEPALIVE_MESSAGE 'k'
#define KEEPALIVE_LENGTH 18

/* In shared memory.  Reports are numbered from 1. */
static pg_atomic_uint64 *last_requested;
static pg_atomic_uint64 *last_confirmed;

/* In the WAL receiver: the last report that it has sent */
static uint64 last_sent = 0;

/* In a walsender: the report that passes its standby's slots on, or 0 */
static uint64 relayed = 0;

static walrcv_send_fn core_send;
static walrcv_receive_fn core_receive;
static PQcommMethods core_comm;

/* The settings that this standby lacks for its upstream to see its slots. */
List *
toggle_missing_feedback_settings(void)
{
	List *missing = NIL;

	if (PrimaryConnInfo[0] == '\0')
		missing = lappend(missing, "primary_conninfo");
	if (PrimarySlotName[0] == '\0')
		missing = lappend(missing, "primary_slot_name");
	if (!hot_standby_feedback)
		missing = lappend(missing, "hot_standby_feedback");
	if (wal_receiver_status_interval <= 0)
		missing = lappend(missing, "wal_receiver_status_interval");
	return missing;
}

/* Step 1.  Returns the number of the report. */
static uint64
request_report(void)
{
	uint64 report = pg_atomic_add_fetch_u64(last_requested, 1);

	WalRcvForceReply();
	return report;
}

/* A server that has been promoted has nobody to report to. */
static bool
is_confirmed(uint64 report)
{
	return pg_atomic_read_u64(last_confirmed) >= report ||
		   !RecoveryInProgress();
}

/*
 * Report this standby's slots upstream, and return whether that is confirmed.
 * Gives up after timeout_ms, if that is not 0.
 *
 * This leaves the latch alone, since the caller may be about to wait on it.
 */
bool
toggle_report_slots(int timeout_ms)
{
	uint64 report = request_report();
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz requested_at = start;

	while (!is_confirmed(report))
	{
		TimestampTz now = GetCurrentTimestamp();

		if (timeout_ms > 0 &&
			TimestampDifferenceExceeds(start, now, timeout_ms))
			return false;

		/* The answer may have been "not yet", or lost with its connection. */
		if (TimestampDifferenceExceeds(requested_at, now, RETRY_INTERVAL_MS))
		{
			(void) request_report();
			requested_at = now;
		}
		(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 POLL_INTERVAL_MS, PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

static void
append_xid_and_epoch(StringInfo message, TransactionId xid)
{
	FullTransactionId next = ReadNextFullTransactionId();

	pq_sendint32(message, xid);
	pq_sendint32(message, EpochFromFullTransactionId(next) -
							  (xid > XidFromFullTransactionId(next)));
}

/*
 * Core sends this message at once only after a reload, which would also give
 * the WAL receiver settings that the rest of the server has not loaded.
 */
static void
send_feedback(WalReceiverConn *conn)
{
	TransactionId xmin;
	TransactionId catalog_xmin;
	StringInfoData message;

	GetReplicationHorizons(&xmin, &catalog_xmin);
	initStringInfo(&message);
	pq_sendbyte(&message, FEEDBACK_MESSAGE);
	pq_sendint64(&message, GetCurrentTimestamp());
	append_xid_and_epoch(&message, xmin);
	append_xid_and_epoch(&message, catalog_xmin);
	core_send(conn, message.data, message.len);
	pfree(message.data);
}

/* Step 2 */
static void
receiver_send(WalReceiverConn *conn, const char *message, int length)
{
	uint64 requested = pg_atomic_read_u64(last_requested);
	char status[STATUS_LENGTH];

	if (AmWalReceiverProcess() && requested > last_sent &&
		hot_standby_feedback && message[0] == STATUS_MESSAGE &&
		length == STATUS_LENGTH)
	{
		send_feedback(conn);
		last_sent = requested;
		message = memcpy(status, message, length);
		status[length - 1] = true;
	}
	core_send(conn, message, length);
}

/* Step 4.  This may answer an earlier report, which said the same. */
static int
receiver_receive(WalReceiverConn *conn, char **message, pgsocket *wait_fd)
{
	int length = core_receive(conn, message, wait_fd);

	if (last_sent != 0 && length == KEEPALIVE_LENGTH &&
		(*message)[0] == KEEPALIVE_MESSAGE && !(*message)[length - 1])
		pg_atomic_write_u64(last_confirmed, last_sent);
	return length;
}

/*
 * Step 3.  A walsender gets here before it sends anything, so this also covers
 * the slots that a standby has when it connects.
 */
void
toggle_relay_report(void)
{
	static bool had_slots = false;
	const ReplicationSlot *slot = MyReplicationSlot;

	if (slot == NULL || !SlotIsPhysical(slot) ||
		had_slots == TransactionIdIsValid(slot->data.catalog_xmin))
		return;

	had_slots = !had_slots;
	save_dirty_slots();
	relayed = had_slots && RecoveryInProgress() ? request_report() : 0;
}

/* The rest of step 3, in a walsender on a standby */
static void
sender_put(char type, const char *message, size_t length)
{
	char keepalive[KEEPALIVE_LENGTH];

	if (length == KEEPALIVE_LENGTH && message[0] == KEEPALIVE_MESSAGE)
	{
		List *missing = toggle_missing_feedback_settings();

		toggle_relay_report();
		if (relayed != 0 && RecoveryInProgress() &&
			(missing != NIL || !is_confirmed(relayed)))
		{
			(void) request_report();
			message = memcpy(keepalive, message, length);
			keepalive[length - 1] = true;
		}
		list_free(missing);
	}
	core_comm.putmessage_noblock(type, message, length);
}

/*
 * The WAL receiver calls no hook, so its functions are loaded and wrapped in
 * the postmaster.  If they cannot be, the WAL receiver will say why.
 */
static void
wrap_receiver(void)
{
	static WalReceiverFunctionsType wrapped;
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		load_file("libpqwalreceiver", false);
		wrapped = *WalReceiverFunctions;
		core_send = wrapped.walrcv_send;
		core_receive = wrapped.walrcv_receive;
		wrapped.walrcv_send = receiver_send;
		wrapped.walrcv_receive = receiver_receive;
		WalReceiverFunctions = &wrapped;
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		FlushErrorState();
	}
	PG_END_TRY();
}

/* "comm" is about to become PqCommMethods. */
void
toggle_feedback_init(PQcommMethods *comm)
{
	toggle_define_shared_u64("logical_toggle report requested",
							 &last_requested);
	toggle_define_shared_u64("logical_toggle report confirmed",
							 &last_confirmed);

	/* No server becomes a standby without a restart. */
	if (access(STANDBY_SIGNAL_FILE, F_OK) != 0)
		return;

	wrap_receiver();
	core_comm = *comm;
	comm->putmessage_noblock = sender_put;
}
