/*-------------------------------------------------------------------------
 *
 * decode_noop.c
 *	  An output plugin that does nothing: the server's share of decoding.
 *
 * Given an option, it sends that many bytes for every row.  That adds the
 * server's cost of handling them, which no plugin can avoid.  With "by-row"
 * each row is a message, as in JSON format 2.  With "by-transaction" the rows
 * of a transaction make one message, as in format 1.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "fmgr.h"
#include "replication/logical.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks *cb);

typedef struct Padding
{
	bool by_row;
	bool by_transaction;
	char *bytes;
	int length;
	MemoryContext context; /* for what the server allocates in a write */
} Padding;

static void
on_startup(LogicalDecodingContext *ctx, OutputPluginOptions *output,
		   bool is_init)
{
	Padding *padding = palloc0(sizeof(Padding));

	padding->context = AllocSetContextCreate(ctx->context, "decode_noop",
											 ALLOCSET_DEFAULT_SIZES);
	if (ctx->output_plugin_options != NIL)
	{
		DefElem *option = linitial(ctx->output_plugin_options);

		padding->by_row = strcmp(option->defname, "by-row") == 0;
		padding->by_transaction = !padding->by_row;
		padding->length = pg_strtoint32(defGetString(option));
		padding->bytes = memset(palloc(padding->length), 'x', padding->length);
	}
	ctx->output_plugin_private = padding;
}

static void
send_message(LogicalDecodingContext *ctx, Padding *padding)
{
	MemoryContext caller = MemoryContextSwitchTo(padding->context);

	OutputPluginWrite(ctx, true);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(padding->context);
}

static void
on_begin(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	Padding *padding = ctx->output_plugin_private;

	if (padding->by_transaction)
		OutputPluginPrepareWrite(ctx, true);
}

static void
on_row(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, Relation relation,
	   ReorderBufferChange *change)
{
	Padding *padding = ctx->output_plugin_private;

	if (padding->bytes == NULL)
		return;

	if (padding->by_row)
		OutputPluginPrepareWrite(ctx, true);
	appendBinaryStringInfo(ctx->out, padding->bytes, padding->length);
	if (padding->by_row)
		send_message(ctx, padding);
}

static void
on_commit(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr lsn)
{
	Padding *padding = ctx->output_plugin_private;

	if (padding->by_transaction)
		send_message(ctx, padding);
}

void
_PG_output_plugin_init(OutputPluginCallbacks *cb)
{
	cb->startup_cb = on_startup;
	cb->begin_cb = on_begin;
	cb->change_cb = on_row;
	cb->commit_cb = on_commit;
}
