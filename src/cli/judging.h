/* The options that decide what counts as a finding. A run stores its own, and `report` uses them unless told otherwise.
 */
#ifndef STANCH_CLI_JUDGING_H
#define STANCH_CLI_JUDGING_H

#include "cli/cli.h"
#include "diagnose/job/job.h"
#include "trend/timeline.h"

enum { OPTION_MIN_RATE = 256, OPTION_SUPPRESSIONS, FIRST_OWN_OPTION };

#define JUDGING_OPTIONS \
    {"min-rate", required_argument, NULL, OPTION_MIN_RATE}, { \
        "suppressions", required_argument, NULL, OPTION_SUPPRESSIONS \
    }

#define JUDGING_USAGE \
    "  --min-rate SIZE      the growth per step, such as 4KiB, from which growth and collectable\n" \
    "                       cycles are findings (default: 32KiB)\n" \
    "  --suppressions FILE  leave out the findings that FILE lists, one \"KIND: PATTERN\" a line\n"

/* The options as they were typed. */
struct judging {
    text min_rate;
    text suppressions;
};

/* Takes one of the options above. Says what is wrong with it, and returns false, if anything is. */
bool judging_take(struct judging *judging, int option, const char *value);
void judging_store(const struct judging *judging, struct timeline *run);
/* Diagnoses the runs, with the suppressions of `options` filled in, and its thresholds unless it has some. Says why,
 * and returns false, if it cannot.
 */
bool judging_diagnose(const struct judging *judging, struct job_options options, const struct listing *runs,
                      struct diagnosis *out);

#endif
