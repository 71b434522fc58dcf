/*-------------------------------------------------------------------------
 *
 * write.h
 *	  What the parts of the write path share.  Include it through internal.h.
 *
 *-------------------------------------------------------------------------
 */
#ifndef TOGGLE_WRITE_H
#define TOGGLE_WRITE_H

/* What writing one row at "replica" comes to */
typedef enum RowSaving
{
	SAVING_UNSAFE,
	SAVING_SMALL,
	SAVING_REPAYS_MARKER
} RowSaving;

/* published.c */
extern Oid toggle_publication_of(Oid table);
extern bool toggle_is_being_detached(Oid table);
extern void toggle_look_up_table(Oid table);
extern void toggle_look_up_missed_tables(void);
extern bool toggle_is_known_unpublished(Oid table);

/* gate.c */
extern bool toggle_pass_gate(void);
extern void toggle_gate_init(void);
extern bool toggle_knows_all_publishers(void);
extern void toggle_catch_up_with_publishers(void);
extern void toggle_forget_own_closing(void);
extern void toggle_prepare_to_publish(const Node *statement);
extern void toggle_guard_publishing(ObjectAccessType access, Oid catalog,
									Oid object, const Node *statement);

/* saving.c */
extern RowSaving toggle_saving_of_row(Relation table, ItemPointer tid,
									  TupleTableSlot *new_row);

/* spare.c */
extern int toggle_open_writers;
extern void toggle_prepare_to_spare(EState *estate);
extern bool toggle_open_window(Relation table, ItemPointer tid,
							   TupleTableSlot *new_row);
extern void toggle_forget_sparing(void);

/* owed.c */
extern bool toggle_change_is_redundant(XLogReaderState *record);
extern void toggle_forget_queued_changes(void);

/* intercept.c */
extern void toggle_intercept_init(void);

#endif /* TOGGLE_WRITE_H */
