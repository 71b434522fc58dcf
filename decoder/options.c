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

#include "common/string.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "decoder/filter.h"

typedef struct Option Option;
typedef void (*Setter)(DecoderOptions *options, const Option *known,
					   const DefElem *given);

struct Option
{
	const char *name;
	Setter set;
	Size offset; /* of its field, if the setter serves several */
	int group;	 /* OPTIONS_*, or 0 if every format takes it */
	bool needs_value;
};

/* Marks a switch that test_decoding ignores if it comes without a value. */
#define NEEDS_VALUE true

static const char *
trim(const Dialect *dialect, const char *string)
{
	Size len;

	if (dialect->exact_spelling)
		return string;

	while (scanner_isspace(*string))
		string++;
	len = strlen(string);
	while (len > 0 && scanner_isspace(string[len - 1]))
		len--;
	return pnstrdup(string, len);
}

static bool
is_same(const char *name, const char *other_or_null)
{
	return other_or_null != NULL && strcmp(name, other_or_null) == 0;
}

static void
set_switch(DecoderOptions *options, const Option *known, const DefElem *given)
{
	bool *field = (bool *) ((char *) options + known->offset);
	bool value = true;

	if (given->arg == NULL)
	{
		if (known->needs_value && options->format->some_switches_need_values)
			return;
	}
	else if (!parse_bool(trim(options->dialect, option_value(given)), &value))
		option_reject(given, ERRCODE_INVALID_PARAMETER_VALUE,
					  "The value must be a Boolean.", NULL);

	if (value || !is_same(known->name, options->dialect->latched_option))
		*field = value;
}

/* Returns 0 for anything but a whole number. */
static int
parse_version(const Dialect *dialect, const DefElem *given)
{
	char *rest;
	int version;

	errno = 0;
	version = strtoint(trim(dialect, option_value(given)), &rest, 10);
	return errno == 0 && *rest == '\0' ? version : 0;
}

/* wal2json reads it as a setting, and without a value takes its latest. */
static int
parse_wal2json_version(const DefElem *given)
{
	int version = 2;

	if (given->arg != NULL &&
		!parse_int(option_value(given), &version, 0, NULL))
		option_reject(given, ERRCODE_INVALID_PARAMETER_VALUE,
					  "The value must be an integer.", NULL);
	return version;
}

static void
set_format(DecoderOptions *options, const Option *known, const DefElem *given)
{
	const Dialect *dialect = options->dialect;
	int version = dialect->wal2json_values ? parse_wal2json_version(given) :
											 parse_version(dialect, given);
	const Format *format = version > 0 ? format_of(version) : NULL;

	if (format != NULL)
		options->format = format;
	else
		option_reject(
			given,
			dialect->wal2json_values ? ERRCODE_FEATURE_NOT_SUPPORTED :
									   ERRCODE_INVALID_PARAMETER_VALUE,
			"There is no such format.",
			"Use 1 for one JSON object a transaction, or 2 for one a change.");
}

static List *
split(const DecoderOptions *options, const DefElem *given, ListKind kind)
{
	return options->dialect->wal2json_values ?
			   option_split_as_wal2json(given, kind) :
			   option_split(given, kind);
}

static void
set_actions(DecoderOptions *options, const Option *known, const DefElem *given)
{
	List *entries = split(options, given, LIST_OF_NAMES);

	/*
	 * Only wal2json's syntax gets here without a value.  It then leaves the
	 * actions alone, whereas it empties each of the lists below.
	 */
	if (given->arg != NULL)
		options->actions = filter_parse_actions(options->dialect, entries);
}

static void
set_tables(DecoderOptions *options, const Option *known, const DefElem *given)
{
	TableFilter *filter = (TableFilter *) ((char *) options + known->offset);
	List *entries = split(options, given, LIST_OF_TABLES);

	if (given->arg == NULL || filter == &options->add_tables)
		filter_replace_tables(filter, entries);
	else
		filter_add_tables(filter, entries);
}

static void
set_prefixes(DecoderOptions *options, const Option *known,
			 const DefElem *given)
{
	List **prefixes = (List **) ((char *) options + known->offset);

	*prefixes = list_concat(given->arg ? *prefixes : NIL,
							split(options, given, LIST_OF_NAMES));
}

static void
set_origins(DecoderOptions *options, const Option *known, const DefElem *given)
{
	List *entries = split(options, given, LIST_OF_ORIGINS);

	options->filter_origins =
		bms_join(given->arg ? options->filter_origins : NULL,
				 filter_parse_origins(options->dialect, entries));
}

#define FIELD(name) offsetof(DecoderOptions, name)
#define SWITCH(name) set_switch, FIELD(name)

static const Option known_options[] = {
	{"format-version", set_format},
	{"include-xids", SWITCH(include_xids)},
	{"include-timestamp", SWITCH(include_timestamp)},
	{"skip-empty-xacts", SWITCH(skip_empty_xacts)},
	{"force-binary", SWITCH(force_binary), 0, NEEDS_VALUE},
	{"stream-changes", SWITCH(stream_changes), OPTIONS_STREAMING, NEEDS_VALUE},
	{"include-rewrites", SWITCH(include_rewrites), OPTIONS_REWRITES,
	 NEEDS_VALUE},

	{"include-transaction", SWITCH(include_transaction), OPTIONS_JSON},
	{"include-lsn", SWITCH(include_lsn), OPTIONS_JSON},
	{"include-origin", SWITCH(include_origin), OPTIONS_JSON},
	{"include-schemas", SWITCH(include_schemas), OPTIONS_JSON},
	{"include-types", SWITCH(include_types), OPTIONS_JSON},
	{"include-typmod", SWITCH(include_typmod), OPTIONS_JSON},
	{"include-type-oids", SWITCH(include_type_oids), OPTIONS_JSON},
	{"include-domain-data-type", SWITCH(include_domain_data_type),
	 OPTIONS_JSON},
	{"include-not-null", SWITCH(include_not_null), OPTIONS_JSON},
	{"include-column-positions", SWITCH(include_column_positions),
	 OPTIONS_JSON},
	{"include-default", SWITCH(include_default), OPTIONS_JSON},
	{"include-pk", SWITCH(include_pk), OPTIONS_JSON},
	{"numeric-data-types-as-string", SWITCH(numbers_as_strings), OPTIONS_JSON},
	{"pretty-print", SWITCH(pretty_print), OPTIONS_JSON},
	{"write-in-chunks", SWITCH(write_in_chunks), OPTIONS_JSON},

	{"only-local", SWITCH(only_local)},
	{"actions", set_actions},
	{"add-tables", set_tables, FIELD(add_tables)},
	{"filter-tables", set_tables, FIELD(filter_tables)},
	{"add-msg-prefixes", set_prefixes, FIELD(add_prefixes)},
	{"filter-msg-prefixes", set_prefixes, FIELD(filter_prefixes)},
	{"filter-origins", set_origins},
};

static bool
dialect_accepts(const Dialect *dialect, const char *name)
{
	if (dialect->options == NULL)
		return true;
	for (const char *const *option = dialect->options; *option; option++)
	{
		if (strcmp(name, *option) == 0)
			return true;
	}
	return false;
}

/* Returns NULL if the dialect has no such option. */
static const Option *
find_option_named(const Dialect *dialect, const char *name)
{
	if (!dialect_accepts(dialect, name))
		return NULL;
	for (int i = 0; i < lengthof(known_options); i++)
	{
		if (pg_strcasecmp(name, known_options[i].name) == 0)
			return &known_options[i];
	}
	return NULL;
}

static const Option *
look_up(const Dialect *dialect, const DefElem *given)
{
	const char *name = trim(dialect, given->defname);
	const Option *known = find_option_named(dialect, name);
	char *hyphenated;

	if (known != NULL)
		return known;
	if (is_same(name, dialect->retired_option))
		ereport(ERROR, (errcode(ERRCODE_INVALID_NAME),
						errmsg("option \"%s\" is no longer supported", name)));

	hyphenated = pstrdup(name);
	for (char *c = hyphenated; (c = strchr(c, '_')) != NULL;)
		*c = '-';
	known = find_option_named(dialect, hyphenated);
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("unrecognized option \"%s\"", given->defname),
			 known ? errhint("Perhaps you meant \"%s\".", known->name) : 0));
}

static void
check_format_takes(const Format *format, const Option *known,
				   const DefElem *given)
{
	if (known->group != 0 && !(known->group & format->option_groups))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("option \"%s\" does not apply to %s", given->defname,
						format->name),
				 known->group & format_of(2)->option_groups ?
					 errhint("Set \"format-version\" to 2 for JSON.") :
					 errhint("Leave out \"format-version\" for text.")));
}

/* Needs a transaction, unless no options are given. */
void
decoder_parse_options(DecoderOptions *options, const Dialect *dialect,
					  List *given)
{
	ListCell *cell;

	*options = (DecoderOptions){.dialect = dialect,
								.format = format_of(dialect->default_format),
								.include_transaction = true,
								.include_schemas = true,
								.include_types = true,
								.include_typmod = true,
								.actions = ~(bits32) 0};

	/*
	 * The format decides what the other options mean.  Looking up every name
	 * first also keeps a misspelled format-version from being blamed on them.
	 */
	foreach(cell, given)
	{
		const Option *known = look_up(dialect, lfirst(cell));

		if (known->set == set_format)
			set_format(options, known, lfirst(cell));
	}
	options->include_xids = options->format->xids_by_default;

	foreach(cell, given)
	{
		const Option *known = look_up(dialect, lfirst(cell));

		check_format_takes(options->format, known, lfirst(cell));
		if (known->set != set_format)
			known->set(options, known, lfirst(cell));
	}
}
