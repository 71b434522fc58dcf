# "make dist" packs the last commit as a source tarball for PGXN and Debian.

DIST_VERSION = $(shell perl -MJSON::PP -0777 -ne \
	'print decode_json($$_)->{version}' $(HERE)META.json)
DIST_NAME = $(EXTENSION)-$(DIST_VERSION)

.PHONY: dist

# The checker's patch makes a build that loses changes, so it is never shipped.
dist:
	git -C $(HERE) archive --prefix=$(DIST_NAME)/ \
		--output='$(CURDIR)/$(DIST_NAME).tar.gz' HEAD -- ':!checker/*.patch'
