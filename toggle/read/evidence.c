/*-------------------------------------------------------------------------
 *
 * evidence.c
 *	  Telling from the WAL alone that a transaction was lowered.
 *
 * A lowered writer leaves no mark, so this costs no WAL and works on WAL of
 * any age.  It goes by what core always writes at "logical":
 *
 * - A commit record names its database.
 * - An update or a multi-insert of a user table carries the new rows.
 * - A change to a catalog directly follows a NEW_CID record for that catalog.
 *
 * The exception is an update that follows the marker of spare.c.
 *
 * Only such proof counts.  A single insert without its row proves nothing,
 * since core and extensions write those with TABLE_INSERT_NO_LOGICAL.  Nor
 * does a delete, which has no row at "logical" either if the table has no
 * replica identity.  check/catalogs.c looks into that.
 *
 * Reading may start between a NEW_CID record and its change, or after a
 * marker.  The transaction that is then wrongly accused began before the
 * slot's restart_lsn, so it ends before anything that the slot must deliver.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_control.h"
#include "storage/standbydefs.h"

#include "compat.h"
#include "toggle/common/common.h"
#include "toggle/read/read.h"

/*
 * A transaction or subtransaction.  One that only inserts and updates user
 * rows at "logical", as most do, never gets an entry.
 */
typedef struct Xact
{
	TransactionId xid;
	bool lowered;	  /* has it written a record that proves so? */
	bool spares;	  /* has it written a marker? */
	Oid database;	  /* InvalidOid until a record shows it */
	Oid catalog_file; /* named by a NEW_CID whose change is yet to come */
} Xact;

/* Returns false if the record is of another kind. */
bool
toggle_parse_xact_end(XLogReaderState *record, XactEnd *end)
{
	uint8 info = XLogRecGetInfo(record);
	void *data = XLogRecGetData(record);
	xl_xact_parsed_commit commit;
	xl_xact_parsed_abort abort;

	if (XLogRecGetRmid(record) != RM_XACT_ID)
		return false;

	end->operation = info & XLOG_XACT_OPMASK;
	end->commits = end->operation == XLOG_XACT_COMMIT ||
				   end->operation == XLOG_XACT_COMMIT_PREPARED;
	if (end->commits || end->operation == XLOG_XACT_PREPARE)
	{
		if (end->commits)
			ParseCommitRecord(info, data, &commit);
		else
			ParsePrepareRecord(info, data, &commit);
		end->xid = commit.twophase_xid;
		end->nsubxacts = commit.nsubxacts;
		end->subxacts = commit.subxacts;
		end->names_database = commit.xinfo & XACT_XINFO_HAS_DBINFO;
		end->database = commit.dbId;
	}
	else if (end->operation == XLOG_XACT_ABORT ||
			 end->operation == XLOG_XACT_ABORT_PREPARED)
	{
		ParseAbortRecord(info, data, &abort);
		end->xid = abort.twophase_xid;
		end->nsubxacts = abort.nsubxacts;
		end->subxacts = abort.subxacts;
		end->names_database = abort.xinfo & XACT_XINFO_HAS_DBINFO;
		end->database = abort.dbId;
	}
	else
		return false;

	end->two_phase = TransactionIdIsValid(end->xid);
	if (!end->two_phase)
		end->xid = XLogRecGetXid(record);
	return true;
}

/* For a record of the heap's two resource managers: insert or update? */
static bool
writes_new_row(XLogReaderState *record)
{
	uint8 operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;

	if (XLogRecGetRmid(record) == RM_HEAP2_ID)
		return operation == XLOG_HEAP2_MULTI_INSERT;
	return operation == XLOG_HEAP_INSERT || operation == XLOG_HEAP_UPDATE ||
		   operation == XLOG_HEAP_HOT_UPDATE;
}

/* For the same records: does it carry a new row for decoding? */
bool
toggle_record_has_new_row(XLogReaderState *record)
{
	const void *data = XLogRecGetData(record);

	if (!writes_new_row(record))
		return false;
	if (XLogRecGetRmid(record) == RM_HEAP2_ID)
		return ((const xl_heap_multi_insert *) data)->flags &
			   XLH_INSERT_CONTAINS_NEW_TUPLE;
	if ((XLogRecGetInfo(record) & XLOG_HEAP_OPMASK) == XLOG_HEAP_INSERT)
		return ((const xl_heap_insert *) data)->flags &
			   XLH_INSERT_CONTAINS_NEW_TUPLE;
	return ((const xl_heap_update *) data)->flags &
		   XLH_UPDATE_CONTAINS_NEW_TUPLE;
}

/* All of its memory belongs to "context". */
Evidence *
toggle_evidence_create(MemoryContext context)
{
	HASHCTL options = {.keysize = sizeof(TransactionId),
					   .entrysize = sizeof(Xact),
					   .hcxt = context};

	return hash_create("logical_toggle evidence", 64, &options,
					   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* This runs for every row, and mostly there are no entries. */
static Xact *
find_xact(Evidence *evidence, TransactionId xid)
{
	if (hash_get_num_entries(evidence) == 0)
		return NULL;
	return hash_search(evidence, &xid, HASH_FIND, NULL);
}

static Xact *
enter_xact(Evidence *evidence, TransactionId xid)
{
	bool found;
	Xact *xact = hash_search(evidence, &xid, HASH_ENTER, &found);

	if (!found)
		*xact = (Xact){.xid = xid};
	return xact;
}

static void
forget_xact(Evidence *evidence, TransactionId xid)
{
	if (find_xact(evidence, xid) != NULL)
		hash_search(evidence, &xid, HASH_REMOVE, NULL);
}

/*
 * A crash ends transactions without a record.  Their entries must not be held
 * against those that get the same XIDs after a wraparound.
 */
static void
forget_xacts_before(Evidence *evidence, TransactionId oldest_running)
{
	HASH_SEQ_STATUS scan;
	const Xact *xact;

	hash_seq_init(&scan, evidence);
	while ((xact = hash_seq_search(&scan)) != NULL)
	{
		if (TransactionIdPrecedes(xact->xid, oldest_running))
			forget_xact(evidence, xact->xid);
	}
}

/* Could this change to a user table lack its row because that was spared? */
static bool
may_be_spared(const Xact *xact, XLogReaderState *record)
{
	uint8 operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;

	if (!xact->spares || XLogRecGetRmid(record) != RM_HEAP_ID)
		return false;

	/* The other kind of delete takes back a speculative insertion. */
	if (operation == XLOG_HEAP_DELETE)
		return !(((xl_heap_delete *) XLogRecGetData(record))->flags &
				 XLH_DELETE_IS_SUPER);
	return operation != XLOG_HEAP_INSERT;
}

static Finding
add_heap_record(Evidence *evidence, XLogReaderState *record)
{
	bool is_heap = XLogRecGetRmid(record) == RM_HEAP_ID;
	uint8 operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	bool deletes = is_heap && operation == XLOG_HEAP_DELETE;
	bool proof;
	bool spared = false;
	Xact *xact;

	if (!is_heap && operation == XLOG_HEAP2_NEW_CID)
	{
		enter_xact(evidence, XLogRecGetXid(record))->catalog_file =
			new_cid_file_number((xl_heap_new_cid *) XLogRecGetData(record));
		return FOUND_NOTHING;
	}
	if (!deletes && !writes_new_row(record))
		return FOUND_NOTHING;
	if (deletes ? ((xl_heap_delete *) XLogRecGetData(record))->flags &
					  XLH_DELETE_CONTAINS_OLD :
				  toggle_record_has_new_row(record))
	{
		/* A user catalog table has both a NEW_CID record and the row. */
		if ((xact = find_xact(evidence, XLogRecGetXid(record))) != NULL)
			xact->catalog_file = InvalidOid;
		return FOUND_NOTHING;
	}

	xact = enter_xact(evidence, XLogRecGetXid(record));
	if (OidIsValid(record_database(record)))
		xact->database = record_database(record);

	if (xact->catalog_file == record_file_number(record))
		proof = false;
	else if ((spared = may_be_spared(xact, record)))
		proof = false;
	else if (deletes || (is_heap && operation == XLOG_HEAP_INSERT))
	{
		/* Only a catalog has so low a number, until it is rewritten. */
		proof = record_file_number(record) < FirstUnpinnedObjectId;
	}
	else
		proof = true;

	xact->catalog_file = InvalidOid;
	xact->lowered |= proof;
	if (spared)
		return FOUND_SPARED_ROW;
	return proof ? FOUND_LOWERED_ROW : FOUND_NOTHING;
}

/*
 * Take in the next record.  A commit or abort makes us forget the transaction,
 * so ask about it first.
 */
Finding
toggle_evidence_add(Evidence *evidence, XLogReaderState *record)
{
	uint8 info = XLogRecGetInfo(record) & ~XLR_INFO_MASK;
	XactEnd end;

	switch (XLogRecGetRmid(record))
	{
		case RM_HEAP_ID:
		case RM_HEAP2_ID:
			return add_heap_record(evidence, record);
		case RM_XLOG_ID:
			if (info != XLOG_SPARING_MARKER)
				break;
			enter_xact(evidence, XLogRecGetXid(record))->spares = true;
			return FOUND_MARKER;
		case RM_STANDBY_ID:
			if (info == XLOG_RUNNING_XACTS)
				forget_xacts_before(
					evidence, ((xl_running_xacts *) XLogRecGetData(record))
								  ->oldestRunningXid);
			break;
		case RM_XACT_ID:
			if (!toggle_parse_xact_end(record, &end) ||
				end.operation == XLOG_XACT_PREPARE)
				break;
			forget_xact(evidence, end.xid);
			for (int i = 0; i < end.nsubxacts; i++)
				forget_xact(evidence, end.subxacts[i]);
			break;
	}
	return FOUND_NOTHING;
}

/* Has this transaction or subtransaction written a marker? */
bool
toggle_evidence_of_sparing(Evidence *evidence, TransactionId xid)
{
	const Xact *xact = find_xact(evidence, xid);

	return xact != NULL && xact->spares;
}

/*
 * Is this transaction or subtransaction known to have been lowered?  Either
 * way, sets *database if its records have shown which one it runs in.
 */
bool
toggle_evidence_against(Evidence *evidence, TransactionId xid, Oid *database)
{
	const Xact *xact = find_xact(evidence, xid);

	if (xact == NULL)
		return false;
	if (OidIsValid(xact->database))
		*database = xact->database;
	return xact->lowered;
}

/*
 * Was any part of the transaction lowered, other than one that was rolled
 * back?  Sets *database to its database, or to InvalidOid if nothing says.
 */
bool
toggle_evidence_at_end(Evidence *evidence, const XactEnd *end, Oid *database)
{
	bool lowered = end->commits && !end->names_database;

	*database = end->database;
	lowered |= toggle_evidence_against(evidence, end->xid, database);
	for (int i = 0; i < end->nsubxacts; i++)
		lowered |=
			toggle_evidence_against(evidence, end->subxacts[i], database);
	return lowered;
}
