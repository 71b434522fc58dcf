/*-------------------------------------------------------------------------
 *
 * json.c
 *	  What the two JSON formats share: the parts that are not inlined.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/timestamp.h"

#include "decoder/json.h"

static const char content_as_text[] = "content";
static const char content_as_hex[] = "content_hex";

void
json_startup(Decoder *decoder)
{
	if (!decoder->options.dialect->keeps_encoding)
		line_prepare_json(&decoder->line);
}

void
json_put_string(Line *line, const char *string)
{
	line_put_char(line, '"');
	line_escape_json(line, string, strlen(string));
	line_put_char(line, '"');
}

void
json_put_lsn(Line *line, XLogRecPtr lsn)
{
	char *out = line_reserve(line, sizeof("\"FFFFFFFF/FFFFFFFF\""));

	line_advance(line, out + sprintf(out, "\"%X/%X\"", LSN_FORMAT_ARGS(lsn)));
}

/*
 * In format 2 every line of a transaction has its time.  Formatting it for
 * each makes the narrow load take 13% longer with include-timestamp.
 */
void
json_put_time(Decoder *decoder, TimestampTz time)
{
	if (decoder->stamp[0] == '\0' || time != decoder->stamp_time)
	{
		strlcpy(decoder->stamp, timestamptz_to_str(time),
				sizeof(decoder->stamp));
		decoder->stamp_time = time;
	}
	json_put_string(&decoder->line, decoder->stamp);
}

static Size
text_length(const Decoder *decoder, const Message *message)
{
	return decoder->options.dialect->cuts_messages_at_nul ?
			   strnlen(message->content, message->size) :
			   message->size;
}

/* A message can hold any bytes.  Those that are not text get another key. */
const char *
json_content_key(Decoder *decoder, const Message *message)
{
	Size len = text_length(decoder, message);
	bool is_text =
		decoder->options.dialect->keeps_encoding ?
			pg_verifymbstr(message->content, len, true) :
			line_is_json_text(&decoder->line, message->content, len);

	if (is_text && len < message->size)
		warn_of_loss(&decoder->line, LOSS_AFTER_NUL);
	return is_text ? content_as_text : content_as_hex;
}

/* Writes the value for the key that json_content_key() chose. */
void
json_put_content(Decoder *decoder, const Message *message, const char *key)
{
	Line *line = &decoder->line;

	line_put_char(line, '"');
	if (key == content_as_text)
		line_escape_json(line, message->content,
						 text_length(decoder, message));
	else
		line_put_hex(line, message->content, message->size);
	line_put_char(line, '"');
}
