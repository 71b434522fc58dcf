/*-------------------------------------------------------------------------
 *
 * formats.c
 *	  The table of output formats.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "decoder/format.h"

static const Format *const formats[] = {
	&decoder_text_format, &decoder_json1_format, &decoder_json2_format};

/* Returns NULL if there is no such format. */
const Format *
format_of(int version)
{
	for (int i = 0; i < lengthof(formats); i++)
	{
		if (formats[i]->version == version)
			return formats[i];
	}
	return NULL;
}
