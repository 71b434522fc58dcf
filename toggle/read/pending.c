/*-------------------------------------------------------------------------
 *
 * pending.c
 *	  Whether slots have anything left to deliver.
 *
 * We read the WAL without decoding it.  That needs neither the plugin nor the
 * catalogs of a slot, so it works from any database.  Where a record leaves
 * room for doubt, it counts.  So does one at which a reader would stop with an
 * error: such a slot is not drained.
 *
 * One pass serves any number of slots.  It notes, for each database, the last
 * record at which decoding would send something.  A slot has something pending
 * if that is at or past its confirmed position.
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
#include "utils/memutils.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/levelapi.h"
#include "toggle/read/read.h"

/* Stands for every database, where a record does not say which. */
#define ANY_DATABASE InvalidOid

/* Stands for the commit of a transaction that is still open. */
#define FUTURE PG_UINT64_MAX

/* An open transaction or subtransaction that a consumer may hear of. */
typedef struct Writer
{
	TransactionId xid;
	Oid database;
	bool has_changes; /* if not, it is here because it is prepared */
} Writer;

/* Where decoding would last send something in a database, or 0. */
typedef struct LastOutput
{
	Oid database;
	XLogRecPtr to_any_slot;
	XLogRecPtr to_two_phase_slots;
} LastOutput;

typedef struct WalScan
{
	HTAB *writers;
	HTAB *last_outputs;
	Evidence *evidence;
	XLogRecPtr last_turned_off; /* the last "replica" announcement, or 0 */
} WalScan;

static HTAB *
create_table(Size key_size, Size entry_size)
{
	HASHCTL options = {.keysize = key_size,
					   .entrysize = entry_size,
					   .hcxt = CurrentMemoryContext};

	return hash_create("logical_toggle pending", 64, &options,
					   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static void
note_output(WalScan *scan, Oid database, XLogRecPtr lsn, bool to_any_slot)
{
	bool found;
	LastOutput *last =
		hash_search(scan->last_outputs, &database, HASH_ENTER, &found);

	if (!found)
		last->to_any_slot = InvalidXLogRecPtr;
	if (to_any_slot)
		last->to_any_slot = lsn;
	last->to_two_phase_slots = lsn;
}

static void
note_writer(WalScan *scan, TransactionId xid, Oid database, bool has_changes)
{
	bool found;
	Writer *writer = hash_search(scan->writers, &xid, HASH_ENTER, &found);

	writer->has_changes = has_changes || (found && writer->has_changes);
	if (!found || database != ANY_DATABASE)
		writer->database = database;
}

static void
note_heap_record(WalScan *scan, XLogReaderState *record, bool lacks_row)
{
	TransactionId xid = XLogRecGetXid(record);
	bool is_heap = XLogRecGetRmid(record) == RM_HEAP_ID;
	uint8 operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;

	/*
	 * Core marks the new rows of exactly those tables that it decodes.  A
	 * delete has no such mark, but a catalog usually has a low number.
	 */
	if (lacks_row || toggle_record_has_new_row(record) ||
		(is_heap && operation == XLOG_HEAP_DELETE &&
		 record_file_number(record) >= FirstUnpinnedObjectId &&
		 OidIsValid(record_database(record))))
		note_writer(scan, xid, record_database(record), true);
	else if (is_heap && operation == XLOG_HEAP_TRUNCATE)
		note_writer(scan, xid,
					((xl_heap_truncate *) XLogRecGetData(record))->dbId, true);
}

static void
end_writer(WalScan *scan, TransactionId xid, bool commits, XLogRecPtr lsn)
{
	const Writer *writer = hash_search(scan->writers, &xid, HASH_FIND, NULL);

	if (writer == NULL)
		return;
	if (commits)
		note_output(scan, writer->database, lsn, writer->has_changes);
	hash_search(scan->writers, &xid, HASH_REMOVE, NULL);
}

static void
note_xact_end(WalScan *scan, const XactEnd *end, XLogRecPtr lsn)
{
	Oid database;

	/* A two-phase slot reports each step, even if there are no rows. */
	if (end->two_phase)
		note_output(scan, end->database, lsn, false);
	if (end->operation == XLOG_XACT_PREPARE)
	{
		note_writer(scan, end->xid, end->database, false);
		return;
	}

	/* Even a rollback counts, since a reader that streams stops before it. */
	if (toggle_evidence_at_end(scan->evidence, end, &database))
		note_output(scan, database, lsn, true);

	end_writer(scan, end->xid, end->commits, lsn);
	for (int i = 0; i < end->nsubxacts; i++)
		end_writer(scan, end->subxacts[i], end->commits, lsn);
}

/* Returns false if the record cannot have made any slot pending. */
static bool
note_record(WalScan *scan, XLogReaderState *record)
{
	RmgrId rmgr = XLogRecGetRmid(record);
	XLogRecPtr lsn = record->ReadRecPtr;
	XactEnd end;
	bool ends = toggle_parse_xact_end(record, &end);
	bool lacks_row;

	if (ends)
		note_xact_end(scan, &end, lsn);
	lacks_row = toggle_evidence_add(scan->evidence, record) != FOUND_NOTHING;

	if (rmgr == RM_HEAP_ID || rmgr == RM_HEAP2_ID)
		note_heap_record(scan, record, lacks_row);
	else if (rmgr == RM_LOGICALMSG_ID)
	{
		const xl_logical_message *message =
			(const xl_logical_message *) XLogRecGetData(record);

		if (message->transactional)
			note_writer(scan, XLogRecGetXid(record), message->dbId, true);
		else
			note_output(scan, message->dbId, lsn, true);
		return true;
	}
	else if (toggle_level_in_record(record) == WAL_LEVEL_REPLICA)
	{
		scan->last_turned_off = lsn;
		return true;
	}
	else if (RmgrIdIsCustom(rmgr) &&
			 (!RmgrIdExists(rmgr) || GetRmgr(rmgr).rm_decode != NULL))
	{
		/* There is no telling what an extension's records decode to. */
		note_output(scan, ANY_DATABASE, lsn, true);
		return true;
	}
	return ends;
}

/* Of those with no end in the WAL that we read, only a crash rules one out. */
static void
note_open_writers(WalScan *scan)
{
	HASH_SEQ_STATUS writers;
	const Writer *writer;

	hash_seq_init(&writers, scan->writers);
	while ((writer = hash_seq_search(&writers)) != NULL)
	{
		if (TransactionIdIsInProgress(writer->xid) ||
			TransactionIdDidCommit(writer->xid))
			note_output(scan, writer->database, FUTURE, writer->has_changes);
	}
}

static bool
has_output(const WalScan *scan, Oid database,
		   const ReplicationSlotPersistentData *slot)
{
	const LastOutput *last =
		hash_search(scan->last_outputs, &database, HASH_FIND, NULL);
	XLogRecPtr lsn;

	if (last == NULL)
		return false;
	lsn = slot->two_phase ? last->to_two_phase_slots : last->to_any_slot;
	return !XLogRecPtrIsInvalid(lsn) && lsn >= slot->confirmed_flush;
}

/* By what has been read so far.  Once true, it stays so. */
static bool
is_pending(const WalScan *scan, const ReplicationSlotPersistentData *slot)
{
	/*
	 * A slot that is still being created has confirmed nothing.  Decoding
	 * stops at a "replica" announcement even before the confirmed position.
	 */
	return XLogRecPtrIsInvalid(slot->confirmed_flush) ||
		   scan->last_turned_off >= slot->restart_lsn ||
		   has_output(scan, slot->database, slot) ||
		   has_output(scan, ANY_DATABASE, slot);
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

/* Read to the end of the WAL, or until every slot is known to be pending. */
static void
read_wal(WalScan *scan, XLogReaderState *reader, List *slots)
{
	XLogRecPtr start = FUTURE;
	XLogRecPtr end = end_of_wal();
	int npending = 0; /* so many slots, from the first, are pending */
	ListCell *cell;

	/* What commits after the confirmed position may have begun before it. */
	foreach(cell, slots)
	{
		const ReplicationSlotPersistentData *slot = lfirst(cell);

		if (!is_pending(scan, slot))
			start = Min(start, slot->restart_lsn);
	}
	if (start == FUTURE)
		return;

	XLogBeginRead(reader, start);
	while (reader->EndRecPtr < end && npending < list_length(slots))
	{
		char *error = NULL;

		CHECK_FOR_INTERRUPTS();
		if (XLogReadRecord(reader, &error) == NULL)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("could not read WAL at %X/%X",
						   LSN_FORMAT_ARGS(reader->EndRecPtr)),
					error ? errdetail_internal("%s", error) : 0);

		if (!note_record(scan, reader))
			continue;
		while (npending < list_length(slots) &&
			   is_pending(scan, list_nth(slots, npending)))
			npending++;
	}
	note_open_writers(scan);
}

static void
scan_wal(WalScan *scan, List *slots)
{
	XLogReaderState *reader =
		XLogReaderAllocate(wal_segment_size, NULL,
						   XL_ROUTINE(.page_read = read_local_xlog_page,
									  .segment_open = wal_segment_open,
									  .segment_close = wal_segment_close),
						   NULL);

	if (reader == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"));

	scan->writers = create_table(sizeof(TransactionId), sizeof(Writer));
	scan->last_outputs = create_table(sizeof(Oid), sizeof(LastOutput));
	scan->evidence = toggle_evidence_create(CurrentMemoryContext);
	scan->last_turned_off = InvalidXLogRecPtr;

	/* Nothing else would close the reader's file. */
	PG_TRY();
	{
		read_wal(scan, reader, slots);
	}
	PG_FINALLY();
	{
		XLogReaderFree(reader);
	}
	PG_END_TRY();
}

/*
 * Acquiring the slot would turn a consumer away, and restart the clock of
 * idle_replication_slot_timeout.  If one moves it meanwhile, our answer errs
 * towards true, or we fail to read the WAL.
 */
static ReplicationSlotPersistentData *
read_slot(const char *name, bool allow_active)
{
	ReplicationSlot *shared;
	ReplicationSlot *slot = palloc(sizeof(ReplicationSlot));

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	shared = SearchNamedReplicationSlot(name, false);
	if (shared == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("replication slot \"%s\" does not exist", name));
	SpinLockAcquire(&shared->mutex);
	*slot = *shared;
	SpinLockRelease(&shared->mutex);
	LWLockRelease(ReplicationSlotControlLock);

	if (SlotIsPhysical(slot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" is a physical slot", name));
	if (slot_is_invalidated(slot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replication slot \"%s\" has been invalidated", name),
				errdetail("What it had pending can no longer be read."));
	if (!allow_active && slot_owner(slot) != 0 &&
		slot_owner(slot) != MyProcPid)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("replication slot \"%s\" is active for PID %d", name,
					   (int) slot_owner(slot)));

	/* It is owed nothing, wherever the WAL ends. */
	if (slot_is_placeholder(slot))
		slot->data.restart_lsn = slot->data.confirmed_flush = FUTURE;
	return &slot->data;
}

/* Of a list of slot names, returns those with something left to deliver. */
List *
toggle_pending_slots(List *names, bool allow_active)
{
	MemoryContext context;
	MemoryContext caller;
	List *slots = NIL;
	List *pending = NIL;
	ListCell *name;
	ListCell *slot;
	WalScan scan;

	if (names == NIL)
		return NIL;

	context =
		AllocSetContextCreate(CurrentMemoryContext, "logical_toggle pending",
							  ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	foreach(name, names)
		slots = lappend(slots, read_slot(lfirst(name), allow_active));
	scan_wal(&scan, slots);
	MemoryContextSwitchTo(caller);

	forboth(name, names, slot, slots)
	{
		if (is_pending(&scan, lfirst(slot)))
			pending = lappend(pending, lfirst(name));
	}
	MemoryContextDelete(context);
	return pending;
}
