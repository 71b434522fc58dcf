/*-------------------------------------------------------------------------
 *
 * dialect.h
 *	  How the plugin behaves under each name that it answers to.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_DIALECT_H
#define DECODER_DIALECT_H

/*
 * Each field is a way in which a peer departs from our own behaviour, so all
 * are zero under our own name.  Nothing outside dialect.c knows which peer has
 * which.
 */
typedef struct Dialect
{
	const char *plugin;

	/* Options */
	int default_format;			/* the format-version if none is given */
	const char *const *options; /* the only ones, up to a NULL */
	const char *retired_option; /* is refused with a SQLSTATE of its own */
	const char *latched_option; /* once on, a repeat cannot turn it off */
	bool exact_spelling;		/* case and surrounding spaces count */
	bool wal2json_values;		/* versions and lists are read by its rules */

	/* Which changes are sent */
	bool lacks_two_phase;
	bool ignores_ancestors;		  /* a partition has only its own name */
	bool drops_keyless_changes;	  /* UPDATE and DELETE need an identity */
	bool format_1_lacks_truncate; /* whatever "actions" says */

	/* What JSON makes of them */
	bool follows_settings;		/* DateStyle and so on are the reader's */
	bool keeps_encoding;		/* nothing is converted to \uXXXX */
	bool nulls_nonfinite;		/* NaN and the infinities are null */
	bool nulls_virtual;			/* so is a virtual generated column */
	bool omits_unchanged;		/* an unchanged TOAST value leaves no trace */
	bool cuts_messages_at_nul;	/* the rest of the content is lost */
	bool unescaped_definitions; /* type names and defaults go out raw */
	bool format_2_signs_oids;	/* a type OID from 2^31 up is negative */
} Dialect;

extern const Dialect own_dialect;

extern const Dialect *dialect_of(const char *plugin);

#endif /* DECODER_DIALECT_H */
