/*-------------------------------------------------------------------------
 *
 * json2.c
 *	  wal2json's format 2: one JSON object for each change.
 *
 * The lines for two-phase commit and streaming are our own.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"

#include "decoder/json_table.h"

/* Opens the object of a column. */
static void
put_name_and_type(Decoder *decoder, Form_pg_attribute attr)
{
	const DecoderOptions *options = &decoder->options;
	Line *line = &decoder->line;

	line_put_string(line, "{\"name\":");
	json_put_string(line, NameStr(attr->attname));
	if (options->include_types)
	{
		line_put_string(line, ",\"type\":");
		json_put_type_name(decoder, attr);
	}
	if (options->include_type_oids)
		appendStringInfo(line->buf,
						 options->dialect->format_2_signs_oids ?
							 ",\"typeoid\":%d" :
							 ",\"typeoid\":%u",
						 attr->atttypid);
}

static void
put_column_details(Decoder *decoder, Relation relation, Form_pg_attribute attr)
{
	const DecoderOptions *options = &decoder->options;
	Line *line = &decoder->line;

	if (options->include_not_null)
	{
		line_put_string(line, ",\"optional\":");
		json_put_boolean(line, !attr->attnotnull);
	}
	if (options->include_column_positions)
	{
		line_put_string(line, ",\"position\":");
		line_put_uint(line, attr->attnum);
	}
	if (options->include_default)
	{
		line_put_string(line, ",\"default\":");
		json_put_default(decoder, relation, attr);
	}
}

/* Given a row, leaves out the columns whose values it lacks. */
static void
put_primary_key(Decoder *decoder, const Table *table, Relation relation,
				const Row *row)
{
	Line *line = &decoder->line;
	bool first = true;

	if (!decoder->options.include_pk)
		return;

	line_put_string(line, ",\"pk\":[");
	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		if (!column->in_primary_key || (row && json_is_unchanged(column, row)))
			continue;
		json_put_separator(line, &first);
		put_name_and_type(decoder, json_attribute(relation, column));
		line_put_char(line, '}');
	}
	line_put_char(line, ']');
}

/* Prepares the parts of a line that are the same for every row of a table. */
static void
describe_table(Decoder *decoder, Table *table, Relation relation)
{
	MemoryContext context = table->context;
	Line *line = &decoder->line;
	int start = line->buf->len;

	for (int i = 0; i < table->ncolumns; i++)
	{
		Column *column = &table->columns[i];
		Form_pg_attribute attr = json_attribute(relation, column);

		put_name_and_type(decoder, attr);
		line_put_string(line, ",\"value\":");
		column->label = line_keep(line, start, context);

		put_column_details(decoder, relation, attr);
		column->trailer = line_keep(line, start, context);
	}

	if (decoder->options.include_schemas)
	{
		line_put_string(line, ",\"schema\":");
		json_put_string(line,
						get_namespace_name(RelationGetNamespace(relation)));
	}
	line_put_string(line, ",\"table\":");
	json_put_string(line, RelationGetRelationName(relation));
	table->label = line_keep(line, start, context);

	put_primary_key(decoder, table, relation, NULL);
	table->trailer = line_keep(line, start, context);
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
	line_put_string(line, key);
	json_put_lsn(line, lsn);
}

static void
put_timestamp(Decoder *decoder, TimestampTz time)
{
	line_put_string(&decoder->line, ",\"timestamp\":");
	json_put_time(decoder, time);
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
		put_timestamp(decoder, txn_commit_time(txn));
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
		put_timestamp(decoder, txn_commit_time(txn));
	if (options->include_origin)
		put_number(line, ",\"origin\":", txn->origin_id);
	if (options->include_lsn)
	{
		put_lsn(line, ",\"lsn\":", txn->final_lsn);
		put_lsn(line, ",\"nextlsn\":", txn->end_lsn);
	}
}

static void
json2_boundary(Decoder *decoder, ReorderBufferTXN *txn, Boundary boundary)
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
			json_put_boolean(line, !decoder_has_written(txn));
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
		const Row *row =
			json_row_with_value(decoder, column, new_row, old_row);

		if (row == NULL)
			incomplete = true;
		else if (!column->omitted)
		{
			json_put_separator(line, &first);
			line_put_span(line, column->label);
			json_put_value(decoder, column, row);
			line_put_span(line, column->trailer);
			line_put_char(line, '}');
		}
	}
	line_put_char(line, ']');
	return incomplete;
}

static void
put_unchanged(Decoder *decoder, const Table *table, Relation relation,
			  const Row *new_row, const Row *old_row)
{
	Line *line = &decoder->line;
	bool first = true;

	line_put_string(line, ",\"unchanged\":[");
	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];

		if (json_row_with_value(decoder, column, new_row, old_row) == NULL)
		{
			json_put_separator(line, &first);
			json_put_string(
				line, NameStr(json_attribute(relation, column)->attname));
		}
	}
	line_put_char(line, ']');
}

static void
put_identity(Decoder *decoder, Table *table, const Row *row)
{
	Line *line = &decoder->line;
	bool first = true;

	line_put_string(line, ",\"identity\":[");
	for (int i = 0; i < table->ncolumns; i++)
	{
		Column *column = &table->columns[i];

		if (column->in_identity && !column->omitted &&
			!json_is_unchanged(column, row))
		{
			json_put_separator(line, &first);
			line_put_span(line, column->label);
			json_put_value(decoder, column, row);
			line_put_char(line, '}');
		}
	}
	line_put_char(line, ']');
}

static void
json2_row(Decoder *decoder, ReorderBufferTXN *txn, Relation relation,
		  ReorderBufferChange *change)
{
	Table *table = json_table(decoder, relation, describe_table);
	char action = change->action == REORDER_BUFFER_CHANGE_INSERT ? 'I' :
				  change->action == REORDER_BUFFER_CHANGE_UPDATE ? 'U' :
																   'D';
	Line *line = &decoder->line;
	Row rows[2];
	const Row *old_row =
		json_deform(ChangeTuple(change->data.tp.oldtuple), relation, &rows[0]);
	const Row *new_row =
		json_deform(ChangeTuple(change->data.tp.newtuple), relation, &rows[1]);
	const Row *identity = json_identity_row(table, change, new_row, old_row);
	bool incomplete = false;

	line->table = table->name;
	open_change(decoder, action, txn, change, change->lsn);
	line_put_span(line, table->label);
	if (new_row != NULL)
		incomplete = put_columns(decoder, table, new_row, old_row);
	if (identity != NULL)
		put_identity(decoder, table, identity);

	if (!incomplete)
		line_put_span(line, table->trailer);
	else if (decoder->options.dialect->omits_unchanged)
		put_primary_key(decoder, table, relation, old_row ? old_row : new_row);
	else
	{
		line_put_span(line, table->trailer);
		put_unchanged(decoder, table, relation, new_row, old_row);
	}
	line_put_char(line, '}');
}

static void
json2_truncate(Decoder *decoder, ReorderBufferTXN *txn, List *relations,
			   ReorderBufferChange *change)
{
	const Table *table =
		json_table(decoder, linitial(relations), describe_table);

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
json2_message(Decoder *decoder, ReorderBufferTXN *txn, const Message *message)
{
	const char *content_key = json_content_key(decoder, message);
	Line *line = &decoder->line;

	if (message->transactional)
		open_change(decoder, 'M', txn, NULL, message->lsn);
	else
		open_lone_message(decoder, message->lsn);

	line_put_string(line, ",\"transactional\":");
	json_put_boolean(line, message->transactional);
	line_put_string(line, ",\"prefix\":");
	json_put_string(line, message->prefix);
	line_put_char(line, ',');
	json_put_string(line, content_key);
	line_put_char(line, ':');
	json_put_content(decoder, message, content_key);
	line_put_char(line, '}');
}

static void
json2_startup(Decoder *decoder)
{
	json_startup(decoder);

	/* wal2json accepts this option, but heeds it only in format 1. */
	decoder->options.include_typmod = true;
}

const Format decoder_json2_format = {
	.version = 2,
	.name = "the JSON format",
	.option_groups = OPTIONS_JSON | OPTIONS_STREAMING,
	.has_two_phase = true,
	.streams_data = true,
	.message_is_change = true,
	.truncates_singly = true,
	.startup = json2_startup,
	.boundary = json2_boundary,
	.row = json2_row,
	.truncate = json2_truncate,
	.message = json2_message,
};
