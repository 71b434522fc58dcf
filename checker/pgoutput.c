/*-------------------------------------------------------------------------
 *
 * pgoutput.c
 *	  Reading version 1 of the protocol of pgoutput.
 *
 * See "Logical Replication Message Formats" in PostgreSQL's manual.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

/* What is left of a message. */
typedef struct Input
{
	const char *at;
	const char *end;
} Input;

typedef struct Column
{
	char form; /* 't' for text, 'n' for null, 'u' for unchanged TOAST */
	const char *text;
	size_t length;
} Column;

/* The columns of every table, in order.  Only a spare one has the last. */
enum
{
	ID,
	VERSION,
	MARKS,
	BODY,
	EXTRA,
	MAX_COLUMNS
};

/*
 * The OID under which the stream last described each table.  Sessions have a
 * spare table each, but one lives within a single move, and transactions
 * arrive one after another.
 */
static uint32 table_oids[TABLES];

static const char *
take(Input *in, size_t length)
{
	const char *start = in->at;

	if (length > (size_t) (in->end - in->at))
		fail_with_loss("a message of pgoutput ends too soon");
	in->at += length;
	return start;
}

static uint32
take_number(Input *in, int bytes)
{
	const char *digits = take(in, bytes);
	uint32 number = 0;

	for (int i = 0; i < bytes; i++)
		number = number << 8 | (unsigned char) digits[i];
	return number;
}

static const char *
take_string(Input *in)
{
	return take(in, strnlen(in->at, in->end - in->at) + 1);
}

static Table
take_table(Input *in)
{
	uint32 oid = take_number(in, 4);
	Table table = 0;

	while (table < TABLES && table_oids[table] != oid)
		table++;
	return table;
}

static void
take_relation(Input *in)
{
	uint32 oid = take_number(in, 4);
	const char *name;
	Table table;

	(void) take_string(in); /* the schema */
	name = take_string(in);
	if ((table = table_named(name, strlen(name))) != TABLES)
		table_oids[table] = oid;
}

static long long
number_in(const Column *column)
{
	char digits[24];

	if (column->form != 't')
		fail_with_loss("pgoutput sent a row that lacks a number");
	snprintf(digits, sizeof(digits), "%.*s", (int) column->length,
			 column->text);
	return atoll(digits);
}

/* The byte before the columns says which row it is: 'K', 'O' or 'N'. */
static void
take_tuple(Input *in, Change *change)
{
	char which = *take(in, 1);
	Tuple *tuple = which == 'N' ? &change->new : &change->old;
	uint32 width = take_number(in, 2);
	Column columns[MAX_COLUMNS] = {0};

	if (width <= BODY || width > MAX_COLUMNS)
		fail_with_loss("pgoutput sent a row of %u columns", width);
	for (Column *column = columns; column < columns + width; column++)
	{
		column->form = *take(in, 1);
		column->length = column->form == 't' ? take_number(in, 4) : 0;
		column->text = take(in, column->length);
	}

	tuple->id = number_in(&columns[ID]);
	tuple->extent = KEY_ONLY;
	if (which == 'K' || columns[BODY].form == 'n')
		return;
	tuple->extent = columns[BODY].form == 'u' ? BODY_UNCHANGED : WHOLE_ROW;
	tuple->row.version = number_in(&columns[VERSION]);
	tuple->row.marks = number_in(&columns[MARKS]);
	tuple->row.body_hash = hash_body(columns[BODY].text, columns[BODY].length);
	tuple->has_extra = columns[EXTRA].form == 'n';
}

static Change
take_change(Input *in, Action action)
{
	Change change = {.action = action, .table = take_table(in)};

	while (in->at < in->end)
		take_tuple(in, &change);
	return change;
}

static Change
take_truncate(Input *in)
{
	if (take_number(in, 4) != 1)
		fail_with_loss("pgoutput sent a TRUNCATE of several tables");
	(void) take(in, 1); /* the options */
	return (Change){.action = ACTION_TRUNCATE, .table = take_table(in)};
}

static Change
parse_message(const char *data, int length)
{
	Input in = {data, data + length};

	switch (*take(&in, 1))
	{
		case 'I':
			return take_change(&in, ACTION_INSERT);
		case 'U':
			return take_change(&in, ACTION_UPDATE);
		case 'D':
			return take_change(&in, ACTION_DELETE);
		case 'T':
			return take_truncate(&in);
		case 'R':
			take_relation(&in);
			break;
		case 'M':
			(void) take(&in, 1 + 8); /* the flags and the LSN */
			if (strcmp(take_string(&in), END_PREFIX) == 0)
				return (Change){.action = ACTION_END};
			break;
		case 'B':
		case 'C':
			break;
		default:
			fail_with_loss("pgoutput sent a message of type '%c'", data[0]);
	}
	return (Change){.action = ACTION_NONE};
}

const Plugin pgoutput_plugin = {
	.name = "pgoutput",
	.options =
		"(proto_version '1', publication_names 'everything', messages 'true')",
	.event = READ_WITH_PGOUTPUT,
	.parse = parse_message};
