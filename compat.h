/*-------------------------------------------------------------------------
 *
 * compat.h
 *	  Differences between the supported major versions of PostgreSQL.
 *
 *-------------------------------------------------------------------------
 */
#ifndef LOGICAL_TOGGLE_COMPAT_H
#define LOGICAL_TOGGLE_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "logical_toggle needs PostgreSQL 15 to 18"
#elif PG_VERSION_NUM >= 190000
#error "logical_toggle needs PostgreSQL 15 to 18; later versions switch the WAL level in core"
#endif

/* Output plugin */

/* Toggle */

#endif /* LOGICAL_TOGGLE_COMPAT_H */
