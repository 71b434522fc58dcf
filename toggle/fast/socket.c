/*-------------------------------------------------------------------------
 *
 * socket.c
 *	  Fewer socket calls in a logical walsender.
 *
 * Core calls recv() once for each WAL record, and send() once for each
 * message.  We change when those calls are made, and nothing else.
 *
 * Batching.  A message is put in libpq's buffer, as core does, but not
 * flushed.  Keepalives and errors go through the same buffer, so nothing
 * overtakes it.  Core's loop flushes after each turn, and starts no turn until
 * the buffer is empty.  Within a turn, we hand a message to core's writer
 * after MAX_BYTES or MAX_DELAY.  That flushes, waits for a slow consumer, and
 * minds the timeout.
 *
 * Draining.  After the record that core's loop has read, we decode those that
 * lie wholly in the page that it has read.  Core would decode exactly those
 * next, also without asking whether more WAL is flushed, replayed or confirmed
 * by standbys.  So we never wait, and never get further than core may.  Core
 * moves sentPtr only after the turn, so a keepalive can understate our
 * progress but never overstate it.  Whatever needs the loop's attention sets
 * the latch, which ends the turn.  So does the first commit after MAX_DELAY,
 * since core leaves it to the loop to read replies between transactions.
 *
 * A consumer that is caught up or synchronous is waiting for each commit.  It
 * gets the end of a transaction at once, and any other output before we decode
 * the next record.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/timestamp.h"

#include "toggle/common/common.h"
#include "toggle/fast/fast.h"

#define MAX_BYTES (64 * 1024)
#define MAX_DELAY 1000 /* microseconds */

/* A walsender is caught up this near the end of WAL, and for as long after. */
#define CAUGHT_UP_BYTES (128 * 1024)

/* The send time follows the type of a message and its two LSNs. */
#define SEND_TIME_OFFSET (1 + 2 * sizeof(int64))

/* This belongs to the decoding context that has our writer. */
static struct
{
	LogicalOutputPluginWriterWrite write;
	LogicalOutputPluginWriterUpdateProgress update_progress;
	bool draining;
	bool consumer_waits;
	Size held; /* bytes written since the last flush */
	TimestampTz flushed_at;
	TimestampTz turn_began;
	XLogRecPtr caught_up_until;
} sender;

static void
write_message(LogicalDecodingContext *ctx, XLogRecPtr lsn, TransactionId xid,
			  bool last_write)
{
	TimestampTz now = GetCurrentTimestamp();
	uint64 send_time = pg_hton64(now);

	sender.held += ctx->out->len;
	if (sender.held >= MAX_BYTES || now - sender.flushed_at >= MAX_DELAY ||
		(sender.consumer_waits && ctx->end_xact) || !toggle_fast_decoding)
	{
		sender.write(ctx, lsn, xid, last_write);
		sender.held = 0;
		sender.flushed_at = now;
		return;
	}

	memcpy(ctx->out->data + SEND_TIME_OFFSET, &send_time, sizeof(send_time));
	pq_putmessage_noblock('d', ctx->out->data, ctx->out->len);
	CHECK_FOR_INTERRUPTS();
}

/* Output must not be held for as long as the plugin passes over changes. */
static void
update_progress(LogicalDecodingContext *ctx, XLogRecPtr lsn, TransactionId xid,
				bool skipped_xact)
{
	if (sender.held > 0 && !ctx->end_xact &&
		GetCurrentTimestamp() - sender.flushed_at >= MAX_DELAY)
	{
		/* A failure discards the buffer, so exit as core does. */
		if (pq_flush_if_writable() != 0)
		{
			whereToSendOutput = DestNone;
			proc_exit(0);
		}

		/* The next message is overdue, and will wait for what is left. */
		sender.held = 0;
	}
	sender.update_progress(ctx, lsn, xid, skipped_xact);
}

/* A walsender also decodes to create a slot, and for the SQL functions. */
static bool
is_replicating(void)
{
	return am_db_walsender && (MyWalSnd->state == WALSNDSTATE_CATCHUP ||
							   MyWalSnd->state == WALSNDSTATE_STREAMING);
}

static bool
is_caught_up(const XLogReaderState *reader)
{
	XLogRecPtr end = RecoveryInProgress() ? GetXLogReplayRecPtr(NULL) :
											GetFlushRecPtr(NULL);

	if (end <= reader->EndRecPtr + CAUGHT_UP_BYTES)
		sender.caught_up_until = end + CAUGHT_UP_BYTES;
	return reader->EndRecPtr <= sender.caught_up_until;
}

/* Call before any record is decoded. */
void
toggle_batch_output(LogicalDecodingContext *ctx)
{
	if (unlikely(ctx->write != write_message))
	{
		if (!toggle_fast_decoding || !is_replicating())
			return;
		sender.write = ctx->write;
		sender.update_progress = ctx->update_progress;
		sender.draining = false;
		sender.caught_up_until = InvalidXLogRecPtr;
		ctx->write = write_message;
		ctx->update_progress = update_progress;
	}
	if (sender.draining)
		return;

	/* Core's loop has begun a turn. */
	sender.held = 0;
	sender.turn_began = sender.flushed_at = GetCurrentTimestamp();
	sender.consumer_waits =
		MyWalSnd->sync_standby_priority > 0 || is_caught_up(ctx->reader);
}

static bool
next_record_is_in_page(const XLogReaderState *reader)
{
	XLogRecPtr page =
		reader->seg.ws_segno * reader->segcxt.ws_segsize + reader->segoff;
	uint64 offset = reader->EndRecPtr - page;

	return reader->EndRecPtr > page &&
		   offset + SizeOfXLogRecord <= reader->readLen &&
		   offset + ((XLogRecord *) (reader->readBuf + offset))->xl_tot_len <=
			   reader->readLen;
}

/* Only the end of a transaction takes long without core reading replies. */
static bool
turn_is_overdue(XLogReaderState *reader)
{
	return XLogRecGetRmid(reader) == RM_XACT_ID &&
		   GetCurrentTimestamp() - sender.turn_began >= MAX_DELAY;
}

/*
 * Call after a record is decoded.  The reader moves on, so no caller up to
 * core's loop may look at that record again.
 */
void
toggle_drain_page(LogicalDecodingContext *ctx)
{
	if (ctx->write != write_message || sender.draining)
		return;

	sender.draining = true;
	while (toggle_fast_decoding && !MyLatch->is_set &&
		   !(sender.consumer_waits && sender.held > 0) &&
		   !turn_is_overdue(ctx->reader) &&
		   next_record_is_in_page(ctx->reader))
	{
		char *error = NULL;

		if (XLogReadRecord(ctx->reader, &error) == NULL)
			elog(
				ERROR,
				"could not find record while sending logically-decoded data: %s",
				error ? error : "no reason given");
		LogicalDecodingProcessRecord(ctx, ctx->reader);
	}
	sender.draining = false;
}
