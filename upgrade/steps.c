/*-------------------------------------------------------------------------
 *
 * steps.c
 *	  logical_toggle_upgrade: carry slots and requests through pg_upgrade.
 *
 * A new slot delivers what commits after it is made.  So nothing is lost if
 * the old slot had delivered everything, and nothing commits in either cluster
 * between our seeing that and our making the new one.  The fence, a file in
 * each data directory that the library heeds, ensures the latter.
 *
 *		save	 1. Fence the old cluster, then the new.
 *				 2. Inspect both.  After a refusal, cancel.
 *				 3. Write what is to be carried into both fence files.
 *		run		 4. Run pg_upgrade.
 *		restore	 5. See that it has finished, and note that in the new file.
 *				 6. Make the slots and store the requests.
 *				 7. Rename the new cluster's file, which lifts its fence.
 *				 8. Remove the old cluster's file, then the renamed one.
 *
 * We may be killed anywhere.  Up to step 4 the next run starts over, and from
 * there it goes on.  The old cluster is fenced first and freed last, also by
 * cancel.  So no restore is possible once it could have been in use.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/file_perm.h"

#include "upgrade/upgrade.h"

#define RESTORED_FILE PROGRAM_NAME ".restored"

/* What exit() is to do about the fence. */
static enum
{
	LEAVE_FENCE,
	LIFT_FENCE,
	EXPLAIN_FENCE
} on_exit_action = LEAVE_FENCE;

/* In link and swap mode, pg_upgrade hides this before it touches a file. */
static bool
old_cluster_is_disabled(void)
{
	return !has_file(&old_cluster, "global/pg_control");
}

static void
explain_disabled_cluster(enum pg_log_level level)
{
	pg_log_generic(level, PG_LOG_PRIMARY,
				   "pg_upgrade has disabled the old cluster");
	pg_log_generic(
		level, PG_LOG_HINT,
		"If it used --link and the new cluster has never been in use, you can remove the \".old\" suffix from \"%s/global/pg_control.old\". The new cluster shares the files, so it must then never be started.",
		old_cluster.datadir);
}

/* Emptying the file of an earlier save would set it at odds with its copy. */
static void
raise_fence(const Cluster *cluster)
{
	if (!has_file(cluster, cluster->fence_file))
		write_file(cluster, cluster->fence_file, "");
}

/* Returns whether there was one. */
static bool
lift_fence(void)
{
	bool found = false;

	if (new_cluster.exists)
		found |= remove_file(&new_cluster, NEW_FENCE_FILE);
	found |= remove_file(&old_cluster, OLD_FENCE_FILE);
	return found;
}

/* Until pg_upgrade has done its work, a failure leaves all as it was. */
static void
clean_up(void)
{
	if (!abandon_server() && on_exit_action == LIFT_FENCE)
		on_exit_action = EXPLAIN_FENCE;

	if (on_exit_action == LIFT_FENCE)
	{
		(void) lift_fence();
		pg_log_info("the old cluster can be started as before");
	}
	else if (on_exit_action == EXPLAIN_FENCE)
		pg_log_info(
			"the fence stays until this command is repeated with success, or \"%s cancel\" is used",
			PROGRAM_NAME);
}

static void
report_carried(const char *verb, const Saved *saved)
{
	pg_log_info("%s %d %s and %d %s", verb, saved->nslots,
				saved->nslots == 1 ? "slot" : "slots", saved->nrequests,
				saved->nrequests == 1 ? "request" : "requests");
}

static void
require_upgradable_clusters(void)
{
	if (old_cluster_is_disabled())
	{
		explain_disabled_cluster(PG_LOG_ERROR);
		exit(1);
	}
	if (has_file(&old_cluster, "standby.signal") ||
		has_file(&old_cluster, "recovery.signal"))
		pg_fatal("the old cluster is a standby or in recovery");
}

static Saved *
inspect_or_exit(void)
{
	Saved *saved = inspect_clusters();

	if (saved == NULL)
		exit(1);
	return saved;
}

static void
save(void)
{
	Saved *saved;

	require_upgradable_clusters();

	on_exit_action = LIFT_FENCE;
	raise_fence(&old_cluster);
	raise_fence(&new_cluster);
	saved = inspect_or_exit();
	write_saved(&old_cluster, saved);
	write_saved(&new_cluster, saved);
	report_carried("saved", saved);
}

static bool
run_pg_upgrade(void)
{
	PQExpBuffer command = begin_command(&new_cluster, "pg_upgrade");
	int status;

	append_option(command, "-B", new_cluster.bindir);
	appendPQExpBufferStr(command, options.for_pg_upgrade->data);
	status = run_under_lock(command->data);
	if (status != 0)
		pg_log_error("pg_upgrade failed: %s", wait_result_to_str(status));
	return status == 0;
}

static void
upgrade(void)
{
	if (run_pg_upgrade())
		return;

	on_exit_action = EXPLAIN_FENCE;
	pg_log_error_hint(
		"If it got past its checks, now or earlier, create the new cluster afresh with initdb.");
	stop_leftover_server(&old_cluster);
	stop_leftover_server(&new_cluster);
	if (old_cluster_is_disabled())
		explain_disabled_cluster(PG_LOG_WARNING);
	else
		on_exit_action = LIFT_FENCE;
	exit(1);
}

/* Without the library, a server takes no notice of the fence. */
static void
require_fence_held(const Cluster *cluster)
{
	if (!last_start_was_ordinary(cluster))
		return;

	pg_log_error("the %s cluster was started in spite of the fence",
				 cluster->label);
	pg_log_error_detail("The slots would miss whatever was written to it.");
	exit(1);
}

/* Returns what was saved, provided that both fences date from that save. */
static Saved *
read_fences(void)
{
	Saved *saved = read_saved(&new_cluster);
	const Saved *copy;

	if (saved == NULL)
		return NULL;
	require_fence_held(&new_cluster);

	copy = read_saved(&old_cluster);
	if (copy == NULL || copy->system_identifier != saved->system_identifier ||
		copy->next_xid != saved->next_xid)
		pg_fatal(
			"the old cluster is not the one that was saved, or its fence was lifted");
	return saved;
}

/* Did an earlier command save, and has pg_upgrade finished since? */
static bool
only_restore_remains(void)
{
	const Saved *saved = read_fences();
	PGconn *conn;
	bool upgraded;

	if (saved == NULL || saved->upgraded)
		return saved != NULL;

	conn = start_server(&new_cluster);
	upgraded = why_not_upgraded(conn, saved) == NULL;
	stop_server(conn);
	return upgraded;
}

/* pg_upgrade may have been killed before it did this. */
static void
sync_new_cluster(void)
{
	PQExpBuffer command = begin_command(&new_cluster, "initdb");

	append_option(command, "--sync-only -D", new_cluster.datadir);
	append_option(command, ">", DEVNULL);
	pg_log_debug("syncing the new cluster to disk");
	if (run_command(command) != 0)
		pg_fatal("could not sync the new cluster to disk");
}

static void
finish_restore(void)
{
	(void) remove_file(&old_cluster, OLD_FENCE_FILE);
	(void) remove_file(&new_cluster, RESTORED_FILE);
	pg_log_info("the new cluster can be started");
}

static void
restore(void)
{
	Saved *saved = read_fences();
	PGconn *conn;

	if (saved == NULL)
	{
		pg_log_error("nothing has been saved for the new cluster");
		pg_log_error_hint(
			"\"%s save\" must finish after initdb and before pg_upgrade.",
			PROGRAM_NAME);
		exit(1);
	}

	conn = start_server(&new_cluster);
	if (!saved->upgraded)
	{
		const char *reason = why_not_upgraded(conn, saved);

		if (reason != NULL)
		{
			pg_log_error(
				"the new cluster is not a complete upgrade of the one that was saved");
			pg_log_error_detail("%s", reason);
			exit(1);
		}
		saved->upgraded = true;
		write_saved(&new_cluster, saved);
	}
	require_fence_held(&old_cluster);

	restore_slots(saved);
	restore_requests(conn, saved);
	stop_server(conn);

	rename_file(&new_cluster, NEW_FENCE_FILE, RESTORED_FILE);
	report_carried("restored", saved);
	finish_restore();
}

static void
do_check(void)
{
	const Saved *saved;

	require_upgradable_clusters();
	saved = inspect_or_exit();
	if (options.command == COMMAND_RUN && !run_pg_upgrade())
		exit(1);
	report_carried("can carry", saved);
}

static void
do_run(void)
{
	if (!only_restore_remains())
	{
		save();
		upgrade();
	}
	else if (!options.no_sync)
		sync_new_cluster();

	on_exit_action = EXPLAIN_FENCE;
	restore();
}

static void
do_save(void)
{
	if (only_restore_remains())
	{
		on_exit_action = LEAVE_FENCE;
		pg_log_error("pg_upgrade has already finished");
		pg_log_error_hint("Use \"%s restore\".", PROGRAM_NAME);
		exit(1);
	}
	save();
	pg_log_info("run pg_upgrade, and then \"%s restore\"", PROGRAM_NAME);
}

static void
do_cancel(void)
{
	if (!lift_fence())
		pg_log_info("there is nothing to cancel");
	else if (old_cluster_is_disabled())
		explain_disabled_cluster(PG_LOG_WARNING);
	else
		pg_log_info("the old cluster can be started as before");
}

/* Past step 7 there is no going back, and the new cluster may be in use. */
static void
finish_earlier_restore(void)
{
	pg_log_info("the slots and requests have already been restored");
	finish_restore();
	if (options.command == COMMAND_SAVE || options.command == COMMAND_CANCEL)
		pg_fatal("the upgrade is complete");
}

/* Any command but cancel. */
static void
go_forward(void)
{
	require_stopped(&old_cluster);
	require_stopped(&new_cluster);
	if (has_file(&new_cluster, NEW_FENCE_FILE))
		on_exit_action = EXPLAIN_FENCE;

	if (options.check)
		do_check();
	else if (options.command == COMMAND_RUN)
		do_run();
	else if (options.command == COMMAND_SAVE)
		do_save();
	else
		restore();
	on_exit_action = LEAVE_FENCE;
}

int
main(int argc, char **argv)
{
	pg_logging_init(argv[0]);
	set_pglocale_pgservice(argv[0], PG_TEXTDOMAIN(PROGRAM_NAME));
	parse_command_line(argc, argv);
	if (geteuid() == 0)
		pg_fatal("cannot be run as root");
	umask(PG_MODE_MASK_OWNER);

	locate_clusters();
	lock_upgrade();
	atexit(clean_up);

	stop_leftover_server(&old_cluster);
	if (new_cluster.exists)
		stop_leftover_server(&new_cluster);

	if (new_cluster.exists && !options.check &&
		has_file(&new_cluster, RESTORED_FILE))
		finish_earlier_restore();
	else if (options.command == COMMAND_CANCEL)
		do_cancel();
	else
		go_forward();
	return 0;
}
