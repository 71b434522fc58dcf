/*-------------------------------------------------------------------------
 *
 * json.c
 *	  The JSON format: wal2json's format 2, one object a line.
 *
 * docs/plugin.md lists where we depart from it on purpose.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "decoder/json.h"

static void
set_local(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_LOCAL, true, 0, false);
}

/*
 * Overrides the reader's settings that make output lossy or ambiguous.
 *
 * Changes are decoded in a transaction or subtransaction that is always rolled
 * back, and that restores them.  We check for each change because a walsender
 * can reload its configuration between any two.
 */
static inline void
use_default_settings(void)
{
	if (DateStyle != USE_ISO_DATES)
		set_local("DateStyle", "ISO");
	if (IntervalStyle != INTSTYLE_POSTGRES)
		set_local("IntervalStyle", "postgres");
	if (extra_float_digits < 1)
		set_local("extra_float_digits", "1");
	if (bytea_output != BYTEA_OUTPUT_HEX)
		set_local("bytea_output", "hex");
	if (quote_all_identifiers)
		set_local("quote_all_identifiers", "off");
	if (!standard_conforming_strings)
		set_local("standard_conforming_strings", "on");
}

static Table *
described_table(Decoder *decoder, Relation relation)
{
	Table *table;

	use_default_settings();
	table = table_cache_lookup(&decoder->tables, relation);
	if (!table->described)
		json_describe_table(decoder, table, relation);
	return table;
}

static inline void
put_action(Line *line, char action)
{
	line_put_string(line, "{\"action\":\"");
	line_put_char(line, action);
	line_put_char(line, '"');
}

static inline void
put_number(Line *line, const char *key, uint32 value)
{
	line_put_string(line, key);
	line_put_uint(line, value);
}

static void
put_lsn(Line *line, const char *key, XLogRecPtr lsn)
{
	appendStringInfo(line->buf, "%s\"%X/%X\"", key, LSN_FORMAT_ARGS(lsn));
}

/* Every line of a transaction has the same time, so format it once. */
static void
put_timestamp(Decoder *decoder, TimestampTz time)
{
	if (decoder->stamp[0] == '\0' || time != decoder->stamp_time)
	{
		strlcpy(decoder->stamp, timestamptz_to_str(time),
				sizeof(decoder->stamp));
		decoder->stamp_time = time;
	}
	line_put_string(&decoder->line, ",\"timestamp\":");
	json_put_string(&decoder->line, decoder->stamp);
}

/*
 * The server does not say which subtransaction a streamed message is from, but
 * CheckXidAlive is its XID unless it is known to have committed, and then
 * there will be nothing to undo.
 */
static TransactionId
message_subxid(const ReorderBufferTXN *txn)
{
	return TransactionIdIsValid(CheckXidAlive) ? CheckXidAlive : txn->xid;
}

/*
 * Opens the object of a change in a transaction or, if "change" is NULL, of a
 * message.  A streamed one always has its XIDs, since it is of no use without
 * them.  It has no commit record yet to take a time and an origin from.
 */
static void
open_change(Decoder *decoder, char action, const ReorderBufferTXN *txn,
			const ReorderBufferChange *change, XLogRecPtr lsn)
{
	const DecoderOptions *options = &decoder->options;
	bool streamed = decoder_in_stream(decoder);
	Line *line = &decoder->line;

	put_action(line, action);
	if (options->include_xids || streamed)
		put_number(line, ",\"xid\":", txn->xid);
	if (streamed)
		put_number(line, ",\"subxid\":",
				   change ? change->txn->xid : message_subxid(txn));
	if (options->include_timestamp && streamed)
		line_put_string(line, ",\"timestamp\":null");
	else if (options->include_timestamp)
		put_timestamp(decoder, txn->xact_time.commit_time);
	if (options->include_origin && streamed && change == NULL)
		line_put_string(line, ",\"origin\":null");
	else if (options->include_origin)
		put_number(line, ",\"origin\":",
				   streamed ? change->origin_id : txn->origin_id);
	if (options->include_lsn)
		put_lsn(line, ",\"lsn\":", lsn);
}

/* Describes the record that commits, prepares or rolls back. */
static void
put_outcome(Decoder *decoder, const ReorderBufferTXN *txn, bool streamed)
{
	const DecoderOptions *options = &decoder->options;
	Line *line = &decoder->line;

	if (options->include_xids || streamed)
		put_number(line, ",\"xid\":", txn->xid);
	if (options->include_timestamp)
		put_timestamp(decoder, txn->xact_time.commit_time);
	if (options->include_origin)
		put_number(line, ",\"origin\":", txn->origin_id);
	if (options->include_lsn)
	{
		put_lsn(line, ",\"lsn\":", txn->final_lsn);
		put_lsn(line, ",\"nextlsn\":", txn->end_lsn);
	}
}

static void
json_boundary(Decoder *decoder, ReorderBufferTXN *txn, Boundary boundary)
{
	Line *line = &decoder->line;

	put_action(line, boundary);
	switch (boundary)
	{
		case BOUNDARY_BEGIN:
		case BOUNDARY_COMMIT:
		case BOUNDARY_STREAM_COMMIT:
			put_outcome(decoder, txn, boundary == BOUNDARY_STREAM_COMMIT);
			break;
		case BOUNDARY_BEGIN_PREPARE:
		case BOUNDARY_PREPARE:
		case BOUNDARY_STREAM_PREPARE:
		case BOUNDARY_COMMIT_PREPARED:
		case BOUNDARY_ROLLBACK_PREPARED:
			put_outcome(decoder, txn, boundary == BOUNDARY_STREAM_PREPARE);
			line_put_string(line, ",\"gid\":");
			json_put_string(line, txn->gid);
			break;
		case BOUNDARY_STREAM_START:
			put_number(line, ",\"xid\":", txn->xid);
			line_put_string(line, ",\"first\":");
			line_put_string(line, decoder_has_written(txn) ? "false" : "true");
			break;
		case BOUNDARY_STREAM_STOP:
			put_number(line, ",\"xid\":", txn->xid);
			break;
		case BOUNDARY_STREAM_ABORT:
			put_number(line, ",\"xid\":", decoder_top_txn(txn)->xid);
			put_number(line, ",\"subxid\":", txn->xid);
			break;
	}
	line_put_char(line, '}');
}

static pg_attribute_always_inline void
put_value(Decoder *decoder, ValueType *type, Datum value)
{
	Line *line = &decoder->line;

	if (type->literal == LITERAL_BOOLEAN)
	{
		line_put_string(line, DatumGetBool(value) ? "true" : "false");
		return;
	}

	if (value_is_number(type) && !decoder->options.numbers_as_strings)
	{
		int start = line->buf->len;

		/* NaN and the infinities, which end in a letter, become strings. */
		value_put(line, type, value, line_put);
		if (type->literal == LITERAL_INTEGER ||
			line->buf->data[line->buf->len - 1] <= '9')
			return;
		line->buf->len = start;
	}

	line_put_char(line, '"');
	if (type->literal == LITERAL_BYTES)
		value_put_hex(line, value);
	else
		value_put(line, type, value, line_escape_json);
	line_put_char(line, '"');
}

/* Leaves the object open, for the next column or close_columns() to close. */
static pg_attribute_always_inline void
put_column(Decoder *decoder, Column *column, const Row *row, bool *first)
{
	Line *line = &decoder->line;

	line_put_span(
		line, span_from(column->label, *first ? strlen(JSON_NEXT_COLUMN) : 0));
	*first = false;
	if (row->nulls[column->index])
		line_put_string(line, "null");
	else
		put_value(decoder, &column->type, row->values[column->index]);
}

static inline void
close_columns(Line *line, bool none)
{
	if (none)
		line_put_char(line, ']');
	else
		line_put_string(line, "}]");
}

static inline bool
is_unchanged(const Column *column, const Row *row)
{
	return !row->nulls[column->index] &&
		   value_is_unchanged(&column->type, row->values[column->index]);
}

/*
 * Returns the row that has the column's new value, or NULL if WAL lacks it.
 * There need not be an old row, and a null in it means "not logged".
 */
static inline const Row *
row_with_value(const Column *column, const Row *new_row, const Row *old_row)
{
	if (!is_unchanged(column, new_row))
		return new_row;
	if (old_row == NULL || old_row->nulls[column->index] ||
		is_unchanged(column, old_row))
		return NULL;
	return old_row;
}

/* Returns whether any value was lacking. */
static bool
put_columns(Decoder *decoder, Table *table, const Row *new_row,
			const Row *old_row)
{
	Line *line = &decoder->line;
	bool incomplete = false;
	bool first = true;

	line_put_string(line, ",\"columns\":[");
	for (int i = 0; i < table->ncolumns; i++)
	{
		Column *column = &table->columns[i];
		const Row *row = row_with_value(column, new_row, old_row);

		if (row == NULL)
			incomplete = true;
		else if (!column->omitted)
		{
			put_column(decoder, column, row, &first);
			line_put_span(line, column->trailer);
		}
	}
	close_columns(line, first);
	return incomplete;
}

static void
put_unchanged(Line *line, const Table *table, TupleDesc desc,
			  const Row *new_row, const Row *old_row)
{
	bool first = true;

	line_put_string(line, ",\"unchanged\":[");
	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		if (row_with_value(column, new_row, old_row) == NULL)
		{
			json_put_separator(line, &first);
			json_put_string(
				line, NameStr(TupleDescAttr(desc, column->index)->attname));
		}
	}
	line_put_char(line, ']');
}

static void
put_identity(Decoder *decoder, Table *table, const Row *row, bool whole)
{
	Line *line = &decoder->line;
	bool first = true;

	line_put_string(line, ",\"identity\":[");
	for (int i = 0; i < table->ncolumns; i++)
	{
		Column *column = &table->columns[i];

		if ((whole || column->is_key) && !column->omitted &&
			!is_unchanged(column, row))
			put_column(decoder, column, row, &first);
	}
	close_columns(line, first);
}

/* Returns NULL if there is no tuple. */
static inline const Row *
deform(HeapTuple tuple, TupleDesc desc, Row *row)
{
	if (tuple == NULL)
		return NULL;
	heap_deform_tuple(tuple, desc, row->values, row->nulls);
	return row;
}

static void
json_row(Decoder *decoder, ReorderBufferTXN *txn, Relation relation,
		 ReorderBufferChange *change)
{
	Table *table = described_table(decoder, relation);
	TupleDesc desc = RelationGetDescr(relation);
	bool whole = (relation->rd_rel->relreplident == REPLICA_IDENTITY_FULL);
	char action = change->action == REORDER_BUFFER_CHANGE_INSERT ? 'I' :
				  change->action == REORDER_BUFFER_CHANGE_UPDATE ? 'U' :
																   'D';
	Line *line = &decoder->line;
	Row rows[2];
	const Row *old_row =
		deform(ChangeTuple(change->data.tp.oldtuple), desc, &rows[0]);
	const Row *new_row =
		deform(ChangeTuple(change->data.tp.newtuple), desc, &rows[1]);
	bool incomplete = false;

	line->table = table->name;
	open_change(decoder, action, txn, change, change->lsn);
	line_put_span(line, table->label);

	if (new_row != NULL)
		incomplete = put_columns(decoder, table, new_row, old_row);

	/* An UPDATE logs the old key only if it is changed or out of line. */
	if (old_row != NULL && (whole || table->has_key))
		put_identity(decoder, table, old_row, whole);
	else if (action == 'U' && new_row != NULL && table->has_key)
		put_identity(decoder, table, new_row, false);

	line_put_span(line, table->trailer);
	if (incomplete)
		put_unchanged(line, table, desc, new_row, old_row);
	line_put_char(line, '}');
}

/* Is given one table at a time. */
static void
json_truncate(Decoder *decoder, ReorderBufferTXN *txn, List *relations,
			  ReorderBufferChange *change)
{
	const Table *table = described_table(decoder, linitial(relations));

	open_change(decoder, 'T', txn, change, change->lsn);
	line_put_span(&decoder->line, table->label);
	line_put_char(&decoder->line, '}');
}

static void
open_lone_message(Decoder *decoder, XLogRecPtr lsn)
{
	const DecoderOptions *options = &decoder->options;
	Line *line = &decoder->line;

	put_action(line, 'M');
	if (options->include_xids)
		line_put_string(line, ",\"xid\":null");
	if (options->include_timestamp)
		line_put_string(line, ",\"timestamp\":null");
	if (options->include_origin)
		line_put_string(line, ",\"origin\":null");
	if (options->include_lsn)
		put_lsn(line, ",\"lsn\":", lsn);
}

static void
json_message(Decoder *decoder, ReorderBufferTXN *txn, const Message *message)
{
	Line *line = &decoder->line;

	if (message->transactional)
		open_change(decoder, 'M', txn, NULL, message->lsn);
	else
		open_lone_message(decoder, message->lsn);

	line_put_string(line, ",\"transactional\":");
	line_put_string(line, message->transactional ? "true" : "false");
	line_put_string(line, ",\"prefix\":");
	json_put_string(line, message->prefix);
	if (line_is_json_text(line, message->content, message->size))
	{
		line_put_string(line, ",\"content\":\"");
		line_escape_json(line, message->content, message->size);
	}
	else
	{
		line_put_string(line, ",\"content_hex\":\"");
		line_put_hex(line, message->content, message->size);
	}
	line_put_string(line, "\"}");
}

const Format decoder_json_format = {json_boundary, json_row, json_truncate,
									json_message};
