/*-------------------------------------------------------------------------
 *
 * toggle_test.c
 *	  Lets the tests look inside a backend, and stop others at known points.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/heapam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "catalog/pg_shseclabel.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/shmem.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(is_lowered);
PG_FUNCTION_INFO_V1(set_lowered);
PG_FUNCTION_INFO_V1(scan_heap);
PG_FUNCTION_INFO_V1(acquire_slot);
PG_FUNCTION_INFO_V1(invalidate_unsaved);
PG_FUNCTION_INFO_V1(overlook_slots);
PG_FUNCTION_INFO_V1(fill_lock_table);
PG_FUNCTION_INFO_V1(make_look_due);
PG_FUNCTION_INFO_V1(end_standby_wait);
PG_FUNCTION_INFO_V1(commit_without_database);
PG_FUNCTION_INFO_V1(hold_lwlock);
PG_FUNCTION_INFO_V1(block_transitions);
PG_FUNCTION_INFO_V1(checkpoint_is_delayed);
PG_FUNCTION_INFO_V1(log_custom_record);

PGDLLEXPORT void _PG_init(void);
PGDLLEXPORT void commit_main(Datum unused);

static void
redo_nothing(XLogReaderState *record)
{
}

static void
decode_nothing(struct LogicalDecodingContext *ctx,
			   struct XLogRecordBuffer *buf)
{
}

/* If preloaded, be an extension that decodes its own WAL records. */
void
_PG_init(void)
{
	static RmgrData rmgr = {.rm_name = "toggle_test",
							.rm_redo = redo_nothing,
							.rm_decode = decode_nothing};

	if (process_shared_preload_libraries_in_progress)
		RegisterCustomRmgr(RM_EXPERIMENTAL_ID, &rmgr);
}

Datum
log_custom_record(PG_FUNCTION_ARGS)
{
	char data = 0;

	XLogBeginInsert();
	XLogRegisterData(&data, sizeof(data));
	XLogFlush(XLogInsert(RM_EXPERIMENTAL_ID, 0));
	PG_RETURN_VOID();
}

Datum
is_lowered(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(wal_level < WAL_LEVEL_LOGICAL);
}

/* Be a writer that breaks the rule, until the end of the transaction. */
Datum
set_lowered(PG_FUNCTION_ARGS)
{
	(void) GetTopTransactionId();
	wal_level = PG_GETARG_BOOL(0) ? WAL_LEVEL_REPLICA : WAL_LEVEL_LOGICAL;
	PG_RETURN_VOID();
}

/* Read a row in the way that pgstattuple and its kin do. */
Datum
scan_heap(PG_FUNCTION_ARGS)
{
	Relation table = table_open(PG_GETARG_OID(0), AccessShareLock);
	TableScanDesc scan =
		table_beginscan_strat(table, GetActiveSnapshot(), 0, NULL, true, true);

	(void) heap_getnext(scan, ForwardScanDirection);
	table_endscan(scan);
	table_close(table, AccessShareLock);
	PG_RETURN_VOID();
}

/* Keep a slot past the end of the statement, as an extension's worker may. */
Datum
acquire_slot(PG_FUNCTION_ARGS)
{
	ReplicationSlot *slot =
		SearchNamedReplicationSlot(NameStr(*PG_GETARG_NAME(0)), true);

	mark_slot_acquired(slot);
	MyReplicationSlot = slot;
	PG_RETURN_VOID();
}

/* Leave a slot as core does if it invalidates it and cannot save that. */
Datum
invalidate_unsaved(PG_FUNCTION_ARGS)
{
	ReplicationSlot *slot =
		SearchNamedReplicationSlot(NameStr(*PG_GETARG_NAME(0)), true);

	SpinLockAcquire(&slot->mutex);
	mark_slot_invalidated(slot, 1);
	slot->dirty = true;
	SpinLockRelease(&slot->mutex);
	PG_RETURN_VOID();
}

/* So it looks to a reader of a slot that has just moved to a new segment. */
Datum
overlook_slots(PG_FUNCTION_ARGS)
{
	XLogSetReplicationSlotMinimumLSN(GetXLogInsertRecPtr());
	PG_RETURN_VOID();
}

/*
 * Take locks, until the end of the transaction, for as long as there is room.
 * Then leave room for so many.
 */
Datum
fill_lock_table(PG_FUNCTION_ARGS)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, 0);
	while (try_lock(&tag, ShareLock))
		tag.locktag_field2++;
	for (int i = 0; i < PG_GETARG_INT32(0); i++)
	{
		tag.locktag_field2--;
		LockRelease(&tag, ShareLock, false);
	}
	PG_RETURN_VOID();
}

static pg_atomic_uint64 *
find_shared(const char *name)
{
	bool found;
	pg_atomic_uint64 *number = ShmemInitStruct(name, sizeof(*number), &found);

	if (!found)
		elog(ERROR, "there is no \"%s\" in shared memory", name);
	return number;
}

/* Have the next commit of any process look at the level. */
Datum
make_look_due(PG_FUNCTION_ARGS)
{
	pg_atomic_write_u64(find_shared("logical_toggle last look"), 0);
	PG_RETURN_VOID();
}

/* Let the minutes pass for which a server waits to hear from standbys. */
Datum
end_standby_wait(PG_FUNCTION_ARGS)
{
	pg_atomic_write_u64(find_shared("logical_toggle standby wait"),
						GetCurrentTimestamp());
	PG_RETURN_VOID();
}

void
commit_main(Datum unused)
{
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	StartTransactionCommand();
	(void) GetTopTransactionId();
	CommitTransactionCommand();
}

/* Have a worker that is in no database commit a transaction. */
Datum
commit_without_database(PG_FUNCTION_ARGS)
{
	BackgroundWorker worker = {
		.bgw_name = "toggle_test",
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_function_name = "commit_main",
		.bgw_notify_pid = MyProcPid};
	BackgroundWorkerHandle *handle;
	char *library;
	char *function;

	fmgr_symbol(fcinfo->flinfo->fn_oid, &library, &function);
	strlcpy(worker.bgw_library_name, library, sizeof(worker.bgw_library_name));
	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
		elog(ERROR, "no worker slot is free");
	(void) WaitForBackgroundWorkerShutdown(handle);
	PG_RETURN_VOID();
}

/* Hold the named lock for as long as a file of that name exists. */
Datum
hold_lwlock(PG_FUNCTION_ARGS)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	LWLock *lock = ReplicationSlotAllocationLock;

	if (strcmp(name, "ControlFile") == 0)
		lock = ControlFileLock;
	else if (strcmp(name, "WALWrite") == 0)
		lock = WALWriteLock;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	while (access(name, F_OK) == 0)
		(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 50,
						 PG_WAIT_EXTENSION);
	LWLockRelease(lock);
	PG_RETURN_VOID();
}

/* Take the transition lock until the end of the transaction. */
Datum
block_transitions(PG_FUNCTION_ARGS)
{
	LockSharedObject(SharedSecLabelRelationId, InvalidOid, 0, ExclusiveLock);
	PG_RETURN_VOID();
}

Datum
checkpoint_is_delayed(PG_FUNCTION_ARGS)
{
	int count;

	pfree(GetVirtualXIDsDelayingChkpt(&count, DELAY_CHKPT_START));
	PG_RETURN_BOOL(count > 0);
}
