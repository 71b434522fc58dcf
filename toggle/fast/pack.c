/*-------------------------------------------------------------------------
 *
 * pack.c
 *	  Queueing the rows of a large transaction many at a time.
 *
 * Core spends three system calls on each change that it spills, and more
 * memory on a narrow row's headers than on the row.  So we collect plain rows,
 * as WAL has them, and queue each pack as one transactional logical message.
 * Core then accounts for it, spills it, and discards it on a rollback like any
 * change.  When core replays the message, we hand its rows to the plugin.
 *
 * No row is lost or moved.  The rows of a pack belong to one transaction or
 * subtransaction, and it is queued at the LSN of the first.  That happens
 * before core decodes anything else that could queue a change in the same
 * top-level transaction, replay it, or end it: any other record of that
 * transaction, and any commit, abort or list of running transactions at all.
 * So no other change belongs between two rows of a pack, and they share one
 * snapshot.
 *
 * A plain row needs nothing of core but its table.  Only core can put TOAST
 * chunks together or confirm a speculative insertion.  So after any record
 * that is not a plain row, core gets the rows up to one that ends its use of
 * chunks.
 *
 * No user can forge a pack.  Its prefix is random, differs for each decoding
 * context, and is never shown to the plugin.
 *
 * Packs change when memory runs out.  Where that can change what is sent, we
 * make none: see may_pack().
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/xlog_internal.h"
#include "catalog/catalog.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "postmaster/bgworker.h"
#include "replication/origin.h"
#include "replication/snapbuild.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/fast/fast.h"

/* A transaction or subtransaction gets packs once it has so many changes. */
#define MIN_CHANGES 256

/* So many top-level transactions can get packs at a time. */
#define MAX_PACKERS 64

/*
 * Core reads spilled changes back RESTORE_BATCH at a time whatever their size,
 * and does so for all subtransactions at once.  We let that come to
 * MAX_RESTORED packs for a transaction, and size those to fit in half of
 * logical_decoding_work_mem.  The other half is for the free lists that
 * smaller packs leave behind.  The smallest is half a TOAST chunk.
 */
#define RESTORE_BATCH 4096
#define MAX_RESTORED (2 * RESTORE_BATCH)
#define MIN_PACK_SIZE 1024
#define MAX_PACK_SIZE (32 * 1024)

/* Core reports progress after so many changes. */
#define PROGRESS_INTERVAL 100

/*
 * A pack is a pointer to its ReorderBufferTXN, followed by rows.  Each is this
 * header, the old tuple and the new one.  A tuple is an xl_heap_header and the
 * data.  Nothing is aligned.
 */
typedef struct Row
{
	XLogRecPtr lsn;
	Oid tablespace;
	Oid file;
	uint16 old_size; /* 0 if there is no such tuple */
	uint16 new_size;
	uint8 action;
	bool clears_toast;
} Row;

/* What a record of plain rows holds */
typedef struct Rows
{
	ReorderBufferChangeType action;
	bool clears_toast; /* does core discard TOAST chunks after the last? */
	const char *old_tuple;
	Size old_size;
	const char *new_tuples;
	Size new_size;
	int multi_count; /* the rows of a multi-insert, or else 0 */
} Rows;

/* A large top-level transaction */
typedef struct Packer
{
	TransactionId top_xid;
	bool ready;			 /* is core known to hold no unfinished row? */
	int restored;		 /* the most packs that core may read back at once */
	TransactionId xid;	 /* whose rows were packed last */
	int run;			 /* the packs that this XID has had in a row */
	XLogRecPtr lsn;		 /* of the open pack's first row */
	StringInfoData pack; /* empty if none is open */
} Packer;

/* This belongs to the reorder buffer that has our callback. */
static struct
{
	ReorderBufferMessageCB message;
	bool allowed;
	List *packers;

	/* These are set up for the first packer. */
	char prefix[2 * 12 + 1];
	int pack_size;
	ReorderBufferChange *change;
	StoredTuple old_tuple;
	StoredTuple new_tuple;
	int unreported; /* rows since the last report of progress */
} packing;

/* As core's DecodeXLogTuple(), but returns NULL for an empty tuple. */
static StoredTuple
unpack_tuple(StoredTuple stored, const char *data, Size size)
{
	HeapTuple tuple = ChangeTuple(stored);
	xl_heap_header header;

	if (size == 0)
		return NULL;

	memcpy(&header, data, SizeOfHeapHeader);
	size -= SizeOfHeapHeader;

	tuple->t_len = SizeofHeapTupleHeader + size;
	ItemPointerSetInvalid(&tuple->t_self);
	tuple->t_tableOid = InvalidOid;
	memset(tuple->t_data, 0, SizeofHeapTupleHeader);
	memcpy((char *) tuple->t_data + SizeofHeapTupleHeader,
		   data + SizeOfHeapHeader, size);
	tuple->t_data->t_infomask = header.t_infomask;
	tuple->t_data->t_infomask2 = header.t_infomask2;
	tuple->t_data->t_hoff = header.t_hoff;
	return stored;
}

/* Fails with core's words. */
static Relation
open_table(const ReorderBufferChange *change)
{
	Oid id = table_of_file(change_tablespace(change), change_file(change));
	Relation table;

	if (!OidIsValid(id))
		elog(ERROR,
			 "could not map " FILE_NUMBER_WORD " \"%s\" to relation OID",
			 change_path(change));
	table = RelationIdGetRelation(id);
	if (!RelationIsValid(table))
		elog(ERROR,
			 "could not open relation with OID %u (for " FILE_NUMBER_WORD
			 " \"%s\")",
			 id, change_path(change));
	return table;
}

static bool
plugin_gets_rows(const ReorderBuffer *reorder, Relation table)
{
	return RelationIsLogicallyLogged(table) &&
		   (!table->rd_rel->relrewrite || reorder->output_rewrites) &&
		   table->rd_rel->relkind != RELKIND_SEQUENCE &&
		   !IsToastRelation(table);
}

/*
 * Do for each row what ReorderBufferProcessTXN() would.  That has already set
 * up the check for a concurrent abort, and cleans up after an error.
 */
static void
unpack(ReorderBuffer *reorder, ReorderBufferTXN *txn, const char *data,
	   const char *end)
{
	ReorderBufferChange *change = packing.change;
	Relation table = NULL;
	bool wanted = false;

	memcpy(&change->txn, data, sizeof(ReorderBufferTXN *));
	data += sizeof(ReorderBufferTXN *);

	while (data < end)
	{
		Row row;

		CHECK_FOR_INTERRUPTS();
		memcpy(&row, data, sizeof(Row));
		data += sizeof(Row);

		if (table == NULL || !table->rd_isvalid ||
			row.file != change_file(change) ||
			row.tablespace != change_tablespace(change))
		{
			if (table != NULL)
				RelationClose(table);
			change_tablespace(change) = row.tablespace;
			change_file(change) = row.file;
			table = open_table(change);
			wanted = plugin_gets_rows(reorder, table);
		}
		if (wanted)
		{
			change->lsn = row.lsn;
			change->action = row.action;
			change->data.tp.clear_toast_afterwards = row.clears_toast;
			change->data.tp.oldtuple =
				unpack_tuple(packing.old_tuple, data, row.old_size);
			change->data.tp.newtuple = unpack_tuple(
				packing.new_tuple, data + row.old_size, row.new_size);
			reorder->apply_change(reorder, txn, table, change);
		}
		data += row.old_size + row.new_size;

		if (++packing.unreported == PROGRESS_INTERVAL)
		{
			report_replay_progress(reorder, txn, row.lsn);
			packing.unreported = 0;
		}
	}
	if (table != NULL)
		RelationClose(table);
}

static void
replay_message(ReorderBuffer *reorder, ReorderBufferTXN *txn, XLogRecPtr lsn,
			   bool transactional, const char *prefix, Size size,
			   const char *message)
{
	if (packing.change != NULL && strcmp(prefix, packing.prefix) == 0)
		unpack(reorder, txn, message, message + size);
	else
		packing.message(reorder, txn, lsn, transactional, prefix, size,
						message);
}

/*
 * Some releases of 18 call this for a plugin that does not stream, if memory
 * runs out during an aborted transaction.  Since we move those moments, we
 * could otherwise bring that on where a stock server gets by.
 */
static void
ignore_stream_abort(ReorderBuffer *reorder, ReorderBufferTXN *txn,
					XLogRecPtr lsn)
{
}

static bool
may_pack(const LogicalDecodingContext *ctx)
{
	/*
	 * After a rollback, core may decode the rest of a streamed block under
	 * outdated catalogs, so the rows that it sends depend on where blocks end.
	 */
	if (ctx->streaming)
		return false;

	/* How much is sent of a rolled-back prepared transaction would vary. */
	if (ctx->twophase && EVICTION_DISCARDS_ABORTED)
		return false;

	/* In a worker for REPACK, core picks the rows of one table. */
	if (ctx->fast_forward || MyBgworkerEntry != NULL)
		return false;

	/* We do not see these records, so could not close a pack before them. */
	for (int rmgr = RM_MIN_CUSTOM_ID; rmgr <= RM_MAX_CUSTOM_ID; rmgr++)
	{
		if (RmgrTable[rmgr].rm_decode != NULL)
			return false;
	}
	return true;
}

static void
attach(LogicalDecodingContext *ctx)
{
	memset(&packing, 0, sizeof(packing));
	packing.allowed = may_pack(ctx);
	packing.message = ctx->reorder->message;
	ctx->reorder->message = replay_message;
	if (packing.allowed)
		ctx->reorder->stream_abort = ignore_stream_abort;
}

static StoredTuple
allocate_tuple(void)
{
	StoredTuple stored = palloc0(sizeof(*stored));
	HeapTuple tuple = ChangeTuple(stored);

	tuple->t_data = palloc(SizeofHeapTupleHeader + packing.pack_size);
	return stored;
}

static bool
set_up_packing(LogicalDecodingContext *ctx)
{
	char random[sizeof(packing.prefix) / 2];
	uint64 share =
		logical_decoding_work_mem * UINT64CONST(1024) / 2 / MAX_RESTORED;

	if (!pg_strong_random(random, sizeof(random)))
		return false;
	hex_encode(random, sizeof(random), packing.prefix);

	/* palloc() would round any other size up. */
	packing.pack_size =
		pg_prevpower2_32(Min(Max(share, MIN_PACK_SIZE), MAX_PACK_SIZE));
	packing.old_tuple = allocate_tuple();
	packing.new_tuple = allocate_tuple();
	packing.change = ReorderBufferAllocChange(ctx->reorder);
	change_database(packing.change) = ctx->slot->data.database;
	return true;
}

/* A transaction that has ended leaves its packer to the next one. */
static void
add_packer(LogicalDecodingContext *ctx, TransactionId top_xid)
{
	MemoryContext caller;
	ListCell *cell;
	Packer *packer;

	foreach(cell, packing.packers)
	{
		packer = lfirst(cell);
		if (toggle_find_txn(ctx->reorder, packer->top_xid) == NULL)
		{
			Assert(packer->pack.len == 0);
			*packer = (Packer){.top_xid = top_xid, .pack = packer->pack};
			return;
		}
	}
	if (list_length(packing.packers) == MAX_PACKERS)
		return;

	caller = MemoryContextSwitchTo(ctx->context);
	if (packing.change != NULL || set_up_packing(ctx))
	{
		packer = palloc0(sizeof(Packer));
		packer->top_xid = top_xid;
		initStringInfo(&packer->pack);
		packing.packers = lappend(packing.packers, packer);
	}
	MemoryContextSwitchTo(caller);
}

static Packer *
find_packer(TransactionId top_xid)
{
	ListCell *cell;

	foreach(cell, packing.packers)
	{
		if (((Packer *) lfirst(cell))->top_xid == top_xid)
			return lfirst(cell);
	}
	return NULL;
}

static void
close_pack(ReorderBuffer *reorder, Packer *packer)
{
	ReorderBufferChange *change;

	if (packer->pack.len == 0)
		return;

	/* Core's context for messages would round sizes up, and never shrink. */
	change = ReorderBufferAllocChange(reorder);
	change->action = REORDER_BUFFER_CHANGE_MESSAGE;
	change->data.msg.prefix =
		MemoryContextStrdup(reorder->tup_context, packing.prefix);
	change->data.msg.message_size = packer->pack.len;
	change->data.msg.message =
		MemoryContextAlloc(reorder->tup_context, packer->pack.len);
	memcpy(change->data.msg.message, packer->pack.data, packer->pack.len);
	ReorderBufferQueueChange(reorder, packer->xid, packer->lsn, change, false);
	resetStringInfo(&packer->pack);
	if (packer->run < RESTORE_BATCH)
	{
		packer->run++;
		packer->restored++;
	}
}

static void
close_all_packs(ReorderBuffer *reorder)
{
	ListCell *cell;

	foreach(cell, packing.packers)
		close_pack(reorder, lfirst(cell));
}

/* Make room for a row, and write its header.  Its tuples must follow. */
static void
begin_row(ReorderBuffer *reorder, Packer *packer, ReorderBufferTXN *txn,
		  const Row *row)
{
	if (packer->pack.len + sizeof(Row) + row->old_size + row->new_size >
		packing.pack_size)
		close_pack(reorder, packer);
	if (packer->pack.len == 0)
	{
		packer->lsn = row->lsn;
		appendBinaryStringInfoNT(&packer->pack, (char *) &txn,
								 sizeof(ReorderBufferTXN *));
	}
	appendBinaryStringInfoNT(&packer->pack, (const char *) row, sizeof(Row));
}

static void
pack_rows(ReorderBuffer *reorder, Packer *packer, ReorderBufferTXN *txn,
		  const XLogRecordBuffer *buf, const Rows *rows)
{
	StringInfo pack = &packer->pack;
	const char *data = rows->new_tuples;
	Row row;

	/* The padding may be written to disk. */
	memset(&row, 0, sizeof(Row));
	row.lsn = buf->origptr;
	row.tablespace = record_tablespace(buf->record);
	row.file = record_file_number(buf->record);
	row.action = rows->action;

	if (rows->multi_count == 0)
	{
		row.old_size = rows->old_size;
		row.new_size = rows->new_size;
		row.clears_toast = true;
		begin_row(reorder, packer, txn, &row);
		if (row.old_size > 0)
			appendBinaryStringInfoNT(pack, rows->old_tuple, row.old_size);
		if (row.new_size > 0)
			appendBinaryStringInfoNT(pack, data, row.new_size);
	}
	for (int i = 1; i <= rows->multi_count; i++)
	{
		const xl_multi_insert_tuple *tuple = (const void *) SHORTALIGN(data);
		xl_heap_header header = {tuple->t_infomask2, tuple->t_infomask,
								 tuple->t_hoff};

		data = (const char *) tuple + SizeOfMultiInsertTuple;
		row.new_size = SizeOfHeapHeader + tuple->datalen;
		row.clears_toast = rows->clears_toast && i == rows->multi_count;
		begin_row(reorder, packer, txn, &row);
		appendBinaryStringInfoNT(pack, (char *) &header, SizeOfHeapHeader);
		appendBinaryStringInfoNT(pack, data, tuple->datalen);
		data += tuple->datalen;
	}
}

/* Is this a record of plain rows, with all their tuples? */
static bool
parse_rows(XLogReaderState *record, DecodeFunction next, Rows *rows)
{
	uint8 operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	const char *data = XLogRecGetData(record);
	Size old_offset = 0;

	*rows =
		(Rows){.action = REORDER_BUFFER_CHANGE_INSERT, .clears_toast = true};

	/* By the function, so as not to bypass another library's wrapper */
	if (next == heap2_decode && operation == XLOG_HEAP2_MULTI_INSERT)
	{
		const xl_heap_multi_insert *multi = (const void *) data;

		rows->multi_count = multi->ntuples;
		rows->clears_toast = multi->flags & XLH_INSERT_LAST_IN_MULTI;
	}
	else if (next != heap_decode)
		return false;
	else if (operation == XLOG_HEAP_INSERT)
	{
		if (((const xl_heap_insert *) data)->flags &
			(XLH_INSERT_IS_SPECULATIVE | XLH_INSERT_ON_TOAST_RELATION))
			return false;
	}
	else if (operation == XLOG_HEAP_UPDATE ||
			 operation == XLOG_HEAP_HOT_UPDATE)
	{
		rows->action = REORDER_BUFFER_CHANGE_UPDATE;
		if (((const xl_heap_update *) data)->flags & XLH_UPDATE_CONTAINS_OLD)
			old_offset = SizeOfHeapUpdate;
	}
	else if (operation == XLOG_HEAP_DELETE)
	{
		uint8 flags =
			((const xl_heap_delete *) data)->flags &
			~(XLH_DELETE_ALL_VISIBLE_CLEARED | XLH_DELETE_IS_PARTITION_MOVE);

		if (flags != XLH_DELETE_CONTAINS_OLD_KEY &&
			flags != XLH_DELETE_CONTAINS_OLD_TUPLE)
			return false;
		rows->action = REORDER_BUFFER_CHANGE_DELETE;
		old_offset = SizeOfHeapDelete;
	}
	else
		return false;

	if (old_offset > 0)
	{
		rows->old_tuple = data + old_offset;
		rows->old_size = XLogRecGetDataLen(record) - old_offset;
	}
	if (rows->action == REORDER_BUFFER_CHANGE_DELETE)
		return true;
	if (!toggle_record_has_new_row(record))
		return false;
	rows->new_tuples = XLogRecGetBlockData(record, 0, &rows->new_size);
	return rows->new_tuples != NULL;
}

/* Would each row fit in an empty pack? */
static bool
rows_fit(const Rows *rows)
{
	Size room = packing.pack_size - sizeof(ReorderBufferTXN *) - sizeof(Row);
	const char *data = rows->new_tuples;

	if (rows->multi_count == 0)
		return rows->old_size + rows->new_size <= room;

	for (int i = 0; i < rows->multi_count; i++)
	{
		const xl_multi_insert_tuple *tuple = (const void *) SHORTALIGN(data);

		if (SizeOfHeapHeader + tuple->datalen > room)
			return false;
		data = (const char *) tuple + SizeOfMultiInsertTuple + tuple->datalen;
	}
	return true;
}

/* The tests that core makes of a row.  The last gives it a base snapshot. */
static bool
core_would_queue(LogicalDecodingContext *ctx, const XLogRecordBuffer *buf)
{
	XLogReaderState *record = buf->record;

	return record_database(record) == ctx->slot->data.database &&
		   XLogRecGetOrigin(record) == InvalidRepOriginId &&
		   !(ctx->callbacks.filter_by_origin_cb != NULL &&
			 filter_by_origin_cb_wrapper(ctx, InvalidRepOriginId)) &&
		   SnapBuildProcessChange(ctx->snapshot_builder, XLogRecGetXid(record),
								  buf->origptr);
}

/* For a record of a transaction that has a packer */
static bool
try_to_pack(LogicalDecodingContext *ctx, XLogRecordBuffer *buf,
			DecodeFunction next, Packer *packer, ReorderBufferTXN *txn)
{
	Rows rows;

	if (!parse_rows(buf->record, next, &rows) || !core_would_queue(ctx, buf))
	{
		packer->ready = false;
		return false;
	}
	if (!packer->ready)
	{
		packer->ready = rows.clears_toast;
		return false;
	}
	if (!toggle_fast_decoding || txn->nentries < MIN_CHANGES ||
		!rows_fit(&rows))
		return false;

	if (packer->xid != txn->xid)
	{
		close_pack(ctx->reorder, packer);
		packer->xid = txn->xid;
		packer->run = 0;
	}
	if (packer->restored >= MAX_RESTORED && packer->run < RESTORE_BATCH)
		return false;

	pack_rows(ctx->reorder, packer, txn, buf, &rows);
	return true;
}

/*
 * Call for every record that has a decode function, "next".  Returns true if
 * the record has been dealt with.  Otherwise the caller must call "next".
 */
bool
toggle_pack_record(LogicalDecodingContext *ctx, XLogRecordBuffer *buf,
				   DecodeFunction next)
{
	RmgrId rmgr = XLogRecGetRmid(buf->record);
	ReorderBufferTXN *txn;
	TransactionId top_xid;
	Packer *packer;

	if (unlikely(ctx->reorder->message != replay_message))
	{
		/* At other records, check.c may be hiding ctx->streaming. */
		if (!toggle_fast_decoding ||
			(rmgr != RM_HEAP_ID && rmgr != RM_HEAP2_ID))
			return false;
		attach(ctx);
	}
	if (!packing.allowed)
		return false;

	if (rmgr == RM_XACT_ID || rmgr == RM_STANDBY_ID)
	{
		close_all_packs(ctx->reorder);
		return false;
	}

	/* A row lock queues nothing, and may come with every row. */
	if (next == heap_decode &&
		(XLogRecGetInfo(buf->record) & XLOG_HEAP_OPMASK) == XLOG_HEAP_LOCK)
		return false;

	/* Core knows the parent of a subtransaction from its first record. */
	txn = toggle_find_txn(ctx->reorder, XLogRecGetXid(buf->record));
	if (txn == NULL)
		return false;
	top_xid = txn->toptxn != NULL ? txn->toptxn->xid : txn->xid;

	packer = find_packer(top_xid);
	if (packer == NULL)
	{
		if (txn->nentries >= MIN_CHANGES)
			add_packer(ctx, top_xid);
		return false;
	}
	if (try_to_pack(ctx, buf, next, packer, txn))
		return true;
	close_pack(ctx->reorder, packer);
	return false;
}
