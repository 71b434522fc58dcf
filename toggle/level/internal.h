/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the files of level/ share.  Each calls only those before it here.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_LEVEL_INTERNAL_H
#define TOGGLE_LEVEL_INTERNAL_H

#include "catalog/pg_control.h"
#include "nodes/parsenodes.h"

#include "toggle/common/common.h"
#include "toggle/level/level.h"

/* assumptions.c */
extern ControlFileData *toggle_control_file; /* core's, in shared memory */
extern void toggle_check_setting(void);

/* stats.c */
extern void toggle_stats_init(void);
extern void toggle_leave_xact_uncounted(void);
extern void toggle_note_announcement(XLogRecPtr lsn);
extern void toggle_note_end_of_recovery(void);

/* config_files.c */
extern int toggle_level_in_files(VariableSetStmt *alter_system);
extern void toggle_config_files_init(void);

/* wal_level.c */
extern void toggle_setting_init(void);

/* recovery.c */
extern void toggle_recovery_init(void);
extern void toggle_expect_standbys(bool expect);

#endif /* TOGGLE_LEVEL_INTERNAL_H */
