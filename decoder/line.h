/*-------------------------------------------------------------------------
 *
 * line.h
 *	  Appending to a line of output.
 *
 * These differ from StringInfo's own functions in being inlined, in leaving
 * the string unterminated, and in naming the table when a line is too long.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_LINE_H
#define DECODER_LINE_H

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "compat.h"

/* Leaves room for the headers of a tuple or a protocol message. */
#define MAX_LINE_LENGTH (MaxAllocSize - 1024)

typedef struct Line
{
	StringInfo buf;
	const char *table;		  /* whose row this is, for errors; or NULL */
	TransactionId joined_xid; /* valid while the line gathers a transaction */
	FmgrInfo *to_utf8;		  /* if JSON strings need converting */
} Line;

/* Bytes kept by line_keep() */
typedef struct Span
{
	const char *data;
	Size len;
} Span;

/* Appends text as the inside of a string literal. */
typedef void (*Escaper)(Line *line, const char *text, Size len);

/* line.c */
extern void line_enlarge(Line *line, Size needed);
extern void line_put_uint(Line *line, uint32 value);
extern void line_put_hex(Line *line, const char *bytes, Size len);
extern Span line_keep(Line *line, int start, MemoryContext context);

/* escape.c */
extern void line_escape_sql(Line *line, const char *text, Size len);
extern void line_escape_json(Line *line, const char *text, Size len);
extern bool line_is_short_and_plain(const char *text, Size len);
extern void line_prepare_json(Line *line);
extern bool line_is_json_text(Line *line, const char *bytes, Size len);

/* Returns where the next bytes go.  The caller advances buf->len. */
static inline char *
line_reserve(Line *line, Size needed)
{
	StringInfo buf = line->buf;

	if (unlikely(needed >= (Size) (buf->maxlen - buf->len)))
		line_enlarge(line, needed);
	return buf->data + buf->len;
}

/* Takes what was written into the reserved room, up to "end". */
static inline void
line_advance(Line *line, const char *end)
{
	line->buf->len = end - line->buf->data;
}

static inline void
line_put(Line *line, const char *bytes, Size len)
{
	char *out = line_reserve(line, len);

	/* In this order, the compiler need not load the length again. */
	line->buf->len += len;
	memcpy(out, bytes, len);
}

static inline void
line_put_char(Line *line, char c)
{
	line_put(line, &c, 1);
}

static inline void
line_put_string(Line *line, const char *string)
{
	line_put(line, string, strlen(string));
}

static inline void
line_put_span(Line *line, Span span)
{
	if (span.len > 0)
		line_put(line, span.data, span.len);
}

static inline void
line_terminate(Line *line)
{
	if (unlikely(line->buf->len > MAX_LINE_LENGTH))
		line_enlarge(line, 0);
	line->buf->data[line->buf->len] = '\0';
}

#endif /* DECODER_LINE_H */
