/*-------------------------------------------------------------------------
 *
 * config_files.c
 *	  Keeping the library preloaded while a slot depends on it.
 *
 * Without us, a server below wal_level "logical" does not start if it has a
 * logical slot.  Whoever edits shared_preload_libraries for another library's
 * sake would find that out at the next restart, perhaps months later.  So we
 * refuse an ALTER SYSTEM that leads there, and log a reload that does.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_parameter_acl.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "compat.h"
#include "toggle/level/internal.h"

#define LIBRARIES "shared_preload_libraries"

static object_access_hook_type_str next_object_access;
static bool files_name_us = false;

/* The last value that a file gives a setting, or else "value". */
static const char *
value_in_file(const char *file, const char *name, const char *value)
{
	ConfigVariable *first = NULL;
	ConfigVariable *last = NULL;

	/* It is for core to complain of a file that it cannot read. */
	(void) ParseConfigFile(file, false, NULL, 0, 0, DEBUG1, &first, &last);
	for (const ConfigVariable *line = first; line != NULL; line = line->next)
	{
		if (line->name != NULL && pg_strcasecmp(line->name, name) == 0)
			value = pstrdup(line->value);
	}
	FreeConfigVariables(first);
	return value;
}

static bool
changes(const VariableSetStmt *alter_system, const char *name)
{
	return alter_system != NULL &&
		   (alter_system->kind == VAR_RESET_ALL ||
			pg_strcasecmp(alter_system->name, name) == 0);
}

/*
 * What the configuration files give a setting, or else "unset".  If
 * "alter_system" is not NULL, they are taken as that statement leaves them.
 */
static const char *
value_in_files(const char *name, const char *unset,
			   VariableSetStmt *alter_system)
{
	const char *value = value_in_file(ConfigFileName, name, unset);

	if (!changes(alter_system, name))
		return value_in_file(PG_AUTOCONF_FILENAME, name, value);
	if (alter_system->kind == VAR_SET_VALUE)
		return ExtractSetVariableArgs(alter_system);
	return value;
}

/* The wal_level that the files alone would give.  The argument is as above. */
int
toggle_level_in_files(VariableSetStmt *alter_system)
{
	struct config_enum *setting =
		(struct config_enum *) find_setting("wal_level");
	int level;

	if (!config_enum_lookup_by_name(
			setting, value_in_files("wal_level", "", alter_system), &level))
		return setting->boot_val;
	return level;
}

static bool
names_our_library(const char *libraries)
{
	List *paths;
	ListCell *cell;

	/* Core loads nothing from a list that it cannot split. */
	if (!SplitDirectoriesString(pstrdup(libraries), ',', &paths))
		return false;

	foreach(cell, paths)
	{
		const char *slash = last_dir_separator(lfirst(cell));
		const char *file = slash ? slash + 1 : lfirst(cell);

		if (strcmp(file, "logical_toggle") == 0 ||
			strcmp(file, "logical_toggle" DLSUFFIX) == 0)
			return true;
	}
	return false;
}

/* An invalidated slot stops a start too.  A temporary one is gone by then. */
static bool
find_lasting_slot(NameData *name)
{
	bool found = false;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots && !found; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		found = slot->in_use && SlotIsLogical(slot) &&
				slot->data.persistency != RS_TEMPORARY;
		*name = slot->data.name;
	}
	LWLockRelease(ReplicationSlotControlLock);
	return found;
}

/* The next start is taken to have the command line of this one. */
static void
check_next_start(int elevel, VariableSetStmt *alter_system)
{
	const struct config_enum *setting =
		(struct config_enum *) find_setting("wal_level");
	NameData slot;
	int level;

	if (!find_lasting_slot(&slot) ||
		names_our_library(value_in_files(LIBRARIES, "", alter_system)))
		return;

	level = setting->gen.source == PGC_S_ARGV ?
				*setting->variable :
				toggle_level_in_files(alter_system);
	if (level < WAL_LEVEL_LOGICAL)
		ereport(
			elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			alter_system ?
				errmsg("the server would not start after this change") :
				errmsg("the server will not start with this configuration"),
			errdetail(
				"Logical slot \"%s\" needs logical_toggle in shared_preload_libraries, or wal_level = logical.",
				NameStr(slot)),
			errhint(
				"Keep logical_toggle in shared_preload_libraries. To remove it, first drop every logical slot or set wal_level = logical."));
}

/*
 * ALTER SYSTEM calls this once it has checked the user's rights and the value,
 * and has locked out any other ALTER SYSTEM.  It does not pass the value, but
 * it runs only at top level, so the portal has the statement.
 */
static void
object_access(ObjectAccessType access, Oid class_id, const char *name,
			  int sub_id, void *arg)
{
	if (access == OAT_POST_ALTER && class_id == ParameterAclRelationId &&
		sub_id == ACL_ALTER_SYSTEM && ActivePortal != NULL &&
		ActivePortal->commandTag == CMDTAG_ALTER_SYSTEM)
	{
		const PlannedStmt *plan = linitial(ActivePortal->stmts);
		VariableSetStmt *change =
			castNode(AlterSystemStmt, plan->utilityStmt)->setstmt;

		if (changes(change, LIBRARIES) || changes(change, "wal_level"))
			check_next_start(ERROR, change);
	}

	if (next_object_access)
		next_object_access(access, class_id, name, sub_id, arg);
}

/* Call in one process at each reload.  It must be able to lock the slots. */
void
toggle_check_files_at_reload(void)
{
	if (files_name_us)
		check_next_start(LOG, NULL);
}

void
toggle_config_files_init(void)
{
	/* Unless the files name us now, they do not tell whether we get loaded. */
	files_name_us = find_setting(LIBRARIES)->source != PGC_S_ARGV &&
					names_our_library(shared_preload_libraries_string);
	if (!files_name_us)
		return;

	next_object_access = object_access_hook_str;
	object_access_hook_str = object_access;
}
