/*-------------------------------------------------------------------------
 *
 * published_only.h
 *	  Sparing the rows of unpublished tables their logical WAL.
 *
 * The head of spare.c says why no change is lost.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_PUBLISHED_ONLY_H
#define TOGGLE_PUBLISHED_ONLY_H

#include "catalog/objectaccess.h"
#include "nodes/execnodes.h"

/* publications.c */
extern List *toggle_lineage_of(Oid table);
extern Oid toggle_publication_of(Oid table);

/* gate.c */
extern void toggle_gate_init(void);
extern void toggle_prepare_to_publish(const Node *statement);
extern void toggle_guard_publishing(ObjectAccessType access, Oid catalog,
									Oid object, const Node *statement);

/* spare.c */
extern void toggle_prepare_to_spare(EState *estate);
extern bool toggle_begin_spared_write(Relation table, ItemPointer tid,
									  TupleTableSlot *new_row);
extern void toggle_forget_sparing(void);
extern const char *toggle_why_not_spared(Relation table);

#endif /* TOGGLE_PUBLISHED_ONLY_H */
