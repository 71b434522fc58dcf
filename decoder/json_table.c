/*-------------------------------------------------------------------------
 *
 * json_table.c
 *	  The parts of a JSON line that are the same for every row of a table.
 *
 * Nothing here locks the table or its indexes.  The prepared or streamed
 * transaction being decoded may hold them, and be waiting for our reader.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "decoder/json.h"

static HeapTuple
search_catalog(int cacheid, Oid oid)
{
	HeapTuple tuple = SearchSysCacheCopy1(cacheid, ObjectIdGetDatum(oid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for object %u", oid);
	return tuple;
}

/* Returns attribute numbers; none for an invalid OID. */
static Bitmapset *
key_columns(Oid indexid)
{
	Bitmapset *attnums = NULL;
	Form_pg_index index;

	if (!OidIsValid(indexid))
		return NULL;

	index = (Form_pg_index) GETSTRUCT(search_catalog(INDEXRELID, indexid));
	for (int i = 0; i < index->indnkeyatts; i++)
		attnums = bms_add_member(attnums, index->indkey.values[i]);
	return attnums;
}

static const char *
type_name(Oid typid, int32 typmod, bool look_through_domain)
{
	Form_pg_type type =
		(Form_pg_type) GETSTRUCT(search_catalog(TYPEOID, typid));
	const char *name;

	/* Like wal2json, go down one level only. */
	if (look_through_domain && type->typtype == TYPTYPE_DOMAIN)
		return type_name(type->typbasetype, type->typtypmod, false);

	/* It also drops the quotes from a name that is one identifier. */
	name = format_type_with_typemod(typid, typmod);
	if (strcmp(name, quote_identifier(NameStr(type->typname))) == 0)
		return NameStr(type->typname);
	return name;
}

/* Returns NULL if there is none.  A generation expression is not one. */
static const char *
default_of(TupleDesc desc, Form_pg_attribute attr)
{
	if (!attr->atthasdef || attr->attgenerated || desc->constr == NULL)
		return NULL;

	for (int i = 0; i < desc->constr->num_defval; i++)
	{
		const AttrDefault *entry = &desc->constr->defval[i];

		/* A default mentions no column, so there is no table to name. */
		if (entry->adnum == attr->attnum)
			return TextDatumGetCString(DirectFunctionCall2(
				pg_get_expr, CStringGetTextDatum(entry->adbin),
				ObjectIdGetDatum(InvalidOid)));
	}
	return NULL;
}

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
		json_put_string(line, type_name(attr->atttypid, attr->atttypmod,
										options->include_domain_data_type));
	}
	if (options->include_type_oids)
	{
		line_put_string(line, ",\"typeoid\":");
		line_put_uint(line, attr->atttypid);
	}
}

static void
put_column_details(Decoder *decoder, TupleDesc desc, Form_pg_attribute attr)
{
	const DecoderOptions *options = &decoder->options;
	Line *line = &decoder->line;

	if (options->include_not_null)
	{
		line_put_string(line, ",\"optional\":");
		line_put_string(line, attr->attnotnull ? "false" : "true");
	}
	if (options->include_column_positions)
	{
		line_put_string(line, ",\"position\":");
		line_put_uint(line, attr->attnum);
	}
	if (options->include_default)
	{
		const char *expression = default_of(desc, attr);

		line_put_string(line, ",\"default\":");
		if (expression != NULL)
			json_put_string(line, expression);
		else
			line_put_string(line, "null");
	}
}

static void
put_primary_key(Decoder *decoder, Relation relation)
{
	Bitmapset *attnums = key_columns(ImmediatePrimaryKey(relation));
	Line *line = &decoder->line;
	int attnum = -1;
	bool first = true;

	line_put_string(line, ",\"pk\":[");
	while ((attnum = bms_next_member(attnums, attnum)) >= 0)
	{
		json_put_separator(line, &first);
		put_name_and_type(
			decoder, TupleDescAttr(RelationGetDescr(relation), attnum - 1));
		line_put_char(line, '}');
	}
	line_put_char(line, ']');
}

void
json_describe_table(Decoder *decoder, Table *table, Relation relation)
{
	Bitmapset *key = key_columns(RelationGetReplicaIndex(relation));
	MemoryContext context = decoder->tables.context;
	Line *line = &decoder->line;
	int start = line->buf->len;

	for (int i = 0; i < table->ncolumns; i++)
	{
		Column *column = &table->columns[i];
		TupleDesc desc = RelationGetDescr(relation);
		Form_pg_attribute attr = TupleDescAttr(desc, column->index);

		/* WAL has a null for a virtual column, which is not its value. */
		column->omitted = (attr->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL);
		column->is_key = bms_is_member(attr->attnum, key);

		line_put_string(line, JSON_NEXT_COLUMN);
		put_name_and_type(decoder, attr);
		line_put_string(line, ",\"value\":");
		column->label = line_keep(line, start, context);

		put_column_details(decoder, desc, attr);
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

	if (decoder->options.include_pk)
		put_primary_key(decoder, relation);
	table->trailer = line_keep(line, start, context);

	table->has_key = (key != NULL);
	table->described = true;
}
