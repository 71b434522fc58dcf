/*-------------------------------------------------------------------------
 *
 * events.c
 *	  What happens as a transaction or subtransaction ends, and in what order.
 *
 * Core calls these in every process that has transactions, with a database or
 * without, in recovery too.  Before a commit or prepare, an error aborts the
 * transaction.  At any other event nothing may fail, wait or read a catalog.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/proc.h"

#include "toggle/internal.h"

static void
at_transaction_event(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
			toggle_check_slots_after_start();
			toggle_hold_for_connection();
			toggle_look_at_level();
			toggle_lower_at_end();
			return;
		case XACT_EVENT_PRE_PREPARE:
			toggle_refuse_prepare_in_transition();
			toggle_lower_at_end();
			return;
		case XACT_EVENT_PARALLEL_PRE_COMMIT:
			return;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_ABORT:
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PREPARE:
			break;
	}

	/* However the transaction has ended, the next one starts at "logical". */
	Assert(!TransactionIdIsValid(MyProc->xid));
	toggle_restore_level();
	toggle_forget_sparing();
	toggle_forget_creation();
	toggle_forget_uncommitted_request(TopSubTransactionId);
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId id,
						SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		toggle_forget_uncommitted_request(id);
}

void
toggle_events_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
