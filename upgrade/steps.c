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
 *				 6. Make the slots, requests and subscriptions' states.
 *				 7. Note that in both files.
 *				 8. Rename the new cluster's file, which lifts its fence.
 *
 * Once pg_upgrade has changed the new cluster, at most one of the two is ever
 * free to start: restore leaves the old one fenced, and cancel the new one.
 *
 * We may be killed anywhere.  So each command finds the state from the files
 * (state.c), and does what the table at the end of this file says.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include <unistd.h>

#include "upgrade/upgrade.h"

/* What exit() is to do about the fence. */
static enum
{
	LEAVE_FENCE,
	LIFT_FENCE,
	EXPLAIN_FENCE
} on_exit_action = LEAVE_FENCE;

static void
refuse(const char *message, const char *hint)
{
	pg_log_error("%s", message);
	pg_log_error_hint("%s", hint);
	exit(1);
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
lift_fence(const Cluster *cluster)
{
	if (!cluster->exists || !remove_file(cluster, cluster->fence_file))
		return false;
	forget_last_start(cluster);
	return true;
}

static void
free_old_cluster(void)
{
	if (lift_fence(&old_cluster))
		pg_log_info("the old cluster can be started as before");
	else
		pg_log_info("there is nothing to cancel");
}

/* Until pg_upgrade has changed the new cluster, a failure undoes the save. */
static void
clean_up(void)
{
	if (!abandon_server() && on_exit_action == LIFT_FENCE)
		on_exit_action = EXPLAIN_FENCE;

	if (on_exit_action == LIFT_FENCE)
	{
		(void) lift_fence(&new_cluster);
		free_old_cluster();
	}
	else if (on_exit_action == EXPLAIN_FENCE)
		pg_log_info(
			"the fence stays until this command is repeated with success, or \"%s cancel\" is used",
			PROGRAM_NAME);
}

static char *
count_of(int count, const char *noun)
{
	return psprintf("%d %s%s", count, noun, count == 1 ? "" : "s");
}

static void
report_carried(const char *verb, const Saved *saved)
{
	pg_log_info("%s %s and %s", verb, count_of(saved->nslots, "slot"),
				count_of(saved->nrequests, "request"));
	if (saved->nsubscriptions > 0)
		pg_log_info("%s the progress of %s", verb,
					count_of(saved->nsubscriptions, "subscription"));
}

/* Call before starting over, or going back to the old cluster. */
static void
require_old_cluster(void)
{
	if (old_cluster_is_usable())
		return;

	pg_log_error(old_cluster.exists ?
					 "pg_upgrade has disabled the old cluster" :
					 "the old cluster is gone");
	pg_log_error_hint("If pg_upgrade has finished, use \"%s restore\".",
					  PROGRAM_NAME);
	if (old_cluster.exists && !old_cluster_was_swapped())
		pg_log_error_hint(
			"To go back after --link, if the new cluster has never been in use, remove the \".old\" suffix from \"%s/global/pg_control.old\" and then cancel.",
			old_cluster.datadir);
	exit(1);
}

static void
require_upgradable_clusters(void)
{
	require_old_cluster();
	if (!options.check)
		require_stopped(&old_cluster);
	require_stopped(&new_cluster);
	if (has_file(&old_cluster, "standby.signal") ||
		has_file(&old_cluster, "recovery.signal"))
		pg_fatal("the old cluster is a standby or in recovery");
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
check(Saved *saved)
{
	bool passed;

	require_upgradable_clusters();
	saved = inspect_clusters();
	setenv(ONLY_CHECKING_VARIABLE, "1", 1);
	passed = options.command != COMMAND_RUN || run_pg_upgrade();
	put_back_last_start(&old_cluster);
	put_back_last_start(&new_cluster);
	if (saved == NULL || !passed)
		exit(1);

	if (is_running(&old_cluster))
		pg_log_info("can carry %s, once no changes are pending",
					count_of(saved->nslots, "slot"));
	else
		report_carried("can carry", saved);
}

/* Steps 1 to 3 */
static Saved *
fence_and_save(void)
{
	Saved *saved;

	require_upgradable_clusters();

	on_exit_action = LIFT_FENCE;
	raise_fence(&old_cluster);
	raise_fence(&new_cluster);
	saved = inspect_clusters();
	if (saved == NULL)
		exit(1);
	mark_new_cluster(saved);
	write_saved(&old_cluster, saved);
	write_saved(&new_cluster, saved);
	report_carried("saved", saved);
	return saved;
}

static void
save(Saved *saved)
{
	(void) fence_and_save();
	pg_log_info("run pg_upgrade, and then \"%s restore\"", PROGRAM_NAME);
}

/* Without the library, a server takes no notice of the fence. */
static void
require_fence_held(const Cluster *cluster)
{
	if (!cluster->exists)
		return;
	require_stopped(cluster);
	if (!last_start_was_ordinary(cluster))
		return;

	pg_log_error("the %s cluster was started in spite of the fence",
				 cluster->label);
	pg_log_error_detail("The slots would miss whatever was written to it.");
	exit(1);
}

/* Version 1 of the file leaves these out. */
static void
fetch_unsaved_subscriptions(Saved *saved)
{
	PGconn *conn = start_server(&old_cluster, "");

	if (!read_subscriptions(conn, saved))
		exit(1);
	stop_server(conn);
}

/* Steps 5 to 8 */
static void
restore(Saved *saved)
{
	PGconn *conn;
	const char *reason;

	on_exit_action = EXPLAIN_FENCE;
	require_fence_held(&new_cluster);
	require_fence_held(&old_cluster);
	if (saved->version == 1 && old_cluster_is_usable())
		fetch_unsaved_subscriptions(saved);

	conn = start_server(&new_cluster, "");
	if (!saved->upgraded && (reason = why_not_upgraded(conn, saved)) != NULL)
	{
		pg_log_error(
			"the new cluster is not an upgrade of the one that was saved");
		pg_log_error_detail("%s", reason);
		exit(1);
	}
	require_no_missed_writes(conn, saved);
	saved->upgraded = true;
	write_saved(&new_cluster, saved);

	restore_slots(conn, saved);
	restore_requests(conn, saved);
	restore_subscriptions(conn, saved);
	saved->restored_at =
		query_number(conn, "SELECT pg_current_wal_insert_lsn() - '0/0'");
	saved->shares_files = old_cluster_gave_its_files(conn);
	stop_server(conn);

	if (old_cluster.exists)
		write_saved(&old_cluster, saved);
	write_saved(&new_cluster, saved);
	rename_file(&new_cluster, NEW_FENCE_FILE, RESTORED_FILE);
	on_exit_action = LEAVE_FENCE;
	forget_last_start(&new_cluster);
	report_carried("restored", saved);
	pg_log_info("the new cluster can be started");
}

/* Cancel while the new cluster is as initdb made it. */
static void
lift_fences(Saved *saved)
{
	if (!old_cluster.exists || has_file(&old_cluster, OLD_FENCE_FILE))
		require_old_cluster();

	/* First, or it could be restored after the old one had been in use. */
	(void) lift_fence(&new_cluster);
	free_old_cluster();
}

/* Fence the new cluster for good, so that the old one can be freed. */
static void
fence_off_new_cluster(Saved *saved)
{
	saved->cancelled = true;
	write_saved(&new_cluster, saved);
	(void) remove_file(&new_cluster, RESTORED_FILE);
	pg_log_info(
		"the new cluster stays fenced; to upgrade again, create it afresh with initdb");
}

/* Cancel after pg_upgrade has changed the new cluster. */
static void
give_up(Saved *saved)
{
	require_old_cluster();
	require_stopped(&new_cluster);
	fence_off_new_cluster(saved);
	free_old_cluster();
}

static void
require_way_back(const Saved *saved)
{
	if (saved->shares_files || !old_cluster_is_usable())
		refuse(
			"the upgrade is complete, and cannot be cancelled",
			"The old cluster is gone, or pg_upgrade has given its files to the new one.");
}

/* Cancel after the new cluster has taken over. */
static void
go_back(Saved *saved)
{
	PGconn *conn;

	require_way_back(saved);
	require_stopped(&new_cluster);
	fence_off_new_cluster(saved);

	/* If this fails, the next cancel does without the server. */
	on_exit_action = EXPLAIN_FENCE;
	conn = start_server(&new_cluster, "");
	report_consumers(conn, saved);
	stop_server(conn);
	free_old_cluster();
}

/* Cancel when the new cluster has nothing more to tell. */
static void
cancel_old_alone(Saved *saved)
{
	saved = read_saved(&old_cluster, OLD_FENCE_FILE);
	if (saved != NULL && saved->restored_at != 0)
	{
		require_way_back(saved);
		report_consumers(NULL, saved);
	}
	require_old_cluster();
	free_old_cluster();
}

static void
run(Saved *saved)
{
	saved = fence_and_save();
	on_exit_action = EXPLAIN_FENCE;
	if (run_pg_upgrade())
	{
		restore(saved);
		return;
	}

	stop_leftover_server(&old_cluster);
	stop_leftover_server(&new_cluster);
	require_old_cluster();
	put_back_last_start(&old_cluster);
	if (find_state(&saved) == STATE_SAVED)
		lift_fences(saved);
	else
		give_up(saved);
	on_exit_action = LEAVE_FENCE;
	exit(1);
}

static void
done_already(Saved *saved)
{
	pg_log_info("the upgrade is done already");
}

static void
not_saved(Saved *saved)
{
	refuse("nothing has been saved for the new cluster",
		   "\"" PROGRAM_NAME
		   " save\" must finish after initdb and before pg_upgrade.");
}

static void
too_early(Saved *saved)
{
	refuse("pg_upgrade has not run, or has not finished",
		   "Run it first, or use \"" PROGRAM_NAME " cancel\".");
}

static void
too_late(Saved *saved)
{
	refuse("pg_upgrade has already finished",
		   "Use \"" PROGRAM_NAME " restore\".");
}

static void
half_done(Saved *saved)
{
	pg_log_error(
		"pg_upgrade began to change the new cluster, but did not finish");
	pg_log_error_detail("Its logs are in \"%s\".", find_unfinished_run());
	pg_log_error_hint(
		"Use \"%s cancel\", create the new cluster afresh with initdb, and start over. Only if pg_upgrade did report success, remove those logs and try again.",
		PROGRAM_NAME);
	exit(1);
}

static void
abandoned(Saved *saved)
{
	refuse(
		"the new cluster is from an upgrade that was cancelled, or from another old cluster",
		"Check the directories, or create the new cluster afresh with initdb.");
}

static void
replaced(Saved *saved)
{
	refuse(psprintf("the old cluster has been upgraded already, into \"%s\"",
					saved->new_directory),
		   "To go back to it and upgrade it again, use \"" PROGRAM_NAME
		   " cancel\" first.");
}

/*
 * What each command does in each state.  The last column is run or save with
 * --check.  Whatever needs the old cluster refuses if that is gone, or if
 * pg_upgrade has disabled it.
 */
typedef void (*Action)(Saved *saved);

#define CHECK_COLUMN (COMMAND_CANCEL + 1)

/* clang-format off */
static const Action actions[][CHECK_COLUMN + 1] = {
	/*                       run           save          restore       cancel            --check */
	[STATE_UNSAVED] =       {run,          save,         not_saved,    lift_fences,      check},
	[STATE_SAVED] =         {run,          save,         too_early,    lift_fences,      check},
	[STATE_HALF_UPGRADED] = {half_done,    half_done,    half_done,    give_up,          half_done},
	[STATE_UPGRADED] =      {restore,      too_late,     restore,      give_up,          too_late},
	[STATE_RESTORED] =      {done_already, done_already, done_already, go_back,          done_already},
	[STATE_ABANDONED] =     {abandoned,    abandoned,    abandoned,    cancel_old_alone, abandoned},
	[STATE_REPLACED] =      {replaced,     replaced,     replaced,     cancel_old_alone, replaced}};
/* clang-format on */

int
main(int argc, char **argv)
{
	Saved *saved;
	State state;

	pg_logging_init(argv[0]);
	set_pglocale_pgservice(argv[0], PG_TEXTDOMAIN(PROGRAM_NAME));
	parse_command_line(argc, argv);
	if (geteuid() == 0)
		pg_fatal("cannot be run as root");

	locate_clusters();
	lock_upgrade();
	atexit(clean_up);
	take_over_cluster(&old_cluster);
	take_over_cluster(&new_cluster);

	state = find_state(&saved);
	actions[state][options.check ? CHECK_COLUMN : options.command](saved);
	on_exit_action = LEAVE_FENCE;
	return 0;
}
