# The consistency checker, a client program.  scripts/check builds and runs it.

PG_CONFIG ?= pg_config
LIBDIR := $(shell $(PG_CONFIG) --libdir)

CPPFLAGS += -I$(shell $(PG_CONFIG) --includedir)
CFLAGS ?= -O2 -g
CFLAGS += -pthread -Wall -Wextra -Wno-unused-parameter -Wmissing-prototypes \
	-Wdeclaration-after-statement $(COPT)
LDFLAGS += -L$(LIBDIR) -Wl,-rpath,$(LIBDIR)

checker: $(wildcard *.c *.h)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.c,$^) -lpq

.PHONY: clean
clean:
	rm -f checker
