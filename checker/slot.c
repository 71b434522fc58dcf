/*-------------------------------------------------------------------------
 *
 * slot.c
 *	  A consumer's side of the replication protocol.
 *
 * We confirm nothing, so every stream starts where the snapshot was taken.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

/* A type byte, two LSNs and a timestamp come before the plugin's data. */
#define XLOGDATA_HEADER 25

static void
dial(Slot *slot)
{
	slot->conn = connect_to(slot->node, "slot");
	slot->walsender = PQbackendPID(slot->conn);
}

/* A slot on a standby waits for the primary to log what is running. */
static void
log_running_transactions(const Slot *slot)
{
	if (slot->node == standby)
		sql(primary->control, "SELECT pg_log_standby_snapshot()");
}

/* Returns once the slot exists.  It then waits for running transactions. */
void
slot_begin_creation(Slot *slot, Node *node, const Plugin *plugin)
{
	Wait wait = wait_for("the slot to appear");

	slot->node = node;
	slot->plugin = plugin;
	dial(slot);
	send_sql(slot->conn,
			 "CREATE_REPLICATION_SLOT checked LOGICAL %s (SNAPSHOT 'export')",
			 plugin->name);
	while (
		!has_answered(slot->conn) &&
		!sql(node->control,
			 "SELECT restart_lsn IS NOT NULL FROM pg_get_replication_slots() "
			 "WHERE slot_name = 'checked'"))
		keep_waiting(&wait);
	log_running_transactions(slot);
}

void
slot_end_creation(Slot *slot)
{
	Wait wait = wait_for("the slot to become consistent");
	PGresult *result;

	while (slot->node == standby && !has_answered(slot->conn))
	{
		log_running_transactions(slot);
		keep_waiting(&wait);
	}
	result = receive_ok(slot->conn, wait.what);
	strlcpy(slot->snapshot,
			PQgetvalue(result, 0, PQfnumber(result, "snapshot_name")),
			sizeof(slot->snapshot));
	PQclear(result);
}

/*
 * Call with the writers paused.  The snapshot counts a transaction as
 * committed from its commit record on, a moment before its backend does.
 */
void
slot_read_snapshot(Slot *slot)
{
	PGconn *conn = slot->node->control;

	/* Or we could deadlock with the replay of an exclusive lock. */
	if (slot->node == standby)
		await_replay();

	sql(conn,
		"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '%s'",
		slot->snapshot);
	model_load(&slot->model, conn);
	sql(conn, "COMMIT");
}

/* This ends the life of the snapshot. */
void
slot_start_stream(Slot *slot)
{
	if (slot->conn == NULL)
		dial(slot);
	send_sql(slot->conn, "START_REPLICATION SLOT checked LOGICAL 0/0 %s",
			 slot->plugin->options);
}

/* Marks the point that slot_read_stream() reads up to. */
void
slot_mark_end(void)
{
	sql(primary->control, "SELECT pg_logical_emit_message(true, '%s', '')",
		END_PREFIX);
}

/* Returns false if the stream stops short of the mark. */
static bool
apply_stream(Slot *slot)
{
	Wait wait = wait_for("the end of the stream");
	bool at_end = false;

	while (!at_end)
	{
		char *data;
		int length = PQgetCopyData(slot->conn, &data, true);

		if (length < 0 || PQstatus(slot->conn) != CONNECTION_OK)
			return false;
		if (length == 0)
		{
			await_input(slot->conn, &wait);
			continue;
		}

		if (data[0] == 'w' && length > XLOGDATA_HEADER)
		{
			Change change = slot->plugin->parse(data + XLOGDATA_HEADER,
												length - XLOGDATA_HEADER);

			at_end = change.action == ACTION_END;
			if (!at_end && change.action != ACTION_NONE)
				model_apply(&slot->model, &change);
		}
		PQfreemem(data);
	}
	return true;
}

/*
 * Apply the stream to the model.  Returns false if the slot was invalidated,
 * which takes an error that says so and a caller that can explain it.
 */
bool
slot_read_stream(Slot *slot, bool may_be_invalid)
{
	PGresult *result = receive(slot->conn, "the start of the stream");

	if (succeeded(result))
	{
		PQclear(result);
		if (apply_stream(slot))
			return true;
		result = receive(slot->conn, "the error that ended the stream");
	}

	/*
	 * The module's own check of what a slot reads.  It shares its SQLSTATE
	 * with an invalidation, but no fault excuses it: a slot must have been
	 * invalidated before it gets to such a transaction.
	 */
	if (has_sqlstate(result, "55000") &&
		strstr(PQresultErrorMessage(result), "cannot decode transaction"))
		fail_with_alarm("%s", PQresultErrorMessage(result));

	/* Core trips over some records that were written at "replica". */
	if (has_sqlstate(result, "XX000"))
		fail_with_loss("the WAL cannot be decoded: %s",
					   PQresultErrorMessage(result));

	/* A consumer that is connected at the time gets a recovery conflict. */
	if (!may_be_invalid ||
		!(has_sqlstate(result, "55000") || has_sqlstate(result, "40001")))
		fail("the stream ended with an error that no fault explains: %s",
			 PQresultErrorMessage(result));
	PQclear(result);
	return false;
}

/* Returns once the walsender has let go of the slot and of its hold. */
void
slot_hang_up(Slot *slot)
{
	PQfinish(slot->conn);
	slot->conn = NULL;
	await_sql(slot->node->control,
			  "SELECT count(*) = 0 FROM pg_stat_get_activity(%d)",
			  slot->walsender);
}

void
slot_drop(Slot *slot)
{
	slot_hang_up(slot);
	sql(slot->node->control, "SELECT pg_drop_replication_slot('checked')");
	if (slot->node == standby)
		await_feedback(false);
}
