/*-------------------------------------------------------------------------
 *
 * owed.c
 *	  Keeping spared rows from filling the reorder buffer.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "compat.h"
#include "toggle/internal.h"

/* Spared changes that agree in all of this get the same verdict. */
typedef struct Kind
{
	uint64 epoch;
	TransactionId xid;
	Oid file;
	uint32 origin;
	uint32 operation;
} Kind;

/* Those that have been queued, with a newcomer evicting an older one */
static Kind queued[1024];
static uint64 epoch = 1;

/*
 * Call for a new decoding context, and for any record after which a
 * transaction may see other catalogs than before it.
 */
void
toggle_forget_queued_changes(void)
{
	epoch++;
}

/*
 * Can this spared change be left out of the reorder buffer?  pgoutput gets
 * none of them, so one of each kind is enough to stop at.  The others would
 * take more memory than core accounts for, and be spilled to disk for nothing.
 */
bool
toggle_change_is_redundant(XLogReaderState *record)
{
	Kind kind = {epoch, XLogRecGetXid(record), record_file_number(record),
				 XLogRecGetOrigin(record), XLogRecGetInfo(record)};
	Kind *place =
		&queued[hash_bytes((const unsigned char *) &kind, sizeof(kind)) %
				lengthof(queued)];
	bool seen = memcmp(place, &kind, sizeof(kind)) == 0;

	*place = kind;
	return seen && slot_uses_pgoutput(MyReplicationSlot);
}
