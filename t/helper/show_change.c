/*-------------------------------------------------------------------------
 *
 * show_change.c
 *	  An output plugin that shows the fields of a change that others leave out.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_enum.h"
#include "fmgr.h"
#include "replication/logical.h"
#include "storage/lmgr.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks *cb);

static void
on_begin(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
}

static void
on_row(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, Relation table,
	   ReorderBufferChange *change)
{
	OutputPluginPrepareWrite(ctx, true);
	appendStringInfo(ctx->out, "%u %X/%X %d %d", change->txn->xid,
					 LSN_FORMAT_ARGS(change->lsn), change->origin_id,
					 change->data.tp.clear_toast_afterwards);
	OutputPluginWrite(ctx, true);
}

/* The lock stands for the slow clean-up that follows a large transaction. */
static void
on_commit(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr lsn)
{
	OutputPluginPrepareWrite(ctx, true);
	appendStringInfoChar(ctx->out, 'C');
	OutputPluginWrite(ctx, true);
	LockRelationOid(EnumRelationId, AccessShareLock);
}

void
_PG_output_plugin_init(OutputPluginCallbacks *cb)
{
	cb->begin_cb = on_begin;
	cb->change_cb = on_row;
	cb->commit_cb = on_commit;
}
