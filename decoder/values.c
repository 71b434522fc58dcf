/*-------------------------------------------------------------------------
 *
 * values.c
 *	  Writing a datum as its type's output function would.
 *
 * Common types go straight into the line, with no copy in between and no
 * search for characters to escape where there can be none.  We recognize them
 * by output function, which covers domains too.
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

static Literal
literal_of(Oid typid)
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

void
value_type_init(ValueType *type, Oid typid, MemoryContext context)
{
	Oid output;

	getTypeOutputInfo(typid, &output, &type->is_varlena);
	fmgr_info_cxt(output, &type->output, context);
	type->literal = literal_of(typid);
}

static void
put_integer(Line *line, int64 value)
{
	char *digits = line_reserve(line, MAXINT8LEN + 1);

	line->buf->len += pg_lltoa(value, digits);
}

static void
put_uuid(Line *line, const pg_uuid_t *uuid)
{
	static const char digits[] = "0123456789abcdef";
	char *out = line_reserve(line, UUID_LEN * 2 + 4);

	for (int i = 0; i < UUID_LEN; i++)
	{
		if (i == 4 || i == 6 || i == 8 || i == 10)
			*out++ = '-';
		*out++ = digits[uuid->data[i] >> 4];
		*out++ = digits[uuid->data[i] & 0xF];
	}
	line->buf->len += UUID_LEN * 2 + 4;
}

static void
put_text(Line *line, Datum value, Escaper escape)
{
	const text *string = DatumGetTextPP(value);

	escape(line, VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));
}

/* Writes a bytea in hex, without the leading \x. */
void
value_put_hex(Line *line, Datum value)
{
	const bytea *bytes = DatumGetByteaPP(value);

	line_put_hex(line, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
}

static void
put_float8(Line *line, float8 value)
{
	char *digits = line_reserve(line, DOUBLE_SHORTEST_DECIMAL_LEN);

	line->buf->len += double_to_shortest_decimal_bufn(value, digits);
}

void
value_put(Line *line, ValueType *type, Datum value, Escaper escape)
{
	const char *string;

	switch (type->output.fn_oid)
	{
		case F_INT2OUT:
			put_integer(line, DatumGetInt16(value));
			return;
		case F_INT4OUT:
			put_integer(line, DatumGetInt32(value));
			return;
		case F_INT8OUT:
			put_integer(line, DatumGetInt64(value));
			return;
		case F_NUMERIC_OUT:
			value_put_numeric(line, value);
			return;
		case F_UUID_OUT:
			put_uuid(line, DatumGetUUIDP(value));
			return;
		case F_TEXTOUT:
		case F_VARCHAROUT:
		case F_BPCHAROUT:
		case F_JSON_OUT:
			put_text(line, value, escape);
			return;
		case F_JSONB_OUT:
			value_put_jsonb(line, value, escape);
			return;
		case F_FLOAT8OUT:
			if (extra_float_digits < 1)
				break;
			put_float8(line, DatumGetFloat8(value));
			return;
		case F_DATE_OUT:
			if (value_put_date(line, value))
				return;
			break;
		case F_TIMESTAMP_OUT:
		case F_TIMESTAMPTZ_OUT:
			if (value_put_timestamp(line, value,
									type->output.fn_oid == F_TIMESTAMPTZ_OUT))
				return;
			break;
		case F_BYTEAOUT:
			if (bytea_output != BYTEA_OUTPUT_HEX)
				break;
			escape(line, "\\x", 2);
			value_put_hex(line, value);
			return;
	}

	string = OutputFunctionCall(&type->output, value);
	escape(line, string, strlen(string));
}
