/*-------------------------------------------------------------------------
 *
 * locate.c
 *	  Finding the two data directories, and seeing that they make a pair.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "upgrade/upgrade.h"

static char *
ask_for_data_directory(const Cluster *cluster)
{
	PQExpBuffer command = begin_command(cluster, "postgres");

	append_option(command, "-D", cluster->directory);
	append_option(command, "-C", "data_directory");
	return read_command(command, "");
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
require_cluster(const Cluster *cluster)
{
	if (!cluster->exists)
		pg_fatal("\"%s\" is not a data directory", cluster->datadir);
}

static void
require_own_role(const Cluster *cluster, const Cluster *other)
{
	if (cluster->exists && has_file(cluster, other->fence_file))
		pg_fatal("\"%s\" is the %s cluster of an upgrade", cluster->datadir,
				 other->label);
}

/* A cancel must not overlook a new cluster that could still be started. */
static void
locate_new_cluster_for_cancel(void)
{
	const Saved *saved = read_saved(&old_cluster, OLD_FENCE_FILE);

	if (new_cluster.directory != NULL)
		pg_log_warning("\"%s\" is not a data directory", new_cluster.datadir);
	if (saved != NULL && saved->new_directory != NULL)
	{
		new_cluster.directory = saved->new_directory;
		locate_cluster(&new_cluster);
	}
}

/* Nor may -D name a bystander or a backup in its place. */
static void
require_no_other_new_cluster(void)
{
	const Saved *saved = read_saved(&old_cluster, OLD_FENCE_FILE);
	const Saved *its;
	Cluster recorded = new_cluster;

	if (saved == NULL || saved->new_directory == NULL)
		return;
	recorded.directory = saved->new_directory;
	locate_cluster(&recorded);
	its = read_saved_of_new(&recorded);
	if (its == NULL || its->cancelled || !is_same_save(its, saved) ||
		is_same_file(&recorded, &new_cluster, "."))
		return;

	pg_log_error("the new cluster of this upgrade is \"%s\"",
				 recorded.directory);
	pg_log_error_hint(
		"Leave out -D. If a copy has taken that cluster's place, first move the original away.");
	exit(1);
}

/* A slip in -d must not pass for an old cluster that has been removed. */
static void
require_old_cluster_gone(void)
{
	const Saved *saved = read_saved_of_new(&new_cluster);
	const Saved *its;
	Cluster recorded = old_cluster;

	if (saved != NULL && saved->old_datadir != NULL)
	{
		recorded.datadir = saved->old_datadir;
		recorded.exists = has_file(&recorded, "PG_VERSION");
		its = read_saved(&recorded, OLD_FENCE_FILE);
		if (its != NULL && is_same_save(its, saved))
			pg_fatal("the old cluster of this upgrade is in \"%s\"",
					 recorded.datadir);
	}
	pg_log_warning("\"%s\" is not a data directory", old_cluster.datadir);
}

/*
 * For cancel, the new cluster need not exist.  The old one need not once the
 * new one holds what was saved.
 */
void
locate_clusters(void)
{
	locate_cluster(&old_cluster);
	require_own_role(&old_cluster, &new_cluster);
	if (new_cluster.directory != NULL)
		locate_cluster(&new_cluster);

	if (!new_cluster.exists || !(has_file(&new_cluster, NEW_FENCE_FILE) ||
								 has_file(&new_cluster, RESTORED_FILE)))
		require_cluster(&old_cluster);
	if (options.command != COMMAND_CANCEL)
		require_cluster(&new_cluster);
	else if (!new_cluster.exists)
		locate_new_cluster_for_cancel();
	else
		require_no_other_new_cluster();
	if (!old_cluster.exists)
		require_old_cluster_gone();
	if (!old_cluster.exists || !new_cluster.exists)
		return;

	if (is_same_file(&old_cluster, &new_cluster, "."))
		pg_fatal("the old and the new cluster have the same data directory");
	require_own_role(&new_cluster, &old_cluster);

	if (old_cluster.major < 15 || old_cluster.major > 18 ||
		new_cluster.major < old_cluster.major)
		pg_fatal("cannot carry slots from PostgreSQL %d to %d",
				 old_cluster.major, new_cluster.major);
}
