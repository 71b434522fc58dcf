/*-------------------------------------------------------------------------
 *
 * no_mprotect.c
 *	  For LD_PRELOAD: a system that lets no program change its own memory's
 *	  protection.
 *
 *-------------------------------------------------------------------------
 */
#include <errno.h>
#include <sys/mman.h>

__attribute__((visibility("default"))) int
mprotect(void *address, size_t length, int protection)
{
	errno = EACCES;
	return -1;
}
