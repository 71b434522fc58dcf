# The parts of "make installcheck" that PGXS lacks.

# Some builds ship without the TAP modules.  Those of any major drive them all.
TAP_LIB ?= $(firstword $(wildcard $(top_srcdir)/src/test/perl \
	/usr/lib/postgresql/*/lib/pgxs/src/test/perl))
PROVE_FLAGS = --jobs 4 --timer

.PHONY: installcheck-tap not-root regress.conf

not-root:
	@test "$$(id -u)" != 0 || { echo "PostgreSQL does not run as root:" \
		"run this as another user, or use scripts/test." >&2; exit 1; }

# Older minor releases refuse to start with output_plugin_libraries set.
regress.conf: not-root
	$(MKDIR_P) tmp_check
	{ echo "shared_preload_libraries = 'logical_toggle'"; \
	  echo "wal_level = replica"; \
	  echo "max_prepared_transactions = 10"; \
	  if '$(bindir)/postgres' --describe-config | grep -q '^output_plugin_libraries'; then \
	    echo "output_plugin_libraries = 'pgoutput, test_decoding, wal2json, logical_toggle'"; \
	  fi; } > $@

# Loaded by the tests from the build directory, and never installed.
TEST_LIBS = $(patsubst %.c,%.so,$(call sources,t/helper/*.c))

t/helper/%.so: t/helper/%.c
	$(MKDIR_P) $(@D)
	$(CC) $(CFLAGS) -fvisibility=default $(CPPFLAGS) $(LDFLAGS) $(LDFLAGS_SL) -shared -o $@ $<

# The library, as if built against headers in which one struct is larger.  Each
# macro turns a field into several.  Only the check at start gets to see that.
ifneq (,$(filter toggle/level/assumptions.o,$(OBJS)))
TEST_LIBS += $(patsubst %,t/helper/larger_%.so,ReplicationSlot PGPROC ControlFileData)
else
TEST_LIBS := $(filter-out %/custom_scan.so %/rival.so %/odd_wal.so,$(TEST_LIBS))
endif
t/helper/larger_ReplicationSlot.so: FIELD = active_cv
t/helper/larger_PGPROC.so: FIELD = lockGroupLink
t/helper/larger_ControlFileData.so: FIELD = nameDataLen

t/helper/larger_%.so: toggle/level/assumptions.c $(filter-out toggle/level/assumptions.o,$(OBJS))
	$(MKDIR_P) $(@D)
	$(CC) $(CFLAGS) $(CFLAGS_SL) $(CPPFLAGS) '-D$(FIELD)=$(FIELD), more[16]' \
		$(LDFLAGS) $(LDFLAGS_SL) -shared -o $@ $^

installcheck: installcheck-tap

installcheck-tap: not-root $(TEST_LIBS)
	@test -n "$(TAP_LIB)" || { echo "Set TAP_LIB to the directory that holds" \
		"PostgreSQL/Test/Cluster.pm." >&2; exit 1; }
	rm -rf tmp_check
	$(MKDIR_P) tmp_check
	cd $(srcdir) && TESTDIR='$(CURDIR)' TESTDATADIR='$(CURDIR)/tmp_check' \
		TESTLOGDIR='$(CURDIR)/tmp_check/log' top_builddir='$(CURDIR)/tmp_check' \
		PATH="$(bindir):$$PATH" PG_REGRESS='$(top_builddir)/src/test/regress/pg_regress' \
		prove -I '$(TAP_LIB)' -I t/lib $(PROVE_FLAGS) $(PROVE_TESTS)
