/*-------------------------------------------------------------------------
 *
 * json_table.h
 *	  What the two JSON formats say about a table and its columns.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_JSON_TABLE_H
#define DECODER_JSON_TABLE_H

#include "decoder/json.h"

/* Makes a format's labels for a table whose keys have been marked. */
typedef void (*Describer)(Decoder *decoder, Table *table, Relation relation);

extern Table *json_table(Decoder *decoder, Relation relation,
						 Describer describe);
extern Oid json_named_type(const Decoder *decoder, Form_pg_attribute attr,
						   int32 *typmod);
extern void json_put_type_name(Decoder *decoder, Form_pg_attribute attr);
extern void json_put_default(Decoder *decoder, Relation relation,
							 Form_pg_attribute attr);

static inline Form_pg_attribute
json_attribute(Relation relation, const Column *column)
{
	return TupleDescAttr(RelationGetDescr(relation), column->index);
}

#endif /* DECODER_JSON_TABLE_H */
