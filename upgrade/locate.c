/*-------------------------------------------------------------------------
 *
 * locate.c
 *	  Finding the two data directories, and seeing that they make a pair.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include <sys/stat.h>

#include "common/string.h"

#include "upgrade/upgrade.h"

static char *
ask_for_data_directory(const Cluster *cluster)
{
	PQExpBuffer command = begin_command(cluster, "postgres");
	FILE *output;
	char *line;

	append_option(command, "-D", cluster->directory);
	append_option(command, "-C", "data_directory");
	fflush(NULL);
	output = popen(command->data, "r");
	if (output == NULL)
		pg_fatal("could not execute command \"%s\": %m", command->data);
	line = pg_get_line(output, NULL);
	if (pclose(output) != 0 || line == NULL)
		pg_fatal("could not find the %s cluster's data directory with \"%s\"",
				 cluster->label, command->data);

	(void) pg_strip_crlf(line);
	return line;
}

static void
locate_cluster(Cluster *cluster)
{
	const char *version;

	cluster->datadir = cluster->directory;
	if (!has_file(cluster, "PG_VERSION") &&
		has_file(cluster, "postgresql.conf"))
		cluster->datadir = ask_for_data_directory(cluster);

	version = read_file(cluster, "PG_VERSION", NULL);
	cluster->exists = version != NULL;
	if (cluster->exists)
		cluster->major = (int) strtol(version, NULL, 10);
}

static void
require_cluster(const Cluster *cluster, const Cluster *other)
{
	if (!cluster->exists)
		pg_fatal("\"%s\" is not a data directory", cluster->datadir);
	if (has_file(cluster, other->fence_file))
		pg_fatal("\"%s\" is the %s cluster of an upgrade that is under way",
				 cluster->datadir, other->label);
}

static bool
is_same_directory(const char *first, const char *second)
{
	struct stat a;
	struct stat b;

	return stat(first, &a) == 0 && stat(second, &b) == 0 &&
		   a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Only for cancel may the new cluster not exist. */
void
locate_clusters(void)
{
	locate_cluster(&old_cluster);
	require_cluster(&old_cluster, &new_cluster);
	if (new_cluster.directory == NULL)
		return;

	locate_cluster(&new_cluster);
	if (options.command == COMMAND_CANCEL && !new_cluster.exists)
	{
		pg_log_warning("\"%s\" is not a data directory", new_cluster.datadir);
		return;
	}
	if (is_same_directory(old_cluster.datadir, new_cluster.datadir))
		pg_fatal("the old and the new cluster have the same data directory");
	require_cluster(&new_cluster, &old_cluster);

	if (old_cluster.major < 15 || old_cluster.major > 18 ||
		new_cluster.major < old_cluster.major)
		pg_fatal("cannot carry slots from PostgreSQL %d to %d",
				 old_cluster.major, new_cluster.major);
}
