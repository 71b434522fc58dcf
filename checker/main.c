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
#include "checker.h"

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
static const Plugin *only_plugin = NULL;

static NO_RETURN void
usage(FILE *to, int status)
{
	fputs(
		"Usage: scripts/check [--seed N] [--seconds N] [--cycles N] [--faults N]\n"
		"                     [--plugin logical_toggle|pgoutput]\n"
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

static const Plugin *
plugin_argument(void)
{
	if (strcmp(optarg, text_plugin.name) == 0)
		return &text_plugin;
	if (strcmp(optarg, pgoutput_plugin.name) == 0)
		return &pgoutput_plugin;
	pg_log_error("invalid value \"%s\" for option %s", optarg, "--plugin");
	pg_log_error_hint("Use %s or %s.", text_plugin.name, pgoutput_plugin.name);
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
				only_plugin = plugin_argument();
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
	if (optind < argc)
		usage(stderr, 2);

	if (seed < 0)
		seed = time(NULL) % INT_MAX;
	if (min_seconds == 0 && min_cycles == 0 && faults_wanted <= 0)
		min_seconds = 45;
}

static void
rule_out_events(void)
{
	if (!standbys_can_decode)
	{
		rule_out(SLOT_ON_STANDBY, "needs 16");
		rule_out(FAULT_FORCE_OFF, "needs 16");
	}
	if (only_plugin != NULL)
		rule_out(only_plugin == &text_plugin ? READ_WITH_PGOUTPUT :
											   READ_WITH_TEXT,
				 "left out");
}

static int
fault_kinds(void)
{
	return (standbys_can_decode ? EVENTS : FAULT_FORCE_OFF) - FIRST_FAULT;
}

static long
faults_injected(void)
{
	return counted(FIRST_FAULT, EVENTS - 1);
}

/* The kinds take turns, so that a short run has them all. */
static Event
fault_for_cycle(long cycle)
{
	long done = faults_injected();
	bool due = cycle % CYCLES_PER_FAULT == 0;

	if (min_cycles > 0 && faults_wanted > 0)
		due = cycle * faults_wanted >= (done + 1) * min_cycles;
	if (!due || done == faults_wanted)
		return NO_FAULT;
	return FIRST_FAULT + done % fault_kinds();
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

	folder_create();
	fail_on_signals();
	cluster_create();
	printf("PostgreSQL %s, seed %d\n",
		   PQparameterStatus(primary->control, "server_version"), seed);
	rule_out_events();
	await_agreement(NULL);
	race_reconnect();
	pool_reconnect();
	writers_start();

	start = now();
	for (;;)
	{
		const char *gap;

		cycles++;
		run_cycle(cycles, fault_for_cycle(cycles), only_plugin);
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
	writers_pause();
	await_agreement(NULL);
	cluster_remove();
	folder_remove();

	print_summary();
	printf("\nNothing lost in %ld cycles with %ld faults, in %.0f s.\n",
		   cycles, faults_injected(), now() - start);
	if (loss_is_expected)
		fputs("Self-test FAILED: this build should have lost changes.\n",
			  stderr);
	return loss_is_expected ? 1 : 0;
}
