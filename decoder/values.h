/*-------------------------------------------------------------------------
 *
 * values.h
 *	  Writing a datum as its type's output function would.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_VALUES_H
#define DECODER_VALUES_H

#include "decoder/line.h"

/* How the formats set a value off.  A domain counts as a string. */
typedef enum Literal
{
	LITERAL_INTEGER,
	LITERAL_NUMBER, /* may be NaN or infinite */
	LITERAL_BOOLEAN,
	LITERAL_BITS,
	LITERAL_BYTES,
	LITERAL_STRING
} Literal;

typedef struct ValueType ValueType;
typedef void (*ValueWriter)(Line *line, ValueType *type, Datum value,
							Escaper escape);

struct ValueType
{
	Literal literal;
	bool is_varlena;
	ValueWriter writer;
	FmgrInfo output;
};

extern Literal value_literal_of(Oid typid);
extern void value_type_init(ValueType *type, Oid typid, MemoryContext context);
extern void value_put_hex(Line *line, Datum value);

/* dates.c */
extern bool value_put_date(Line *line, Datum value);
extern bool value_put_timestamp(Line *line, Datum value, bool zoned);

/* numeric.c */
extern void value_put_numeric(Line *line, Datum value);

/* jsonb.c */
extern void value_put_jsonb(Line *line, Datum value, Escaper escape);

static inline void
value_put(Line *line, ValueType *type, Datum value, Escaper escape)
{
	type->writer(line, type, value, escape);
}

static inline bool
value_is_number(const ValueType *type)
{
	return type->literal == LITERAL_INTEGER || type->literal == LITERAL_NUMBER;
}

/* Is this non-null value one that an UPDATE left alone, and WAL lacks? */
static inline bool
value_is_unchanged(const ValueType *type, Datum value)
{
	return type->is_varlena &&
		   VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value));
}

#endif /* DECODER_VALUES_H */
