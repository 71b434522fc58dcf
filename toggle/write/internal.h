/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the files of write/ share.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_WRITE_INTERNAL_H
#define TOGGLE_WRITE_INTERNAL_H

#include "toggle/common/common.h"
#include "toggle/level/level.h"
#include "toggle/write/write.h"

/* lower.c */
extern int toggle_lowering_blocked;
extern void toggle_lower(void);
extern void toggle_lower_for_write(void);

/* heapam.c */
extern void toggle_wrap_heap_routine(void);

#endif /* TOGGLE_WRITE_INTERNAL_H */
