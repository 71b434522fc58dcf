/*-------------------------------------------------------------------------
 *
 * level.c
 *	  Changing the level, and checking that everything tells the same story.
 *
 *-------------------------------------------------------------------------
 */
#include "checker.h"

#include "control_file.h"

bool
level_is_on(const Node *node)
{
	return sql(
		node->control,
		"SELECT effective_wal_level = 'logical' FROM logical_toggle_status()");
}

bool
request_is_stored(const Node *node)
{
	return sql(node->control, "SELECT enabled FROM logical_toggle_status()");
}

void
set_automatic(bool automatic)
{
	const char *value = automatic ? "on" : "off";
	char is_set[100];

	snprintf(is_set, sizeof(is_set),
			 "SELECT current_setting('logical_toggle.auto_enable') = '%s'",
			 value);
	if (sql(primary->control, "%s", is_set))
		return;

	sql(primary->control, "ALTER SYSTEM SET logical_toggle.auto_enable = %s",
		value);
	sql(primary->control, "SELECT pg_reload_conf()");
	await_sql(primary->control, "%s", is_set);
}

/* Call the function, and check that it has had its effect when it returns. */
void
turn(bool on)
{
	const char *verb = on ? "enable" : "disable";

	sql(primary->control, "SELECT logical_toggle_%s()", verb);
	if (level_is_on(primary) != on || request_is_stored(primary) != on)
		fail("the status contradicts logical_toggle_%s()", verb);
}

/* Call while the primary knows of a slot. */
void
expect_refusal(void)
{
	PGresult *result;

	send_sql(primary->control, "SELECT logical_toggle_disable()");
	result = receive(primary->control, "logical_toggle_disable() to refuse");
	if (!has_sqlstate(result, "55006"))
		fail("logical_toggle_disable() did not refuse because of the slot. %s",
			 PQresultErrorMessage(result));
	PQclear(result);
	count(OFF_REFUSED);
}

/* After a crash or a promotion, the primary may stay on for minutes. */
bool
waits_for_standbys(void)
{
	return sql(
		primary->control,
		"SELECT count(*) > 0 FROM logical_toggle_reasons WHERE kind = 'wait'");
}

/* In automatic mode, a primary shows "logical" whatever the level is. */
static bool
setting_says(const Node *node, bool on)
{
	if (node == primary &&
		sql(node->control,
			"SELECT current_setting('logical_toggle.auto_enable')::bool"))
		on = true;
	return sql(node->control, "SELECT current_setting('wal_level') = '%s'",
			   on ? "logical" : "replica");
}

/* Returns what disagrees, or NULL. */
static const char *
disagreement(const Node *node, bool requested, bool on)
{
	if (request_is_stored(node) != requested)
		return "the stored request";
	if (level_is_on(node) != on)
		return "the level";
	if (!setting_says(node, on))
		return "SHOW wal_level";
	if (!control_file_says(node->name, on))
		return "pg_control";
	return NULL;
}

/*
 * Both servers must come to the level that the stored request and the slot, if
 * any, call for.  They get no help unless the primary waits for standbys.
 */
void
await_agreement(const Slot *slot)
{
	bool requested = request_is_stored(primary);
	bool on = requested || slot != NULL;
	const Node *nodes[] = {primary, standby};

	await_feedback(slot != NULL && slot->node == standby);
	for (int i = 0; i < lengthof(nodes); i++)
	{
		char what[100] = "";
		Wait wait = wait_for(what);
		const char *part;

		while ((part = disagreement(nodes[i], requested, on)) != NULL)
		{
			snprintf(what, sizeof(what), "%s on the %s to agree with \"%s\"",
					 part, i == 0 ? "primary" : "standby", on ? "on" : "off");
			if (!on && waits_for_standbys())
				turn(false);
			keep_waiting(&wait);
		}

		/* A standby that is behind might agree by chance. */
		await_replay();
	}
}
