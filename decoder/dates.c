/*-------------------------------------------------------------------------
 *
 * dates.c
 *	  Writing dates and timestamps in the ISO style.
 *
 * These return false for what is best left to the output function: other
 * styles, the infinities, years that are BC or have five digits, and time zone
 * offsets that are not whole minutes within a day.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/date.h"
#include "utils/datetime.h"

#include "decoder/digits.h"
#include "decoder/values.h"

static inline bool
has_plain_year(const struct pg_tm *tm)
{
	return tm->tm_year >= 1 && tm->tm_year <= 9999;
}

static inline char *
field(char *out, char separator, int value)
{
	*out = separator;
	return two_digits(out + 1, value);
}

static inline char *
day(char *out, const struct pg_tm *tm)
{
	out = four_digits(out, tm->tm_year);
	out = field(out, '-', tm->tm_mon);
	return field(out, '-', tm->tm_mday);
}

bool
value_put_date(Line *line, Datum value)
{
	DateADT date = DatumGetDateADT(value);
	struct pg_tm tm;

	if (DateStyle != USE_ISO_DATES || DATE_NOT_FINITE(date))
		return false;

	j2date(date + POSTGRES_EPOCH_JDATE, &tm.tm_year, &tm.tm_mon, &tm.tm_mday);
	if (!has_plain_year(&tm))
		return false;

	line_advance(line, day(line_reserve(line, MAXDATELEN), &tm));
	return true;
}

bool
value_put_timestamp(Line *line, Datum value, bool zoned)
{
	Timestamp time = DatumGetTimestamp(value);
	struct pg_tm tm;
	fsec_t micros;
	int seconds_west = 0;
	char *out;

	if (DateStyle != USE_ISO_DATES || TIMESTAMP_NOT_FINITE(time) ||
		timestamp2tm(time, zoned ? &seconds_west : NULL, &tm, &micros, NULL,
					 NULL) != 0 ||
		!has_plain_year(&tm) || seconds_west % SECS_PER_MINUTE != 0 ||
		abs(seconds_west) >= SECS_PER_DAY)
		return false;

	out = day(line_reserve(line, MAXDATELEN), &tm);
	out = field(out, ' ', tm.tm_hour);
	out = field(out, ':', tm.tm_min);
	out = field(out, ':', tm.tm_sec);
	if (micros != 0)
	{
		out = four_digits(field(out, '.', micros / 10000), micros % 10000);
		while (out[-1] == '0')
			out--;
	}

	if (zoned)
	{
		int minutes = abs(seconds_west) / SECS_PER_MINUTE;

		out =
			field(out, seconds_west > 0 ? '-' : '+', minutes / MINS_PER_HOUR);
		if (minutes % MINS_PER_HOUR != 0)
			out = field(out, ':', minutes % MINS_PER_HOUR);
	}
	line_advance(line, out);
	return true;
}
