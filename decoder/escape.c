/*-------------------------------------------------------------------------
 *
 * escape.c
 *	  Escaping of text for SQL and JSON strings.
 *
 * Both find the next byte that needs attention and copy all before it at
 * once.  No server encoding uses ASCII bytes within a multibyte character.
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

#include "decoder/line.h"

#define EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))

/* Room for one converted character, which may be two code points */
#define UTF8_BUFFER_SIZE (MAX_MULTIBYTE_CHAR_LEN * MAX_CONVERSION_GROWTH + 1)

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

static inline void
escape_ascii(Line *line, unsigned char c)
{
	static const char letters[128] = {
		['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
		['\n'] = 'n', ['\r'] = 'r',	 ['\t'] = 't',
	};
	char pair[2] = {'\\', letters[c]};

	if (letters[c])
		line_put(line, pair, sizeof(pair));
	else
		put_utf16_unit(line, c);
}

/* Returns the first byte that cannot stand in a JSON string, or "end". */
static inline const char *
skip_plain_json(const char *text, const char *end, bool ascii_only)
{
	uint64 non_ascii = ascii_only ? EACH_BYTE(0x80) : 0;

	/*
	 * Subtracting n from each byte of a word sets a high bit that was clear
	 * if and only if some byte is below n.  XOR with 0x02 swaps the quote
	 * with the space, which makes it adjoin the control characters.
	 */
	for (; end - text >= sizeof(uint64); text += sizeof(uint64))
	{
		uint64 word;
		uint64 borrows;

		memcpy(&word, text, sizeof(word));
		borrows = ((word ^ EACH_BYTE(0x02)) - EACH_BYTE(' ' + 1)) |
				  ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1));
		if ((borrows & ~word & EACH_BYTE(0x80)) | (word & non_ascii))
			break;
	}

	for (; text < end; text++)
	{
		unsigned char c = *text;

		if (c < ' ' || c == '"' || c == '\\' || (c & non_ascii))
			break;
	}
	return text;
}

void
line_escape_json(Line *line, const char *text, Size len)
{
	const char *end = text + len;

	for (;;)
	{
		const char *stop = skip_plain_json(text, end, line->to_utf8 != NULL);

		line_put(line, text, stop - text);
		if (stop == end)
			return;

		text = stop;
		if (IS_HIGHBIT_SET(*text))
			text += escape_non_ascii(line, text, end);
		else
			escape_ascii(line, *text++);
	}
}
