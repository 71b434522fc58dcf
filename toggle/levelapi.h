/*-------------------------------------------------------------------------
 *
 * levelapi.h
 *	  How the server's WAL level is read and changed.
 *
 * level/ provides this on PostgreSQL 15 to 18, and pg19/ on 19.  Code that is
 * built for every major may use nothing else of those two.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_LEVELAPI_H
#define TOGGLE_LEVELAPI_H

#include "access/xlog.h"
#include "access/xlogreader.h"
#include "datatype/timestamp.h"

/* What has happened since the server started. */
typedef struct ToggleStats
{
	bool counted; /* if not, none of it is known */
	uint64 lowered_xacts;
	uint64 unlowered_xacts;
	uint64 spared_rows;
	uint64 transitions_up;
	uint64 transitions_down;
	int64 microseconds_on;
	TimestampTz changed_at; /* of the last announcement, or 0 */
	XLogRecPtr changed_lsn;
} ToggleStats;

/* Call while preloading, before anything that depends on the level. */
extern void toggle_level_init(void);

/* As the postmaster has it, which may be a reload ahead of this process */
extern int toggle_configured_level(void);

/* Has a reload changed it since the flag was last consumed? */
extern bool toggle_reload_is_pending(void);
extern bool toggle_consume_reload_flag(void);

/* On a standby, this is the primary's level as far as replay has got. */
extern int toggle_announced_level(void);

#define toggle_is_on() (toggle_announced_level() == WAL_LEVEL_LOGICAL)

/* The level that a record announces, or -1 if it is of another kind */
extern int toggle_level_in_record(XLogReaderState *record);

/* Is decoding on, or is anything else left for toggle_turn_off() to undo? */
extern bool toggle_can_turn_off(void);

/*
 * These two are for the holder of the transition lock, within a transaction
 * and with interrupts held.  They return where in WAL the level changed, or 0
 * if it did not.  Decoding goes off in no other way, and only if "is_unneeded"
 * says so and no slot has appeared since.
 */
extern XLogRecPtr toggle_turn_on(void);
extern XLogRecPtr toggle_turn_off(bool (*is_unneeded)(void *arg), void *arg);

/* Was decoding on when recovery ended, and has it been ever since? */
extern bool toggle_is_on_since_recovery(void);

/* Did the server start as a standby, or within minutes of its promotion? */
extern bool toggle_is_newly_promoted(void);

extern ToggleStats toggle_stats(void);

#endif /* TOGGLE_LEVELAPI_H */
