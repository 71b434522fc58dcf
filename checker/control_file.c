/*-------------------------------------------------------------------------
 *
 * control_file.c
 *	  What pg_control says.
 *
 * The names of the levels are in a header for the backend, so this file
 * includes postgres.h, as pg_controldata does, and none of the checker's
 * types.
 *
 *-------------------------------------------------------------------------
 */
#define FRONTEND 1
#include "postgres.h"

#include "access/xlog.h"
#include "common/controldata_utils.h"

#include "control_file.h"

/* A read that meets a write fails its CRC, and then says neither. */
bool
control_file_says(const char *data_directory, bool on)
{
	bool crc_ok;
	ControlFileData *file = get_controlfile(data_directory, &crc_ok);
	int level = file->wal_level;

	pfree(file);
	return crc_ok && level == (on ? WAL_LEVEL_LOGICAL : WAL_LEVEL_REPLICA);
}
