/*-------------------------------------------------------------------------
 *
 * write.h
 *	  Lowering a transaction to replica-level WAL while decoding is off.
 *
 * The head of lower.c says why no change is lost.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_WRITE_H
#define TOGGLE_WRITE_H

#include "catalog/objectaccess.h"

/* lower.c */
extern void toggle_lower_at_end(void);

/* statement.c */
extern void toggle_write_init(void);
extern void toggle_after_catalog_change(ObjectAccessType access, Oid catalog,
										Oid object);

#endif /* TOGGLE_WRITE_H */
