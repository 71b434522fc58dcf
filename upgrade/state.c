/*-------------------------------------------------------------------------
 *
 * state.c
 *	  How far an upgrade has come.
 *
 * The saved files tell of our own steps.  pg_upgrade may be run by someone
 * else, so its progress is read from the marks that it leaves:
 *
 * - It removes its log directory as its very last step, after it has synced
 *   the new cluster to disk.  With --retain, the log says that it finished.
 * - It sets the next OID to the old cluster's, once the last file is in place.
 *   We move the counter beyond that beforehand, so it cannot get there by
 *   chance.  This mark holds even if someone removes the logs.
 * - It freezes template0 at the old cluster's next XID.  If that is the saved
 *   one, no transaction came between our check and its copy.
 * - It begins the WAL past the old cluster's.  A subscriber asks to resume at
 *   its old position, and would skip any change that lay before that.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include <dirent.h>

#include "access/transam.h"

#include "upgrade/upgrade.h"

/* Room for the OIDs that refused writes and crashes use up after pg_upgrade */
#define OID_MARGIN 1000000

bool
old_cluster_was_swapped(void)
{
	return has_file(&old_cluster, "base/moved_for_upgrade");
}

/* In link and swap mode, pg_upgrade hides pg_control before any transfer. */
bool
old_cluster_is_usable(void)
{
	return old_cluster.exists && has_file(&old_cluster, "global/pg_control") &&
		   !old_cluster_was_swapped();
}

/*
 * Takes a connection to the upgraded cluster.  Someone may have brought
 * pg_control back after --link, so look at a table that is always transferred.
 */
bool
old_cluster_gave_its_files(PGconn *conn)
{
	return !old_cluster_is_usable() ||
		   is_same_file(
			   &old_cluster, &new_cluster,
			   query_value(conn,
						   "SELECT pg_relation_filepath('pg_largeobject')"));
}

/* Call only for an empty new cluster, whose WAL pg_upgrade would reset too. */
void
mark_new_cluster(const Saved *saved)
{
	PQExpBuffer command = begin_command(&new_cluster, "pg_resetwal");
	Oid beyond = (Oid) (saved->next_oid + OID_MARGIN);

	appendPQExpBuffer(command, " -o %u", Max(beyond, FirstNormalObjectId));
	append_option(command, "-D", new_cluster.datadir);
	append_option(command, ">", DEVNULL);
	if (run_command(command) != 0)
		pg_fatal("could not set the new cluster's next OID");
}

/* A save of version 1 did not move the counter, so it has no margin. */
static bool
has_old_next_oid(const Saved *saved)
{
	PQExpBuffer command = begin_command(&new_cluster, "pg_controldata");
	Oid next;

	append_option(command, "-D", new_cluster.datadir);
	next = atooid(read_command(command, "Latest checkpoint's NextOID:"));
	return (Oid) (next - saved->next_oid) <
		   (saved->version == 1 ? 1 : OID_MARGIN);
}

static const char *
read_log(const char *run, const char *name)
{
	const char *text = read_file(
		&new_cluster,
		psprintf(PG_UPGRADE_OUTPUT "/%s/log/pg_upgrade_%s.log", run, name),
		NULL);

	return text != NULL ? text : "";
}

/*
 * A run that only checked, or was refused, never came to pg_resetwal.  The
 * library syncs that line to disk.  Each log begins with a heading, so an
 * empty one was lost in a crash.
 */
static bool
is_unfinished(const char *run)
{
	const char *commands = read_log(run, "utility");

	return (*commands == '\0' || strstr(commands, "/pg_resetwal\" ")) &&
		   !strstr(read_log(run, "internal"), "\nUpgrade Complete\n");
}

/* Returns the log directory of a pg_upgrade that stopped halfway, or NULL. */
char *
find_unfinished_run(void)
{
	const char *path = psprintf("%s/" PG_UPGRADE_OUTPUT, new_cluster.datadir);
	DIR *directory = opendir(path);
	const struct dirent *entry;
	char *found = NULL;

	if (directory == NULL && errno == ENOENT)
		return NULL;
	if (directory == NULL)
		pg_fatal("could not open directory \"%s\": %m", path);

	/* Each is named after the time at which it began. */
	while (errno = 0, (entry = readdir(directory)) != NULL)
	{
		if (entry->d_name[strspn(entry->d_name, "0123456789")] == 'T' &&
			is_unfinished(entry->d_name))
			found = psprintf("%s/%s", path, entry->d_name);
	}
	if (errno != 0)
		pg_fatal("could not read directory \"%s\": %m", path);
	closedir(directory);
	return found;
}

/* Checks the two marks that take a server.  Returns NULL or a sentence. */
const char *
why_not_upgraded(PGconn *conn, const Saved *saved)
{
	if (query_number(conn, "SELECT datfrozenxid FROM pg_database "
						   "WHERE datname = 'template0'") !=
		(uint32) saved->next_xid)
		return "It is not a copy of the old cluster, or that was written to after the save.";
	if (query_number(conn, "SELECT pg_current_wal_lsn() - '0/0'") <=
		saved->end_of_wal)
		return "Its WAL position is not past the old cluster's, so consumers would skip changes.";
	return NULL;
}

static State
find_progress(const Saved *saved)
{
	if (saved->cancelled)
		return STATE_ABANDONED;
	if (!has_file(&new_cluster, NEW_FENCE_FILE))
		return STATE_RESTORED;
	if (saved->upgraded)
		return STATE_UPGRADED;
	if (find_unfinished_run() != NULL)
		return STATE_HALF_UPGRADED;
	return has_old_next_oid(saved) ? STATE_UPGRADED : STATE_SAVED;
}

/* Also returns what was saved, except in STATE_UNSAVED.  Starts no server. */
State
find_state(Saved **result)
{
	Saved *copy = read_saved(&old_cluster, OLD_FENCE_FILE);
	Saved *saved = read_saved_of_new(&new_cluster);
	bool paired;
	State state;

	/* Has the old cluster been out of use ever since this save? */
	paired = saved != NULL && (!old_cluster.exists ||
							   (copy != NULL && is_same_save(copy, saved)));

	/* A restore marks its own new cluster before it marks the old one. */
	if (copy != NULL && copy->restored_at != 0 && !(paired && saved->upgraded))
	{
		*result = copy;
		return STATE_REPLACED;
	}

	*result = saved;
	if (saved == NULL)
		return STATE_UNSAVED;
	state = find_progress(saved);
	if (paired)
		return state;
	return state == STATE_SAVED ? STATE_UNSAVED : STATE_ABANDONED;
}
