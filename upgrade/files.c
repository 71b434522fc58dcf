/*-------------------------------------------------------------------------
 *
 * files.c
 *	  Small files in a data directory.
 *
 * Each change is atomic, and on disk before the next begins.  So whenever we
 * are killed or the power fails, the files show a step that was completed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "common/file_utils.h"

#include "upgrade/upgrade.h"

#define TEMPORARY_FILE PROGRAM_NAME ".tmp"

static char *
path_of(const Cluster *cluster, const char *name)
{
	return psprintf("%s/%s", cluster->datadir, name);
}

/* Call before creating a file.  A backup may rely on group access to it. */
void
use_permissions_of(const Cluster *cluster)
{
	if (!GetDataDirectoryCreatePerm(cluster->datadir))
		pg_fatal("could not read permissions of directory \"%s\": %m",
				 cluster->datadir);
	umask(pg_mode_mask);
}

bool
has_file(const Cluster *cluster, const char *name)
{
	const char *path = path_of(cluster, name);

	if (access(path, F_OK) == 0)
		return true;
	if (errno != ENOENT)
		pg_fatal("could not access file \"%s\": %m", path);
	return false;
}

/* Does this name lead to the same file in both clusters? */
bool
is_same_file(const Cluster *one, const Cluster *other, const char *name)
{
	struct stat a;
	struct stat b;

	return stat(path_of(one, name), &a) == 0 &&
		   stat(path_of(other, name), &b) == 0 && a.st_dev == b.st_dev &&
		   a.st_ino == b.st_ino;
}

/* Returns NULL if there is no such file.  "length" may be NULL. */
char *
read_file(const Cluster *cluster, const char *name, size_t *length)
{
	const char *path = path_of(cluster, name);
	FILE *file = fopen(path, PG_BINARY_R);
	struct stat status;
	char *text;

	if (file == NULL && errno == ENOENT)
		return NULL;
	if (file == NULL || fstat(fileno(file), &status) != 0)
		pg_fatal("could not open file \"%s\": %m", path);

	text = pg_malloc0(status.st_size + 1);
	if (fread(text, 1, status.st_size, file) != (size_t) status.st_size)
		pg_fatal("could not read file \"%s\": %m", path);
	fclose(file);

	if (length != NULL)
		*length = status.st_size;
	return text;
}

void
rename_file(const Cluster *cluster, const char *from, const char *to)
{
	const char *path = path_of(cluster, to);

	pg_log_debug("writing \"%s\"", path);
	if (durable_rename(path_of(cluster, from), path) != 0)
		exit(1);
}

void
write_file(const Cluster *cluster, const char *name, const char *text)
{
	const char *path = path_of(cluster, TEMPORARY_FILE);
	FILE *file;

	use_permissions_of(cluster);
	file = fopen(path, PG_BINARY_W);
	if (file == NULL || fputs(text, file) == EOF || fclose(file) != 0)
		pg_fatal("could not write file \"%s\": %m", path);
	rename_file(cluster, TEMPORARY_FILE, name);
}

/* Returns whether it was there. */
bool
remove_file(const Cluster *cluster, const char *name)
{
	const char *path = path_of(cluster, name);

	/* An interrupted write_file() may have left this. */
	(void) unlink(path_of(cluster, TEMPORARY_FILE));
	if (!has_file(cluster, name))
		return false;

	pg_log_debug("removing \"%s\"", path);
	if (unlink(path) != 0)
		pg_fatal("could not remove file \"%s\": %m", path);
	if (fsync_parent_path(path) != 0)
		exit(1);
	return true;
}
