# The libraries that stand in for other plugins.  Each has a folder to itself,
# so that dynamic_library_path can choose one without the other.

ALIAS_NAMES = test_decoding wal2json
ALIAS_LIB = alias/alias$(DLSUFFIX)
ALIAS_DIR = $(DESTDIR)$(pkglibdir)/logical_toggle_as

.PHONY: install-alias uninstall-alias clean-alias alias-directory

all: $(ALIAS_LIB)
install: install-alias
uninstall: uninstall-alias
clean: clean-alias

# PGXS has the rules for the object and the library.
alias/alias.o: $(call sources,compat.h) | alias-directory

# For a build outside the source tree
alias-directory:
	@$(MKDIR_P) alias

install-alias: $(ALIAS_LIB)
	for name in $(ALIAS_NAMES); do \
	  $(MKDIR_P) '$(ALIAS_DIR)'/$$name && \
	  $(INSTALL_SHLIB) $< '$(ALIAS_DIR)'/$$name/$$name$(DLSUFFIX) || exit; \
	done

uninstall-alias:
	rm -rf '$(ALIAS_DIR)'

clean-alias:
	rm -f alias/alias.o $(ALIAS_LIB)
