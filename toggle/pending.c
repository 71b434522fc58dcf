/*-------------------------------------------------------------------------
 *
 * pending.c
 *	  Whether a slot has anything left to deliver.
 *
 * We read the WAL without decoding it.  That needs neither the plugin nor the
 * catalogs of the slot, so it works from any database.  Where a record leaves
 * room for doubt, it counts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "access/xlogutils.h"
#include "miscadmin.h"
#include "replication/message.h"
#include "storage/procarray.h"
#include "utils/hsearch.h"

#include "../compat.h"
#include "toggle.h"

static bool
changes_rows(XLogReaderState *record, Oid database)
{
	uint8 operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	const void *data = XLogRecGetData(record);
	bool decodable;

	/* Core marks the new rows of exactly those tables that it decodes. */
	if (XLogRecGetRmid(record) == RM_HEAP2_ID)
		decodable = operation == XLOG_HEAP2_MULTI_INSERT &&
					(((const xl_heap_multi_insert *) data)->flags &
					 XLH_INSERT_CONTAINS_NEW_TUPLE);
	else if (operation == XLOG_HEAP_INSERT)
		decodable = ((const xl_heap_insert *) data)->flags &
					XLH_INSERT_CONTAINS_NEW_TUPLE;
	else if (operation == XLOG_HEAP_UPDATE ||
			 operation == XLOG_HEAP_HOT_UPDATE)
		decodable = ((const xl_heap_update *) data)->flags &
					XLH_UPDATE_CONTAINS_NEW_TUPLE;
	else if (operation == XLOG_HEAP_TRUNCATE)
		return ((const xl_heap_truncate *) data)->dbId == database;
	else
	{
		/* A delete has no mark.  We know catalogs that were never rewritten.
		 */
		decodable = operation == XLOG_HEAP_DELETE &&
					record_file_number(record) >= FirstUnpinnedObjectId;
	}

	return decodable && record_database(record) == database;
}

/* Remove a transaction from the writers.  Returns whether it was there. */
static bool
forget_writer(HTAB *writers, TransactionId xid, int nsubxacts,
			  const TransactionId *subxacts)
{
	bool wrote = hash_search(writers, &xid, HASH_REMOVE, NULL) != NULL;

	for (int i = 0; i < nsubxacts; i++)
		wrote |= hash_search(writers, &subxacts[i], HASH_REMOVE, NULL) != NULL;
	return wrote;
}

/* Does the record end a transaction in a way that the consumer hears of? */
static bool
ends_writer(XLogReaderState *record, HTAB *writers)
{
	uint8 info = XLogRecGetInfo(record);
	uint8 operation = info & XLOG_XACT_OPMASK;
	bool prepared = operation == XLOG_XACT_COMMIT_PREPARED ||
					operation == XLOG_XACT_ABORT_PREPARED;

	if (operation == XLOG_XACT_COMMIT ||
		operation == XLOG_XACT_COMMIT_PREPARED)
	{
		xl_xact_parsed_commit end;

		ParseCommitRecord(info, (xl_xact_commit *) XLogRecGetData(record),
						  &end);
		return forget_writer(
			writers, prepared ? end.twophase_xid : XLogRecGetXid(record),
			end.nsubxacts, end.subxacts);
	}
	if (operation == XLOG_XACT_ABORT || operation == XLOG_XACT_ABORT_PREPARED)
	{
		xl_xact_parsed_abort end;

		ParseAbortRecord(info, (xl_xact_abort *) XLogRecGetData(record), &end);
		return forget_writer(writers,
							 prepared ? end.twophase_xid :
										XLogRecGetXid(record),
							 end.nsubxacts, end.subxacts) &&
			   prepared && MyReplicationSlot->data.two_phase;
	}
	return false;
}

/* Track the writers.  Returns whether decoding would send something here. */
static bool
sends_output(XLogReaderState *record, HTAB *writers)
{
	Oid database = MyReplicationSlot->data.database;
	TransactionId xid = XLogRecGetXid(record);
	const xl_logical_message *message;

	switch (XLogRecGetRmid(record))
	{
		case RM_XACT_ID:
			return ends_writer(record, writers);
		case RM_HEAP_ID:
		case RM_HEAP2_ID:
			if (changes_rows(record, database))
				hash_search(writers, &xid, HASH_ENTER, NULL);
			return false;
		case RM_LOGICALMSG_ID:
			message = (const xl_logical_message *) XLogRecGetData(record);
			if (message->dbId != database)
				return false;
			if (message->transactional)
				hash_search(writers, &xid, HASH_ENTER, NULL);
			return !message->transactional;
		default:
			return false;
	}
}

/* Of those with no end in the WAL that we read, only a crash rules one out. */
static bool
any_writer_may_commit(HTAB *writers)
{
	HASH_SEQ_STATUS scan;
	const TransactionId *xid;

	hash_seq_init(&scan, writers);
	while ((xid = hash_seq_search(&scan)) != NULL)
	{
		if (TransactionIdIsInProgress(*xid) || TransactionIdDidCommit(*xid))
		{
			hash_seq_term(&scan);
			return true;
		}
	}
	return false;
}

/* Flushes, so as to include asynchronous commits. */
static XLogRecPtr
end_of_wal(void)
{
	XLogRecPtr end;

	if (RecoveryInProgress())
		return GetXLogReplayRecPtr(NULL);

	/* At the start of a page this lies past a header that is not there yet. */
	end = GetXLogInsertRecPtr();
	if (XLogSegmentOffset(end, wal_segment_size) == SizeOfXLogLongPHD)
		end -= SizeOfXLogLongPHD;
	else if (end % XLOG_BLCKSZ == SizeOfXLogShortPHD)
		end -= SizeOfXLogShortPHD;

	XLogFlush(end);
	return end;
}

static bool
scan_wal(XLogReaderState *reader)
{
	HASHCTL options = {.keysize = sizeof(TransactionId),
					   .entrysize = sizeof(TransactionId),
					   .hcxt = CurrentMemoryContext};
	HTAB *writers = hash_create("logical_toggle writers", 64, &options,
								HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	XLogRecPtr end = end_of_wal();
	bool pending = false;

	/* A transaction that commits after the confirmed position starts earlier.
	 */
	XLogBeginRead(reader, MyReplicationSlot->data.restart_lsn);
	while (!pending && reader->EndRecPtr < end)
	{
		char *error = NULL;

		CHECK_FOR_INTERRUPTS();
		if (XLogReadRecord(reader, &error) == NULL)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("could not read WAL at %X/%X",
						   LSN_FORMAT_ARGS(reader->EndRecPtr)),
					error ? errdetail_internal("%s", error) : 0);

		pending =
			sends_output(reader, writers) &&
			reader->ReadRecPtr >= MyReplicationSlot->data.confirmed_flush;
	}

	pending = pending || any_writer_may_commit(writers);
	hash_destroy(writers);
	return pending;
}

static void
check_slot(const char *name)
{
	if (SlotIsPhysical(MyReplicationSlot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" is a physical slot", name));
	if (slot_is_invalidated(MyReplicationSlot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" has been invalidated", name),
				errdetail("What it had pending can no longer be read."));
}

bool
toggle_slot_has_pending(const char *name)
{
	XLogReaderState *reader;
	volatile bool pending = false;

	CheckSlotRequirements();
	reader = XLogReaderAllocate(wal_segment_size, NULL,
								XL_ROUTINE(.page_read = read_local_xlog_page,
										   .segment_open = wal_segment_open,
										   .segment_close = wal_segment_close),
								NULL);
	if (reader == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));

	acquire_slot(name);
	PG_TRY();
	{
		check_slot(name);
		pending = scan_wal(reader);
	}
	PG_FINALLY();
	{
		ReplicationSlotRelease();
		XLogReaderFree(reader);
	}
	PG_END_TRY();

	return pending;
}
