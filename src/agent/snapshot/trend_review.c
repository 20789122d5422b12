#include "agent/snapshot/trend_review.h"

#include <fcntl.h>

#include "agent/core/identity.h"
#include "agent/stacks/backtraces.h"
#include "agent/steps/clocks.h"
#include "base/file.h"
#include "base/text.h"
#include "record/broker.h"
#include "record/facts.h"

enum { WORKERS_PER_CLAIM = 8, LONG_LIFE = 1000 };

/* A job may start thousands of workers that all grow alike. The first few to claim a set of sites look at it. */
static bool has_turn(const struct suspects *suspects) {
    if (!identity_is(ROLE_LOADER) && !identity_is(ROLE_CHILD)) return true;
    double largest = suspects->list.count ? suspects_largest(suspects)->rate : 0;
    bool matters = largest >= NOTABLE_RATE;
    uint32_t key = 0;
    vec_each(const struct suspect, suspect, &suspects->list) {
        if (suspect->rate >= (matters ? NOTABLE_RATE : largest))
            key += timeline_site_key(&agent.timeline, suspect->site);
    }
    vec_each(const struct suspect, pile, &suspects->piles) key += timeline_site_key(&agent.timeline, pile->site);
    for (int place = 0; place < (matters ? WORKERS_PER_CLAIM : 1) && recording.claim != key; place++) {
        char path[PATH_MAX];
        TEXT_SET(path, "%s/%08x.%s.%d" CLAIM_SUFFIX, agent.folder, key,
                 text_after_last(timeline_fact(&agent.timeline, FACT_RANK), '/'), place);
        int descriptor = broker_open(path, O_WRONLY | O_CREAT | O_EXCL);
        if (descriptor >= 0 || errno != EEXIST) recording.claim = key;
        if (descriptor >= 0) file_close(descriptor);
    }
    /* One that has lived much longer than a short worker may have more to show. */
    return recording.claim == key || suspects->stretch.turns >= LONG_LIFE;
}

struct request {
    struct window window;
    struct decision decision;
};

static void review(void *argument) {
    struct request *request = argument;
    struct decision *decision = &request->decision;
    RELAXED_SET(recording.reviewed, recording.samples);
    if (identity_is(ROLE_HELPER)) {
        decision->window_is_open = false;
        return;
    }
    recording.policy.is_check = agent.mode == MODE_CHECK;
    snapshot_policy_review(&recording.policy, &agent.timeline, request->window, recording.ledger.live, decision);
    /* What rose by the second was only a slow set-up. */
    if (RELAXED_GET(recording.followed_clock) == CLOCK_SECONDS && recording.policy.step != CLOCK_SECONDS)
        backtraces_want_none();
    RELAXED_SET(recording.followed_clock, recording.policy.step);
    if (decision->looks_closer) clocks_look_closer();
    vec_each(const struct suspects, suspects, &decision->trends) {
        if (suspects->rate < SMALLEST_RATE && suspects->gained < SMALLEST_KEPT) continue;
        vec_each(const struct suspect, suspect, &suspects->list) backtraces_want(suspect->site);
    }
    decision->takes_snapshot = decision->due && has_turn(decision->due);
    if (decision->takes_snapshot) recording.snapshot.is_for_work = decision->due->stretch.works;
    decision->due = NULL;
    suspects_free(&decision->trends);
}

struct decision trend_review_make(struct window window) {
    struct request request = {window, {.window_is_open = window.is_open}};
    agent_locked(review, &request);
    return request.decision;
}
