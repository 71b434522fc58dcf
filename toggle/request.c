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
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "toggle/toggle.h"

#define REQUEST_PROVIDER "logical_toggle"

static const ObjectAddress request_object = {DatabaseRelationId, InvalidOid,
											 0};

bool
toggle_request_is_stored(void)
{
	/* A worker may have changed it since this transaction last looked. */
	InvalidateCatalogSnapshot();
	return GetSecurityLabel(&request_object, REQUEST_PROVIDER) != NULL;
}

/* Can it be read without waiting?  If so, that holds until commit. */
bool
toggle_request_is_readable(void)
{
	return ConditionalLockRelationOid(SharedSecLabelRelationId,
									  AccessShareLock) &&
		   ConditionalLockRelationOid(SharedSecLabelObjectIndexId,
									  AccessShareLock);
}

/* Needs a database connection. */
void
toggle_store_request(bool requested)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	SetSecurityLabel(&request_object, REQUEST_PROVIDER,
					 requested ? "enabled" : NULL);
	PopActiveSnapshot();
	CommandCounterIncrement();
}
