/* The formats of `stanch report` that are for other programs' viewers: which processes and snapshot they are of. */
#ifndef STANCH_CLI_EXPORTS_H
#define STANCH_CLI_EXPORTS_H

#include "diagnose/job/job.h"

struct export_options {
    const char *format;
    const char *output; /* NULL for standard output */
    const char *pid;    /* as it was typed, or NULL */
};

bool exports_has_format(const char *format);
/* Says what is wrong with the options, and returns false, if anything is. The format may be any of `report`. */
bool exports_check(const struct export_options *options);
/* `diagnosis` is that of `runs`. Says why, and returns false, if it cannot. */
bool exports_write(const struct export_options *options, const struct listing *runs, const struct diagnosis *diagnosis);

#endif
