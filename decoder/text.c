/*-------------------------------------------------------------------------
 *
 * text.c
 *	  The text format: byte for byte what contrib/test_decoding prints.
 *
 * That includes printing no data for a streamed change.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "decoder/decoder.h"

typedef struct Wording
{
	const char *words;
	const char *before_xid;
	bool has_gid;
	bool has_time;
} Wording;

static const Wording wordings[] = {
	[BOUNDARY_BEGIN] = {"BEGIN", " "},
	[BOUNDARY_BEGIN_PREPARE] = {"BEGIN", " "},
	[BOUNDARY_COMMIT] = {"COMMIT", " ", false, true},
	[BOUNDARY_PREPARE] = {"PREPARE TRANSACTION ", ", txid ", true, true},
	[BOUNDARY_COMMIT_PREPARED] = {"COMMIT PREPARED ", ", txid ", true, true},
	[BOUNDARY_ROLLBACK_PREPARED] = {"ROLLBACK PREPARED ", ", txid ", true,
									true},
	[BOUNDARY_STREAM_START] = {"opening a streamed block for transaction",
							   " TXN "},
	[BOUNDARY_STREAM_STOP] = {"closing a streamed block for transaction",
							  " TXN "},
	[BOUNDARY_STREAM_ABORT] = {"aborting streamed (sub)transaction", " TXN "},
	[BOUNDARY_STREAM_PREPARE] = {"preparing streamed transaction ", ", txid ",
								 true, true},
	[BOUNDARY_STREAM_COMMIT] = {"committing streamed transaction", " TXN ",
								false, true},
};

static void
text_boundary(Decoder *decoder, ReorderBufferTXN *txn, Boundary boundary)
{
	const Wording *wording = &wordings[boundary];
	Line *line = &decoder->line;

	line_put_string(line, wording->words);
	if (boundary == BOUNDARY_STREAM_PREPARE && decoder->options.include_xids)
		line_put_string(line, "TXN ");
	if (wording->has_gid)
		line_put_string(line, quote_literal_cstr(txn->gid));
	if (decoder->options.include_xids)
	{
		line_put_string(line, wording->before_xid);
		line_put_uint(line, txn->xid);
	}

	/* The time of a PREPARE is in the same field. */
	if (wording->has_time && decoder->options.include_timestamp)
		appendStringInfo(line->buf, " (at %s)",
						 timestamptz_to_str(txn_commit_time(txn)));
}

static void
put_streamed(Decoder *decoder, const ReorderBufferTXN *txn, const char *what)
{
	Line *line = &decoder->line;

	line_put_string(line, what);
	if (decoder->options.include_xids)
	{
		line_put_string(line, " for TXN ");
		line_put_uint(line, txn->xid);
	}
	else
		line_put_string(line, " for transaction");
}

static void
describe_table(Decoder *decoder, Table *table, Relation relation)
{
	Line *line = &decoder->line;
	int start = line->buf->len;

	for (int i = 0; i < table->ncolumns; i++)
	{
		Column *column = &table->columns[i];
		Form_pg_attribute attr =
			TupleDescAttr(RelationGetDescr(relation), column->index);

		line_put_char(line, ' ');
		line_put_string(line, quote_identifier(NameStr(attr->attname)));
		line_put_char(line, '[');
		line_put_string(line, format_type_be(attr->atttypid));
		line_put_string(line, "]:");
		column->label = line_keep(line, start, table->context);
	}

	line_put_string(line, "table ");
	line_put_string(line, table->name);
	line_put_string(line, ": ");
	table->label = line_keep(line, start, table->context);
	table->described = true;
}

static inline void
put_literal(Line *line, ValueType *type, Datum value)
{
	if (value_is_unchanged(type, value))
		line_put_string(line, "unchanged-toast-datum");
	else if (value_is_number(type))
		value_put(line, type, value, line_put);
	else if (type->literal == LITERAL_BOOLEAN)
		line_put_string(line, DatumGetBool(value) ? "true" : "false");
	else
	{
		if (type->literal == LITERAL_BITS)
			line_put_char(line, 'B');
		line_put_char(line, '\'');
		value_put(line, type, value, line_escape_sql);
		line_put_char(line, '\'');
	}
}

static void
put_tuple(Line *line, Table *table, Relation relation, HeapTuple tuple,
		  bool with_nulls)
{
	Row row;

	if (tuple == NULL)
	{
		line_put_string(line, " (no-tuple-data)");
		return;
	}

	heap_deform_tuple(tuple, RelationGetDescr(relation), row.values,
					  row.nulls);
	for (int i = 0; i < table->ncolumns; i++)
	{
		Column *column = &table->columns[i];

		if (!row.nulls[column->index])
		{
			line_put_span(line, column->label);
			put_literal(line, &column->type, row.values[column->index]);
		}
		else if (with_nulls)
		{
			line_put_span(line, column->label);
			line_put_string(line, "null");
		}
	}
}

static void
text_row(Decoder *decoder, ReorderBufferTXN *txn, Relation relation,
		 ReorderBufferChange *change)
{
	HeapTuple old_tuple = ChangeTuple(change->data.tp.oldtuple);
	HeapTuple new_tuple = ChangeTuple(change->data.tp.newtuple);
	Line *line = &decoder->line;
	Table *table;

	if (decoder_in_stream(decoder))
	{
		put_streamed(decoder, txn, "streaming change");
		return;
	}

	table = table_cache_lookup(&decoder->tables, relation);
	if (!table->described)
		describe_table(decoder, table, relation);
	line->table = table->name;
	line_put_span(line, table->label);

	if (change->action == REORDER_BUFFER_CHANGE_DELETE)
	{
		line_put_string(line, "DELETE:");
		put_tuple(line, table, relation, old_tuple, false);
		return;
	}

	if (change->action == REORDER_BUFFER_CHANGE_INSERT)
		line_put_string(line, "INSERT:");
	else if (old_tuple == NULL)
		line_put_string(line, "UPDATE:");
	else
	{
		line_put_string(line, "UPDATE: old-key:");
		put_tuple(line, table, relation, old_tuple, false);
		line_put_string(line, " new-tuple:");
	}
	put_tuple(line, table, relation, new_tuple, true);
}

static void
text_truncate(Decoder *decoder, ReorderBufferTXN *txn, List *relations,
			  ReorderBufferChange *change)
{
	bool restart_seqs = change->data.truncate.restart_seqs;
	bool cascade = change->data.truncate.cascade;
	Line *line = &decoder->line;
	ListCell *cell;

	if (decoder_in_stream(decoder))
	{
		put_streamed(decoder, txn, "streaming truncate");
		return;
	}

	foreach(cell, relations)
	{
		const Table *table =
			table_cache_lookup(&decoder->tables, lfirst(cell));

		line_put_string(line, cell == list_head(relations) ? "table " : ", ");
		line_put_string(line, table->name);
	}
	line_put_string(line, ": TRUNCATE:");
	if (restart_seqs)
		line_put_string(line, " restart_seqs");
	if (cascade)
		line_put_string(line, " cascade");
	if (!restart_seqs && !cascade)
		line_put_string(line, " (no-flags)");
}

static void
text_message(Decoder *decoder, ReorderBufferTXN *txn, const Message *message)
{
	bool streamed = message->transactional && decoder_in_stream(decoder);
	Line *line = &decoder->line;

	appendStringInfo(line->buf,
					 "%smessage: transactional: %d prefix: %s, sz: %zu",
					 streamed ? "streaming " : "", message->transactional,
					 message->prefix, message->size);
	if (!streamed)
	{
		line_put_string(line, " content:");
		line_put(line, message->content, message->size);
	}
}

const Format decoder_text_format = {
	.name = "the text format",
	.option_groups = OPTIONS_REWRITES | OPTIONS_STREAMING,
	.xids_by_default = true,
	.some_switches_need_values = true,
	.has_two_phase = true,
	.deferred_gid = "_nodecode",
	.message_is_change = TEXT_MESSAGE_IS_CHANGE,
	.boundary = text_boundary,
	.row = text_row,
	.truncate = text_truncate,
	.message = text_message,
};
