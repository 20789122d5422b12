#include "diagnose/queries/retainers.h"

#include "diagnose/queries/reopened_record.h"

enum { MOST_RETAINERS = 8 };

void retainers_find(struct diagnosis *diagnosis, const struct listing *runs, struct retainers *out) {
    struct reopened reopened;
    *out = (struct retainers){0};
    if (!reopened_open(diagnosis, runs, 0, &reopened)) return;
    out->pid = reopened.pid;
    answer_top(diagnosis, &reopened.analysis, MOST_RETAINERS, &out->answer);
    reopened_close(&reopened);
}
