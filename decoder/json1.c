/*-------------------------------------------------------------------------
 *
 * json1.c
 *	  wal2json's format 1: one JSON object for each transaction.
 *
 * A row is a set of parallel arrays, of names, types and so on, and lastly of
 * values.  The format has no way to say that a transaction is unfinished, so
 * it has neither streaming nor two-phase commit.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "decoder/json_table.h"

/* How far pretty-print indents each thing */
typedef enum Depth
{
	DEPTH_TRANSACTION,
	DEPTH_TRANSACTION_KEY,
	DEPTH_CHANGE,
	DEPTH_CHANGE_KEY,
	DEPTH_INNER_KEY
} Depth;

/* The arrays that come before that of the values, in their order */
typedef enum Fact
{
	FACT_NAME,
	FACT_TYPE,
	FACT_TYPE_OID,
	FACT_POSITION,
	FACT_OPTIONAL,
	FACT_DEFAULT
} Fact;

#define NFACTS (FACT_DEFAULT + 1)

static const char *const column_keys[NFACTS] = {
	"columnnames",	   "columntypes",	  "columntypeoids",
	"columnpositions", "columnoptionals", "columndefaults"};
static const char *const identity_keys[NFACTS] = {"keynames", "keytypes",
												  "keytypeoids"};

/* Our part of a Table */
typedef struct Labels
{
	Span all_columns;	  /* the arrays of facts, if no value is lacking */
	Span facts[][NFACTS]; /* of each column; empty if not asked for */
} Labels;

/*
 * The columns that go into a set of arrays.  For each of a table's columns it
 * has the row with the value, or NULL to leave the column out.
 */
typedef const Row *Selection[MaxHeapAttributeNumber];

static inline void
put_indent(Decoder *decoder, Depth depth, bool new_line)
{
	const char *indent = "\n\t\t\t\t";

	if (decoder->options.pretty_print)
		line_put(&decoder->line, new_line ? indent : indent + 1,
				 new_line ? depth + 1 : depth);
}

static inline void
put_punctuation(Decoder *decoder, char mark)
{
	line_put_char(&decoder->line, mark);
	if (decoder->options.pretty_print)
		line_put_char(&decoder->line, ' ');
}

/* "before" is the brace that opens the object, or a comma. */
static inline void
put_key(Decoder *decoder, char before, Depth depth, const char *key)
{
	Line *line = &decoder->line;

	line_put_char(line, before);
	put_indent(decoder, depth, true);
	line_put_char(line, '"');
	line_put_string(line, key);
	line_put_char(line, '"');
	put_punctuation(decoder, ':');
}

static inline void
close_object(Decoder *decoder, Depth depth)
{
	put_indent(decoder, depth, true);
	line_put_char(&decoder->line, '}');
}

/* Comes before each element of an array. */
static inline void
put_separator(Decoder *decoder, bool *first)
{
	if (!*first)
		put_punctuation(decoder, ',');
	*first = false;
}

static bool
is_asked_for(const DecoderOptions *options, Fact fact)
{
	const bool asked[NFACTS] = {[FACT_NAME] = true,
								[FACT_TYPE] = options->include_types,
								[FACT_TYPE_OID] = options->include_type_oids,
								[FACT_POSITION] =
									options->include_column_positions,
								[FACT_OPTIONAL] = options->include_not_null,
								[FACT_DEFAULT] = options->include_default};

	return asked[fact];
}

static void
put_fact_array(Decoder *decoder, const Table *table, Fact fact,
			   const Selection selection)
{
	const Labels *labels = table->format_private;
	bool first = true;

	line_put_char(&decoder->line, '[');
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (selection[i] != NULL && labels->facts[i][fact].len > 0)
		{
			put_separator(decoder, &first);
			line_put_span(&decoder->line, labels->facts[i][fact]);
		}
	}
	line_put_char(&decoder->line, ']');
}

/* Writes each array that has a key and is asked for. */
static void
put_facts(Decoder *decoder, const Table *table, const Selection selection,
		  char before, Depth depth, const char *const keys[NFACTS])
{
	for (Fact fact = 0; fact < NFACTS; fact++)
	{
		if (keys[fact] == NULL || !is_asked_for(&decoder->options, fact))
			continue;
		put_key(decoder, before, depth, keys[fact]);
		put_fact_array(decoder, table, fact, selection);
		before = ',';
	}
}

static void
put_values(Decoder *decoder, Table *table, const Selection selection)
{
	bool first = true;

	line_put_char(&decoder->line, '[');
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (selection[i] != NULL)
		{
			put_separator(decoder, &first);
			json_put_value(decoder, &table->columns[i], selection[i]);
		}
	}
	line_put_char(&decoder->line, ']');
}

static void
describe_column(Decoder *decoder, Relation relation, Column *column,
				Span facts[NFACTS], MemoryContext context)
{
	const DecoderOptions *options = &decoder->options;
	Form_pg_attribute attr = json_attribute(relation, column);
	Line *line = &decoder->line;
	int start = line->buf->len;
	Oid typid = attr->atttypid;

	json_put_string(line, NameStr(attr->attname));
	facts[FACT_NAME] = line_keep(line, start, context);

	/* Without types, wal2json leaves "columnoptionals" empty too. */
	if (options->include_types)
	{
		int32 typmod;

		json_put_type_name(decoder, attr);
		facts[FACT_TYPE] = line_keep(line, start, context);
		json_put_boolean(line, !attr->attnotnull);
		facts[FACT_OPTIONAL] = line_keep(line, start, context);

		/* Unlike in format 2, the OID and the value follow the named type. */
		typid = json_named_type(decoder, attr, &typmod);
		column->type.literal = value_literal_of(typid);
	}

	line_put_uint(line, typid);
	facts[FACT_TYPE_OID] = line_keep(line, start, context);
	line_put_uint(line, attr->attnum);
	facts[FACT_POSITION] = line_keep(line, start, context);

	if (options->include_default)
		json_put_default(decoder, relation, attr);
	facts[FACT_DEFAULT] = line_keep(line, start, context);
}

static void
put_primary_key(Decoder *decoder, const Table *table, const Selection key)
{
	put_key(decoder, ',', DEPTH_CHANGE_KEY, "pk");
	put_key(decoder, '{', DEPTH_INNER_KEY, "pknames");
	put_fact_array(decoder, table, FACT_NAME, key);
	put_key(decoder, ',', DEPTH_INNER_KEY, "pktypes");
	put_fact_array(decoder, table, FACT_TYPE, key);
	close_object(decoder, DEPTH_CHANGE_KEY);
}

static void
describe_table(Decoder *decoder, Table *table, Relation relation)
{
	/* Selects a column where no value is needed. */
	static Row any_row;

	MemoryContext context = table->context;
	Labels *labels = MemoryContextAllocZero(
		context, sizeof(Labels) + table->ncolumns * sizeof(labels->facts[0]));
	Line *line = &decoder->line;
	int start = line->buf->len;
	Selection all = {0};
	Selection key;
	bool shows_key = false;

	table->format_private = labels;
	for (int i = 0; i < table->ncolumns; i++)
	{
		Column *column = &table->columns[i];

		describe_column(decoder, relation, column, labels->facts[i], context);
		all[i] = column->omitted ? NULL : &any_row;
		key[i] = column->in_primary_key ? &any_row : NULL;
		shows_key |= column->in_primary_key;
	}

	if (decoder->options.include_schemas)
	{
		put_key(decoder, ',', DEPTH_CHANGE_KEY, "schema");
		json_put_string(line,
						get_namespace_name(RelationGetNamespace(relation)));
	}
	put_key(decoder, ',', DEPTH_CHANGE_KEY, "table");
	json_put_string(line, RelationGetRelationName(relation));
	table->label = line_keep(line, start, context);

	put_facts(decoder, table, all, ',', DEPTH_CHANGE_KEY, column_keys);
	labels->all_columns = line_keep(line, start, context);

	if (shows_key)
		put_primary_key(decoder, table, key);
	table->trailer = line_keep(line, start, context);
}

/* Returns whether any value was lacking. */
static bool
put_columns(Decoder *decoder, Table *table, const Row *new_row,
			const Row *old_row)
{
	const Labels *labels = table->format_private;
	Selection selection;
	bool incomplete = false;

	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];
		const Row *row =
			json_row_with_value(decoder, column, new_row, old_row);

		incomplete |= (row == NULL);
		selection[i] = column->omitted ? NULL : row;
	}

	if (incomplete)
		put_facts(decoder, table, selection, ',', DEPTH_CHANGE_KEY,
				  column_keys);
	else
		line_put_span(&decoder->line, labels->all_columns);
	put_key(decoder, ',', DEPTH_CHANGE_KEY, "columnvalues");
	put_values(decoder, table, selection);
	return incomplete;
}

/* Unlike format 2, this leaves out the columns that are null. */
static void
put_identity(Decoder *decoder, Table *table, const Row *row)
{
	Selection selection;

	for (int i = 0; i < table->ncolumns; i++)
	{
		const Column *column = &table->columns[i];
		bool wanted = column->in_identity && !row->nulls[column->index] &&
					  !json_is_unchanged(column, row);

		selection[i] = wanted ? row : NULL;
	}

	put_key(decoder, ',', DEPTH_CHANGE_KEY, "oldkeys");
	put_facts(decoder, table, selection, '{', DEPTH_INNER_KEY, identity_keys);
	put_key(decoder, ',', DEPTH_INNER_KEY, "keyvalues");
	put_values(decoder, table, selection);
	close_object(decoder, DEPTH_CHANGE_KEY);
}

static void
put_unchanged(Decoder *decoder, const Table *table, const Row *new_row,
			  const Row *old_row)
{
	Selection lacking;

	for (int i = 0; i < table->ncolumns; i++)
		lacking[i] = json_row_with_value(decoder, &table->columns[i], new_row,
										 old_row) ?
						 NULL :
						 new_row;

	put_key(decoder, ',', DEPTH_CHANGE_KEY, "unchanged");
	put_fact_array(decoder, table, FACT_NAME, lacking);
}

/* Opens the next element of a transaction's "change". */
static inline void
open_change(Decoder *decoder, const char *quoted_kind)
{
	/* A chunk is a line already.  The comma comes after the indentation. */
	put_indent(decoder, DEPTH_CHANGE, !decoder->options.write_in_chunks);
	json_put_separator(&decoder->line, &decoder->first_change);
	put_key(decoder, '{', DEPTH_CHANGE_KEY, "kind");
	line_put_string(&decoder->line, quoted_kind);
}

static void
json1_row(Decoder *decoder, ReorderBufferTXN *txn, Relation relation,
		  ReorderBufferChange *change)
{
	Table *table = json_table(decoder, relation, describe_table);
	Line *line = &decoder->line;
	Row rows[2];
	const Row *old_row =
		json_deform(ChangeTuple(change->data.tp.oldtuple), relation, &rows[0]);
	const Row *new_row =
		json_deform(ChangeTuple(change->data.tp.newtuple), relation, &rows[1]);
	const Row *identity = json_identity_row(table, change, new_row, old_row);
	bool incomplete = false;

	line->table = table->name;
	open_change(decoder,
				change->action == REORDER_BUFFER_CHANGE_INSERT ? "\"insert\"" :
				change->action == REORDER_BUFFER_CHANGE_UPDATE ? "\"update\"" :
																 "\"delete\"");
	line_put_span(line, table->label);
	if (new_row != NULL)
		incomplete = put_columns(decoder, table, new_row, old_row);
	line_put_span(line, table->trailer);
	if (identity != NULL)
		put_identity(decoder, table, identity);
	if (incomplete && !decoder->options.dialect->omits_unchanged)
		put_unchanged(decoder, table, new_row, old_row);
	close_object(decoder, DEPTH_CHANGE);
}

static void
json1_truncate(Decoder *decoder, ReorderBufferTXN *txn, List *relations,
			   ReorderBufferChange *change)
{
	const Table *table =
		json_table(decoder, linitial(relations), describe_table);

	open_change(decoder, "\"truncate\"");
	line_put_span(&decoder->line, table->label);
	close_object(decoder, DEPTH_CHANGE);
}

/* Opens an object up to its first change.  A lone message has no "txn". */
static void
open_transaction(Decoder *decoder, const ReorderBufferTXN *txn)
{
	const DecoderOptions *options = &decoder->options;
	Line *line = &decoder->line;
	char before = '{';

	if (txn != NULL && options->include_xids)
	{
		put_key(decoder, before, DEPTH_TRANSACTION_KEY, "xid");
		line_put_uint(line, txn->xid);
		before = ',';
	}
	if (txn != NULL && options->include_lsn)
	{
		put_key(decoder, before, DEPTH_TRANSACTION_KEY, "nextlsn");
		json_put_lsn(line, txn->end_lsn);
		before = ',';
	}
	if (txn != NULL && options->include_timestamp)
	{
		put_key(decoder, before, DEPTH_TRANSACTION_KEY, "timestamp");
		json_put_time(decoder, txn_commit_time(txn));
		before = ',';
	}
	if (txn != NULL && options->include_origin)
	{
		put_key(decoder, before, DEPTH_TRANSACTION_KEY, "origin");
		line_put_uint(line, txn->origin_id);
		before = ',';
	}
	put_key(decoder, before, DEPTH_TRANSACTION_KEY, "change");
	line_put_char(line, '[');
	decoder->first_change = true;
}

static void
close_transaction(Decoder *decoder, bool new_line)
{
	put_indent(decoder, DEPTH_TRANSACTION_KEY, new_line);
	line_put_char(&decoder->line, ']');
	close_object(decoder, DEPTH_TRANSACTION);
}

static void
json1_boundary(Decoder *decoder, ReorderBufferTXN *txn, Boundary boundary)
{
	Assert(boundary == BOUNDARY_BEGIN || boundary == BOUNDARY_COMMIT);

	if (boundary == BOUNDARY_BEGIN)
		open_transaction(decoder, txn);
	else
		close_transaction(decoder, !decoder->options.write_in_chunks);
}

/* A message outside a transaction is a whole object, even among chunks. */
static void
json1_message(Decoder *decoder, ReorderBufferTXN *txn, const Message *message)
{
	const char *content_key = json_content_key(decoder, message);

	if (!message->transactional)
	{
		open_transaction(decoder, NULL);

		/* open_change() takes the line break for granted in a chunk. */
		if (decoder->options.write_in_chunks)
			put_indent(decoder, DEPTH_TRANSACTION, true);
	}

	open_change(decoder, "\"message\"");
	put_key(decoder, ',', DEPTH_CHANGE_KEY, "transactional");
	json_put_boolean(&decoder->line, message->transactional);
	put_key(decoder, ',', DEPTH_CHANGE_KEY, "prefix");
	json_put_string(&decoder->line, message->prefix);
	put_key(decoder, ',', DEPTH_CHANGE_KEY, content_key);
	json_put_content(decoder, message, content_key);
	close_object(decoder, DEPTH_CHANGE);

	if (!message->transactional)
		close_transaction(decoder, true);
}

static void
json1_startup(Decoder *decoder)
{
	DecoderOptions *options = &decoder->options;

	json_startup(decoder);
	decoder->joins_transactions = !options->write_in_chunks;

	/* wal2json accepts this option, but heeds it only in format 2. */
	options->include_transaction = true;

	decoder->drops_truncate = options->dialect->format_1_lacks_truncate;
}

const Format decoder_json1_format = {
	.version = 1,
	.name = "JSON format 1",
	.option_groups = OPTIONS_JSON,
	.message_is_change = true,
	.truncates_singly = true,
	.startup = json1_startup,
	.boundary = json1_boundary,
	.row = json1_row,
	.truncate = json1_truncate,
	.message = json1_message,
};
