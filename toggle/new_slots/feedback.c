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
 * 1. It sends SIGHUP to the WAL receiver, which makes that send feedback.
 * 2. The WAL receiver's next status message asks for an answer.
 * 3. The walsender reads both, in that order.  Before it flushes the answer it
 *    saves its slot and, if it is on a standby too, starts over at step 1.
 * 4. The WAL receiver notes the answer in shared memory.
 *
 * The messages are all core's, so either end may be a stock server.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/new_slots/internal.h"

#define POLL_INTERVAL_MS 2
#define SIGNAL_INTERVAL_MS 1000

/* A walsender streams nothing while it waits for its own upstream. */
#define RELAY_WAIT_MS 5000

/* Each of these messages ends with a byte that asks for an answer. */
#define STATUS_MESSAGE 'r'
#define STATUS_LENGTH 34
#define KEEPALIVE_MESSAGE 'k'

/* In shared memory.  Reports are numbered from 1. */
static pg_atomic_uint64 *last_requested;
static pg_atomic_uint64 *last_confirmed;

/* In the WAL receiver: the last report that it has sent, and asked about. */
static uint64 sent = 0;
static uint64 asked = 0;

static walrcv_send_fn core_send;
static walrcv_receive_fn core_receive;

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

/* The PID of the WAL receiver if it is streaming, or 0. */
static pid_t
streaming_receiver(void)
{
	pid_t pid;

	SpinLockAcquire(&WalRcv->mutex);
	pid = WalRcv->walRcvState == WALRCV_STREAMING ? WalRcv->pid : 0;
	SpinLockRelease(&WalRcv->mutex);
	return pid;
}

/*
 * Report this standby's slots upstream.  Returns true once that is confirmed,
 * or recovery has ended.  Gives up after timeout_ms, if that is not 0, and at
 * once if there is no connection and the caller will not wait for one.
 *
 * This leaves the latch alone, since the caller may be about to wait on it.
 */
bool
toggle_report_slots(int timeout_ms, bool wait_for_connection)
{
	uint64 report = pg_atomic_add_fetch_u64(last_requested, 1);
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz signalled = 0;

	while (pg_atomic_read_u64(last_confirmed) < report && RecoveryInProgress())
	{
		TimestampTz now = GetCurrentTimestamp();
		pid_t receiver = streaming_receiver();

		if ((receiver == 0 && !wait_for_connection) ||
			(timeout_ms > 0 &&
			 TimestampDifferenceExceeds(start, now, timeout_ms)))
			return false;

		/* An exchange is lost with its connection, so repeat it. */
		if (receiver != 0 &&
			TimestampDifferenceExceeds(signalled, now, SIGNAL_INTERVAL_MS))
		{
			(void) kill(receiver, SIGHUP);
			signalled = now;
		}

		(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 POLL_INTERVAL_MS, PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

/* Step 2 */
static void
receiver_send(WalReceiverConn *conn, const char *message, int length)
{
	char status[STATUS_LENGTH];

	if (sent != 0 && hot_standby_feedback && message[0] == STATUS_MESSAGE &&
		length == STATUS_LENGTH)
	{
		message = memcpy(status, message, length);
		status[length - 1] = true;
		asked = sent;
		sent = 0;
	}
	core_send(conn, message, length);
}

/*
 * Step 4.  Any other keepalive of a physical walsender asks for an answer.
 * This may answer an earlier report than the last, which says the same.
 */
static int
receiver_receive(WalReceiverConn *conn, char **message, pgsocket *wait_fd)
{
	int length = core_receive(conn, message, wait_fd);

	if (asked != 0 && length > 0 && (*message)[0] == KEEPALIVE_MESSAGE &&
		!(*message)[length - 1])
	{
		pg_atomic_write_u64(last_confirmed, asked);
		asked = 0;
	}
	return length;
}

/*
 * Step 1, for the WAL receiver at each reload.  Core sends the feedback as
 * soon as the reload is done.
 */
void
toggle_report_at_reload(void)
{
	static WalReceiverFunctionsType wrapped;
	uint64 requested = pg_atomic_read_u64(last_requested);

	if (WalReceiverFunctions == NULL ||
		requested == pg_atomic_read_u64(last_confirmed))
		return;

	if (WalReceiverFunctions != &wrapped)
	{
		wrapped = *WalReceiverFunctions;
		core_send = wrapped.walrcv_send;
		core_receive = wrapped.walrcv_receive;
		wrapped.walrcv_send = receiver_send;
		wrapped.walrcv_receive = receiver_receive;
		WalReceiverFunctions = &wrapped;
	}
	sent = requested;
	WalRcvForceReply();
}

/*
 * Step 3.  A walsender calls this in each turn of its loop, so it also covers
 * the slots that a standby has when it connects.
 */
void
toggle_relay_report(void)
{
	static bool had_slots = false;
	const ReplicationSlot *slot = MyReplicationSlot;

	if (slot != NULL && SlotIsPhysical(slot) &&
		had_slots != TransactionIdIsValid(slot->data.catalog_xmin))
	{
		had_slots = !had_slots;
		save_dirty_slots();
		if (had_slots && RecoveryInProgress() &&
			toggle_missing_feedback_settings() == NIL)
			(void) toggle_report_slots(RELAY_WAIT_MS, false);
	}
}

void
toggle_feedback_init(void)
{
	toggle_define_shared_u64("logical_toggle report requested",
							 &last_requested);
	toggle_define_shared_u64("logical_toggle report confirmed",
							 &last_confirmed);
}
