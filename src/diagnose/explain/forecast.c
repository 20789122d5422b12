#include "diagnose/explain/forecast.h"

#include "record/facts.h"

static bool is_main(const struct diagnosis *diagnosis, const struct chart *chart) {
    return process_has_role(diagnosis, &diagnosis->processes.items[chart->process], ROLE_MAIN);
}

/* A host's ranks run side by side and in step. Of other processes the record does not say which live at once. */
static double rate_on_machine(const struct diagnosis *diagnosis, const struct chart *chart, size_t *sharers) {
    const struct process *process = &diagnosis->processes.items[chart->process];
    double rate = chart->rate;
    if (process->rank < 0 || !is_main(diagnosis, chart)) return rate;
    vec_each(const struct chart, other, &diagnosis->charts) {
        const struct process *peer = &diagnosis->processes.items[other->process];
        if (other->rate <= 0) break;
        if (other->space != SPACE_HOST || peer->host != process->host || peer->role != process->role ||
            peer->rank < 0 || peer->rank == process->rank || other->step.loop.line != chart->step.loop.line)
            continue;
        rate += other->rate;
        ++*sharers;
    }
    return rate;
}

static size_t count_alike(const struct diagnosis *diagnosis, const struct chart *chart) {
    const struct process *process = &diagnosis->processes.items[chart->process];
    size_t count = 0;
    vec_each(const struct chart, other, &diagnosis->charts) {
        const struct process *peer = &diagnosis->processes.items[other->process];
        count += other->rate > 0 && other->space == chart->space && peer->host == process->host &&
                 peer->role == process->role;
    }
    return count;
}

static bool is_sooner(struct forecast left, struct forecast right) {
    if (!right.chart) return true;
    return left.seconds > 0 && right.seconds > 0 ? left.seconds < right.seconds : left.steps < right.steps;
}

struct forecast forecast_make(const struct diagnosis *diagnosis) {
    struct forecast soonest = {0};
    if (diagnosis_has_note(diagnosis, NOTE_OUT_OF_MEMORY)) return soonest;
    vec_each(const struct chart, chart, &diagnosis->charts) {
        for (enum limit limit = LIMIT_MACHINE; limit < LIMIT_COUNT && chart->rate > 0; limit++) {
            struct forecast forecast = {.chart = chart, .limit = limit, .room = chart->room[limit], .sharers = 1};
            if (!(forecast.room > 0)) continue;
            forecast.steps =
                forecast.room /
                (limit == LIMIT_MACHINE ? rate_on_machine(diagnosis, chart, &forecast.sharers) : chart->rate);
            forecast.seconds = forecast.steps * chart->seconds;
            if (is_sooner(forecast, soonest)) soonest = forecast;
        }
    }
    if (soonest.chart && !is_main(diagnosis, soonest.chart)) soonest.alike = count_alike(diagnosis, soonest.chart);
    return soonest;
}

const char *forecast_limit_name(enum limit limit) {
    static const char *const names[LIMIT_COUNT] = {"none", "machine", "address-space", "device"};
    return names[limit];
}
