/*-------------------------------------------------------------------------
 *
 * hooks.h
 *	  Setting the toggle up, for _PG_init().
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_HOOKS_H
#define TOGGLE_HOOKS_H

extern void toggle_init(void);

#endif /* TOGGLE_HOOKS_H */
