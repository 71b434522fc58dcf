/*-------------------------------------------------------------------------
 *
 * lists.h
 *	  Reading an option's value as a list of names.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_LISTS_H
#define DECODER_LISTS_H

#include "nodes/parsenodes.h"

typedef struct ListName
{
	char *text;
	bool verbatim; /* was it quoted, or anything in it escaped? */
} ListName;

extern const char *option_value(const DefElem *option);
extern void option_reject(const DefElem *option, const char *detail,
						  const char *hint);
extern List *option_split(const DefElem *option, bool qualified);

#endif /* DECODER_LISTS_H */
