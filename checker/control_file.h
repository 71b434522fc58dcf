/*-------------------------------------------------------------------------
 *
 * control_file.h
 *	  What pg_control says.
 *
 *-------------------------------------------------------------------------
 */
#ifndef CONTROL_FILE_H
#define CONTROL_FILE_H

extern bool control_file_says(const char *data_directory, bool on);

#endif /* CONTROL_FILE_H */
