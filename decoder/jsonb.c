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
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "decoder/values.h"

/* A position among the children of a container */
typedef struct Cursor
{
	const JEntry *entry;
	const char *data; /* of the first child */
	uint32 offset;	  /* of this child's data */
} Cursor;

static void put_container(Line *line, const JsonbContainer *container);

/* Writes the child at the cursor, and moves on to the next. */
static inline void
put_child(Line *line, Cursor *cursor)
{
	JEntry entry = *cursor->entry++;
	uint32 start = cursor->offset;
	const char *aligned = cursor->data + INTALIGN(start);

	JBE_ADVANCE_OFFSET(cursor->offset, entry);
	if (JBE_ISSTRING(entry))
	{
		line_put_char(line, '"');
		line_escape_json(line, cursor->data + start, cursor->offset - start);
		line_put_char(line, '"');
	}
	else if (JBE_ISNUMERIC(entry))
		line_put_string(line, DatumGetCString(DirectFunctionCall1(
								  numeric_out, PointerGetDatum(aligned))));
	else if (JBE_ISCONTAINER(entry))
		put_container(line, (const JsonbContainer *) aligned);
	else if (JBE_ISBOOL(entry))
		line_put_string(line, JBE_ISBOOL_TRUE(entry) ? "true" : "false");
	else
		line_put_string(line, "null");
}

static void
put_container(Line *line, const JsonbContainer *container)
{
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
		put_child(line, &values);
		return;
	}

	line_put_char(line, is_object ? '{' : '[');
	for (int i = 0; i < size; i++)
	{
		if (i > 0)
			line_put_string(line, ", ");
		if (is_object)
		{
			put_child(line, &keys);
			line_put_string(line, ": ");
		}
		put_child(line, &values);
	}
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
