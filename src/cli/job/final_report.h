/* The report at the end of `run` and `attach`, and the files that it goes to. */
#ifndef STANCH_CLI_JOB_FINAL_REPORT_H
#define STANCH_CLI_JOB_FINAL_REPORT_H

#include "cli/job/launch.h"

enum { OPTION_JSON = FIRST_OWN_OPTION, OPTION_HTML, FIRST_OPTION_AFTER_OUTPUTS };

#define OUTPUTS_OPTIONS \
    {"json", required_argument, NULL, OPTION_JSON}, { "html", required_argument, NULL, OPTION_HTML }

#define OUTPUTS_USAGE \
    "  -o DIR               keep the record in a new subfolder of DIR (default: stanch-out)\n" \
    "  --json FILE          also write the report to FILE as JSON; - is standard output\n" \
    "  --html FILE          also write the report to FILE as a page with charts\n"

/* Paths, or NULL. */
struct outputs {
    const char *json;
    const char *html;
    const char *metrics;
    /* And what the exit status is to say. */
    bool fails_on_leak;
    double max_peak; /* 0 for no limit */
};

/* Finds out now, and not hours later, whether they can be written. Leaves the files as they were, and says why not. */
bool final_report_check(const struct outputs *outputs);
/* The page, for which a snapshot of the runs is read. */
void final_report_make_page(struct diagnosis *diagnosis, const struct listing *runs, text *out);
/* For a job that succeeded and has no report. */
static inline int final_report_status_without(const struct outputs *outputs) {
    return outputs->fails_on_leak || outputs->max_peak > 0 ? STATUS_INCONCLUSIVE : 0;
}
/* Ends the run and writes its report, with the text to the descriptor. Returns the status for a job that succeeded. */
int final_report_write(const struct outputs *outputs, struct launch *launch, const struct judging *judging,
                       int descriptor);

#endif
