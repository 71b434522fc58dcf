/*-------------------------------------------------------------------------
 *
 * routes.c
 *	  The ways in which a table comes to be published.
 *
 * The subscription always reads two publications.  "standing" has the schema
 * "shown", and the partitioned table "host" there.  "changing" is empty
 * between cycles.  So a table can reach the subscriber from the moment of a
 * commit, with no change to the subscription.
 *
 *-------------------------------------------------------------------------
 */
#include "published.h"

#define ADD "ALTER PUBLICATION changing ADD "
#define DROP "ALTER PUBLICATION changing DROP "

/* In one transaction, since pgoutput fails if a publication is missing. */
#define REPLACE "DROP PUBLICATION changing; CREATE PUBLICATION changing"

const Route routes[ROUTES] = {
	[BY_NAME] = {ADD "TABLE plain", DROP "TABLE plain", ONLY(PLAIN_COPY)},
	[BY_NAME_OF_ROOT] = {ADD "TABLE root", DROP "TABLE root", ONLY(LEAF_COPY)},
	[BY_SCHEMA] = {ADD "TABLES IN SCHEMA own", DROP "TABLES IN SCHEMA own",
				   ONLY(PLAIN_COPY)},
	[BY_SCHEMA_OF_ROOT] = {ADD "TABLES IN SCHEMA roots",
						   DROP "TABLES IN SCHEMA roots", ONLY(LEAF_COPY)},
	[FOR_ALL_TABLES] = {REPLACE " FOR ALL TABLES", REPLACE,
						ONLY(PLAIN_COPY) | ONLY(LEAF_COPY)},
	[BY_ATTACHING] = {"ALTER TABLE host ATTACH PARTITION plain DEFAULT",
					  "ALTER TABLE host DETACH PARTITION plain",
					  ONLY(PLAIN_COPY)},
	[BY_MOVING] = {"ALTER TABLE plain SET SCHEMA shown",
				   "ALTER TABLE plain SET SCHEMA own", ONLY(MOVED_COPY)},
	[BY_MOVING_ROOT] = {"ALTER TABLE root SET SCHEMA shown",
						"ALTER TABLE root SET SCHEMA roots", ONLY(LEAF_COPY),
						true},
	[BY_MOVING_EXTENSION] = {"ALTER EXTENSION tcn SET SCHEMA shown",
							 "ALTER EXTENSION tcn SET SCHEMA roots",
							 ONLY(LEAF_COPY), true}};

/*
 * PostgreSQL invalidates no partition when a partitioned table changes its
 * schema, so a running pgoutput goes on leaving their changes out.  The module
 * makes up for that.  On a stock publisher, this has pgoutput look again.
 */
const char *const wake_pgoutput =
	"ALTER PUBLICATION standing SET (publish_via_partition_root = false)";
