/*-------------------------------------------------------------------------
 *
 * options.c
 *	  The command line and the environment.
 *
 * The options are pg_upgrade's, with the same names and defaults.  Those after
 * "--" go to it as they are.  We read them too, since we must start the same
 * servers as it does, and must not take its --check for an upgrade.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "fe_utils/option_utils.h"
#include "getopt_long.h"

#include "upgrade/upgrade.h"

#define DEFAULT_PORT 50432

Options options;
Cluster old_cluster = {.label = "old", .fence_file = OLD_FENCE_FILE};
Cluster new_cluster = {.label = "new", .fence_file = NEW_FENCE_FILE};

static void
help(const char *progname)
{
	/* clang-format off */
	printf("%s carries logical replication slots through pg_upgrade.\n\n", progname);
	printf("Usage:\n");
	printf("  %s run     [OPTION]... [-- PG_UPGRADE_OPTION...]\n", progname);
	printf("  %s save    [OPTION]...\n", progname);
	printf("  %s restore [OPTION]...\n", progname);
	printf("  %s cancel  [OPTION]...\n", progname);
	printf("\nCommands:\n");
	printf("  run      save, run pg_upgrade and restore, or go on after an interruption\n");
	printf("  save     check and record the slots and requests, and fence both clusters\n");
	printf("  restore  after pg_upgrade, create them in the new cluster and lift its fence\n");
	printf("  cancel   go back to the old cluster, and lift its fence\n");
	printf("\nOptions:\n");
	printf("  -b, --old-bindir=BINDIR    old cluster executable directory (PGBINOLD)\n");
	printf("  -B, --new-bindir=BINDIR    new cluster executable directory (PGBINNEW;\n");
	printf("                             default is this program's directory)\n");
	printf("  -c, --check                with run or save, only report what would stop it\n");
	printf("  -d, --old-datadir=DATADIR  old cluster data or configuration (PGDATAOLD)\n");
	printf("  -D, --new-datadir=DATADIR  new cluster data or configuration (PGDATANEW)\n");
	printf("  -o, --old-options=OPTIONS  options to pass to the old server\n");
	printf("  -O, --new-options=OPTIONS  options to pass to the new server\n");
	printf("  -p, --old-port=PORT        old cluster port (PGPORTOLD; default %d)\n", DEFAULT_PORT);
	printf("  -P, --new-port=PORT        new cluster port (PGPORTNEW; default %d)\n", DEFAULT_PORT);
	printf("  -s, --socketdir=DIR        socket directory (PGSOCKETDIR; default current)\n");
	printf("  -U, --username=NAME        cluster superuser (PGUSER)\n");
	printf("  -v, --verbose              report each step\n");
	printf("  -V, --version              output version information, then exit\n");
	printf("  -?, --help                 show this help, then exit\n");
	printf("\nBoth clusters must have logical_toggle in shared_preload_libraries, and be\n");
	printf("stopped.  With --check, the old one may be running.\n");
	/* clang-format on */
}

static void
exit_with_usage_hint(void)
{
	pg_log_error_hint("Try \"%s --help\" for more information.", PROGRAM_NAME);
	exit(1);
}

static void
set_port(Cluster *cluster, const char *text, const char *source)
{
	if (text != NULL &&
		!option_parse_int(text, source, 1, 65535, &cluster->port))
		exit(1);
}

static void
add_server_options(Cluster *cluster, const char *text)
{
	cluster->options = psprintf("%s %s", cluster->options, text);
}

static void
read_environment(void)
{
	old_cluster.bindir = getenv("PGBINOLD");
	new_cluster.bindir = getenv("PGBINNEW");
	old_cluster.directory = getenv("PGDATAOLD");
	new_cluster.directory = getenv("PGDATANEW");
	old_cluster.options = new_cluster.options = "";
	old_cluster.port = new_cluster.port = DEFAULT_PORT;
	set_port(&old_cluster, getenv("PGPORTOLD"), "PGPORTOLD");
	set_port(&new_cluster, getenv("PGPORTNEW"), "PGPORTNEW");
	options.socketdir = getenv("PGSOCKETDIR");
}

/* Returns false if the option is not one that matters to us. */
static bool
apply_option(int letter, char *value)
{
	switch (letter)
	{
		case 'b':
			old_cluster.bindir = value;
			break;
		case 'B':
			new_cluster.bindir = value;
			break;
		case 'c':
			options.check = true;
			break;
		case 'd':
			old_cluster.directory = value;
			break;
		case 'D':
			new_cluster.directory = value;
			break;
		case 'o':
			add_server_options(&old_cluster, value);
			break;
		case 'O':
			add_server_options(&new_cluster, value);
			break;
		case 'p':
			set_port(&old_cluster, value, "-p/--old-port");
			break;
		case 'P':
			set_port(&new_cluster, value, "-P/--new-port");
			break;
		case 's':
			options.socketdir = value;
			break;
		case 'U':
			options.username = value;
			break;
		default:
			return false;
	}
	return true;
}

static void
pass_on(const char *argument)
{
	appendPQExpBufferChar(options.for_pg_upgrade, ' ');
	appendShellString(options.for_pg_upgrade, argument);
}

/* clang-format off */
#define SHARED_LETTERS "b:B:cd:D:o:O:p:P:s:U:"
#define SHARED_OPTIONS \
	{"old-bindir", required_argument, NULL, 'b'}, \
	{"new-bindir", required_argument, NULL, 'B'}, \
	{"check", no_argument, NULL, 'c'}, \
	{"old-datadir", required_argument, NULL, 'd'}, \
	{"new-datadir", required_argument, NULL, 'D'}, \
	{"old-options", required_argument, NULL, 'o'}, \
	{"new-options", required_argument, NULL, 'O'}, \
	{"old-port", required_argument, NULL, 'p'}, \
	{"new-port", required_argument, NULL, 'P'}, \
	{"socketdir", required_argument, NULL, 's'}, \
	{"username", required_argument, NULL, 'U'}
/* clang-format on */

/* Here and below, argv[0] is not an option. */
static void
parse_our_options(int argc, char **argv)
{
	static const struct option long_options[] = {
		SHARED_OPTIONS, {"verbose", no_argument, NULL, 'v'}, {0}};
	int letter;

	while ((letter = getopt_long(argc, argv, SHARED_LETTERS "v", long_options,
								 NULL)) != -1)
	{
		if (letter == 'v')
			pg_logging_increase_verbosity();
		else if (!apply_option(letter, optarg))
			exit_with_usage_hint();
		else
		{
			pass_on(psprintf("-%c", letter));
			if (letter != 'c')
				pass_on(optarg);
		}
	}

	if (optind < argc)
	{
		pg_log_error("too many command-line arguments (first is \"%s\")",
					 argv[optind]);
		exit_with_usage_hint();
	}
}

/* It is for pg_upgrade to reject what it does not know. */
static void
parse_pg_upgrade_options(int argc, char **argv)
{
	static const struct option long_options[] = {SHARED_OPTIONS, {0}};
	int letter;

	for (int i = 1; i < argc; i++)
		pass_on(argv[i]);

	opterr = 0;
	optind = 1;
	while ((letter = getopt_long(argc, argv, SHARED_LETTERS "j:", long_options,
								 NULL)) != -1)
		(void) apply_option(letter, optarg);
}

/*
 * pg_ctl and pg_upgrade put directories between double quotes for a shell, and
 * escape nothing.  So we cannot make these characters stay text.
 */
static char *
checked_directory(const char *path, const char *option, const char *also_bad)
{
	char *absolute;
	const char *bad;

	if (path == NULL || path[0] == '\0')
	{
		pg_log_error("option %s is required", option);
		exit_with_usage_hint();
	}

	absolute = make_absolute_path(path);
	if (absolute == NULL)
		exit(1);
	bad = strpbrk(absolute, psprintf("\"$`\\\r\n%s", also_bad));
	if (bad != NULL)
	{
		pg_log_error("directory \"%s\" for %s contains the character \"%c\"",
					 absolute, option, *bad);
		pg_log_error_detail("pg_upgrade and pg_ctl do not quote it.");
		pg_log_error_hint("Use a directory with a plainer name.");
		exit(1);
	}
	return absolute;
}

static char *
own_directory(const char *argv0)
{
	char path[MAXPGPATH];

	if (find_my_exec(argv0, path) < 0)
		pg_fatal("could not find own program executable");
	get_parent_directory(path);
	return pg_strdup(path);
}

static void
check_directories(const char *argv0)
{
	old_cluster.bindir =
		checked_directory(old_cluster.bindir, "-b/--old-bindir", "");
	new_cluster.bindir = checked_directory(
		new_cluster.bindir ? new_cluster.bindir : own_directory(argv0),
		"-B/--new-bindir", "");
	old_cluster.directory =
		checked_directory(old_cluster.directory, "-d/--old-datadir", "");

	/* A cancel runs no pg_upgrade, and the new cluster may be gone by then. */
	if (options.command != COMMAND_CANCEL || new_cluster.directory != NULL)
		new_cluster.directory =
			checked_directory(new_cluster.directory, "-D/--new-datadir", "");
	if (options.socketdir == NULL)
		options.socketdir = ".";
	options.socketdir =
		options.command == COMMAND_CANCEL ?
			make_absolute_path(options.socketdir) :
			checked_directory(options.socketdir, "-s/--socketdir", "',");
	if (options.socketdir == NULL)
		exit(1);
}

static void
parse_command(const char *word)
{
	static const char *const names[] = {[COMMAND_RUN] = "run",
										[COMMAND_SAVE] = "save",
										[COMMAND_RESTORE] = "restore",
										[COMMAND_CANCEL] = "cancel"};

	for (options.command = 0; options.command < lengthof(names);
		 options.command++)
	{
		if (strcmp(word, names[options.command]) == 0)
			return;
	}
	pg_log_error(
		"the first argument must be \"run\", \"save\", \"restore\" or \"cancel\"");
	exit_with_usage_hint();
}

void
parse_command_line(int argc, char **argv)
{
	char *command = argc > 1 ? argv[1] : "";
	int dashes = 2;

	handle_help_version_opts(argc, argv, PROGRAM_NAME, help);
	parse_command(command);
	handle_help_version_opts(argc - 1, argv + 1, PROGRAM_NAME, help);

	options.for_pg_upgrade = createPQExpBuffer();
	read_environment();

	while (dashes < argc && strcmp(argv[dashes], "--") != 0)
		dashes++;

	/* getopt_long() names the word before the options in its complaints. */
	argv[1] = PROGRAM_NAME;
	parse_our_options(dashes - 1, argv + 1);
	argv[1] = command;
	if (dashes < argc)
		parse_pg_upgrade_options(argc - dashes, argv + dashes);

	if (options.check && options.command != COMMAND_RUN &&
		options.command != COMMAND_SAVE)
	{
		pg_log_error("option -c/--check cannot be used with \"%s\"", command);
		exit_with_usage_hint();
	}
	check_directories(argv[0]);
}
