/*-------------------------------------------------------------------------
 *
 * options.c
 *	  The options of the output plugin.
 *
 * Names and defaults are test_decoding's for text and wal2json's for JSON.
 * When an option is repeated the last one counts, except for the lists that
 * wal2json adds up.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/builtins.h"

#include "decoder/filter.h"
#include "decoder/lists.h"

#define FOR_TEXT 0x01
#define FOR_JSON 0x02
#define FOR_BOTH (FOR_TEXT | FOR_JSON)
#define TEXT_NEEDS_VALUE 0x04 /* test_decoding ignores it without one */

typedef struct Switch
{
	const char *name;
	Size offset;
	int flags;
} Switch;

#define FIELD(name) offsetof(DecoderOptions, name)

static const Switch switches[] = {
	{"include-xids", FIELD(include_xids), FOR_BOTH},
	{"include-timestamp", FIELD(include_timestamp), FOR_BOTH},
	{"skip-empty-xacts", FIELD(skip_empty_xacts), FOR_BOTH},
	{"only-local", FIELD(only_local), FOR_BOTH},
	{"stream-changes", FIELD(stream_changes), FOR_BOTH | TEXT_NEEDS_VALUE},
	{"force-binary", FIELD(force_binary), FOR_BOTH | TEXT_NEEDS_VALUE},
	{"include-rewrites", FIELD(include_rewrites), FOR_TEXT | TEXT_NEEDS_VALUE},
	{"include-transaction", FIELD(include_transaction), FOR_JSON},
	{"include-lsn", FIELD(include_lsn), FOR_JSON},
	{"include-origin", FIELD(include_origin), FOR_JSON},
	{"include-schemas", FIELD(include_schemas), FOR_JSON},
	{"include-types", FIELD(include_types), FOR_JSON},
	{"include-type-oids", FIELD(include_type_oids), FOR_JSON},
	{"include-domain-data-type", FIELD(include_domain_data_type), FOR_JSON},
	{"include-not-null", FIELD(include_not_null), FOR_JSON},
	{"include-column-positions", FIELD(include_column_positions), FOR_JSON},
	{"include-default", FIELD(include_default), FOR_JSON},
	{"include-pk", FIELD(include_pk), FOR_JSON},
	{"numeric-data-types-as-string", FIELD(numbers_as_strings), FOR_JSON},

	/* wal2json accepts these, but heeds them only in format 1. */
	{"include-typmod", FIELD(ignored), FOR_JSON},
	{"pretty-print", FIELD(ignored), FOR_JSON},
	{"write-in-chunks", FIELD(ignored), FOR_JSON},
};

static char *
trim(const char *string)
{
	Size len;

	while (scanner_isspace(*string))
		string++;
	len = strlen(string);
	while (len > 0 && scanner_isspace(string[len - 1]))
		len--;
	return pnstrdup(string, len);
}

static bool
is_named(const DefElem *option, const char *name)
{
	return pg_strcasecmp(trim(option->defname), name) == 0;
}

static void
check_format_version(const DefElem *option)
{
	if (strcmp(trim(option_value(option)), "2") != 0)
		option_reject(
			option, "Only wal2json's format 2 is supported.",
			"Use 2 for one JSON object a change, or leave the option out for test_decoding's text format.");
}

static void
set_switch(DecoderOptions *options, const Switch *known, const DefElem *option)
{
	bool *field = (bool *) ((char *) options + known->offset);

	if (!(known->flags & (options->json ? FOR_JSON : FOR_TEXT)))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("option \"%s\" does not apply to the %s format",
						option->defname, options->json ? "JSON" : "text"),
				 options->json ?
					 errhint("Leave out \"format-version\" for text.") :
					 errhint("Set \"format-version\" to 2 for JSON.")));

	if (option->arg == NULL)
	{
		if (options->json || !(known->flags & TEXT_NEEDS_VALUE))
			*field = true;
	}
	else if (!parse_bool(trim(option_value(option)), field))
		option_reject(option, "The value must be a Boolean.", NULL);
}

static const Switch *
find_switch(const DefElem *option)
{
	const char *name = trim(option->defname);

	for (int i = 0; i < lengthof(switches); i++)
	{
		if (pg_strcasecmp(name, switches[i].name) == 0)
			return &switches[i];
	}
	return NULL;
}

static void
set_option(DecoderOptions *options, const DefElem *option)
{
	const Switch *known = find_switch(option);

	if (known != NULL)
		set_switch(options, known, option);
	else if (is_named(option, "format-version"))
		check_format_version(option);
	else if (is_named(option, "actions"))
		options->actions = filter_parse_actions(option);
	else if (is_named(option, "add-tables"))
		options->add_tables = filter_parse_tables(option, NULL);
	else if (is_named(option, "filter-tables"))
		options->filter_tables =
			filter_parse_tables(option, options->filter_tables);
	else if (is_named(option, "add-msg-prefixes"))
		options->add_prefixes =
			list_concat(options->add_prefixes, option_split(option, false));
	else if (is_named(option, "filter-msg-prefixes"))
		options->filter_prefixes =
			list_concat(options->filter_prefixes, option_split(option, false));
	else if (is_named(option, "filter-origins"))
		options->filter_origins =
			bms_join(options->filter_origins, filter_parse_origins(option));
	else
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unrecognized option \"%s\"", option->defname)));
}

/* Needs a transaction, unless no options are given. */
void
decoder_parse_options(DecoderOptions *options, List *given)
{
	bool json = false;
	ListCell *cell;

	foreach(cell, given)
		json |= is_named(lfirst_node(DefElem, cell), "format-version");

	*options = (DecoderOptions){.json = json,
								.include_xids = !json,
								.include_transaction = true,
								.include_schemas = true,
								.include_types = true,
								.actions = ~(bits32) 0};

	foreach(cell, given)
		set_option(options, lfirst_node(DefElem, cell));
}
