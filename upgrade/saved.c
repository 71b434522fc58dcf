/*-------------------------------------------------------------------------
 *
 * saved.c
 *	  The saved file, which is also each cluster's fence.
 *
 * It is empty until the checks have passed, and then has lines such as these:
 *
 *		logical_toggle_upgrade 1
 *		cluster SYSTEM_IDENTIFIER NEXT_XID NEXT_OID END_OF_WAL
 *		slot NAME DATABASE PLUGIN TWO_PHASE FAILOVER
 *		request WORD
 *		upgraded
 *		checksum CRC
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

#define FORMAT_VERSION 1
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
					  "cluster " UINT64_FORMAT " " UINT64_FORMAT
					  " " UINT64_FORMAT " " UINT64_FORMAT "\n",
					  saved->system_identifier, saved->next_xid,
					  saved->next_oid, saved->end_of_wal);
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
	if (saved->upgraded)
		appendPQExpBufferStr(text, "upgraded\n");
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

	if (count == 2 && strcmp(words[0], "request") == 0)
		add_request(saved, words[1]);
	else if (count == 1 && strcmp(words[0], "upgraded") == 0)
		saved->upgraded = true;
	else
		return false;
	return true;
}

static void
report_damage(const Cluster *cluster, const char *detail)
{
	const Cluster *other =
		cluster == &old_cluster ? &new_cluster : &old_cluster;

	pg_log_error("saved file \"%s/%s\" is damaged", cluster->datadir,
				 cluster->fence_file);
	pg_log_error_detail("%s", detail);
	pg_log_error_hint("Replace it with its copy \"%s/%s\", or cancel.",
					  other->datadir, other->fence_file);
	exit(1);
}

/* This comes first, as another version may have another kind of checksum. */
static void
check_version(const Cluster *cluster, const char *text)
{
	const size_t prefix = strlen(PROGRAM_NAME " ");
	long version;

	if (strncmp(text, PROGRAM_NAME " ", prefix) != 0 ||
		!isdigit((unsigned char) text[prefix]))
		report_damage(cluster, "It does not begin with a version.");

	version = strtol(text + prefix, NULL, 10);
	if (version != FORMAT_VERSION)
	{
		pg_log_error("saved file \"%s/%s\" has unsupported version %ld",
					 cluster->datadir, cluster->fence_file, version);
		pg_log_error_hint("Use the release of %s that saved it, or cancel.",
						  PROGRAM_NAME);
		exit(1);
	}
}

/* Returns NULL if the cluster is not fenced, or if the file is still empty. */
Saved *
read_saved(const Cluster *cluster)
{
	size_t length;
	char *text = read_file(cluster, cluster->fence_file, &length);
	char *last_line;
	char *line;
	Saved *saved;

	if (text == NULL || length == 0)
		return NULL;
	check_version(cluster, text);

	last_line = strstr(text, "\nchecksum ");
	if (last_line == NULL || strlen(text) != length)
		report_damage(cluster, "It is incomplete.");
	last_line++;
	if (strcmp(last_line, checksum_line(text, last_line - text)) != 0)
		report_damage(cluster, "Its checksum does not match.");

	saved = pg_malloc0(sizeof(Saved));
	line = strchr(text, '\n') + 1;
	for (int number = 2; number == 2 || line < last_line; number++)
	{
		char *end = strchr(line, '\n');

		*end = '\0';
		if (!parse_line(line, number, saved))
			report_damage(cluster, psprintf("Line %d is invalid.", number));
		line = end + 1;
	}
	return saved;
}
