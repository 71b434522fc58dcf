/*-------------------------------------------------------------------------
 *
 * hooks.c
 *	  Taking the level over from a server that cannot switch it by itself.
 *
 * On PostgreSQL 19, builtin.c stands in for this file and all that it sets up.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "toggle/internal.h"

void
toggle_hooks_init(void)
{
	toggle_check_assumptions();
	toggle_find_control_file();
	if (toggle_configured_level() == WAL_LEVEL_MINIMAL)
		return;

	toggle_slots_init();
	toggle_level_init();
	toggle_preload_init();
	toggle_reload_init();
	toggle_replay_init();
	toggle_reader_init();
	toggle_intercept_init();
	toggle_statement_init();
	toggle_hold_init();
	toggle_events_init();
}
