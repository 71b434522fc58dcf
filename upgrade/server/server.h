/*-------------------------------------------------------------------------
 *
 * server.h
 *	  The server's part in a major upgrade.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_SERVER_H
#define TOGGLE_SERVER_H

extern void toggle_fence_init(void);
extern void toggle_check_fence(void);
extern void toggle_carry_init(void);
extern void toggle_watch_walsender(void);

#endif /* TOGGLE_SERVER_H */
