/*-------------------------------------------------------------------------
 *
 * blocks.h
 *	  Finding the bytes that a JSON string must escape, many at a time.
 *
 * Going byte by byte, the wide load of the benchmark takes 50% longer.
 *
 *-------------------------------------------------------------------------
 */
#ifndef DECODER_BLOCKS_H
#define DECODER_BLOCKS_H

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

/* How many bytes we compare at once */
#define BLOCK 16

/* The compiler uses vector instructions for these where there are any. */
typedef int8 Block __attribute__((vector_size(BLOCK)));
typedef uint64 BlockHalves __attribute__((vector_size(BLOCK)));

/* Returns ones in each byte that needs escaping. */
static inline BlockHalves
find_escapes(Block block)
{
	/*
	 * Flipping 0x02 puts '"' right after the control characters, and flipping
	 * 0x80 makes them the lowest signed values, so one comparison finds all.
	 */
	return (BlockHalves) (((block ^ (int8) 0x82) <= (int8) ('"' ^ 0x82)) |
						  (block == '\\'));
}

static inline BlockHalves
copy_block(char *out, const char *text)
{
	Block block;

	memcpy(&block, text, BLOCK);
	memcpy(out, &block, BLOCK);
	return find_escapes(block);
}

static inline bool
is_plain(BlockHalves found)
{
	return (found[0] | found[1]) == 0;
}

/* How many bytes come before the first that was found? */
static inline int
plain_prefix(BlockHalves found)
{
	int half = (found[0] == 0);

	/* In network order, the first byte has the highest bits. */
	return half * 8 + 7 -
		   pg_leftmost_one_pos64(pg_ntoh64(half ? found[1] : found[0])) / 8u;
}

#endif /* DECODER_BLOCKS_H */
