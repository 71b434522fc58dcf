/*-------------------------------------------------------------------------
 *
 * events.c
 *	  What the summary calls each event of a run that publishes.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

static const char *const headings[EVENTS] = {
	[BY_NAME] =
		"Tables published (times, times that the table was being spared)",
	[STRADDLED_BY_TRANSACTION] = "In flight as a table was published",
	[SYNCED_BY_REFRESH] = "Copies that equalled their tables",
	[WORK_SHORT] = "Work",
	[ROWS_OWED] = "In all",
	[FAULT_KILL_BACKEND] = "Faults"};

static const char *const names[EVENTS] = {
	[BY_NAME] = "by name",
	[BY_NAME_OF_ROOT] = "by the name of its partitioned table",
	[BY_SCHEMA] = "by schema",
	[BY_SCHEMA_OF_ROOT] = "by the schema of its partitioned table",
	[FOR_ALL_TABLES] = "FOR ALL TABLES",
	[BY_ATTACHING] = "ATTACH PARTITION",
	[BY_MOVING] = "SET SCHEMA of the table",
	[BY_MOVING_ROOT] = "SET SCHEMA of its partitioned table",
	[BY_MOVING_EXTENSION] = "SET SCHEMA of an extension",
	[STRADDLED_BY_TRANSACTION] = "transaction that had written to it",
	[STRADDLED_BY_STATEMENT] = "statement on it, with no XID",
	[SYNCED_BY_REFRESH] = "synced by a refresh",
	[SYNCED_BY_CREATION] = "synced by a new subscription",
	[STILL_SUBSCRIBED] = "still subscribed, so not synced",
	[OUTSIDER_CHECKED] = "kept from a slot of another plugin",
	[WORK_SHORT] = "single statements",
	[WORK_LONG] = "longer transactions",
	[WORK_SAVEPOINT] = "savepoints",
	[WORK_ROLLBACK] = "ROLLBACK and ROLLBACK TO",
	[WORK_PREPARED] = "COMMIT PREPARED",
	[ROWS_OWED] = "changes owed to the subscriber",
	[ROWS_SPARED] = "rows spared",
	[SETTING_FLIPPED] = "reloads of the setting",
	[FAULT_KILL_BACKEND] = "kill -9 of a backend",
	[FAULT_KILL_WALSENDER] = "kill -9 of a walsender",
	[FAULT_KILL_POSTMASTER] = "kill -9 of the postmaster",
	[FAULT_CANCEL_DDL] = "cancelled DDL",
	[FAULT_RESTART_SUBSCRIBER] = "subscriber restart"};

const Events published_events = {.headings = headings,
								 .names = names,
								 .total = EVENTS,
								 .checked_kinds = ROUTES,
								 .first_fault = FAULT_KILL_BACKEND};
