/*-------------------------------------------------------------------------
 *
 * jsonb.c
 *	  Writing a jsonb as jsonb_out() would, without its byte-by-byte appends.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "decoder/values.h"

static void put_container(Line *line, JsonbContainer *container);

static void
put_value(Line *line, const JsonbValue *value)
{
	switch (value->type)
	{
		case jbvString:
			line_put_char(line, '"');
			line_escape_json(line, value->val.string.val,
							 value->val.string.len);
			line_put_char(line, '"');
			break;
		case jbvNumeric:
			line_put_string(
				line, DatumGetCString(DirectFunctionCall1(
						  numeric_out, NumericGetDatum(value->val.numeric))));
			break;
		case jbvBool:
			line_put_string(line, value->val.boolean ? "true" : "false");
			break;
		case jbvBinary:
			put_container(line, value->val.binary.data);
			break;
		default:
			line_put_string(line, "null");
			break;
	}
}

static void
put_container(Line *line, JsonbContainer *container)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	bool is_object = JsonContainerIsObject(container);
	bool is_scalar = JsonContainerIsScalar(container);
	bool first = true;
	JsonbIteratorToken token;
	JsonbValue value;

	check_stack_depth();
	if (!is_scalar)
		line_put_char(line, is_object ? '{' : '[');
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_VALUE)
			line_put_string(line, ": ");
		else if (token != WJB_KEY && token != WJB_ELEM)
			continue;
		else if (!first)
			line_put_string(line, ", ");
		put_value(line, &value);
		first = false;
	}
	if (!is_scalar)
		line_put_char(line, is_object ? '}' : ']');
}

/* The document is then escaped as a whole, like any other string. */
void
value_put_jsonb(Line *line, Datum value, Escaper escape)
{
	StringInfoData buf;
	Line document = {.buf = &buf, .table = line->table};

	initStringInfo(&buf);
	put_container(&document, &DatumGetJsonbP(value)->root);
	escape(line, buf.data, buf.len);
}
