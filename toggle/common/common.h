/*-------------------------------------------------------------------------
 *
 * common.h
 *	  What every other folder needs: shared memory, settings, and core's slots.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_COMMON_H
#define TOGGLE_COMMON_H

#include "catalog/pg_control.h"
#include "replication/slot.h"
#include "storage/lwlock.h"
#include "storage/proc.h"

/*
 * The marker, which precedes spared rows: a record of the XLOG resource
 * manager, with a code that core has not used since PostgreSQL 11.  It holds
 * one zero byte, as no record may be empty.
 */
#define XLOG_SPARING_MARKER 0xC0

/* Long enough for a switchover to point the standbys at their new primary. */
#define STANDBY_WAIT_SECS (5 * SECS_PER_MINUTE)

/* Below MaxBackends in any process that has transactions */
#define my_backend_number() (MyProc - ProcGlobal->allProcs)

#define slot_uses_pgoutput(slot)                                              \
	(strncmp(NameStr((slot)->data.plugin), "pgoutput", NAMEDATALEN) == 0)

/* Is a logical slot still being created? */
#define slot_is_unfinished(slot)                                              \
	(SlotIsLogical(slot) && (slot)->data.persistency != RS_PERSISTENT &&      \
	 XLogRecPtrIsInvalid((slot)->data.confirmed_flush))

/* shmem.c */
extern LWLock *toggle_lwlock; /* NULL unless preloaded */
extern void toggle_require_preloading(void);
extern void toggle_define_shared(const char *name, void *pointer, Size size,
								 Size size_per_backend,
								 void (*initialize)(void));
extern void toggle_define_shared_u64(const char *name,
									 pg_atomic_uint64 **pointer);
extern void toggle_request_shmem(void);
extern void toggle_attach_shmem(void);

/* settings.c */
extern bool toggle_auto_enable;
extern bool toggle_fast_decoding;
extern int toggle_off_delay;
extern bool toggle_published_only;
extern void toggle_define_settings(void);
extern const char *toggle_level_name(int level);

/* slots.c */
extern bool toggle_slot_needs_decoding(ReplicationSlot *slot);
extern bool toggle_slots_need_decoding(void);
extern bool toggle_find_slot_of_other_plugin(NameData *name);

/* start.c */
extern bool toggle_starts_from_backup(void);
extern bool toggle_starts_as_standby(const ControlFileData *file);
extern bool toggle_starts_newly_promoted(const ControlFileData *file);

/* subxact.c */
extern void toggle_run_in_subtransaction(void (*work)(void));

#endif /* TOGGLE_COMMON_H */
