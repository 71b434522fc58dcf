/*-------------------------------------------------------------------------
 *
 * json_table.c
 *	  What the two JSON formats say about a table and its columns.
 *
 * Nothing here locks the table or its indexes.  The prepared or streamed
 * transaction being decoded may hold them, and be waiting for our reader.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/syscache.h"

#include "decoder/json_table.h"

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
static void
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

/*
 * The primary key is the relcache's, as in wal2json, so a deferrable one
 * counts from PostgreSQL 18 on.  RelationGetReplicaIndex() fills in that field
 * too.
 */
static void
mark_keys(const DecoderOptions *options, Table *table, Relation relation)
{
	Oid identity_index = RelationGetReplicaIndex(relation);
	Oid primary_index = relation->rd_pkindex;
	Bitmapset *key = key_columns(identity_index);
	Bitmapset *primary =
		options->include_pk ? key_columns(primary_index) : NULL;

	table->has_key = (key != NULL);
	table->full_identity =
		(relation->rd_rel->relreplident == REPLICA_IDENTITY_FULL);

	for (int i = 0; i < table->ncolumns; i++)
	{
		Column *column = &table->columns[i];
		Form_pg_attribute attr = json_attribute(relation, column);

		column->in_identity =
			table->full_identity || bms_is_member(attr->attnum, key);
		column->in_primary_key = bms_is_member(attr->attnum, primary);

		/* WAL has a null for a virtual column, which is not its value. */
		column->is_virtual = attr->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL;
		column->omitted =
			column->is_virtual && !options->dialect->nulls_virtual;
	}
}

/* Gets ready to write a change to a table, and returns its cache entry. */
Table *
json_table(Decoder *decoder, Relation relation, Describer describe)
{
	Table *table;

	if (!decoder->options.dialect->follows_settings)
		use_default_settings();

	table = table_cache_lookup(&decoder->tables, relation);
	if (!table->described)
	{
		mark_keys(&decoder->options, table, relation);
		describe(decoder, table, relation);
		table->described = true;
	}
	return table;
}

/* Is this text a whole JSON string, with its quotes? */
static bool
is_json_string(const char *text)
{
	if (*text++ != '"')
		return false;

	for (; *text != '"'; text++)
	{
		if ((unsigned char) *text < ' ')
			return false;
		if (*text != '\\')
			continue;

		text++;
		if (*text == 'u' ? strspn(text + 1, "0123456789abcdefABCDEF") < 4 :
						   *text == '\0' || !strchr("\"\\/bfnrt", *text))
			return false;
	}
	return text[1] == '\0';
}

/*
 * wal2json does not escape some text from the catalogs.  A dialect that does
 * likewise gets the raw form, for as long as that happens to be valid JSON.
 */
static void
put_definition(Decoder *decoder, const char *text, const char *raw)
{
	if (decoder->options.dialect->unescaped_definitions && is_json_string(raw))
		line_put_string(&decoder->line, raw);
	else
		json_put_string(&decoder->line, text);
}

static Form_pg_type
search_type(Oid typid)
{
	return (Form_pg_type) GETSTRUCT(search_catalog(TYPEOID, typid));
}

/*
 * Returns the type that we name for a column.  Like wal2json, we look through
 * only one level of domains.
 */
Oid
json_named_type(const Decoder *decoder, Form_pg_attribute attr, int32 *typmod)
{
	Form_pg_type type = search_type(attr->atttypid);
	bool look_through = decoder->options.include_domain_data_type &&
						type->typtype == TYPTYPE_DOMAIN;

	*typmod = look_through ? type->typtypmod : attr->atttypmod;
	return look_through ? type->typbasetype : attr->atttypid;
}

void
json_put_type_name(Decoder *decoder, Form_pg_attribute attr)
{
	int32 typmod;
	Oid typid = json_named_type(decoder, attr, &typmod);
	const char *bare = NameStr(search_type(typid)->typname);
	const char *name = decoder->options.include_typmod ?
						   format_type_with_typemod(typid, typmod) :
						   bare;

	/* Like wal2json, drop the quotes from a name that is one identifier. */
	put_definition(decoder,
				   strcmp(name, quote_identifier(bare)) == 0 ? bare : name,
				   name);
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

void
json_put_default(Decoder *decoder, Relation relation, Form_pg_attribute attr)
{
	const char *expression = default_of(RelationGetDescr(relation), attr);

	if (expression == NULL)
		line_put_string(&decoder->line, "null");
	else
		put_definition(decoder, expression, psprintf("\"%s\"", expression));
}
