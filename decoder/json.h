/*-------------------------------------------------------------------------
 *
 * json.h
 *	  Shared by the two halves of the JSON format.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_JSON_H
#define DECODER_JSON_H

#include "decoder/decoder.h"

/* Starts each column's label, so that one copy also ends the column before. */
#define JSON_NEXT_COLUMN "},"

extern void json_describe_table(Decoder *decoder, Table *table,
								Relation relation);

static inline void
json_put_string(Line *line, const char *string)
{
	line_put_char(line, '"');
	line_escape_json(line, string, strlen(string));
	line_put_char(line, '"');
}

/* Comes before each element of an array. */
static inline void
json_put_separator(Line *line, bool *first)
{
	if (!*first)
		line_put_char(line, ',');
	*first = false;
}

#endif /* DECODER_JSON_H */
