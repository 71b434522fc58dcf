/*-------------------------------------------------------------------------
 *
 * compat.h
 *	  Differences between major versions that the output plugin meets.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_COMPAT_H
#define DECODER_COMPAT_H

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#else
struct OutputPluginCallbacks;
extern PGDLLEXPORT void
_PG_output_plugin_init(struct OutputPluginCallbacks *cb);
#endif

/* The old or new tuple of a ReorderBufferChange, or NULL */
#if PG_VERSION_NUM >= 170000
#define ChangeTuple(stored) (stored)
#else
#define ChangeTuple(stored) ((stored) ? &(stored)->tuple : NULL)
#endif

/* Does test_decoding's skip-empty-xacts count a message as a change? */
#define TEXT_MESSAGE_IS_CHANGE (PG_VERSION_NUM >= 170000)

#if PG_VERSION_NUM >= 180000
#define ImmediatePrimaryKey(rel) RelationGetPrimaryKeyIndex(rel, false)
#else
#define ImmediatePrimaryKey(rel) RelationGetPrimaryKeyIndex(rel)
#define ATTRIBUTE_GENERATED_VIRTUAL 'v'
#endif

#endif /* DECODER_COMPAT_H */
