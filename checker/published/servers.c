/*-------------------------------------------------------------------------
 *
 * servers.c
 *	  The publisher and the subscriber, their settings and their logs.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

Node publisher = {.name = "publisher", .port = 5001};
Node subscriber = {.name = "subscriber", .port = 5002};
bool publisher_is_stock;
bool setting_is_on = true;

/* The search path finds a table in whichever schema it has been moved to. */
#define PUBLISHER_SETTINGS                                                    \
	"logical_toggle.published_only = on\n"                                    \
	"search_path = 'public, own, roots, leaves, shown'\n"                     \
	"max_prepared_transactions = 10\n"                                        \
	"autovacuum_naptime = 5s\n"                                               \
	"deadlock_timeout = 20ms\n"

#define PRELOAD "shared_preload_libraries = 'logical_toggle'\n"

/* Each initial sync is a new process, which would load PL/pgSQL again. */
static const char subscriber_settings[] =
	"shared_preload_libraries = 'plpgsql'\n"
	"wal_retrieve_retry_interval = 10ms\n"
	"autovacuum_naptime = 5s\n";

/* Decoding is on throughout, by the configuration or by a stored request. */
void
servers_create(bool stock)
{
	bool is_configured = one_in(2) || stock;
	char *settings =
		psprintf(PUBLISHER_SETTINGS "%swal_level = %s\n", stock ? "" : PRELOAD,
				 is_configured ? "logical" : "replica");

	publisher_is_stock = stock;
	node_create(&publisher, settings);
	pfree(settings);
	if (!stock)
		sql(publisher.control, "CREATE EXTENSION logical_toggle");
	if (!is_configured)
		sql(publisher.control, "SELECT logical_toggle_enable()");
	node_create(&subscriber, subscriber_settings);
}

/* The other sessions hear of it whenever they do. */
void
flip_setting(void)
{
	const char *value = setting_is_on ? "off" : "on";

	sql(publisher.control,
		"ALTER SYSTEM SET logical_toggle.published_only = %s", value);
	sql(publisher.control, "SELECT pg_reload_conf()");
	await_sql(publisher.control,
			  "SELECT current_setting('logical_toggle.published_only') = '%s'",
			  value);
	setting_is_on = !setting_is_on;
	count(SETTING_FLIPPED);
}

/* A crash resets the server's count, and so takes a few rows from ours. */
void
count_spared_rows(void)
{
	static long last = 0;
	long spared;

	if (publisher_is_stock)
		return;
	spared =
		sql(publisher.control, "SELECT spared_rows FROM logical_toggle_stats");
	count_many(ROWS_SPARED, spared >= last ? spared - last : spared);
	last = spared;
}

/*
 * A subscription retries for ever, so only the log tells why it is stuck.  No
 * slot here is ever owed a row that could rightly have been spared.
 */
static void
check_publisher_line(const char *line)
{
	if (strstr(line, " 55000 ERROR: "))
		fail_with_alarm("%s", line);
	if (strstr(line, " XX000 ERROR: "))
		fail("the publisher has an internal error: %s", line);
}

void
check_logs(void)
{
	node_check_log(&publisher, check_publisher_line);
	node_check_log(&subscriber, NULL);
}

void
servers_remove(void)
{
	node_stop(&subscriber, SIGINT);
	node_stop(&publisher, SIGINT);
	check_logs();
}
