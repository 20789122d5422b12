/* Whether a site's memory keeps rising over a stretch, or would if the collector did not run; and what became of it. */
#ifndef STANCH_TREND_SUSPECT_H
#define STANCH_TREND_SUSPECT_H

#include "trend/histories.h"

struct suspect {
    uint32_t site;
    uint32_t first_sample; /* where its rise starts */
    double rate;           /* bytes a step, with those that collections freed */
    double kept_rate;      /* the same without them */
    double gained;         /* live bytes at the end, without one-offs */
    double one_offs;       /* the jumps that `gained` leaves out */
    double level;          /* the most of its bytes at the end that can be more than a swing */
    double peak;           /* the most that it has had above its lowest */
    double collected;      /* bytes that collections freed since the rise began */
    double contained;      /* bytes that containment freed, by a collection or otherwise */
    double spent;          /* bytes that a backward pass freed after the stretch */
    uint32_t strikes;      /* at how many samples it gained */
    bool in_every_turn;
    bool is_aged;       /* only its aged bytes show the rise */
    bool is_rare;       /* it gains at few of them */
    bool is_fine;       /* it is a table that is resized, or blocks as small as the entries of a log */
    bool is_freed;      /* after the stretch */
    bool is_given_back; /* and while the job went on */
};

/* `history` is that of out->site over the stretch, and is used up. A short stretch needs so many strikes. */
bool suspect_examine(struct history *history, const struct stretch *stretch, size_t fewest, struct suspect *out);
void suspect_follow_up(const struct histories *histories, const struct stretch *stretch, struct suspect *suspect);
/* The bytes of the sites that rose at a few steps and stayed up: too seldom for a trend, and too lately to have
 * levelled off. */
double suspect_unsettled_bytes(const struct histories *histories, const struct stretch *stretch);

#endif
