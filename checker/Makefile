# The consistency checker, a client program.  scripts/check builds and runs it.

PROGRAM = checker

# Each file calls only those before it.  The headers keep the same order.
SUPPORT = format.o random.o folder.o children.o verdict.o wait.o sql.o node.o \
	writers.o tally.o
TOGGLE = events.o schema.o cluster.o grammar.o statement.o step.o history.o \
	pool.o control_file.o level.o race.o model.o text_format.o pgoutput.o \
	slot.o barrier.o fault.o hogs.o cycle.o mode.o
PUBLISHED = $(addprefix published/, events.o servers.o routes.o tables.o \
	load.o straddler.o subscription.o compare.o outsider.o fault.o cycle.o mode.o)
OBJS = $(SUPPORT) $(TOGGLE) $(PUBLISHED) main.o

PG_CPPFLAGS = -I$(includedir)
PG_CFLAGS = -pthread
PG_LIBS_INTERNAL = -L$(libdir) -L$(pkglibdir) -lpgfeutils -lpgcommon -lpgport -lpq

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The server's own libraries are not needed, and may not be installed.
LIBS = -lm

$(OBJS): $(wildcard *.h published/*.h)

all: check-order

# Fails if an object uses a symbol that a later one defines.
.PHONY: check-order
check-order: $(OBJS)
	@nm -A -P -g $(OBJS) | awk '$$3 == "U" { user[$$2] = $$1; next } \
		$$2 in user { print user[$$2], "uses", $$2, "from the later", $$1; failed = 1 } \
		END { exit failed || NR == 0 }'
