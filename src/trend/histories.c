#include "trend/histories.h"

#include <sys/param.h>

static void link_changes(struct histories *histories) {
    const struct timeline *timeline = histories->timeline;
    vec_resize(&histories->first, timeline->sites.count);
    vec_resize(&histories->lengths, timeline->sites.count);
    for (size_t sample = (size_t)*vec_last(histories->samples) + 1; sample-- > 0;) {
        uint32_t start = timeline_changes_until(timeline, sample);
        for (uint32_t change = timeline->samples.items[sample].changes_end; change-- > start;) {
            uint32_t site = timeline->changes.items[change].site;
            vec_push(&histories->changes,
                     (struct dated_change){change, (uint32_t)sample, histories->first.items[site]});
            histories->first.items[site] = (uint32_t)histories->changes.count;
            histories->lengths.items[site] += sample > histories->samples->items[0];
        }
    }
}

void histories_open(const struct timeline *timeline, const struct stretch *stretch, const id_vec *samples,
                    const double *steps, struct histories *out) {
    *out = (struct histories){.timeline = timeline, .after_work = stretch->after_work, .samples = samples};
    link_changes(out);
    for (size_t i = 0; i < samples->count; i++) {
        vec_push(&out->live.points, (struct point){steps[i], 0});
        vec_push(&out->total.points, (struct point){steps[i], 0});
        vec_push(&out->blocks.points, (struct point){steps[i], 0});
    }
}

static void clear(struct series *series) {
    vec_each(struct point, point, &series->points) point->bytes = 0;
    series->earlier_peak = 0;
}

void histories_clear(struct histories *histories) {
    clear(&histories->live);
    clear(&histories->total);
    clear(&histories->blocks);
    histories->contained = 0;
}

void histories_add(struct histories *histories, uint32_t site) {
    struct change now = {0};
    double earlier_bytes = 0;
    double earlier_blocks = 0;
    uint32_t next = histories->first.items[site];
    for (size_t i = 0; i < histories->samples->count; i++) {
        while (next && histories->changes.items[next - 1].sample <= histories->samples->items[i]) {
            const struct dated_change *dated = &histories->changes.items[next - 1];
            now = histories->timeline->changes.items[dated->change];
            if (histories->timeline->samples.items[dated->sample].work <= histories->after_work) {
                earlier_bytes = MAX(earlier_bytes, (double)(now.live + now.collected));
                earlier_blocks = MAX(earlier_blocks, (double)now.blocks);
            }
            next = dated->next;
        }
        histories->live.points.items[i].bytes += (double)now.live;
        histories->total.points.items[i].bytes += (double)(now.live + now.collected);
        histories->blocks.points.items[i].bytes += (double)now.blocks;
    }
    histories->contained += (double)now.contained;
    histories->total.earlier_peak += earlier_bytes;
    histories->blocks.earlier_peak += earlier_blocks;
}

void histories_free(struct histories *histories) {
    vec_free(&histories->changes);
    vec_free(&histories->first);
    vec_free(&histories->lengths);
    vec_free(&histories->live.points);
    vec_free(&histories->total.points);
    vec_free(&histories->blocks.points);
}
