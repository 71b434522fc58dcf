/*-------------------------------------------------------------------------
 *
 * warnings.c
 *	  Telling the reader of mistyped filters, and of data that it does not get.
 *
 * Almost any text is a possible name, so a mistyped list is seldom a syntax
 * error.  It just matches nothing, and the slot moves past changes that the
 * reader wanted, or sends those that it meant to keep back.
 *
 * Each warning is given once for a process and slot.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "replication/slot.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "decoder/warnings.h"

#define MAX_SHOWN_LENGTH 200

/*
 * The fingerprints of what this process has warned of.  They outlive a
 * decoding context, since a polling reader makes one for each call.
 */
static HTAB *warned = NULL;

static uint64
slot_fingerprint(uint64 seed)
{
	const char *slot = NameStr(MyReplicationSlot->data.name);

	return hash_bytes_extended((const uint8 *) slot, strlen(slot), seed);
}

static uint64
fingerprint(const ListEntry *entry)
{
	const char *option = entry->option->defname;
	uint64 hash = hash_bytes_extended((const uint8 *) option, strlen(option),
									  slot_fingerprint(0));

	return hash_bytes_extended((const uint8 *) entry->typed,
							   entry->typed_length, hash);
}

bool
warning_was_given(const ListEntry *entry)
{
	uint64 key = fingerprint(entry);

	return warned != NULL && hash_search(warned, &key, HASH_FIND, NULL);
}

/* Returns false if the warning with this fingerprint has been given. */
static bool
claim_warning(uint64 key)
{
	HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(uint64)};
	bool found;

	if (warned == NULL)
		warned = hash_create("logical_toggle warnings", 16, &control,
							 HASH_ELEM | HASH_BLOBS);
	hash_search(warned, &key, HASH_ENTER, &found);
	return !found;
}

/*
 * Is this a control character, an unusual space, or a mark with no width?  The
 * first two ranges hold in the single-byte encodings too.
 */
static bool
is_invisible(pg_wchar c)
{
	static const pg_wchar ranges[][2] = {
		{0x00, 0x1F},	  {0x7F, 0xA0},		{0xAD, 0xAD},	  {0x34F, 0x34F},
		{0x61C, 0x61C},	  {0x1680, 0x1680}, {0x180E, 0x180E}, {0x2000, 0x200F},
		{0x2028, 0x202F}, {0x205F, 0x206F}, {0x3000, 0x3000}, {0x3164, 0x3164},
		{0xFE00, 0xFE0F}, {0xFEFF, 0xFEFF}};

	for (int i = 0; i < lengthof(ranges); i++)
	{
		if (c >= ranges[i][0] && c <= ranges[i][1])
			return true;
	}
	return false;
}

/* Returns the characters of some text, followed by a zero. */
static pg_wchar *
characters(const char *text, int len)
{
	pg_wchar *wide =
		palloc_extended((len + 1) * sizeof(pg_wchar), MCXT_ALLOC_HUGE);

	pg_mb2wchar_with_len(text, wide, len);
	return wide;
}

/*
 * Returns the start of some text, with invisible characters escaped.  A
 * character that the client's encoding lacks would turn the warning into an
 * error, and so would a part of one in SQL_ASCII.  Where either can happen, we
 * escape all but ASCII.
 */
static char *
shown(const char *text, int len)
{
	int clipped = pg_mbcliplen(text, len, MAX_SHOWN_LENGTH);
	bool unicode = (GetDatabaseEncoding() == PG_UTF8);
	bool only_ascii = GetDatabaseEncoding() == PG_SQL_ASCII ||
					  GetDatabaseEncoding() != pg_get_client_encoding();
	StringInfoData buf;

	initStringInfo(&buf);
	for (const pg_wchar *c = characters(text, clipped); *c != 0; c++)
	{
		char bytes[MAX_MULTIBYTE_CHAR_LEN + 1];

		if (is_invisible(*c) || (only_ascii && *c > 0x7F))
			appendStringInfo(&buf, unicode ? "\\u%04X" : "\\x%02X", *c);
		else
			appendBinaryStringInfo(&buf, bytes,
								   pg_wchar2mb_with_len(c, bytes, 1));
	}
	if (clipped < len)
		appendStringInfoString(&buf, "...");
	return buf.data;
}

/* Returns what a character in a name suggests, or NULL. */
static const char *
typo_behind(pg_wchar c)
{
	static const char quotes[] =
		"Quotation marks in it are taken as part of the name.";
	static const char separators[] = "Only a comma separates entries.";
	static const struct
	{
		const char *signs;
		const char *cause;
	} typos[] = {
		{"[]{}()", "Brackets in it are taken as part of the name."},
		{"'\"`", quotes},
		{";| \t\n\r", separators},
		{"%*?",
		 "Names are not patterns; the only wildcard is * for a whole schema or table name."},
		{"\\", "A backslash in it is taken as part of the name."},
	};

	for (int i = 0; i < lengthof(typos); i++)
	{
		if (c < 0x80 && strchr(typos[i].signs, (int) c) != NULL)
			return typos[i].cause;
	}
	if (is_invisible(c))
		return "It contains an invisible character.";

	/* Word processors curl quotes, and East Asian keyboards widen commas. */
	if (c >= 0x2018 && c <= 0x201F)
		return quotes;
	if (c == 0x3001 || c == 0xFF0C || c == 0xFF1B)
		return separators;
	return NULL;
}

/* Whoever quotes or escapes a name means the characters that can be seen. */
static const char *
typo_in(const ListName *name)
{
	for (const pg_wchar *c = characters(name->text, strlen(name->text));
		 *c != 0; c++)
	{
		const char *cause = typo_behind(*c);

		if (cause != NULL && (!name->verbatim || is_invisible(*c)))
			return cause;
	}
	return NULL;
}

/* Returns a sentence on how the entry seems to be mistyped, or NULL. */
const char *
likely_typo(const ListEntry *entry)
{
	const char *value = option_value(entry->option);
	const char *cause = NULL;

	if (entry->schema.text == NULL)
	{
		bool is_whole_value =
			(entry->typed == value && value[entry->typed_length] == '\0');

		if (is_whole_value && value[0] == '"' && strchr(value, ',') != NULL)
			return "Double quotes make one name of the whole list.";
		return typo_in(&entry->name);
	}

	if (!name_is_wildcard(&entry->schema))
		cause = typo_in(&entry->schema);
	if (cause == NULL && !name_is_wildcard(&entry->name))
		cause = typo_in(&entry->name);
	return cause;
}

/* "problem" completes a sentence about the entry. */
void
warn_of_entry(const ListEntry *entry, const char *problem, const char *cause)
{
	if (claim_warning(fingerprint(entry)))
		ereport(WARNING, (errmsg("entry \"%s\" of option \"%s\" %s",
								 shown(entry->typed, entry->typed_length),
								 entry->option->defname, problem),
						  errdetail("%s", cause)));
}

/*
 * Warns that only its case keeps the entry from matching a table or, if
 * "schema" is NULL, the prefix of a message.
 */
void
warn_of_case(const ListEntry *entry, const char *schema, const char *name)
{
	const char *missed;

	if (!claim_warning(fingerprint(entry)))
		return;

	missed = schema ? psprintf("%s.%s", schema, name) : name;
	ereport(WARNING,
			(errmsg("filter \"%s\" does not match %s \"%s\"",
					shown(entry->typed, entry->typed_length),
					schema ? "table" : "message prefix",
					shown(missed, strlen(missed))),
			 schema ? errdetail("Names in table filters are case-sensitive.") :
					  errdetail("Prefixes are case-sensitive.")));
}

/* Names the table of the line, if it has one. */
void
warn_of_loss(Line *line, Loss loss)
{
	static const struct
	{
		const char *what;
		const char *hint;
	} losses[] = {
		[LOSS_NONFINITE] =
			{"sends NaN and the infinities as null",
			 "Set the option \"numeric-data-types-as-string\" to get them."},
		[LOSS_VIRTUAL] =
			{"sends virtual generated columns as null",
			 "WAL has no value for them. Compute them from the other columns."},
		[LOSS_TRUNCATE] = {"leaves out TRUNCATE in format 1",
						   "Set \"format-version\" to 2 to get it."},
		[LOSS_AFTER_NUL] =
			{"cuts messages at their first NUL byte",
			 "A slot of the plugin \"logical_toggle\" sends them whole."},
	};
	const char *table = line->table;

	if (!claim_warning(slot_fingerprint(loss)))
		return;

	/* The error context would repeat the name, unescaped. */
	line->table = NULL;
	ereport(WARNING,
			(errmsg("replication slot \"%s\" %s",
					NameStr(MyReplicationSlot->data.name), losses[loss].what),
			 table ? errdetail("This first happened in table %s.",
							   shown(table, strlen(table))) :
					 0,
			 errhint("%s", losses[loss].hint)));
	line->table = table;
}
