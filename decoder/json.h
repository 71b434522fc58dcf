/*-------------------------------------------------------------------------
 *
 * json.h
 *	  What the two JSON formats share: strings, values and rows.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_JSON_H
#define DECODER_JSON_H

#include "decoder/decoder.h"
#include "decoder/warnings.h"

extern void json_startup(Decoder *decoder);
extern void json_put_string(Line *line, const char *string);
extern void json_put_lsn(Line *line, XLogRecPtr lsn);
extern void json_put_time(Decoder *decoder, TimestampTz time);
extern const char *json_content_key(Decoder *decoder, const Message *message);
extern void json_put_content(Decoder *decoder, const Message *message,
							 const char *key);

/* Comes before each element of an array. */
static inline void
json_put_separator(Line *line, bool *first)
{
	if (!*first)
		line_put_char(line, ',');
	*first = false;
}

static inline void
json_put_boolean(Line *line, bool value)
{
	line_put_string(line, value ? "true" : "false");
}

static inline void
json_put_value(Decoder *decoder, Column *column, const Row *row)
{
	Line *line = &decoder->line;
	ValueType *type = &column->type;
	Datum value = row->values[column->index];

	if (row->nulls[column->index])
	{
		if (unlikely(column->is_virtual))
			warn_of_loss(line, LOSS_VIRTUAL);
		line_put_string(line, "null");
		return;
	}
	if (type->literal == LITERAL_BOOLEAN)
	{
		json_put_boolean(line, DatumGetBool(value));
		return;
	}

	if (value_is_number(type) && !decoder->options.numbers_as_strings)
	{
		int start = line->buf->len;

		/* JSON lacks NaN and the infinities, which end in a letter. */
		value_put(line, type, value, line_put);
		if (type->literal == LITERAL_INTEGER ||
			line->buf->data[line->buf->len - 1] <= '9')
			return;
		line->buf->len = start;
		if (decoder->options.dialect->nulls_nonfinite)
		{
			warn_of_loss(line, LOSS_NONFINITE);
			line_put_string(line, "null");
			return;
		}
	}

	line_put_char(line, '"');
	if (type->literal == LITERAL_BYTES)
		value_put_hex(line, value);
	else
		value_put(line, type, value, line_escape_json);
	line_put_char(line, '"');
}

/* Returns NULL if there is no tuple. */
static inline const Row *
json_deform(HeapTuple tuple, Relation relation, Row *row)
{
	if (tuple == NULL)
		return NULL;
	heap_deform_tuple(tuple, RelationGetDescr(relation), row->values,
					  row->nulls);
	return row;
}

static inline bool
json_is_unchanged(const Column *column, const Row *row)
{
	return !row->nulls[column->index] &&
		   value_is_unchanged(&column->type, row->values[column->index]);
}

/*
 * Returns the row to take a column's new value from, or NULL if there is none.
 * There need not be an old row, and a null in it means "not logged".
 */
static inline const Row *
json_row_with_value(const Decoder *decoder, const Column *column,
					const Row *new_row, const Row *old_row)
{
	if (!json_is_unchanged(column, new_row))
		return new_row;
	if (decoder->options.dialect->omits_unchanged || old_row == NULL ||
		old_row->nulls[column->index] || json_is_unchanged(column, old_row))
		return NULL;
	return old_row;
}

/*
 * Returns the row to take the replica identity from, or NULL if there is none.
 * An UPDATE logs the old key only if it is changed or out of line.
 */
static inline const Row *
json_identity_row(const Table *table, const ReorderBufferChange *change,
				  const Row *new_row, const Row *old_row)
{
	if (old_row != NULL && (table->has_key || table->full_identity))
		return old_row;
	if (change->action == REORDER_BUFFER_CHANGE_UPDATE && table->has_key)
		return new_row;
	return NULL;
}

#endif /* DECODER_JSON_H */
