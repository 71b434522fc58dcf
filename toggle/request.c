/*-------------------------------------------------------------------------
 *
 * request.c
 *	  The stored request of logical_toggle_enable().
 *
 * It is a row in pg_shseclabel, on the database with OID 0.  Unlike a file,
 * a row follows the primary to its standbys and into point-in-time recovery,
 * and this one can be read without a database connection.  pg_dumpall and
 * pg_upgrade leave it out.  Only the presence of the row matters.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_database.h"
#include "catalog/pg_shseclabel.h"
#include "commands/seclabel.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "toggle/toggle.h"

#define REQUEST_PROVIDER "logical_toggle"

static const ObjectAddress request_object = {DatabaseRelationId, InvalidOid,
											 0};

static bool
read_request(void)
{
	/* A worker may have changed it since this transaction last looked. */
	InvalidateCatalogSnapshot();
	return GetSecurityLabel(&request_object, REQUEST_PROVIDER) != NULL;
}

/*
 * Never waits.  Any role can queue for an exclusive lock on a catalog, and so
 * keep everybody out of it for as long as some reader stays.  We then go by
 * what the last transition found.
 */
RequestState
toggle_peek_at_request(void)
{
	RequestState state = toggle_control->request;

	if (!ConditionalLockRelationOid(SharedSecLabelRelationId, AccessShareLock))
		return state;
	if (ConditionalLockRelationOid(SharedSecLabelObjectIndexId,
								   AccessShareLock))
	{
		state = read_request() ? REQUEST_STORED : REQUEST_ABSENT;
		UnlockRelationOid(SharedSecLabelObjectIndexId, AccessShareLock);
	}
	UnlockRelationOid(SharedSecLabelRelationId, AccessShareLock);
	return state;
}

/* Waits for the catalog only if nothing else can tell. */
bool
toggle_request_is_stored(void)
{
	RequestState state = toggle_peek_at_request();

	return state == REQUEST_UNKNOWN ? read_request() : state == REQUEST_STORED;
}

/* Needs a database connection. */
void
toggle_store_request(bool requested)
{
	Assert(OidIsValid(MyDatabaseId));

	PushActiveSnapshot(GetTransactionSnapshot());
	SetSecurityLabel(&request_object, REQUEST_PROVIDER,
					 requested ? "enabled" : NULL);
	PopActiveSnapshot();
	CommandCounterIncrement();
}
