# The program logical_toggle_upgrade.  PGXS builds one thing from OBJS, and
# that is the library.

UPGRADE = upgrade/logical_toggle_upgrade$(X)
UPGRADE_OBJS = $(patsubst %.c,%.o,$(call sources,upgrade/*.c))

.PHONY: upgrade-directory install-upgrade uninstall-upgrade clean-upgrade

all: $(UPGRADE)
install: install-upgrade
uninstall: uninstall-upgrade
clean: clean-upgrade

$(UPGRADE_OBJS): override CPPFLAGS += -I$(includedir)
$(UPGRADE_OBJS): $(call sources,upgrade/*.h upgrade/server/fence.h) | upgrade-directory

# For a build outside the source tree
upgrade-directory:
	@$(MKDIR_P) upgrade

# Debian keeps each major's static libraries in its pkglibdir.  LIBS is left
# out, since it names libraries that only the server needs.
$(UPGRADE): $(UPGRADE_OBJS)
	$(CC) $(CFLAGS) $^ -L$(pkglibdir) $(LDFLAGS) $(LDFLAGS_EX) \
		-lpgfeutils -lpgcommon -lpgport $(libpq) $(filter -lintl -lm,$(LIBS)) -o $@

install-upgrade: $(UPGRADE)
	$(MKDIR_P) '$(DESTDIR)$(bindir)'
	$(INSTALL_PROGRAM) $< '$(DESTDIR)$(bindir)'

uninstall-upgrade:
	rm -f '$(DESTDIR)$(bindir)/$(notdir $(UPGRADE))'

clean-upgrade:
	rm -f $(UPGRADE) $(UPGRADE_OBJS)
