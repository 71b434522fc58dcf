/*-------------------------------------------------------------------------
 *
 * jsonb.c
 *	  Writing a jsonb as jsonb_out() would, without its byte-by-byte appends.
 *
 * We walk the stored form that utils/jsonb.h describes, which pg_upgrade keeps
 * from changing.  JsonbIterator would cost as much as all the rest.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/jsonb.h"

#include "decoder/values.h"

/* The document is itself the inside of a string, in SQL or in JSON. */
typedef struct Writer
{
	Line *line;
	Escaper escape;
	StringInfoData scratch; /* its data is NULL until needed */
} Writer;

/* A position among the children of a container */
typedef struct Cursor
{
	const JEntry *entry;
	const char *data; /* of the first child */
	uint32 offset;	  /* of this child's data */
} Cursor;

static void put_container(Writer *writer, const JsonbContainer *container);

static inline void
put_quote(Writer *writer)
{
	if (writer->escape == line_escape_json)
		line_put_string(writer->line, "\\\"");
	else
		line_put_char(writer->line, '"');
}

static void
put_escaped_twice(Writer *writer, const char *text, Size len)
{
	StringInfo scratch = &writer->scratch;
	Line once = {.buf = scratch,
				 .table = writer->line->table,
				 .joined_xid = writer->line->joined_xid};

	if (scratch->data == NULL)
		initStringInfo(scratch);
	resetStringInfo(scratch);
	line_escape_json(&once, text, len);
	writer->escape(writer->line, scratch->data, scratch->len);
}

static inline void
put_string(Writer *writer, const char *text, Size len)
{
	put_quote(writer);
	if (line_is_short_and_plain(text, len))
		line_put(writer->line, text, len);
	else
		put_escaped_twice(writer, text, len);
	put_quote(writer);
}

/* Writes the child at the cursor, and moves on to the next. */
static inline void
put_child(Writer *writer, Cursor *cursor)
{
	Line *line = writer->line;
	JEntry entry = *cursor->entry++;
	uint32 start = cursor->offset;
	const char *aligned = cursor->data + INTALIGN(start);

	JBE_ADVANCE_OFFSET(cursor->offset, entry);
	if (JBE_ISSTRING(entry))
		put_string(writer, cursor->data + start, cursor->offset - start);
	else if (JBE_ISNUMERIC(entry))
		value_put_numeric(line, PointerGetDatum(aligned));
	else if (JBE_ISCONTAINER(entry))
		put_container(writer, (const JsonbContainer *) aligned);
	else if (JBE_ISBOOL(entry))
		line_put_string(line, JBE_ISBOOL_TRUE(entry) ? "true" : "false");
	else
		line_put_string(line, "null");
}

static void
put_container(Writer *writer, const JsonbContainer *container)
{
	Line *line = writer->line;
	bool is_object = JsonContainerIsObject(container);
	int size = JsonContainerSize(container);

	/* An object has all its keys, and then all its values. */
	int nkeys = is_object ? size : 0;
	const char *data = (const char *) &container->children[nkeys + size];
	Cursor keys = {container->children, data, 0};
	Cursor values = {&container->children[nkeys], data,
					 getJsonbOffset(container, nkeys)};

	check_stack_depth();
	if (JsonContainerIsScalar(container))
	{
		put_child(writer, &values);
		return;
	}

	line_put_char(line, is_object ? '{' : '[');
	for (int i = 0; i < size; i++)
	{
		if (i > 0)
			line_put_string(line, ", ");
		if (is_object)
		{
			put_child(writer, &keys);
			line_put_string(line, ": ");
		}
		put_child(writer, &values);
	}
	line_put_char(line, is_object ? '}' : ']');
}

void
value_put_jsonb(Line *line, Datum value, Escaper escape)
{
	Writer writer = {.line = line, .escape = escape};

	put_container(&writer, &DatumGetJsonbP(value)->root);
}
