/*-------------------------------------------------------------------------
 *
 * escape.c
 *	  Escaping of text for SQL and JSON strings.
 *
 * Both copy whole runs of bytes that need no attention.  No server encoding
 * uses ASCII bytes within a multibyte character.
 *
 * The replication protocol does not convert encodings, and JSON is UTF-8.  In
 * other databases we therefore write non-ASCII characters as \uXXXX, which
 * reads the same through every interface.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_conversion.h"
#include "catalog/pg_namespace.h"
#include "mb/pg_wchar.h"

#include "decoder/blocks.h"
#include "decoder/line.h"

/* How many bytes we make room for at once */
#define CHUNK 2048

/* One byte can become \u001f. */
#define JSON_GROWTH 6

/* Room for one converted character, which may be two code points */
#define UTF8_BUFFER_SIZE (MAX_MULTIBYTE_CHAR_LEN * MAX_CONVERSION_GROWTH + 1)

/*
 * A quick test for text that neither kind of string needs to escape.  It
 * spares most strings in a jsonb two passes; without it the mixed load takes
 * 5% longer.
 */
bool
line_is_short_and_plain(const char *text, Size len)
{
	if (len > 2 * BLOCK)
		return false;
	for (Size i = 0; i < len; i++)
	{
		unsigned char c = text[i];

		/* The first range has both kinds of quote. */
		if ((c <= '\'' && c != ' ') || c == '\\' || IS_HIGHBIT_SET(c))
			return false;
	}
	return true;
}

void
line_escape_sql(Line *line, const char *text, Size len)
{
	const char *end = text + len;
	const char *quote;

	while ((quote = memchr(text, '\'', end - text)) != NULL)
	{
		line_put(line, text, quote + 1 - text);
		line_put_char(line, '\'');
		text = quote + 1;
	}
	line_put(line, text, end - text);
}

/*
 * Looks up the conversion to UTF-8 now, since some lines are written outside
 * any transaction.  UTF8 itself, SQL_ASCII and MULE_INTERNAL have none.
 */
void
line_prepare_json(Line *line)
{
	Oid proc = FindDefaultConversion(PG_CATALOG_NAMESPACE,
									 GetDatabaseEncoding(), PG_UTF8);

	if (OidIsValid(proc))
	{
		line->to_utf8 = palloc(sizeof(FmgrInfo));
		fmgr_info(proc, line->to_utf8);
	}
}

/*
 * Converts the character at "text" and returns its length there.  If Unicode
 * lacks it, raises an error or, given no_error, returns 0.
 */
static int
char_to_utf8(Line *line, const char *text, const char *end,
			 unsigned char *utf8, bool no_error)
{
	int encoding = GetDatabaseEncoding();
	int len = Min(pg_encoding_mblen(encoding, text), end - text);

	return DatumGetInt32(FunctionCall6(
		line->to_utf8, Int32GetDatum(encoding), Int32GetDatum(PG_UTF8),
		CStringGetDatum(text), CStringGetDatum((char *) utf8),
		Int32GetDatum(len), BoolGetDatum(no_error)));
}

/* Can these arbitrary bytes be written as a JSON string? */
bool
line_is_json_text(Line *line, const char *bytes, Size len)
{
	const char *end = bytes + len;

	if (line->to_utf8 == NULL)
		return pg_verify_mbstr(PG_UTF8, bytes, len, true);
	if (!pg_verifymbstr(bytes, len, true))
		return false;

	while (bytes < end)
	{
		unsigned char utf8[UTF8_BUFFER_SIZE];
		int used = IS_HIGHBIT_SET(*bytes) ?
					   char_to_utf8(line, bytes, end, utf8, true) :
					   1;

		if (used == 0)
			return false;
		bytes += used;
	}
	return true;
}

static void
put_utf16_unit(Line *line, pg_wchar unit)
{
	char bytes[2] = {(char) (unit >> 8), (char) unit};

	line_put_string(line, "\\u");
	line_put_hex(line, bytes, sizeof(bytes));
}

/* Returns the number of bytes consumed. */
static int
escape_non_ascii(Line *line, const char *text, const char *end)
{
	unsigned char utf8[UTF8_BUFFER_SIZE];
	int used = char_to_utf8(line, text, end, utf8, false);

	for (const unsigned char *c = utf8; *c; c += pg_utf_mblen(c))
	{
		pg_wchar code = utf8_to_unicode(c);

		if (code > 0xFFFF)
		{
			put_utf16_unit(line, 0xD800 + ((code - 0x10000) >> 10));
			code = 0xDC00 + (code & 0x3FF);
		}
		put_utf16_unit(line, code);
	}
	return used;
}

/* Writes up to JSON_GROWTH bytes, and returns their end. */
static inline char *
escape_byte(char *out, char c)
{
	/* What follows the backslash, if there is a short form */
	static const char letters[256] = {
		['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
		['\n'] = 'n', ['\r'] = 'r',	 ['\t'] = 't',
	};
	char letter = letters[(unsigned char) c];

	if (letter)
	{
		*out++ = '\\';
		*out++ = letter;
	}
	else if (likely((unsigned char) c >= ' '))
		*out++ = c;
	else
		out += sprintf(out, "\\u%04x", c);
	return out;
}

/* Writes up to JSON_GROWTH bytes for each one, and returns their end. */
static inline char *
escape_chunk(char *out, const char *text, const char *end)
{
	while (end - text >= BLOCK)
	{
		BlockHalves found = copy_block(out, text);

		if (likely(is_plain(found)))
		{
			text += BLOCK;
			out += BLOCK;
		}
		else
		{
			int plain = plain_prefix(found);

			out = escape_byte(out + plain, text[plain]);
			text += plain + 1;
		}
	}

	while (text < end)
		out = escape_byte(out, *text++);
	return out;
}

/* Copies bytes that are not ASCII as they are. */
static void
escape_json_bytes(Line *line, const char *text, Size len)
{
	while (len > 0)
	{
		/* Room for the worst case, but not for six times a long value */
		Size size = Min(len, CHUNK);
		char *out = line_reserve(line, size * JSON_GROWTH);

		line_advance(line, escape_chunk(out, text, text + size));
		text += size;
		len -= size;
	}
}

void
line_escape_json(Line *line, const char *text, Size len)
{
	const char *end = text + len;

	for (const char *next = text; line->to_utf8 != NULL && next < end;)
	{
		if (IS_HIGHBIT_SET(*next))
		{
			escape_json_bytes(line, text, next - text);
			next += escape_non_ascii(line, next, end);
			text = next;
		}
		else
			next++;
	}
	escape_json_bytes(line, text, end - text);
}
