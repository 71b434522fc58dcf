/*-------------------------------------------------------------------------
 *
 * digits.h
 *	  Writing decimal digits of a fixed width.  Each returns their end.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_DIGITS_H
#define DECODER_DIGITS_H

static inline char *
two_digits(char *out, uint32 value)
{
	out[0] = (char) ('0' + value / 10);
	out[1] = (char) ('0' + value % 10);
	return out + 2;
}

static inline char *
four_digits(char *out, uint32 value)
{
	return two_digits(two_digits(out, value / 100), value % 100);
}

#endif /* DECODER_DIGITS_H */
