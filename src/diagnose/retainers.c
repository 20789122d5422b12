#include "diagnose/retainers.h"

#include "diagnose/exhibit.h"

enum { MOST_RETAINERS = 8 };

void retainers_find(struct diagnosis *diagnosis, const struct listing *runs, struct retainers *out) {
    struct exhibit exhibit;
    *out = (struct retainers){0};
    if (!exhibit_open(diagnosis, runs, 0, &exhibit)) return;
    out->pid = exhibit.pid;
    questions_top(diagnosis, &exhibit.analysis, MOST_RETAINERS, &out->answer);
    exhibit_close(&exhibit);
}
