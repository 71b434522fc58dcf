/*-------------------------------------------------------------------------
 *
 * internal.h
 *	  What the files of published_only/ share.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_PUBLISHED_ONLY_INTERNAL_H
#define TOGGLE_PUBLISHED_ONLY_INTERNAL_H

#include "toggle/published_only/published_only.h"

/* Whether a row can skip logical WAL, and whether that saves enough */
typedef enum RowSaving
{
	SAVING_UNSAFE,
	SAVING_SMALL,
	SAVING_REPAYS_MARKER
} RowSaving;

/* publications.c */
extern bool toggle_is_being_detached(Oid table);
extern void toggle_look_up_table(Oid table);
extern void toggle_look_up_missed_tables(void);
extern bool toggle_is_known_unpublished(Oid table);

/* gate.c */
extern bool toggle_pass_gate(void);
extern bool toggle_knows_all_publishers(void);
extern void toggle_catch_up_with_publishers(void);
extern void toggle_forget_own_closing(void);

/* row.c */
extern RowSaving toggle_saving_of_row(Relation table, ItemPointer tid,
									  TupleTableSlot *new_row);

#endif /* TOGGLE_PUBLISHED_ONLY_INTERNAL_H */
