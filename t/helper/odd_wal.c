/*-------------------------------------------------------------------------
 *
 * odd_wal.c
 *	  Lets the tests write WAL that is legitimate, but hard to get from SQL.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/tuptable.h"
#include "fmgr.h"

#if PG_VERSION_NUM < 170000
#define TransamVariables ShmemVariableCache
#endif

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(insert_unseen);
PG_FUNCTION_INFO_V1(reuse_xid);

/* Insert a row of nulls that decoding is meant to leave out. */
Datum
insert_unseen(PG_FUNCTION_ARGS)
{
	Relation table = table_open(PG_GETARG_OID(0), RowExclusiveLock);
	TupleTableSlot *row = table_slot_create(table, NULL);

	ExecStoreAllNullTuple(row);
	table_tuple_insert(table, row, GetCurrentCommandId(true),
					   TABLE_INSERT_NO_LOGICAL, NULL);
	ExecDropSingleTupleTableSlot(row);
	table_close(table, NoLock);
	PG_RETURN_VOID();
}

/* Take an old XID, as after a wraparound.  Nobody else may be taking one. */
Datum
reuse_xid(PG_FUNCTION_ARGS)
{
	FullTransactionId next = TransamVariables->nextXid;

	TransamVariables->nextXid = FullTransactionIdFromU64(PG_GETARG_INT64(0));
	(void) GetTopTransactionId();
	TransamVariables->nextXid = next;
	PG_RETURN_VOID();
}
