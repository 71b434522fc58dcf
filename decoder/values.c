/*-------------------------------------------------------------------------
 *
 * values.c
 *	  Writing a datum as its type's output function would.
 *
 * Common types go straight into the line, with no copy in between and no
 * search for characters to escape where there can be none.  We recognize them
 * by output function, which covers domains too.
 *
 * This is how much more CPU time format 2 takes for the benchmark's mixed load
 * if one kind goes through its output function instead:
 *
 *   jsonb                  15%
 *   dates and timestamps    5%
 *   uuid                    5%
 *   integers                3%
 *   numeric                 2%
 *   double precision        1%
 *   text                    2%, and 6% for the wide load
 *
 * No load has a bytea.  It shares the code that JSON needs anyway for its hex.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "decoder/values.h"

#define UUID_TEXT_LENGTH 36

Literal
value_literal_of(Oid typid)
{
	switch (typid)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case OIDOID:
			return LITERAL_INTEGER;
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			return LITERAL_NUMBER;
		case BOOLOID:
			return LITERAL_BOOLEAN;
		case BITOID:
		case VARBITOID:
			return LITERAL_BITS;
		case BYTEAOID:
			return LITERAL_BYTES;
		default:
			return LITERAL_STRING;
	}
}

static void
put_by_output_function(Line *line, ValueType *type, Datum value,
					   Escaper escape)
{
	const char *string = OutputFunctionCall(&type->output, value);

	escape(line, string, strlen(string));
}

static inline void
put_integer(Line *line, int64 value)
{
	char *digits = line_reserve(line, MAXINT8LEN + 1);

	line_advance(line, digits + pg_lltoa(value, digits));
}

static void
put_int2(Line *line, ValueType *type, Datum value, Escaper escape)
{
	put_integer(line, DatumGetInt16(value));
}

static void
put_int4(Line *line, ValueType *type, Datum value, Escaper escape)
{
	put_integer(line, DatumGetInt32(value));
}

static void
put_int8(Line *line, ValueType *type, Datum value, Escaper escape)
{
	put_integer(line, DatumGetInt64(value));
}

static void
put_float8(Line *line, ValueType *type, Datum value, Escaper escape)
{
	if (extra_float_digits < 1)
		put_by_output_function(line, type, value, escape);
	else
	{
		char *digits = line_reserve(line, DOUBLE_SHORTEST_DECIMAL_LEN);

		line_advance(line, digits + double_to_shortest_decimal_bufn(
										DatumGetFloat8(value), digits));
	}
}

static void
put_numeric(Line *line, ValueType *type, Datum value, Escaper escape)
{
	value_put_numeric(line, value);
}

static void
put_uuid(Line *line, ValueType *type, Datum value, Escaper escape)
{
	/* Where each byte goes */
	static const uint8 places[UUID_LEN] = {0,  2,  4,  6,  9,  11, 14, 16,
										   19, 21, 24, 26, 28, 30, 32, 34};
	static const char digits[] = "0123456789abcdef";
	const pg_uuid_t *uuid = DatumGetUUIDP(value);
	char *out = line_reserve(line, UUID_TEXT_LENGTH);

	memset(out, '-', UUID_TEXT_LENGTH);
	for (int i = 0; i < UUID_LEN; i++)
	{
		uint8 byte = uuid->data[i];

		out[places[i]] = digits[byte >> 4];
		out[places[i] + 1] = digits[byte & 0xF];
	}
	line_advance(line, out + UUID_TEXT_LENGTH);
}

static void
put_text(Line *line, ValueType *type, Datum value, Escaper escape)
{
	const text *string = DatumGetTextPP(value);

	escape(line, VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));
}

static void
put_jsonb(Line *line, ValueType *type, Datum value, Escaper escape)
{
	value_put_jsonb(line, value, escape);
}

static void
put_date(Line *line, ValueType *type, Datum value, Escaper escape)
{
	if (!value_put_date(line, value))
		put_by_output_function(line, type, value, escape);
}

static void
put_timestamp(Line *line, ValueType *type, Datum value, Escaper escape)
{
	bool zoned = (type->output.fn_oid == F_TIMESTAMPTZ_OUT);

	if (!value_put_timestamp(line, value, zoned))
		put_by_output_function(line, type, value, escape);
}

/* Writes a bytea in hex, without the leading \x. */
void
value_put_hex(Line *line, Datum value)
{
	const bytea *bytes = DatumGetByteaPP(value);

	line_put_hex(line, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
}

static void
put_bytea(Line *line, ValueType *type, Datum value, Escaper escape)
{
	if (bytea_output != BYTEA_OUTPUT_HEX)
		put_by_output_function(line, type, value, escape);
	else
	{
		escape(line, "\\x", 2);
		value_put_hex(line, value);
	}
}

/* The choice must not depend on settings, which can change between rows. */
static ValueWriter
writer_for(Oid output)
{
	switch (output)
	{
		case F_INT2OUT:
			return put_int2;
		case F_INT4OUT:
			return put_int4;
		case F_INT8OUT:
			return put_int8;
		case F_FLOAT8OUT:
			return put_float8;
		case F_NUMERIC_OUT:
			return put_numeric;
		case F_UUID_OUT:
			return put_uuid;
		case F_TEXTOUT:
		case F_VARCHAROUT:
		case F_BPCHAROUT:
		case F_JSON_OUT:
			return put_text;
		case F_JSONB_OUT:
			return put_jsonb;
		case F_DATE_OUT:
			return put_date;
		case F_TIMESTAMP_OUT:
		case F_TIMESTAMPTZ_OUT:
			return put_timestamp;
		case F_BYTEAOUT:
			return put_bytea;
		default:
			return put_by_output_function;
	}
}

void
value_type_init(ValueType *type, Oid typid, MemoryContext context)
{
	Oid output;

	getTypeOutputInfo(typid, &output, &type->is_varlena);
	fmgr_info_cxt(output, &type->output, context);
	type->literal = value_literal_of(typid);
	type->writer = writer_for(output);
}
