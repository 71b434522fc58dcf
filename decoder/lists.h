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

typedef enum ListKind
{
	LIST_OF_NAMES,
	LIST_OF_ORIGINS, /* may end in a comma */
	LIST_OF_TABLES	 /* each entry is schema.table */
} ListKind;

typedef struct ListName
{
	char *text;
	bool verbatim; /* was it quoted, or anything in it escaped? */
} ListName;

typedef struct ListEntry
{
	ListName schema; /* of a table only */
	ListName name;

	/* Where it came from, for warnings */
	const DefElem *option;
	const char *typed; /* within the option's value, so not terminated */
	int typed_length;
} ListEntry;

extern const char *option_value(const DefElem *option);
extern void option_reject(const DefElem *option, int sqlstate,
						  const char *detail, const char *hint);

/* Both return a list of ListEntry. */
extern List *option_split(const DefElem *option, ListKind kind);
extern List *option_split_as_wal2json(const DefElem *option, ListKind kind);

/* Does this part of a table's name stand for any? */
static inline bool
name_is_wildcard(const ListName *name)
{
	return !name->verbatim && strcmp(name->text, "*") == 0;
}

#endif /* DECODER_LISTS_H */
