/*-------------------------------------------------------------------------
 *
 * check.c
 *	  Stopping a slot at a transaction that wrote replica-level WAL.
 *
 * By the rule in lower.c no slot ever reaches one.  If one does all the same,
 * core would drop its inserts without a word, and hand the plugin updates with
 * no row.  So every process that decodes checks, whatever its plugin.
 *
 * We see the records that evidence.c needs before core decodes them, and stop
 * where the transaction would be delivered: at its commit, at its PREPARE, or
 * before a streamed block.  A slot that is being advanced delivers nothing,
 * and so gets past.  A delete or a spared row can only be judged by its table,
 * so catalogs.c does that as it is about to be delivered.
 *
 * We stop only on proof.  Where there is none, the slot goes on as it would on
 * a stock server.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "replication/snapbuild.h"
#include "storage/procarray.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "toggle/check/check.h"
#include "toggle/common/common.h"
#include "toggle/read/read.h"

/*
 * A process holds one slot, and so has one decoding context at a time.  This
 * belongs to the one whose reorder buffer has our callbacks, and means nothing
 * once that is gone.
 */
static struct
{
	Evidence *evidence;
	ReorderBufferApplyChangeCB apply_change;
	ReorderBufferStreamChangeCB stream_change;
	ReorderBufferStreamStartCB stream_start;
} decoding;

/* Spared changes that agree in all of this get the same verdict. */
typedef struct SparedKind
{
	uint64 epoch;
	TransactionId xid;
	Oid file;
	uint32 origin;
	uint32 operation;
} SparedKind;

/* Those that have been queued, with a newcomer evicting an older one */
static SparedKind queued[1024];

/* Goes up wherever a transaction may come to see other catalogs. */
static uint64 epoch = 1;

/* "end" is where the transaction ends, if we have read that far. */
static void
stop_for(const char *detail, TransactionId xid, XLogRecPtr lsn, XLogRecPtr end)
{
	const char *slot = NameStr(MyReplicationSlot->data.name);

	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("replication slot \"%s\" cannot decode transaction %u at %X/%X",
			   slot, xid, LSN_FORMAT_ARGS(lsn)),
		errdetail_internal("%s", detail),
		XLogRecPtrIsInvalid(end) ?
			errhint(
				"Once it has ended, skip it with pg_replication_slot_advance('%s', pg_current_wal_lsn()). The consumer must then resynchronize.",
				slot) :
			errhint(
				"Skip it with pg_replication_slot_advance('%s', '%X/%X'). The consumer must then resynchronize.",
				slot, LSN_FORMAT_ARGS(end)));
}

static void
stop(TransactionId xid, XLogRecPtr lsn, XLogRecPtr end)
{
	stop_for(
		"The transaction wrote replica-level WAL, from which its changes cannot be recovered.",
		xid, lsn, end);
}

/* A transaction whose database is unknown may be in the slot's. */
static bool
concerns_slot(Oid database)
{
	return !OidIsValid(database) ||
		   database == MyReplicationSlot->data.database;
}

static bool
lacks_row(const ReorderBufferChange *change)
{
	return change->action == REORDER_BUFFER_CHANGE_DELETE ?
			   change->data.tp.oldtuple == NULL :
			   change->data.tp.newtuple == NULL;
}

/* Work that was rolled back is decoded too, if it is streamed or prepared. */
static bool
was_rolled_back(TransactionId xid)
{
	/* In this order, a commit cannot slip in between. */
	return !TransactionIdIsInProgress(xid) && !TransactionIdDidCommit(xid);
}

/*
 * We read no catalog for work that was rolled back, as core would take that
 * for a reason to discard the rest of a streamed block.
 */
static bool
row_is_owed(ReorderBufferTXN *txn, Relation table,
			const ReorderBufferChange *change, bool spared, bool may_abort)
{
	if (may_abort && was_rolled_back(change->txn->xid))
		return false;

	/* Another plugin is owed a spared row, whatever the table. */
	if (spared && !slot_uses_pgoutput(MyReplicationSlot))
		return true;
	return toggle_catalogs_call_for_row(
		txn, table, change->action == REORDER_BUFFER_CHANGE_DELETE);
}

/*
 * Runs under the snapshot of a change that lacks its row.  Stops if the slot
 * is owed that row.  Otherwise returns whether the plugin can take the change,
 * which a delete may look like on a stock server too.  An update would crash
 * it.
 */
static bool
check_change_without_row(ReorderBufferTXN *txn, Relation table,
						 const ReorderBufferChange *change, bool may_abort)
{
	bool spared =
		toggle_evidence_of_sparing(decoding.evidence, change->txn->xid);

	if (!row_is_owed(txn, table, change, spared, may_abort))
		return change->action == REORDER_BUFFER_CHANGE_DELETE;

	if (spared)
		stop_for(
			psprintf(
				"A change to table \"%s.%s\" was written without its row, because of logical_toggle.published_only.",
				get_namespace_name(RelationGetNamespace(table)),
				RelationGetRelationName(table)),
			txn->xid, change->lsn, txn->end_lsn);
	stop(txn->xid, change->lsn, txn->end_lsn);
	pg_unreachable();
}

static void
apply_change(ReorderBuffer *reorder, ReorderBufferTXN *txn, Relation table,
			 ReorderBufferChange *change)
{
	if (likely(!lacks_row(change)) ||
		check_change_without_row(txn, table, change, rbtxn_is_prepared(txn)))
		decoding.apply_change(reorder, txn, table, change);
}

static void
stream_change(ReorderBuffer *reorder, ReorderBufferTXN *txn, Relation table,
			  ReorderBufferChange *change)
{
	if (likely(!lacks_row(change)) ||
		check_change_without_row(txn, table, change, true))
		decoding.stream_change(reorder, txn, table, change);
}

/* A streamed block is delivered before the commit could be checked. */
static void
stream_start(ReorderBuffer *reorder, ReorderBufferTXN *txn,
			 XLogRecPtr first_lsn)
{
	Oid database = InvalidOid;
	bool lowered =
		toggle_evidence_against(decoding.evidence, txn->xid, &database);
	dlist_iter iter;

	dlist_foreach(iter, &txn->subtxns)
	{
		lowered |= toggle_evidence_against(
			decoding.evidence,
			dlist_container(ReorderBufferTXN, node, iter.cur)->xid, &database);
	}
	if (lowered && concerns_slot(database))
		stop(txn->xid, first_lsn, txn->end_lsn);

	decoding.stream_start(reorder, txn, first_lsn);
}

/* Core has no hook for a new decoding context, so its first record serves. */
static void
attach(LogicalDecodingContext *ctx)
{
	ReorderBuffer *reorder = ctx->reorder;

	Assert(ctx->slot == MyReplicationSlot);

	decoding.evidence = toggle_evidence_create(ctx->context);
	decoding.apply_change = reorder->apply_change;
	decoding.stream_change = reorder->stream_change;
	decoding.stream_start = reorder->stream_start;
	reorder->apply_change = apply_change;
	reorder->stream_change = stream_change;
	reorder->stream_start = stream_start;
	epoch++;
}

/*
 * Core learns of a transaction's catalog changes from records that a lowered
 * one leaves out.  Unless told, it would decode the transactions that follow
 * with the old catalogs.  Telling it of one that changed none does no harm.
 */
static void
assume_catalog_changes(LogicalDecodingContext *ctx, TransactionId xid,
					   XLogRecPtr lsn)
{
	Oid database;

	if (toggle_evidence_against(decoding.evidence, xid, &database))
		ReorderBufferXidSetCatalogChanges(ctx->reorder, xid, lsn);
}

/* Get past a commit or PREPARE of a lowered transaction that is not owed. */
static void
skip_end(LogicalDecodingContext *ctx, XLogRecordBuffer *buf,
		 const XactEnd *end, DecodeFunction core_decode)
{
	bool streaming = ctx->streaming;

	assume_catalog_changes(ctx, end->xid, buf->origptr);
	for (int i = 0; i < end->nsubxacts; i++)
		assume_catalog_changes(ctx, end->subxacts[i], buf->origptr);

	/*
	 * If the slot was advanced to the very end of this record, PostgreSQL 15
	 * may stream the transaction here, just before it drops it.
	 */
	ctx->streaming = false;
	core_decode(ctx, buf);
	ctx->streaming = streaming;
}

static void
check_xact_record(LogicalDecodingContext *ctx, XLogRecordBuffer *buf,
				  DecodeFunction core_decode)
{
	SnapBuild *builder = ctx->snapshot_builder;
	XactEnd end;
	Oid database;

	/* A new slot outwaits lowered transactions before its snapshot is full. */
	bool lowered = SnapBuildCurrentState(builder) >= SNAPBUILD_FULL_SNAPSHOT &&
				   toggle_parse_xact_end(buf->record, &end) &&
				   (end.commits ||
					(end.operation == XLOG_XACT_PREPARE && ctx->twophase)) &&
				   toggle_evidence_at_end(decoding.evidence, &end, &database);

	if (!lowered)
		core_decode(ctx, buf);
	else if (SnapBuildCurrentState(builder) != SNAPBUILD_CONSISTENT ||
			 SnapBuildXactNeedsSkip(builder, buf->origptr) ||
			 ctx->fast_forward || !concerns_slot(database))
		skip_end(ctx, buf, &end, core_decode);
	else
		stop(end.xid, buf->origptr, buf->endptr);
}

/*
 * Can this spared change be left out of the reorder buffer?  pgoutput gets
 * none of them, so one of each kind is enough to stop at.  The others would
 * take more memory than core accounts for, and be spilled to disk for nothing.
 */
static bool
is_redundant(XLogReaderState *record)
{
	SparedKind kind = {epoch, XLogRecGetXid(record),
					   record_file_number(record), XLogRecGetOrigin(record),
					   XLogRecGetInfo(record)};
	SparedKind *place =
		&queued[hash_bytes((const unsigned char *) &kind, sizeof(kind)) %
				lengthof(queued)];
	bool seen = memcmp(place, &kind, sizeof(kind)) == 0;

	*place = kind;
	return seen && slot_uses_pgoutput(MyReplicationSlot);
}

/* Decode a record of the XLOG, XACT, STANDBY or a heap resource manager. */
void
toggle_check_record(LogicalDecodingContext *ctx, XLogRecordBuffer *buf,
					DecodeFunction core_decode)
{
	RmgrId rmgr = XLogRecGetRmid(buf->record);
	Finding finding;

	if (unlikely(ctx->reorder->apply_change != apply_change))
		attach(ctx);

	/*
	 * Core may stream any open transaction while it decodes any record, so the
	 * evidence grows before that and shrinks after it.
	 */
	if (rmgr == RM_XACT_ID)
		check_xact_record(ctx, buf, core_decode);
	finding = toggle_evidence_add(decoding.evidence, buf->record);

	/* These bring commits, invalidations and the snapshot builder's steps. */
	if (rmgr == RM_XACT_ID || rmgr == RM_STANDBY_ID)
		epoch++;

	/* Core does this much for any record that it has no use for. */
	if (finding == FOUND_MARKER ||
		(finding == FOUND_SPARED_ROW && is_redundant(buf->record)))
		ReorderBufferProcessXid(ctx->reorder, XLogRecGetXid(buf->record),
								buf->origptr);
	else if (rmgr != RM_XACT_ID)
		core_decode(ctx, buf);
}
