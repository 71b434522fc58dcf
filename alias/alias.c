/*-------------------------------------------------------------------------
 *
 * alias.c
 *	  A library that hands another plugin's slots to logical_toggle.
 *
 * It is installed once under each peer's name, in a folder of its own.  The
 * server looks for a slot's plugin along dynamic_library_path, so a folder
 * listed there before $libdir takes the place of the real plugin.  Which peer
 * to behave like is for decoder/dialect.c to tell from the slot.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "replication/output_plugin.h"

#include "compat.h"

PG_MODULE_MAGIC;

void
_PG_output_plugin_init(OutputPluginCallbacks *cb)
{
	LogicalOutputPluginInit init =
		(LogicalOutputPluginInit) load_external_function(
			"$libdir/logical_toggle", "_PG_output_plugin_init", true, NULL);

	init(cb);
}
