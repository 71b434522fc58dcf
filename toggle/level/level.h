/*-------------------------------------------------------------------------
 *
 * level.h
 *	  Owning wal_level on PostgreSQL 15 to 18.
 *
 * This folder takes the setting over, announces levels in WAL and pg_control,
 * and guards slots against WAL that another server wrote while off.  It does
 * not decide what the level should be.  levelapi.h has the rest of its
 * interface.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_LEVEL_H
#define TOGGLE_LEVEL_H

#include "toggle/levelapi.h"

/* stats.c */
extern void toggle_count_xact(bool lowered);
extern void toggle_count_spared_row(void);

/*
 * Is "replica" the level announced in WAL?  Only announce.c writes this, and
 * writers read it without a lock.  It starts false, as the startup process
 * announces "logical".
 */
extern volatile bool *toggle_writers_may_lower;

/* config_files.c */
extern void toggle_check_files_at_reload(void);

/* wal_level.c */
extern int toggle_shown_level(void);

/* Go back to "logical", which is safe at any time. */
#define toggle_restore_level() (wal_level = WAL_LEVEL_LOGICAL)

/* recovery.c */
extern void toggle_check_slots_after_start(void);
extern void toggle_stop_at_announcement(XLogReaderState *record);

/* assumptions.c */
extern void toggle_attach_to_core(void);

#endif /* TOGGLE_LEVEL_H */
