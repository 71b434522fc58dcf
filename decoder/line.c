/*-------------------------------------------------------------------------
 *
 * line.c
 *	  Appending to a line of output: the parts that are not inlined.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/builtins.h"

#include "decoder/line.h"

static void
report_too_long(const Line *line)
{
	if (TransactionIdIsValid(line->joined_xid))
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("transaction %u is too large to decode as one line",
						line->joined_xid),
				 errdetail("Its output would exceed the limit of 1 GB."),
				 errhint("To read it, set the option \"write-in-chunks\".")));

	ereport(ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 line->table ? errmsg("row of table %s is too large to decode",
								  line->table) :
						   errmsg("message is too large to decode"),
			 errdetail("Its output would exceed the limit of 1 GB."),
			 errhint("To read past it, set the option \"%s\".",
					 line->table ? "filter-tables" : "filter-msg-prefixes")));
}

void
line_enlarge(Line *line, Size needed)
{
	if (line->buf->len + needed > MAX_LINE_LENGTH)
		report_too_long(line);
	enlargeStringInfo(line->buf, (int) needed);
}

void
line_put_uint(Line *line, uint32 value)
{
	char *digits = line_reserve(line, MAXINT8LEN);

	line->buf->len += pg_ultoa_n(value, digits);
}

void
line_put_hex(Line *line, const char *bytes, Size len)
{
	char *digits = line_reserve(line, len * 2);

	line->buf->len += hex_encode(bytes, len, digits);
}

/*
 * Moves what was appended since offset "start" out of the line, to be reused
 * in later ones.
 */
Span
line_keep(Line *line, int start, MemoryContext context)
{
	Size len = line->buf->len - start;
	char *copy = MemoryContextAlloc(context, len);

	memcpy(copy, line->buf->data + start, len);
	line->buf->len = start;
	return (Span){copy, len};
}
