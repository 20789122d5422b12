/* The report at the end of `run` and `attach`, and the files that it goes to. */
#ifndef STANCH_CLI_OUTPUTS_H
#define STANCH_CLI_OUTPUTS_H

#include "cli/launch.h"

/* Paths, or NULL. */
struct outputs {
    const char *json;
    const char *html;
    const char *metrics;
};

/* Finds out now, and not hours later, whether they can be written. Leaves the files as they were, and says why not. */
bool outputs_check(const struct outputs *outputs);
/* The page, for which a snapshot of the runs is read. */
void outputs_make_page(struct diagnosis *diagnosis, const struct listing *runs, text *out);
/* Ends the run and writes its report, with the text to the descriptor. Returns the status of its verdict. */
int outputs_write(const struct outputs *outputs, struct launch *launch, const struct judging *judging, int descriptor);

#endif
