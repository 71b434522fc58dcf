/*-------------------------------------------------------------------------
 *
 * warnings.h
 *	  Telling the reader of mistyped filters, and of data that it does not get.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_WARNINGS_H
#define DECODER_WARNINGS_H

#include "decoder/line.h"
#include "decoder/lists.h"

/* What a peer's format has no room for */
typedef enum Loss
{
	LOSS_NONFINITE,
	LOSS_VIRTUAL,
	LOSS_TRUNCATE,
	LOSS_AFTER_NUL
} Loss;

extern bool warning_was_given(const ListEntry *entry);
extern const char *likely_typo(const ListEntry *entry);
extern void warn_of_entry(const ListEntry *entry, const char *problem,
						  const char *cause);
extern void warn_of_case(const ListEntry *entry, const char *schema,
						 const char *name);
extern void warn_of_loss(Line *line, Loss loss);

#endif /* DECODER_WARNINGS_H */
