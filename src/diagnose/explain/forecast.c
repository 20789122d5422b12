#include "diagnose/explain/forecast.h"

#include "base/hash.h"
#include "base/map.h"
#include "record/facts.h"

static bool is_main(const struct diagnosis *diagnosis, const struct chart *chart) {
    return process_has_role(diagnosis, &diagnosis->processes.items[chart->process], ROLE_MAIN);
}

static double rate_towards(const struct chart *chart, enum limit limit) {
    return limit >= LIMIT_SHARED_FILES ? chart->pile_rates[limit] : chart->rate;
}

static bool is_common(enum limit limit) {
    return limit == LIMIT_MACHINE || limit == LIMIT_SHARED_FILES || limit == LIMIT_TASKS;
}

/* A host's ranks run side by side. Workers come and go, so no more of them count than their parent had at once. */
static double common_rate(const struct diagnosis *diagnosis, struct forecast *forecast) {
    const struct chart *chart = forecast->chart;
    const struct process *process = &diagnosis->processes.items[chart->process];
    struct map places = {0}; /* that are left under each parent, plus one */
    struct map ranks = {0};
    vec_each(const struct process, parent, &diagnosis->processes) {
        if (parent->host == process->host) *map_slot(&places, (uint64_t)parent->pid + 2) = parent->descendants + 1;
    }
    double rate = 0;
    forecast->sharers = 0;
    vec_each(const struct chart, other, &diagnosis->charts) {
        const struct process *peer = &diagnosis->processes.items[other->process];
        if (other->space != SPACE_HOST || rate_towards(other, forecast->limit) <= 0 || peer->host != process->host ||
            peer->role != process->role || other->step.loop.line != chart->step.loop.line)
            continue;
        uint32_t *left = map_slot(&places, (uint64_t)peer->parent + 2);
        if (is_main(diagnosis, chart) ? peer->rank < 0 || (*map_slot(&ranks, (uint64_t)peer->rank + 1))++ : *left <= 1)
            continue;
        *left -= *left > 1;
        rate += rate_towards(other, forecast->limit);
        forecast->sharers++;
    }
    map_free(&places);
    map_free(&ranks);
    if (forecast->sharers > 1) return rate;
    forecast->sharers = 1;
    return rate_towards(chart, forecast->limit);
}

static bool is_sooner(struct forecast left, struct forecast right) {
    if (!right.chart) return true;
    return left.seconds > 0 && right.seconds > 0 ? left.seconds < right.seconds : left.steps < right.steps;
}

/* Charts come fastest first, and the first of a host, role and limit stands for the rest. */
struct forecast forecast_make(const struct diagnosis *diagnosis) {
    struct forecast soonest = {0};
    struct map summed = {0};
    if (diagnosis_has_note(diagnosis, NOTE_OUT_OF_MEMORY)) return soonest;
    vec_each(const struct chart, chart, &diagnosis->charts) {
        const struct process *process = &diagnosis->processes.items[chart->process];
        for (enum limit limit = LIMIT_MACHINE; limit < LIMIT_COUNT; limit++) {
            struct forecast forecast = {.chart = chart, .limit = limit, .room = chart->room[limit], .sharers = 1};
            double rate = rate_towards(chart, limit);
            if (!(forecast.room > 0) || !(rate > 0)) continue;
            uint64_t group =
                hash_pair(hash_pair(process->host, process->role), hash_pair(limit, chart->step.loop.line));
            uint32_t *sharers = map_slot(&summed, group);
            if (*sharers > 1) continue;
            if (is_common(limit) && !*sharers) rate = common_rate(diagnosis, &forecast);
            *sharers = (uint32_t)forecast.sharers;
            forecast.steps = forecast.room / rate;
            forecast.seconds = forecast.steps * chart->seconds;
            if (is_sooner(forecast, soonest)) soonest = forecast;
        }
    }
    map_free(&summed);
    soonest.is_of_workers = soonest.chart && !is_main(diagnosis, soonest.chart);
    return soonest;
}

const char *forecast_limit_name(enum limit limit) {
    static const char *const names[LIMIT_COUNT] = {"none",          "machine",     "address-space", "device",
                                                   "shared-memory", "descriptors", "tasks",         "mappings"};
    return names[limit];
}
