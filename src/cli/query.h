/* What `report` and `diff` share: their options, and how they come from a folder to a diagnosis. */
#ifndef STANCH_CLI_QUERY_H
#define STANCH_CLI_QUERY_H

#include "cli/exports.h"
#include "cli/judging.h"
#include "report/styled_text.h"

#define QUERY_USAGE "  --output FILE        write to FILE and not to standard output\n" JUDGING_USAGE

struct query {
    struct export_options printing;
    struct judging judging;
};

/* These say why they fail. Afterwards the folders are the arguments from `optind` on. */
bool query_parse(int argc, char **argv, const char *usage, bool takes_pid, struct query *out);
/* Adds the runs of the folder's job, once their snapshots are written. */
bool query_find_job(const char *folder, struct listing *runs);
/* With a progress bar. */
bool query_diagnose(const struct judging *judging, struct thresholds least, const struct listing *runs,
                    struct diagnosis *out);
/* An empty page, in colour if it is bound for a terminal. */
struct page query_page(const struct query *query);

#endif
