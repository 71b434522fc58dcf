/*-------------------------------------------------------------------------
 *
 * format.c
 *	  The va_list form of psprintf(), which libpgcommon lacks.
 *
 *-------------------------------------------------------------------------
 */
#include "support.h"

#include "lib/stringinfo.h"

/* The caller frees the result.  %m stands for errno as it is on entry. */
char *
format_va(const char *format, va_list args)
{
	int saved_errno = errno;
	StringInfoData text;

	initStringInfo(&text);
	for (;;)
	{
		va_list copy;
		int needed;

		errno = saved_errno;
		va_copy(copy, args);
		needed = appendStringInfoVA(&text, format, copy);
		va_end(copy);
		if (needed == 0)
			return text.data;
		enlargeStringInfo(&text, needed);
	}
}
