/*-------------------------------------------------------------------------
 *
 * saved.c
 *	  The saved file, which is also each cluster's fence.
 *
 * It is empty until the checks have passed, and then has lines such as these:
 *
 *		logical_toggle_upgrade 2
 *		cluster SYSTEM_IDENTIFIER NEXT_XID NEXT_OID END_OF_WAL
 *		from OLD_DATA_DIRECTORY
 *		into NEW_DIRECTORY
 *		slot NAME DATABASE PLUGIN TWO_PHASE FAILOVER
 *		request WORD
 *		subscription NAME DATABASE ORIGIN POSITION TABLES
 *		upgraded
 *		restored END_OF_WAL SHARES_FILES
 *		cancelled
 *		checksum CRC
 *
 * Version 1 has only the lines "cluster", "slot", "request" and "upgraded".
 *
 * Numbers are decimal, and flags are 0 or 1.  In names, a space, a percent
 * sign and each byte that is not printable ASCII are written as %XX.  The last
 * line has the CRC-32C of all that precedes it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include <ctype.h>

#include "port/pg_crc32c.h"

#include "upgrade/upgrade.h"

#define FORMAT_VERSION 2
#define MAX_WORDS 6

/* Returns the new entry, for the caller to fill in. */
Slot *
add_slot(Saved *saved)
{
	saved->slots =
		pg_realloc(saved->slots, (saved->nslots + 1) * sizeof(Slot));
	return &saved->slots[saved->nslots++];
}

void
add_request(Saved *saved, char *word)
{
	saved->requests =
		pg_realloc(saved->requests, (saved->nrequests + 1) * sizeof(char *));
	saved->requests[saved->nrequests++] = word;
}

/* Returns the new entry, for the caller to fill in. */
Subscription *
add_subscription(Saved *saved)
{
	saved->subscriptions =
		pg_realloc(saved->subscriptions,
				   (saved->nsubscriptions + 1) * sizeof(Subscription));
	return &saved->subscriptions[saved->nsubscriptions++];
}

static char *
checksum_line(const char *text, size_t length)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, text, length);
	FIN_CRC32C(crc);
	return psprintf("checksum %08X\n", crc);
}

static void
append_name(PQExpBuffer text, const char *name)
{
	appendPQExpBufferChar(text, ' ');
	for (const unsigned char *c = (const unsigned char *) name; *c; c++)
	{
		if (*c > ' ' && *c <= '~' && *c != '%')
			appendPQExpBufferChar(text, *c);
		else
			appendPQExpBuffer(text, "%%%02X", *c);
	}
}

void
write_saved(const Cluster *cluster, const Saved *saved)
{
	PQExpBuffer text = createPQExpBuffer();

	appendPQExpBuffer(text, PROGRAM_NAME " %d\n", FORMAT_VERSION);
	appendPQExpBuffer(text,
					  CLUSTER_LINE_START UINT64_FORMAT " " UINT64_FORMAT "\n",
					  saved->system_identifier, saved->next_xid,
					  saved->next_oid, saved->end_of_wal);
	appendPQExpBufferStr(text, "from");
	append_name(text, old_cluster.datadir);
	appendPQExpBufferStr(text, "\ninto");
	append_name(text, new_cluster.directory);
	appendPQExpBufferChar(text, '\n');
	for (int i = 0; i < saved->nslots; i++)
	{
		const Slot *slot = &saved->slots[i];

		appendPQExpBufferStr(text, "slot");
		append_name(text, slot->name);
		append_name(text, slot->database);
		append_name(text, slot->plugin);
		appendPQExpBuffer(text, " %d %d\n", slot->two_phase, slot->failover);
	}
	for (int i = 0; i < saved->nrequests; i++)
		appendPQExpBuffer(text, "request %s\n", saved->requests[i]);
	for (int i = 0; i < saved->nsubscriptions; i++)
	{
		const Subscription *sub = &saved->subscriptions[i];

		appendPQExpBufferStr(text, "subscription");
		append_name(text, sub->name);
		append_name(text, sub->database);
		appendPQExpBuffer(text, " " UINT64_FORMAT " %s %s\n", sub->origin,
						  sub->position, sub->tables);
	}
	if (saved->upgraded)
		appendPQExpBufferStr(text, "upgraded\n");
	if (saved->restored_at != 0)
		appendPQExpBuffer(text, RESTORED_WORD " " UINT64_FORMAT " %d\n",
						  saved->restored_at, saved->shares_files);
	if (saved->cancelled)
		appendPQExpBufferStr(text, CANCELLED_WORD "\n");
	appendPQExpBufferStr(text, checksum_line(text->data, text->len));

	if (PQExpBufferBroken(text))
		pg_fatal("out of memory");
	write_file(cluster, cluster->fence_file, text->data);
	destroyPQExpBuffer(text);
}

/* Decodes in place. */
static bool
parse_name(char *word, char **name)
{
	char *to = *name = word;

	for (const char *from = word; *from != '\0'; from++)
	{
		if (*from != '%')
			*to++ = *from;
		else if (isxdigit((unsigned char) from[1]) &&
				 isxdigit((unsigned char) from[2]))
		{
			*to++ = (char) strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
			from += 2;
		}
		else
			return false;
	}
	*to = '\0';
	return true;
}

static bool
parse_number(const char *word, uint64 *number)
{
	char *end;

	errno = 0;
	*number = strtou64(word, &end, 10);
	return isdigit((unsigned char) word[0]) && *end == '\0' && errno == 0;
}

static bool
parse_flag(const char *word, bool *flag)
{
	*flag = strcmp(word, "1") == 0;
	return *flag || strcmp(word, "0") == 0;
}

static bool
parse_slot(char **words, Saved *saved)
{
	Slot *slot = add_slot(saved);

	return parse_name(words[1], &slot->name) &&
		   parse_name(words[2], &slot->database) &&
		   parse_name(words[3], &slot->plugin) &&
		   parse_flag(words[4], &slot->two_phase) &&
		   parse_flag(words[5], &slot->failover);
}

static bool
parse_subscription(char **words, Saved *saved)
{
	Subscription *sub = add_subscription(saved);

	sub->position = words[4];
	sub->tables = words[5];
	return parse_name(words[1], &sub->name) &&
		   parse_name(words[2], &sub->database) &&
		   parse_number(words[3], &sub->origin);
}

/* The line after the version describes the cluster, and no other does. */
static bool
parse_line(char *line, int number, Saved *saved)
{
	char *words[MAX_WORDS + 1];
	int count = 0;

	for (char *word = strtok(line, " "); word != NULL && count <= MAX_WORDS;
		 word = strtok(NULL, " "))
		words[count++] = word;

	if (number == 2)
		return count == 5 && strcmp(words[0], "cluster") == 0 &&
			   parse_number(words[1], &saved->system_identifier) &&
			   parse_number(words[2], &saved->next_xid) &&
			   parse_number(words[3], &saved->next_oid) &&
			   parse_number(words[4], &saved->end_of_wal);
	if (count == 6 && strcmp(words[0], "slot") == 0)
		return parse_slot(words, saved);
	if (count == 6 && strcmp(words[0], "subscription") == 0)
		return parse_subscription(words, saved);
	if (count == 2 && strcmp(words[0], "from") == 0)
		return parse_name(words[1], &saved->old_datadir);
	if (count == 2 && strcmp(words[0], "into") == 0)
		return parse_name(words[1], &saved->new_directory);
	if (count == 3 && strcmp(words[0], RESTORED_WORD) == 0)
		return parse_number(words[1], &saved->restored_at) &&
			   parse_flag(words[2], &saved->shares_files);

	if (count == 2 && strcmp(words[0], "request") == 0)
		add_request(saved, words[1]);
	else if (count == 1 && strcmp(words[0], "upgraded") == 0)
		saved->upgraded = true;
	else if (count == 1 && strcmp(words[0], CANCELLED_WORD) == 0)
		saved->cancelled = true;
	else
		return false;
	return true;
}

/* Returns what is wrong with the text, or NULL. */
static const char *
parse_text(char *text, size_t length, Saved *saved)
{
	const size_t prefix = strlen(PROGRAM_NAME " ");
	char *last_line = strstr(text, "\nchecksum ");
	char *line;

	/* This comes first, as another version may have another checksum. */
	if (strncmp(text, PROGRAM_NAME " ", prefix) != 0 ||
		!isdigit((unsigned char) text[prefix]))
		return "it does not begin with a version";
	saved->version = (int) strtol(text + prefix, NULL, 10);
	if (saved->version < 1 || saved->version > FORMAT_VERSION)
		return psprintf("it has unsupported version %d", saved->version);

	if (last_line == NULL || strlen(text) != length)
		return "it is incomplete";
	last_line++;
	if (strcmp(last_line, checksum_line(text, last_line - text)) != 0)
		return "its checksum does not match";

	line = strchr(text, '\n') + 1;
	for (int number = 2; number == 2 || line < last_line; number++)
	{
		char *end = strchr(line, '\n');

		*end = '\0';
		if (!parse_line(line, number, saved))
			return psprintf("line %d is invalid", number);
		line = end + 1;
	}
	return NULL;
}

/*
 * Returns NULL if there is no such file, or if it is still empty.  Only cancel
 * goes on without a file that cannot be understood.
 */
Saved *
read_saved(const Cluster *cluster, const char *name)
{
	const Cluster *other =
		cluster == &old_cluster ? &new_cluster : &old_cluster;
	size_t length;
	char *text = cluster->exists ? read_file(cluster, name, &length) : NULL;
	const char *fault;
	Saved *saved;

	if (text == NULL || length == 0)
		return NULL;
	saved = pg_malloc0(sizeof(Saved));
	fault = parse_text(text, length, saved);
	if (fault == NULL)
		return saved;

	pg_log_generic(options.command == COMMAND_CANCEL ? PG_LOG_WARNING :
													   PG_LOG_ERROR,
				   PG_LOG_PRIMARY, "cannot use saved file \"%s/%s\": %s",
				   cluster->datadir, name, fault);
	if (options.command == COMMAND_CANCEL)
		return NULL;
	if (saved->version > FORMAT_VERSION)
		pg_log_error_hint("Use the release of %s that saved it, or cancel.",
						  PROGRAM_NAME);
	else
		pg_log_error_hint("Replace it with its copy \"%s/%s\", or cancel.",
						  other->datadir, other->fence_file);
	exit(1);
}

/* The same for a new cluster, whose file gets another name at the restore. */
Saved *
read_saved_of_new(const Cluster *cluster)
{
	Saved *saved = read_saved(cluster, NEW_FENCE_FILE);

	return saved != NULL ? saved : read_saved(cluster, RESTORED_FILE);
}

bool
is_same_save(const Saved *a, const Saved *b)
{
	return a->system_identifier == b->system_identifier &&
		   a->next_xid == b->next_xid;
}
