# logical_toggle: build with PGXS.  PG_CONFIG selects the server.

EXTENSION = logical_toggle
MODULE_big = logical_toggle
PGFILEDESC = "logical_toggle - switch logical decoding without a restart"
DATA = logical_toggle--1.0.sql logical_toggle--1.0--1.1.sql logical_toggle--1.1--1.2.sql

PG_CONFIG ?= pg_config
PG_MAJOR := $(shell $(PG_CONFIG) --version | sed 's/[^0-9]*\([0-9]*\).*/\1/')

# From 19 core switches the level, and toggle/pg19 stands in for much of ours.
FOLDERS = decoder upgrade/server $(addprefix toggle/,common control fast read)
ifneq (,$(filter 15 16 17 18,$(PG_MAJOR)))
FOLDERS += $(addprefix toggle/,level write published_only check new_slots)
else
FOLDERS += toggle/pg19
endif

HERE := $(dir $(firstword $(MAKEFILE_LIST)))
sources = $(patsubst $(HERE)%,%,$(sort $(wildcard $(addprefix $(HERE),$(1)))))

OBJS = $(patsubst %.c,%.o,$(call sources,*.c toggle/*.c $(FOLDERS:%=%/*.c)))

# Every test starts its own server, since the module must be preloaded.
REGRESS = $(basename $(notdir $(call sources,sql/*.sql)))
REGRESS_OPTS = --temp-instance=tmp_check/regress --temp-config=regress.conf \
	--encoding=UTF8 --no-locale
REGRESS_PREP = regress.conf
PROVE_TESTS = t/*.pl
EXTRA_CLEAN = regress.conf tmp_check t/helper/*.o t/helper/*.so

# Export only what the server looks up, as PGXS does by itself from 16 on.
PG_CFLAGS = -fvisibility=hidden
PG_CPPFLAGS = '-DPGDLLEXPORT=__attribute__((visibility("default")))'

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(call sources,*.h toggle/*.h $(FOLDERS:%=%/*.h)) | object-directories

# For a build outside the source tree
.PHONY: object-directories
object-directories:
	@$(MKDIR_P) $(FOLDERS)

include $(sort $(wildcard $(HERE)*/*.mk))
include $(HERE)dist.mk
