/*-------------------------------------------------------------------------
 *
 * requests.c
 *	  The stored requests of logical_toggle_enable().
 *
 * Each is a row in pg_shseclabel, on the database with OID 0.  Unlike a file,
 * a row follows the primary to its standbys and into point-in-time recovery,
 * and these can be read without a database connection.  pg_dumpall and
 * pg_upgrade leave them out.
 *
 * The provider is "logical_toggle" for the unnamed request, and otherwise
 * that, a colon and the name.  The label is "SINCE EXPIRES ROLE", with the
 * times as TimestampTz values or 0.  It is too short for TOAST, which a
 * process with no database could not read.  Any other label, such as the
 * "enabled" of 1.0, stands for a request that does not expire.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "catalog/pg_shseclabel.h"
#include "commands/seclabel.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "toggle/control/internal.h"

#define UNNAMED_PROVIDER "logical_toggle"
#define NAMED_PROVIDER UNNAMED_PROVIDER ":"

static const ObjectAddress request_object = {DatabaseRelationId, InvalidOid,
											 0};

/* Under toggle_lwlock */
static struct
{
	/* The end of the commit that last changed the requests, or 0 if unknown */
	XLogRecPtr requests_lsn;

	/* A copy of the stored requests, as the last transition left them */
	bool requests_are_known;
	int nrequests;
	ToggleReason requests[MAX_NAMED_REQUESTS + 1];
} * shared;

void
toggle_requests_init(void)
{
	toggle_define_shared("logical_toggle requests", &shared, sizeof(*shared),
						 0, NULL);
}

/* Appends a copy. */
List *
toggle_append_reason(List *reasons, const ToggleReason *reason)
{
	return lappend(reasons, memcpy(palloc(sizeof(ToggleReason)), reason,
								   sizeof(ToggleReason)));
}

bool
toggle_is_unnamed_request(const ToggleReason *reason)
{
	return reason->kind == REASON_REQUEST && NameStr(reason->name)[0] == '\0';
}

bool
toggle_has_expired(const ToggleReason *request)
{
	return request->expires_at != 0 &&
		   request->expires_at <= GetCurrentTimestamp();
}

static char *
text_column(Relation catalog, HeapTuple row, AttrNumber column)
{
	bool isnull;

	return TextDatumGetCString(
		heap_getattr(row, column, RelationGetDescr(catalog), &isnull));
}

static List *
add_row(List *requests, Relation catalog, HeapTuple row)
{
	const char *provider =
		text_column(catalog, row, Anum_pg_shseclabel_provider);
	ToggleReason request = {.kind = REASON_REQUEST};
	char *label;

	if (strncmp(provider, NAMED_PROVIDER, strlen(NAMED_PROVIDER)) == 0)
		namestrcpy(&request.name, provider + strlen(NAMED_PROVIDER));
	else if (strcmp(provider, UNNAMED_PROVIDER) != 0)
		return requests;

	label = text_column(catalog, row, Anum_pg_shseclabel_label);
	request.since = strtoi64(label, &label, 10);
	request.expires_at = strtoi64(label, &label, 10);
	if (label[0] == ' ')
		namestrcpy(&request.role, label + 1);
	return toggle_append_reason(requests, &request);
}

static List *
scan_catalog(void)
{
	Relation catalog = table_open(SharedSecLabelRelationId, AccessShareLock);
	List *requests = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;

	/* A worker may have changed them since this transaction last looked. */
	InvalidateCatalogSnapshot();

	ScanKeyInit(&keys[0], Anum_pg_shseclabel_objoid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(request_object.objectId));
	ScanKeyInit(&keys[1], Anum_pg_shseclabel_classoid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(request_object.classId));

	/* A process with no database may be unable to load the index. */
	scan = systable_beginscan(catalog, SharedSecLabelObjectIndexId,
							  criticalSharedRelcachesBuilt, NULL,
							  lengthof(keys), keys);
	while ((row = systable_getnext(scan)) != NULL)
		requests = add_row(requests, catalog, row);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return requests;
}

/* Read the copy in shared memory.  Returns false if there is none. */
bool
toggle_recall_requests(List **requests)
{
	bool known;

	*requests = NIL;
	LWLockAcquire(toggle_lwlock, LW_SHARED);
	known = shared->requests_are_known;
	for (int i = 0; i < shared->nrequests; i++)
		*requests = toggle_append_reason(*requests, &shared->requests[i]);
	LWLockRelease(toggle_lwlock);
	return known;
}

/* For the holder of the transition lock, and only what has been committed. */
void
toggle_remember_requests(List *requests, bool known)
{
	ListCell *cell;

	LWLockAcquire(toggle_lwlock, LW_EXCLUSIVE);
	shared->requests_are_known = known;
	shared->nrequests = 0;
	foreach(cell, requests)
	{
		if (!toggle_has_expired(lfirst(cell)) &&
			shared->nrequests < lengthof(shared->requests))
			shared->requests[shared->nrequests++] =
				*(const ToggleReason *) lfirst(cell);
	}
	LWLockRelease(toggle_lwlock);
}

/*
 * Never waits.  Any role can queue for an exclusive lock on a catalog, and so
 * keep everybody out of it for as long as some reader stays.  We then go by
 * the copy, and return false if there is none.
 */
bool
toggle_peek_at_requests(List **requests)
{
	bool readable =
		ConditionalLockRelationOid(SharedSecLabelRelationId, AccessShareLock);

	if (!readable)
		return toggle_recall_requests(requests);

	readable = ConditionalLockRelationOid(SharedSecLabelObjectIndexId,
										  AccessShareLock);
	if (readable)
	{
		*requests = scan_catalog();
		UnlockRelationOid(SharedSecLabelObjectIndexId, AccessShareLock);
	}
	UnlockRelationOid(SharedSecLabelRelationId, AccessShareLock);
	return readable || toggle_recall_requests(requests);
}

/*
 * Returns a list of ToggleReason, which may include expired requests.  Waits
 * for the catalog only if nothing else can tell.
 */
List *
toggle_read_requests(void)
{
	List *requests;

	return toggle_peek_at_requests(&requests) ? requests : scan_catalog();
}

/* Pass the end of the commit record of a change, or 0 until that is known. */
void
toggle_note_requests_lsn(XLogRecPtr lsn)
{
	LWLockAcquire(toggle_lwlock, LW_EXCLUSIVE);
	shared->requests_lsn = lsn;
	LWLockRelease(toggle_lwlock);
}

/* A flushed position in WAL by which a standby has the committed requests. */
XLogRecPtr
toggle_requests_lsn(void)
{
	XLogRecPtr lsn;

	LWLockAcquire(toggle_lwlock, LW_SHARED);
	lsn = shared->requests_lsn;
	LWLockRelease(toggle_lwlock);
	return XLogRecPtrIsInvalid(lsn) ? GetFlushRecPtr(NULL) : lsn;
}

/* Write or delete the row of a request. */
void
toggle_store_request(const ToggleReason *request, bool present)
{
	const char *provider =
		toggle_is_unnamed_request(request) ?
			UNNAMED_PROVIDER :
			psprintf(NAMED_PROVIDER "%s", NameStr(request->name));

	Assert(OidIsValid(MyDatabaseId));

	/* For toggle_requests_lsn(), even at synchronous_commit = off */
	ForceSyncCommit();
	toggle_note_requests_lsn(InvalidXLogRecPtr);

	PushActiveSnapshot(GetTransactionSnapshot());
	SetSecurityLabel(&request_object, provider,
					 present ? psprintf(INT64_FORMAT " " INT64_FORMAT " %s",
										request->since, request->expires_at,
										NameStr(request->role)) :
							   NULL);
	PopActiveSnapshot();
	CommandCounterIncrement();
}
