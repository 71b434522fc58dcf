/*-------------------------------------------------------------------------
 *
 * mode.h
 *	  What main.c needs of a mode, which is one kind of run.
 *
 *-------------------------------------------------------------------------
 */
#ifndef MODE_H
#define MODE_H

#include "support.h"

/* The options that main.c leaves to the mode. */
typedef struct Options
{
	const char *plugin; /* the only one to read with, or NULL */
	bool stock;			/* the publisher has nothing preloaded */
} Options;

typedef struct Mode
{
	const Events *events;

	/* Starts the servers and the writers, and rules out what cannot happen. */
	void (*start)(const Options *options);

	/* The fault is one of the events, or their total for none. */
	void (*run_cycle)(long number, int fault);

	/* Makes the last checks, and stops the servers. */
	void (*finish)(void);
} Mode;

/* mode.c */
extern const Mode toggle_mode;

/* published/mode.c */
extern const Mode published_mode;

#endif /* MODE_H */
