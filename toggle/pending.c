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

#include "compat.h"
#include "toggle/toggle.h"

typedef struct WalScan
{
	ReplicationSlotPersistentData slot;
	HTAB *writers; /* XIDs that have made a decodable change, and not ended */
} WalScan;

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
		/* A delete has no mark, but a catalog usually has a low number. */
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
ends_writer(XLogReaderState *record, const WalScan *scan)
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
			scan->writers, prepared ? end.twophase_xid : XLogRecGetXid(record),
			end.nsubxacts, end.subxacts);
	}
	if (operation == XLOG_XACT_ABORT || operation == XLOG_XACT_ABORT_PREPARED)
	{
		xl_xact_parsed_abort end;

		ParseAbortRecord(info, (xl_xact_abort *) XLogRecGetData(record), &end);
		return forget_writer(scan->writers,
							 prepared ? end.twophase_xid :
										XLogRecGetXid(record),
							 end.nsubxacts, end.subxacts) &&
			   prepared && scan->slot.two_phase;
	}
	return false;
}

/* Track the writers.  Returns whether decoding would send something here. */
static bool
sends_output(XLogReaderState *record, const WalScan *scan)
{
	Oid database = scan->slot.database;
	RmgrId rmgr = XLogRecGetRmid(record);
	TransactionId xid = XLogRecGetXid(record);
	const xl_logical_message *message;

	switch (rmgr)
	{
		case RM_XACT_ID:
			return ends_writer(record, scan);
		case RM_HEAP_ID:
		case RM_HEAP2_ID:
			if (changes_rows(record, database))
				hash_search(scan->writers, &xid, HASH_ENTER, NULL);
			return false;
		case RM_LOGICALMSG_ID:
			message = (const xl_logical_message *) XLogRecGetData(record);
			if (message->dbId != database)
				return false;
			if (message->transactional)
				hash_search(scan->writers, &xid, HASH_ENTER, NULL);
			return !message->transactional;
		default:
			/* There is no telling what an extension's records decode to. */
			return RmgrIdIsCustom(rmgr) &&
				   (!RmgrIdExists(rmgr) || GetRmgr(rmgr).rm_decode != NULL);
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
scan_wal(XLogReaderState *reader, const WalScan *scan)
{
	XLogRecPtr end = end_of_wal();

	/* What commits after the confirmed position may have begun before it. */
	XLogBeginRead(reader, scan->slot.restart_lsn);
	while (reader->EndRecPtr < end)
	{
		char *error = NULL;

		CHECK_FOR_INTERRUPTS();
		if (XLogReadRecord(reader, &error) == NULL)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("could not read WAL at %X/%X",
						   LSN_FORMAT_ARGS(reader->EndRecPtr)),
					error ? errdetail_internal("%s", error) : 0);

		/* Past this record, changes would bear no mark. */
		if (toggle_level_in_record(reader) == WAL_LEVEL_REPLICA)
			return true;

		if (sends_output(reader, scan) &&
			reader->ReadRecPtr >= scan->slot.confirmed_flush)
			return true;
	}
	return any_writer_may_commit(scan->writers);
}

/*
 * Acquiring the slot would turn a consumer away, and restart the clock of
 * idle_replication_slot_timeout.  If one moves it meanwhile, our answer errs
 * towards true, or we fail to read the WAL.
 */
static ReplicationSlotPersistentData
read_slot(const char *name)
{
	ReplicationSlot *shared;
	ReplicationSlot slot;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	shared = SearchNamedReplicationSlot(name, false);
	if (shared == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("replication slot \"%s\" does not exist", name));
	SpinLockAcquire(&shared->mutex);
	slot = *shared;
	SpinLockRelease(&shared->mutex);
	LWLockRelease(ReplicationSlotControlLock);

	if (SlotIsPhysical(&slot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" is a physical slot", name));
	if (slot_is_invalidated(&slot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" has been invalidated", name),
				errdetail("What it had pending can no longer be read."));
	if (slot.active_pid != 0 && slot.active_pid != MyProcPid)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("replication slot \"%s\" is active for PID %d", name,
					   (int) slot.active_pid));
	return slot.data;
}

bool
toggle_slot_has_pending(const char *name)
{
	HASHCTL options = {.keysize = sizeof(TransactionId),
					   .entrysize = sizeof(TransactionId),
					   .hcxt = CurrentMemoryContext};
	WalScan scan = {.slot = read_slot(name)};
	XLogReaderState *reader;
	volatile bool pending = false;

	scan.writers = hash_create("logical_toggle writers", 64, &options,
							   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	reader = XLogReaderAllocate(wal_segment_size, NULL,
								XL_ROUTINE(.page_read = read_local_xlog_page,
										   .segment_open = wal_segment_open,
										   .segment_close = wal_segment_close),
								NULL);
	if (reader == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));

	/* Nothing else would close the reader's file. */
	PG_TRY();
	{
		pending = scan_wal(reader, &scan);
	}
	PG_FINALLY();
	{
		XLogReaderFree(reader);
	}
	PG_END_TRY();

	hash_destroy(scan.writers);
	return pending;
}
