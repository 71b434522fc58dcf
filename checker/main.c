/*-------------------------------------------------------------------------
 *
 * main.c
 *	  Options, and how long a run goes on.
 *
 * The server programs are taken from PATH, and must have logical_toggle
 * installed.  scripts/check sees to both.
 *
 *-------------------------------------------------------------------------
 */
#include "mode.h"

#include <limits.h>
#include <time.h>

#include "common/logging.h"
#include "fe_utils/option_utils.h"
#include "getopt_long.h"

/* Unless --cycles and --faults together say otherwise. */
#define CYCLES_PER_FAULT 20

/* How far past its limits a run may go to do everything once. */
#define MAX_EXTRA_CYCLES 1000

static int seed = -1;
static int min_seconds = 0;
static int min_cycles = 0;
static int faults_wanted = -1; /* as many as fit */
static const Mode *mode = &toggle_mode;
static Options mode_options;

static NO_RETURN void
usage(FILE *to, int status)
{
	fputs(
		"Usage: scripts/check [--seed N] [--seconds N] [--cycles N] [--faults N]\n"
		"                     [--plugin logical_toggle|pgoutput]\n"
		"       scripts/check --published [--stock] [--seed N] [--seconds N]\n"
		"                     [--cycles N] [--faults N]\n"
		"       scripts/check --self-test\n",
		to);
	exit(status);
}

static int
number_argument(const char *option, int least)
{
	int value;

	if (!option_parse_int(optarg, option, least, INT_MAX, &value))
		exit(2);
	return value;
}

static const char *
plugin_argument(void)
{
	if (strcmp(optarg, "logical_toggle") == 0 ||
		strcmp(optarg, "pgoutput") == 0)
		return optarg;
	pg_log_error("invalid value \"%s\" for option %s", optarg, "--plugin");
	pg_log_error_hint("Use logical_toggle or pgoutput.");
	exit(2);
}

static void
parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{"seed", required_argument, NULL, 'r'},
		{"seconds", required_argument, NULL, 's'},
		{"cycles", required_argument, NULL, 'c'},
		{"faults", required_argument, NULL, 'f'},
		{"plugin", required_argument, NULL, 'p'},
		{"published", no_argument, NULL, 'P'},
		{"stock", no_argument, NULL, 'S'},
		{"expect-loss", no_argument, NULL, 'l'},
		{"help", no_argument, NULL, 'h'},
		{NULL, 0, NULL, 0}};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1)
	{
		switch (option)
		{
			case 'r':
				seed = number_argument("--seed", 0);
				break;
			case 's':
				min_seconds = number_argument("--seconds", 1);
				break;
			case 'c':
				min_cycles = number_argument("--cycles", 1);
				break;
			case 'f':
				faults_wanted = number_argument("--faults", 0);
				break;
			case 'p':
				mode_options.plugin = plugin_argument();
				break;
			case 'P':
				mode = &published_mode;
				break;
			case 'S':
				mode_options.stock = true;
				break;
			case 'l':
				loss_is_expected = true;
				break;
			case 'h':
				usage(stdout, 0);
			default:
				usage(stderr, 2);
		}
	}
	if (optind < argc ||
		(mode == &published_mode ? mode_options.plugin != NULL :
								   mode_options.stock))
		usage(stderr, 2);

	if (seed < 0)
		seed = time(NULL) % INT_MAX;
	if (min_seconds == 0 && min_cycles == 0 && faults_wanted <= 0)
		min_seconds = 45;
}

/* The kinds take turns, so that a short run has them all. */
static int
fault_for_cycle(long cycle)
{
	long done = faults_injected();
	bool due = cycle % CYCLES_PER_FAULT == 0;

	if (min_cycles > 0 && faults_wanted > 0)
		due = cycle * faults_wanted >= (done + 1) * min_cycles;
	if (!due || done == faults_wanted)
		return mode->events->total;
	return mode->events->first_fault + done % fault_kinds();
}

int
main(int argc, char **argv)
{
	long cycles = 0;
	long extra_cycles = 0;
	double start;

	pg_logging_init(argv[0]);
	parse_options(argc, argv);
	random_init(seed);
	setvbuf(stdout, NULL, _IOLBF, 0);

	printf("PostgreSQL %s, seed %d\n", PG_VERSION, seed);

	folder_create();
	fail_on_signals();
	tally_init(mode->events);
	mode->start(&mode_options);

	start = now();
	for (;;)
	{
		const char *gap;

		cycles++;
		mode->run_cycle(cycles, fault_for_cycle(cycles));
		if (cycles % 500 == 0)
			printf("%ld cycles after %.0f s\n", cycles, now() - start);

		if (now() - start < min_seconds || cycles < min_cycles ||
			faults_injected() < faults_wanted)
			continue;

		gap = first_gap(faults_wanted < 0 || faults_wanted >= fault_kinds());
		if (gap == NULL)
			break;
		if (++extra_cycles > MAX_EXTRA_CYCLES)
			fail("the run never got to check this: %s", gap);
	}

	set_context("after the last cycle");
	mode->finish();
	folder_remove();

	print_summary();
	printf("\nNothing lost in %ld cycles with %ld faults, in %.0f s.\n",
		   cycles, faults_injected(), now() - start);
	if (loss_is_expected)
		fputs("Self-test FAILED: this build should have lost changes.\n",
			  stderr);
	return loss_is_expected ? 1 : 0;
}
