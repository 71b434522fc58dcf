/*-------------------------------------------------------------------------
 *
 * decode_noop.c
 *	  An output plugin that does nothing: the server's share of decoding.
 *
 * Given an option, it sends the option's value for every row.  That adds the
 * server's cost of handling so many bytes, which no plugin can avoid.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "nodes/parsenodes.h"
#include "replication/logical.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks *cb);

static void
on_startup(LogicalDecodingContext *ctx, OutputPluginOptions *output,
		   bool is_init)
{
	ctx->output_plugin_private = AllocSetContextCreate(
		ctx->context, "decode_noop", ALLOCSET_DEFAULT_SIZES);
}

static void
on_begin(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
}

static void
on_row(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, Relation relation,
	   ReorderBufferChange *change)
{
	const DefElem *option;
	MemoryContext caller;

	if (ctx->output_plugin_options == NIL)
		return;

	option = linitial(ctx->output_plugin_options);
	caller = MemoryContextSwitchTo(ctx->output_plugin_private);
	OutputPluginPrepareWrite(ctx, true);
	appendStringInfoString(ctx->out, strVal(option->arg));
	OutputPluginWrite(ctx, true);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(ctx->output_plugin_private);
}

static void
on_commit(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr lsn)
{
}

void
_PG_output_plugin_init(OutputPluginCallbacks *cb)
{
	cb->startup_cb = on_startup;
	cb->begin_cb = on_begin;
	cb->change_cb = on_row;
	cb->commit_cb = on_commit;
}
