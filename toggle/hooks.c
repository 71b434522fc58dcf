/*-------------------------------------------------------------------------
 *
 * hooks.c
 *	  Setting the folders up, and the hooks of core's that several need.
 *
 * Each hook is installed once.  A hook that only one folder needs is installed
 * there.  The others are here, where the order of their work can be seen.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog_internal.h"
#include "replication/walsender.h"
#include "storage/ipc.h"

#include "compat.h"
#include "toggle/check/check.h"
#include "toggle/common/common.h"
#include "toggle/control/control.h"
#include "toggle/fast/fast.h"
#include "toggle/hooks.h"
#include "toggle/level/level.h"
#include "toggle/new_slots/new_slots.h"
#include "toggle/published_only/published_only.h"
#include "toggle/write/write.h"
#include "upgrade/server/server.h"

/* A call into a folder that is built only where we own the level */
#if CORE_SWITCHES_LEVEL
#define IF_WE_OWN_LEVEL(call) ((void) 0)
#else
#define IF_WE_OWN_LEVEL(call) (call)
#endif

/* A server that has started at "minimal" is only helped with upgrades. */
static bool can_toggle;

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

static void
shmem_request(void)
{
	if (next_shmem_request)
		next_shmem_request();
	toggle_request_shmem();
}

static void
shmem_startup(void)
{
	if (next_shmem_startup)
		next_shmem_startup();
	IF_WE_OWN_LEVEL(toggle_attach_to_core());
	toggle_attach_shmem();
}

/*
 * Core calls this in every process that has transactions, with a database or
 * without, in recovery too.  Before a commit or prepare, an error aborts the
 * transaction.  At any other event nothing may fail, wait or read a catalog.
 */
static void
at_transaction_event(XactEvent event, void *arg)
{
	if (IsBinaryUpgrade &&
		(event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
		toggle_check_fence();
	if (!can_toggle)
		return;

	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
			IF_WE_OWN_LEVEL(toggle_check_slots_after_start());
			if (am_db_walsender)
			{
				toggle_watch_walsender();
				IF_WE_OWN_LEVEL(toggle_hold_for_connection());
			}
			toggle_settle_at_commit();
			IF_WE_OWN_LEVEL(toggle_lower_at_end());
			break;
		case XACT_EVENT_PRE_PREPARE:
			toggle_refuse_prepare_in_transition();
			IF_WE_OWN_LEVEL(toggle_lower_at_end());
			break;
		case XACT_EVENT_PARALLEL_PRE_COMMIT:
			break;
		default:
			/* However this one has ended, the next starts at "logical". */
			Assert(!TransactionIdIsValid(MyProc->xid));
			IF_WE_OWN_LEVEL(toggle_restore_level());
			IF_WE_OWN_LEVEL(toggle_forget_sparing());
			IF_WE_OWN_LEVEL(toggle_forget_creation());
			toggle_forget_uncommitted_request(TopSubTransactionId);
	}
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId id,
						SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		toggle_forget_uncommitted_request(id);
}

/* What each built-in resource manager had before us, which may be NULL */
static DecodeFunction next_decode[RM_MAX_BUILTIN_ID + 1];

/* Decode a record that has passed our checks. */
static void
decode_record(LogicalDecodingContext *ctx, XLogRecordBuffer *buf)
{
	DecodeFunction next = next_decode[XLogRecGetRmid(buf->record)];

	if (next == NULL)
		ReorderBufferProcessXid(ctx->reorder, XLogRecGetXid(buf->record),
								buf->origptr);
	else if (!toggle_pack_record(ctx, buf, next))
	{
		toggle_disarm_invalidations(ctx, buf->record);
		next(ctx, buf);
	}
}

#if CORE_SWITCHES_LEVEL

#define check_and_decode decode_record

#else

static object_access_hook_type next_object_access;
static GucStringCheckHook core_check_encoding;

static void
object_access(ObjectAccessType access, Oid catalog, Oid object, int sub_id,
			  void *arg)
{
	if (next_object_access)
		next_object_access(access, catalog, object, sub_id, arg);

	if (access == OAT_FUNCTION_EXECUTE)
		toggle_before_function(object);
	else
		toggle_after_catalog_change(access, catalog, object);
}

/*
 * A reload has no hook.  But in every process it sets the default of
 * client_encoding, whatever the configuration files hold.
 */
static bool
at_reload(char **encoding, void **extra, GucSource source)
{
	if (source == PGC_S_DYNAMIC_DEFAULT && MyProc != NULL)
	{
		if (AmWalWriterProcess())
			toggle_settle_after_reload();
		else if (AmCheckpointerProcess())
			toggle_check_files_at_reload();
	}
	return core_check_encoding(encoding, extra, source);
}

static void
check_and_decode(LogicalDecodingContext *ctx, XLogRecordBuffer *buf)
{
	RmgrId rmgr = XLogRecGetRmid(buf->record);
	bool is_new = (rmgr == RM_XLOG_ID || rmgr == RM_STANDBY_ID) &&
				  toggle_is_creating_slot();

	if (is_new && !toggle_admit_slot(ctx, buf->origptr))
		return;
	if (rmgr == RM_XLOG_ID)
		toggle_stop_at_announcement(buf->record);
	if (rmgr == RM_XLOG_ID || rmgr == RM_XACT_ID || rmgr == RM_STANDBY_ID ||
		rmgr == RM_HEAP_ID || rmgr == RM_HEAP2_ID)
		toggle_check_record(ctx, buf, decode_record);
	else
		decode_record(ctx, buf);
	if (is_new)
		toggle_report_new_slot(ctx);
}

static void
own_level(void)
{
	struct config_string *encoding =
		(struct config_string *) find_setting("client_encoding");

	toggle_write_init();
	toggle_new_slots_init();

	next_object_access = object_access_hook;
	object_access_hook = object_access;
	core_check_encoding = encoding->check_hook;
	encoding->check_hook = at_reload;
}

#endif

static void
decode(LogicalDecodingContext *ctx, XLogRecordBuffer *buf)
{
	/* A library that has wrapped us may still need this record afterwards. */
	bool outermost =
		RmgrTable[XLogRecGetRmid(buf->record)].rm_decode == decode;

	toggle_batch_output(ctx);
	check_and_decode(ctx, buf);
	if (outermost)
		toggle_drain_page(ctx);
}

static void
wrap_decoding(void)
{
	for (int rmgr = 0; rmgr <= RM_MAX_BUILTIN_ID; rmgr++)
	{
		next_decode[rmgr] = RmgrTable[rmgr].rm_decode;
		RmgrTable[rmgr].rm_decode = decode;
	}
}

void
toggle_init(void)
{
	can_toggle = wal_level > WAL_LEVEL_MINIMAL;

	toggle_fence_init();
	toggle_carry_init();
	toggle_define_settings();
	toggle_level_init();
	toggle_control_init();
	MarkGUCPrefixReserved("logical_toggle");
	if (can_toggle)
	{
		IF_WE_OWN_LEVEL(own_level());
		wrap_decoding();
	}

	next_shmem_request = shmem_request_hook;
	shmem_request_hook = shmem_request;
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = shmem_startup;
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
