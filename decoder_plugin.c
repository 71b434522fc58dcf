/*-------------------------------------------------------------------------
 *
 * decoder_plugin.c
 *	  The callbacks of the logical decoding output plugin.
 *
 * They apply the reader's filters, hold back the opening of a transaction
 * that may turn out empty, and have a format in decoder/ write each line.
 * Nothing here needs the library to be preloaded.  The libraries in alias/
 * hand the slots of other plugins to these same callbacks.
 *
 * All memory belongs to the decoding context, so there is no shutdown callback
 * and nothing to clean up after an error.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "replication/walsender.h"
#include "utils/builtins.h"

#include "decoder/decoder.h"
#include "decoder/filter.h"
#include "decoder/warnings.h"

/* How many changes can go unsent before a walsender may send a keepalive */
#define PROGRESS_INTERVAL 100

static void
read_options(Decoder *decoder, const char *plugin, List *given)
{
	MemoryContext context = CurrentMemoryContext;

	/* Options can need the catalogs, and a walsender is in no transaction. */
	bool own_xact = given != NIL && !IsTransactionOrTransactionBlock();

	if (own_xact)
		StartTransactionCommand();
	MemoryContextSwitchTo(context);

	decoder_parse_options(&decoder->options, dialect_of(plugin), given);
	filter_check(&decoder->options, given);
	if (decoder->options.format->startup != NULL)
		decoder->options.format->startup(decoder);

	if (own_xact)
		CommitTransactionCommand();
	MemoryContextSwitchTo(context);
}

/*
 * Without two-phase decoding, a prepared transaction is sent when it commits.
 * We cannot fall back on that for just one call, since the slot would move
 * past a PREPARE unsent, and the next call might then send only its COMMIT
 * PREPARED.
 */
static void
check_two_phase(LogicalDecodingContext *ctx, const DecoderOptions *options)
{
	if (options->dialect->lacks_two_phase)
		ctx->twophase = false;
	else if (ctx->slot->data.two_phase && !options->format->has_two_phase)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("%s cannot show two-phase commit", options->format->name),
			 errhint("Use another format, or a slot without two_phase.")));
}

/*
 * The slot shows only the peer's name.  A call of the SQL functions, which is
 * always in a transaction, is not logged: a reader may make many a second.
 */
static void
log_stand_in(const LogicalDecodingContext *ctx, const Dialect *dialect)
{
	if (dialect != &own_dialect && am_walsender &&
		!IsTransactionOrTransactionBlock())
		ereport(
			LOG,
			(errmsg(
				"logical_toggle serves replication slot \"%s\" in place of %s",
				NameStr(ctx->slot->data.name), dialect->plugin)));
}

static void
on_startup(LogicalDecodingContext *ctx, OutputPluginOptions *output,
		   bool is_init)
{
	MemoryContext context = AllocSetContextCreate(
		ctx->context, "logical_toggle decoder", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Decoder *decoder = palloc0(sizeof(Decoder));
	const DecoderOptions *options = &decoder->options;

	read_options(decoder, NameStr(ctx->slot->data.plugin),
				 ctx->output_plugin_options);
	check_two_phase(ctx, options);
	if (!is_init)
		log_stand_in(ctx, options->dialect);
	decoder->line_context = AllocSetContextCreate(
		context, "logical_toggle line", ALLOCSET_DEFAULT_SIZES);
	table_cache_init(&decoder->tables, options);
	MemoryContextSwitchTo(caller);

	output->output_type = options->force_binary ? OUTPUT_PLUGIN_BINARY_OUTPUT :
												  OUTPUT_PLUGIN_TEXTUAL_OUTPUT;
	output->receive_rewrites = options->include_rewrites;
	ctx->streaming &= options->stream_changes;
	ctx->output_plugin_private = decoder;
}

/*
 * Keeps the connection alive through a long run of changes that are unwanted,
 * or joined into one line.  From PostgreSQL 16 on, the server does so too.
 */
static void
count_unsent(LogicalDecodingContext *ctx)
{
	Decoder *decoder = ctx->output_plugin_private;

	if (++decoder->unsent >= PROGRESS_INTERVAL)
	{
		decoder->unsent = 0;
		OutputPluginUpdateProgress(ctx, false);
	}
}

/*
 * Returns the memory context to pass to send_line().  While a transaction is
 * being joined into one line, both leave that line open.
 */
static inline MemoryContext
start_line(LogicalDecodingContext *ctx, bool last_write)
{
	Decoder *decoder = ctx->output_plugin_private;

	if (!TransactionIdIsValid(decoder->line.joined_xid))
		OutputPluginPrepareWrite(ctx, last_write);
	decoder->line.buf = ctx->out;
	decoder->line.table = NULL;
	return MemoryContextSwitchTo(decoder->line_context);
}

static inline void
send_line(LogicalDecodingContext *ctx, MemoryContext caller, bool last_write)
{
	Decoder *decoder = ctx->output_plugin_private;

	line_terminate(&decoder->line);

	/* The SQL functions leave a copy of the line in this context. */
	if (!TransactionIdIsValid(decoder->line.joined_xid))
		OutputPluginWrite(ctx, last_write);
	else
		count_unsent(ctx);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(decoder->line_context);
}

/*
 * Returns whether a line was sent.  include-transaction cannot turn off the
 * boundaries that tell the reader what is not yet committed.
 */
static bool
write_boundary(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
			   Boundary boundary, bool last_write)
{
	Decoder *decoder = ctx->output_plugin_private;
	MemoryContext caller;

	if (!decoder->options.include_transaction &&
		(boundary == BOUNDARY_BEGIN || boundary == BOUNDARY_COMMIT))
		return false;

	/* A joined line is the only one of its transaction, and so the last. */
	caller = start_line(ctx, last_write || decoder->joins_transactions);
	decoder->options.format->boundary(decoder, txn, boundary);
	if (decoder->joins_transactions)
	{
		line_terminate(&decoder->line);
		decoder->line.joined_xid =
			boundary == BOUNDARY_BEGIN ? txn->xid : InvalidTransactionId;
	}
	send_line(ctx, caller, last_write);
	return true;
}

static inline void
ensure_opened(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
			  bool last_write)
{
	Decoder *decoder = ctx->output_plugin_private;

	if (decoder->opened)
		return;
	write_boundary(ctx, txn, decoder->opening, last_write);
	decoder->opened = true;
	txn->output_plugin_private = decoder; /* see decoder_has_written() */
}

static void
open_block(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
		   Boundary opening)
{
	Decoder *decoder = ctx->output_plugin_private;

	decoder->opening = opening;
	decoder->opened = false;
	if (!decoder->options.skip_empty_xacts)
		ensure_opened(ctx, txn, true);
}

/*
 * If we send nothing, the walsender tells a synchronous reader the position
 * itself, so that the commit does not wait.
 */
static void
end_transaction(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
				Boundary boundary)
{
	const Decoder *decoder = ctx->output_plugin_private;
	bool skip = decoder->options.skip_empty_xacts && !decoder_has_written(txn);
	bool sent = !skip && write_boundary(ctx, txn, boundary, true);

	OutputPluginUpdateProgress(ctx, !sent);
	if (rbtxn_has_catalog_changes(txn))
		filter_check_again();
}

/* Never skipped: an earlier session may have sent the PREPARE. */
static void
end_prepared(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
			 Boundary boundary)
{
	write_boundary(ctx, txn, boundary, true);
	OutputPluginUpdateProgress(ctx, false);

	/* Any changes that it made to the catalogs are visible only now. */
	filter_check_again();
}

static inline bool
is_wanted(Decoder *decoder, Relation relation,
		  const ReorderBufferChange *change)
{
	MemoryContext caller;
	bool wanted;

	if (!filter_wants_action(&decoder->options, change->action))
		return false;
	if (!filter_names_tables(&decoder->options))
		return true;

	caller = MemoryContextSwitchTo(decoder->line_context);
	wanted = table_cache_lookup(&decoder->tables, relation)->wanted;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(decoder->line_context);
	return wanted;
}

/* Applies drops_keyless_changes, with the warning that goes with it. */
static bool
lacks_identity(Relation relation, const ReorderBufferChange *change)
{
	if (change->action == REORDER_BUFFER_CHANGE_INSERT ||
		relation->rd_rel->relreplident == REPLICA_IDENTITY_FULL ||
		OidIsValid(RelationGetReplicaIndex(relation)))
		return false;

	ereport(
		WARNING,
		(errmsg(
			"leaving out %s on table \"%s\", which has no replica identity",
			change->action == REORDER_BUFFER_CHANGE_UPDATE ? "UPDATE" :
															 "DELETE",
			RelationGetRelationName(relation))));
	return true;
}

/* Applies drops_truncate, likewise. */
static bool
lacks_truncate(Decoder *decoder, Relation relation)
{
	MemoryContext caller;

	if (!decoder->drops_truncate)
		return false;

	caller = MemoryContextSwitchTo(decoder->line_context);
	decoder->line.table = table_cache_lookup(&decoder->tables, relation)->name;
	warn_of_loss(&decoder->line, LOSS_TRUNCATE);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(decoder->line_context);
	return true;
}

static void
row_error_context(void *arg)
{
	const Line *line = arg;

	if (line->table != NULL)
		errcontext("decoding a row of table %s", line->table);
}

static void
on_row(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, Relation relation,
	   ReorderBufferChange *change)
{
	Decoder *decoder = ctx->output_plugin_private;
	ErrorContextCallback context = {.previous = error_context_stack,
									.callback = row_error_context,
									.arg = &decoder->line};
	MemoryContext caller;

	if (!is_wanted(decoder, relation, change) ||
		(decoder->options.dialect->drops_keyless_changes &&
		 lacks_identity(relation, change)))
	{
		count_unsent(ctx);
		return;
	}

	ensure_opened(ctx, txn, false);
	caller = start_line(ctx, true);
	error_context_stack = &context;
	decoder->options.format->row(decoder, txn, relation, change);
	error_context_stack = context.previous;
	send_line(ctx, caller, true);
}

static void
write_truncate(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
			   List *relations, ReorderBufferChange *change)
{
	Decoder *decoder = ctx->output_plugin_private;
	MemoryContext caller;

	ensure_opened(ctx, txn, false);
	caller = start_line(ctx, true);
	decoder->options.format->truncate(decoder, txn, relations, change);
	send_line(ctx, caller, true);
}

static void
on_truncate(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, int nrelations,
			Relation relations[], ReorderBufferChange *change)
{
	Decoder *decoder = ctx->output_plugin_private;
	List *wanted = NIL;

	for (int i = 0; i < nrelations; i++)
	{
		if (is_wanted(decoder, relations[i], change) &&
			!lacks_truncate(decoder, relations[i]))
			wanted = lappend(wanted, relations[i]);
		else
			count_unsent(ctx);

		if (wanted != NIL &&
			(decoder->options.format->truncates_singly || i == nrelations - 1))
		{
			write_truncate(ctx, txn, wanted, change);
			list_free(wanted);
			wanted = NIL;
		}
	}
}

static void
on_message(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr lsn,
		   bool transactional, const char *prefix, Size size,
		   const char *content)
{
	Decoder *decoder = ctx->output_plugin_private;
	Message message = {lsn, transactional, prefix, content, size};
	MemoryContext caller;

	if (!filter_wants_prefix(&decoder->options, prefix))
	{
		count_unsent(ctx);
		return;
	}

	if (transactional && decoder->options.format->message_is_change)
		ensure_opened(ctx, txn, false);
	caller = start_line(ctx, true);
	decoder->options.format->message(decoder, txn, &message);
	send_line(ctx, caller, true);
}

static void
on_begin(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	open_block(ctx, txn, BOUNDARY_BEGIN);
}

static void
on_commit(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr lsn)
{
	end_transaction(ctx, txn, BOUNDARY_COMMIT);
}

static void
on_begin_prepare(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	open_block(ctx, txn, BOUNDARY_BEGIN_PREPARE);
}

static void
on_prepare(LogicalDecodingContext *ctx, ReorderBufferTXN *txn, XLogRecPtr lsn)
{
	end_transaction(ctx, txn, BOUNDARY_PREPARE);
}

static void
on_commit_prepared(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
				   XLogRecPtr lsn)
{
	end_prepared(ctx, txn, BOUNDARY_COMMIT_PREPARED);
}

static void
on_rollback_prepared(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
					 XLogRecPtr prepare_end_lsn, TimestampTz prepare_time)
{
	end_prepared(ctx, txn, BOUNDARY_ROLLBACK_PREPARED);
}

static void
on_stream_start(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	const Decoder *decoder = ctx->output_plugin_private;

	if (decoder->options.format->streams_data)
		streaming_mark_subxacts(txn);

	/*
	 * Announcing a streamed change takes no catalog, unless it is to filter.
	 * A flush would only make text notice an abort sooner than test_decoding.
	 */
	if (decoder->options.format->streams_data ||
		filter_names_tables(&decoder->options))
		streaming_flush_caches(txn);

	open_block(ctx, txn, BOUNDARY_STREAM_START);
}

static void
on_stream_stop(LogicalDecodingContext *ctx, ReorderBufferTXN *txn)
{
	const Decoder *decoder = ctx->output_plugin_private;

	if (decoder->opened)
		write_boundary(ctx, txn, BOUNDARY_STREAM_STOP, true);
}

/*
 * Here alone, txn can be a subtransaction.  PostgreSQL 18 also calls this for
 * some that it found aborted early and never streamed.
 */
static void
on_stream_abort(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
				XLogRecPtr lsn)
{
	if (decoder_has_written(decoder_top_txn(txn)))
		write_boundary(ctx, txn, BOUNDARY_STREAM_ABORT, true);
}

static void
on_stream_prepare(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
				  XLogRecPtr lsn)
{
	streaming_restore_origin(txn, ctx->reader);
	end_transaction(ctx, txn, BOUNDARY_STREAM_PREPARE);
}

static void
on_stream_commit(LogicalDecodingContext *ctx, ReorderBufferTXN *txn,
				 XLogRecPtr lsn)
{
	streaming_restore_origin(txn, ctx->reader);
	end_transaction(ctx, txn, BOUNDARY_STREAM_COMMIT);
}

static bool
skips_origin(LogicalDecodingContext *ctx, RepOriginId origin)
{
	const Decoder *decoder = ctx->output_plugin_private;

	return !filter_wants_origin(&decoder->options, origin);
}

static bool
skips_prepare(LogicalDecodingContext *ctx, TransactionId xid, const char *gid)
{
	const Decoder *decoder = ctx->output_plugin_private;
	const char *deferred = decoder->options.format->deferred_gid;

	return deferred != NULL && strstr(gid, deferred) != NULL;
}

void
_PG_output_plugin_init(OutputPluginCallbacks *cb)
{
	cb->startup_cb = on_startup;
	cb->filter_by_origin_cb = skips_origin;
	cb->filter_prepare_cb = skips_prepare;

	cb->change_cb = cb->stream_change_cb = on_row;
	cb->truncate_cb = cb->stream_truncate_cb = on_truncate;
	cb->message_cb = cb->stream_message_cb = on_message;

	cb->begin_cb = on_begin;
	cb->commit_cb = on_commit;
	cb->begin_prepare_cb = on_begin_prepare;
	cb->prepare_cb = on_prepare;
	cb->commit_prepared_cb = on_commit_prepared;
	cb->rollback_prepared_cb = on_rollback_prepared;
	cb->stream_start_cb = on_stream_start;
	cb->stream_stop_cb = on_stream_stop;
	cb->stream_abort_cb = on_stream_abort;
	cb->stream_prepare_cb = on_stream_prepare;
	cb->stream_commit_cb = on_stream_commit;
}
