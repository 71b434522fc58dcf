/*-------------------------------------------------------------------------
 *
 * dialect.c
 *	  How the plugin behaves under each name that it answers to.
 *
 * The libraries in alias/ have us serve the slots of other plugins.  Their
 * consumers were written for those plugins, and may ignore or misread anything
 * new, so there we leave out what they leave out, and warn of it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "decoder/dialect.h"

static const char *const test_decoding_options[] = {
	"force-binary", "include-rewrites", "include-timestamp", "include-xids",
	"only-local",	"skip-empty-xacts", "stream-changes",	 NULL};

static const char *const wal2json_options[] = {"actions",
											   "add-msg-prefixes",
											   "add-tables",
											   "filter-msg-prefixes",
											   "filter-origins",
											   "filter-tables",
											   "format-version",
											   "include-column-positions",
											   "include-default",
											   "include-domain-data-type",
											   "include-lsn",
											   "include-not-null",
											   "include-origin",
											   "include-pk",
											   "include-schemas",
											   "include-timestamp",
											   "include-transaction",
											   "include-type-oids",
											   "include-types",
											   "include-typmod",
											   "include-xids",
											   "numeric-data-types-as-string",
											   "pretty-print",
											   "write-in-chunks",
											   NULL};

const Dialect own_dialect = {.plugin = "logical_toggle"};

static const Dialect peers[] = {
	{
		.plugin = "test_decoding",
		.options = test_decoding_options,
		.latched_option = "force-binary",
		.exact_spelling = true,
	},
	{
		/* As of its version 2.6 */
		.plugin = "wal2json",
		.default_format = 1,
		.options = wal2json_options,
		.retired_option = "include-unchanged-toast",
		.latched_option = "pretty-print",
		.exact_spelling = true,
		.wal2json_values = true,
		.lacks_two_phase = true,
		.ignores_ancestors = true,
		.drops_keyless_changes = true,
		.format_1_lacks_truncate = true,
		.follows_settings = true,
		.keeps_encoding = true,
		.nulls_nonfinite = true,
		.nulls_virtual = true,
		.omits_unchanged = true,
		.cuts_messages_at_nul = true,
		.unescaped_definitions = true,
		.format_2_signs_oids = true,
	},
};

/* A slot names its plugin as a library, so maybe with a folder or a suffix. */
const Dialect *
dialect_of(const char *plugin)
{
	const char *separator = last_dir_separator(plugin);
	const char *file = separator ? separator + 1 : plugin;
	const char *name = pnstrdup(file, strcspn(file, "."));

	for (int i = 0; i < lengthof(peers); i++)
	{
		if (strcmp(name, peers[i].plugin) == 0)
			return &peers[i];
	}
	return &own_dialect;
}
