/*-------------------------------------------------------------------------
 *
 * warnings.h
 *	  Telling the reader about an entry of a filter that looks mistyped.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_WARNINGS_H
#define DECODER_WARNINGS_H

#include "decoder/lists.h"

extern bool warning_was_given(const ListEntry *entry);
extern const char *likely_typo(const ListEntry *entry);
extern void warn_of_entry(const ListEntry *entry, const char *problem,
						  const char *cause);
extern void warn_of_case(const ListEntry *entry, const char *schema,
						 const char *name);

#endif /* DECODER_WARNINGS_H */
