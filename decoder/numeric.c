/*-------------------------------------------------------------------------
 *
 * numeric.c
 *	  Writing a numeric as numeric_out() would, without its three copies.
 *
 * We read only the "short" stored form, which pg_upgrade keeps from changing:
 * a 16-bit header, then 16-bit digits in base 10,000 with no leading zero.
 * Core uses it for all but special values and extreme scales.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "decoder/digits.h"
#include "decoder/values.h"

/* The fields of the header */
#define IS_SHORT(header) (((header) >> 14) == 2)
#define IS_NEGATIVE(header) (((header) >> 13) & 1)
#define SCALE(header) (((header) >> 7) & 0x3F)
#define WEIGHT(header) (((header) &0x3F) - ((header) &0x40))

/* 64 stored digits before the point and 16 after it, the point and a sign */
#define MAX_SHORT_LENGTH ((64 + 16) * 4 + 2)

/* A value with a one-byte varlena header is not aligned. */
static inline uint16
word_at(const struct varlena *stored, int index)
{
	uint16 word;

	memcpy(&word, VARDATA_ANY(stored) + index * sizeof(word), sizeof(word));
	return word;
}

/* The first digit is number 1.  Zeros on either side are not stored. */
static inline uint16
digit_at(const struct varlena *stored, int number, int ndigits)
{
	return number >= 1 && number <= ndigits ? word_at(stored, number) : 0;
}

void
value_put_numeric(Line *line, Datum value)
{
	const struct varlena *stored = PG_DETOAST_DATUM_PACKED(value);
	uint16 header = word_at(stored, 0);
	int ndigits = VARSIZE_ANY_EXHDR(stored) / sizeof(uint16) - 1;
	int nwhole = WEIGHT(header) + 1;
	int scale = SCALE(header);
	char *out;

	if (!IS_SHORT(header))
	{
		line_put_string(line, DatumGetCString(DirectFunctionCall1(
								  numeric_out, PointerGetDatum(stored))));
		return;
	}

	out = line_reserve(line, MAX_SHORT_LENGTH);
	if (IS_NEGATIVE(header))
		*out++ = '-';

	out += pg_ultoa_n(nwhole > 0 ? digit_at(stored, 1, ndigits) : 0, out);
	for (int i = 2; i <= nwhole; i++)
		out = four_digits(out, digit_at(stored, i, ndigits));

	if (scale > 0)
	{
		*out++ = '.';
		for (int i = 0; i * 4 < scale; i++)
			four_digits(out + i * 4,
						digit_at(stored, nwhole + 1 + i, ndigits));
		out += scale;
	}
	line_advance(line, out);
}
