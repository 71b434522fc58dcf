/*-------------------------------------------------------------------------
 *
 * compat.h
 *	  Differences between the supported versions of PostgreSQL.
 *
 *-------------------------------------------------------------------------
 */
#ifndef LOGICAL_TOGGLE_COMPAT_H
#define LOGICAL_TOGGLE_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 200000
#error "logical_toggle needs PostgreSQL 15 to 19"
#endif

#include <signal.h>

#include "access/htup_details.h"
#include "access/xlogreader.h"
#include "catalog/pg_proc_d.h"
#include "fmgr.h"
#include "replication/slot.h"
#include "storage/lock.h"
#include "storage/procsignal.h"
#include "utils/guc_tables.h"

/* Before 16, PG_FUNCTION_INFO_V1 does not export the function itself. */
#define SQL_FUNCTION(name)                                                    \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                          \
	PG_FUNCTION_INFO_V1(name)

/*
 * From 15.20 and its peers, the inline heap_getattr() calls this function,
 * which older minor releases lack.  It does so only for a kind of tuple that
 * those never make, so the symbol can be left unresolved there.
 */
#ifdef HEAP_IS_DATUM
#pragma weak heap_datum_check
#endif

/* From 19 core switches the level, and toggle/pg19 says what we add. */
#define CORE_SWITCHES_LEVEL (PG_VERSION_NUM >= 190000)

#if CORE_SWITCHES_LEVEL

#include "access/xlog.h"
#include "catalog/pg_database_d.h"
#include "storage/proc.h"

#define CONFIGURE_REPLICA "Set wal_level = replica and restart the server."

#define PLACEHOLDER_SLOT "logical_toggle_request"
#define slot_is_placeholder(slot)                                             \
	((slot)->data.database == Template0DbOid &&                               \
	 strcmp(NameStr((slot)->data.name), PLACEHOLDER_SLOT) == 0)

#define SLOT_ARRAY_SIZE (max_replication_slots + max_repack_replication_slots)

/* The PID of the process that has acquired a slot, or 0 */
#define slot_owner(slot)                                                      \
	((slot)->active_proc == INVALID_PROC_NUMBER ?                             \
		 0 :                                                                  \
		 GetPGProcByNumber((slot)->active_proc)->pid)
#define mark_slot_acquired(slot) ((slot)->active_proc = MyProcNumber)

#else

#define CONFIGURE_REPLICA                                                     \
	"Set wal_level = replica and reload the configuration."
#define slot_is_placeholder(slot) false
#define SLOT_ARRAY_SIZE max_replication_slots
#define slot_owner(slot) ((slot)->active_pid)
#define mark_slot_acquired(slot) ((slot)->active_pid = MyProcPid)

#endif

/* Memory for a check hook's "extra", or NULL */
#if PG_VERSION_NUM >= 160000
#define allocate_setting_extra(size) guc_malloc(LOG, size)
#else
#define allocate_setting_extra(size) malloc(size)
#endif

/* The entry of a setting that is known to exist. */
static inline struct config_generic *
find_setting(const char *name)
{
#if PG_VERSION_NUM >= 160000
	return find_option(name, false, false, ERROR);
#else
	struct config_generic **setting = get_guc_variables();

	while (strcmp((*setting)->name, name) != 0)
		setting++;
	return *setting;
#endif
}

#if PG_VERSION_NUM < 180000
#define rbtxn_is_prepared rbtxn_prepared
#endif

#define STANDBYS_CAN_DECODE (PG_VERSION_NUM >= 160000)

/* On 15, an invalidated slot keeps WAL again once a standby has used it. */
#define INVALIDATION_LASTS (PG_VERSION_NUM >= 160000)

#if PG_VERSION_NUM >= 170000
#define lock_is_held_by_me(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define lock_is_held_by_me LockHeldByMe
#endif

/* As a checkpoint does.  A failure is only logged. */
#if PG_VERSION_NUM >= 170000
#define save_dirty_slots() CheckPointReplicationSlots(false)
#else
#define save_dirty_slots() CheckPointReplicationSlots()
#endif

/* What a table's tuple_update() reports about its indexes */
#if PG_VERSION_NUM >= 160000
#define UpdateIndexes TU_UpdateIndexes
#else
#define UpdateIndexes bool
#endif

#if PG_VERSION_NUM >= 160000

/* Where the first block of a WAL record lies. */
#define record_database(record) (XLogRecGetBlock(record, 0)->rlocator.dbOid)
#define record_file_number(record)                                            \
	(XLogRecGetBlock(record, 0)->rlocator.relNumber)

/* The file that an xl_heap_new_cid names. */
#define new_cid_file_number(xlrec) ((xlrec)->target_locator.relNumber)

#define slot_is_invalidated(slot) ((slot)->data.invalidated != RS_INVAL_NONE)
#define mark_slot_invalidated(slot, lsn)                                      \
	((slot)->data.invalidated = RS_INVAL_WAL_LEVEL)

/* -1 is "not known" both as a BackendId and as a ProcNumber. */
#define evict_slot_owner(pid)                                                 \
	((void) SendProcSignal(pid, PROCSIG_RECOVERY_CONFLICT_LOGICALSLOT, -1))

#else

#define record_database(record) (XLogRecGetBlock(record, 0)->rnode.dbNode)
#define record_file_number(record) (XLogRecGetBlock(record, 0)->rnode.relNode)
#define new_cid_file_number(xlrec) ((xlrec)->target_node.relNode)

/* Core goes by restart_lsn, but a new slot has none either. */
#define slot_is_invalidated(slot)                                             \
	(!XLogRecPtrIsInvalid((slot)->data.invalidated_at))
#define mark_slot_invalidated(slot, lsn)                                      \
	((slot)->data.invalidated_at = (lsn),                                     \
	 (slot)->data.restart_lsn = InvalidXLogRecPtr)

#define evict_slot_owner(pid) ((void) kill(pid, SIGTERM))

#endif

/*
 * Has a physical slot stopped serving its standby?  Before 18, a standby can
 * come back to an invalidated one, which then works but keeps the mark.
 */
#if PG_VERSION_NUM >= 180000
#define physical_slot_is_dead(slot) slot_is_invalidated(slot)
#else
#define physical_slot_is_dead(slot)                                           \
	(slot_is_invalidated(slot) && (slot)->active_pid == 0 &&                  \
	 XLogRecPtrIsInvalid((slot)->data.restart_lsn))
#endif

/* Is a slot on a standby a copy that core keeps in step with the primary? */
#if PG_VERSION_NUM >= 170000
#define slot_is_synchronized(slot) ((slot)->data.synced)
#else
#define slot_is_synchronized(slot) false
#endif

/* Does a clean shutdown write a slot if only confirmed_flush has moved? */
#define SHUTDOWN_SAVES_CONFIRMED_POSITION (PG_VERSION_NUM >= 170000)

/* During a login: will core go on to run event triggers for it? */
#if PG_VERSION_NUM >= 170000
#define login_triggers_follow()                                               \
	(event_triggers && MyDatabaseHasLoginEventTriggers)
#else
#define login_triggers_follow() false
#endif

/* Core's refusals, to the letter, since clients recognise them by it. */
#if PG_VERSION_NUM >= 170000
#define LOGICAL_LEVEL_WORDS "\"wal_level\" >= \"logical\""
#else
#define LOGICAL_LEVEL_WORDS "wal_level >= logical"
#endif
#define DECODING_IS_OFF "logical decoding requires " LOGICAL_LEVEL_WORDS
#define DECODING_IS_OFF_ON_PRIMARY                                            \
	"logical decoding on standby requires " LOGICAL_LEVEL_WORDS               \
	" on the primary"

/* Neither waits nor fails, even if the lock table is full. */
static inline bool
try_lock(const LOCKTAG *tag, LOCKMODE mode)
{
#if PG_VERSION_NUM >= 180000
	return LockAcquireExtended(tag, mode, false, true, false, NULL, false) !=
		   LOCKACQUIRE_NOT_AVAIL;
#else
	return LockAcquireExtended(tag, mode, false, true, false, NULL) !=
		   LOCKACQUIRE_NOT_AVAIL;
#endif
}

#if PG_VERSION_NUM >= 160000
#define function_aclcheck(function, role, mode)                               \
	object_aclcheck(ProcedureRelationId, function, role, mode)
#else
#define function_aclcheck pg_proc_aclcheck
#endif

/* The file of a row's WAL record or ReorderBufferChange, and its table */
#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#define record_tablespace(record) (XLogRecGetBlock(record, 0)->rlocator.spcOid)
#define change_locator(change) ((change)->data.tp.rlocator)
#define change_tablespace(change) (change_locator(change).spcOid)
#define change_database(change) (change_locator(change).dbOid)
#define change_file(change) (change_locator(change).relNumber)
#define table_of_file RelidByRelfilenumber
#define FILE_NUMBER_WORD "filenumber"
#else
#include "utils/relfilenodemap.h"
#define record_tablespace(record) (XLogRecGetBlock(record, 0)->rnode.spcNode)
#define change_locator(change) ((change)->data.tp.relnode)
#define change_tablespace(change) (change_locator(change).spcNode)
#define change_database(change) (change_locator(change).dbNode)
#define change_file(change) (change_locator(change).relNode)
#define table_of_file RelidByRelfilenode
#define FILE_NUMBER_WORD "filenode"
#endif

#if PG_VERSION_NUM >= 180000
#define change_path(change)                                                   \
	relpathperm(change_locator(change), MAIN_FORKNUM).str
#else
#define change_path(change) relpathperm(change_locator(change), MAIN_FORKNUM)
#define ReorderBufferAllocChange ReorderBufferGetChange
#endif

/* On 15 this is left to the plugin. */
#if PG_VERSION_NUM >= 160000
#define report_replay_progress(reorder, txn, lsn)                             \
	(reorder)->update_progress_txn(reorder, txn, lsn)
#else
#define report_replay_progress(reorder, txn, lsn) ((void) 0)
#endif

/* Out of memory, does core discard a transaction that it finds aborted? */
#define EVICTION_DISCARDS_ABORTED (PG_VERSION_NUM >= 180000)

/* The rest is mostly for the output plugin. */

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#else
struct OutputPluginCallbacks;
extern PGDLLEXPORT void
_PG_output_plugin_init(struct OutputPluginCallbacks *cb);
#endif

#if PG_VERSION_NUM >= 190000
typedef uint32 bits32;
#define RepOriginId ReplOriginId
#define InvalidRepOriginId InvalidReplOriginId
#define standard_conforming_strings true
#define txn_commit_time(txn) ((txn)->commit_time)
#else
#define txn_commit_time(txn) ((txn)->xact_time.commit_time)
#endif

/* The old or new tuple of a ReorderBufferChange, or NULL */
#if PG_VERSION_NUM >= 170000
#define StoredTuple HeapTuple
#define ChangeTuple(stored) (stored)
#else
#define StoredTuple ReorderBufferTupleBuf *
#define ChangeTuple(stored) ((stored) ? &(stored)->tuple : NULL)
#endif

/* Does test_decoding's skip-empty-xacts count a message as a change? */
#define TEXT_MESSAGE_IS_CHANGE (PG_VERSION_NUM >= 170000)

#if PG_VERSION_NUM < 180000
#define ATTRIBUTE_GENERATED_VIRTUAL 'v'
#endif

#endif /* LOGICAL_TOGGLE_COMPAT_H */
