#include "trend/rise.h"

#include <math.h>
#include <sys/param.h>

enum { PARTS = 4 };

double rise_slope(const struct point *points, size_t count) {
    double mean_step = 0;
    for (size_t i = 0; i < count; i++) mean_step += points[i].step / (double)count;
    double spread = 0;
    double product = 0;
    for (size_t i = 0; i < count; i++) {
        spread += (points[i].step - mean_step) * (points[i].step - mean_step);
        product += (points[i].step - mean_step) * (points[i].bytes - points[0].bytes);
    }
    return spread > 0 ? product / spread : 0;
}

static bool is_less(const void *left, const void *right) { return *(const double *)left < *(const double *)right; }

double rise_median_slope(const struct point *points, size_t count) {
    VEC(double) slopes = {0};
    vec_resize(&slopes, count - 1);
    for (size_t i = 0; i < slopes.count; i++)
        slopes.items[i] = (points[i + 1].bytes - points[i].bytes) / MAX(points[i + 1].step - points[i].step, 1);
    vec_sort(&slopes, is_less);
    double median = slopes.items[slopes.count / 2];
    vec_free(&slopes);
    return median;
}

struct floor {
    struct swing swing; /* from the second quarter to the last */
    bool keeps_rising;
};

/* The floor is the lowest value in each quarter of the steps. The top of a saw-tooth moves; its floor does not. */
static struct floor floor_of(const struct point *points, size_t count) {
    double floors[PARTS] = {INFINITY, INFINITY, INFINITY, INFINITY};
    double span = points[count - 1].step - points[0].step;
    for (size_t i = 0; i < count && span > 0; i++) {
        double place = (points[i].step - points[0].step) * PARTS / span;
        size_t part = place > 0 ? (size_t)MIN(place, PARTS - 1) : 0;
        floors[part] = MIN(floors[part], points[i].bytes);
    }
    double middle_gain = floors[2] - floors[1];
    double last_gain = floors[3] - floors[2];
    bool rises = isfinite(floors[1]) && isfinite(floors[2]) && floors[1] >= floors[0] && middle_gain > 0 &&
                 last_gain * SLOWING_SHARE > middle_gain;
    return (struct floor){{floors[3] - floors[1], span / 2, floors[3]}, rises};
}

static struct swing peaks_of(const struct point *points, size_t count) {
    struct point early = {0};
    struct point late = {0};
    for (const struct point *point = points; point < points + count; point++) {
        struct point *peak = point->step * 2 <= points[0].step + points[count - 1].step ? &early : &late;
        if (point->bytes >= peak->bytes) *peak = *point;
    }
    return (struct swing){late.bytes - early.bytes, late.step - early.step, late.bytes};
}

struct swing rise_of_swings(const struct point *points, size_t count) {
    if (!count) return (struct swing){0};
    struct swing peaks = peaks_of(points, count);
    struct floor floor = floor_of(points, count);
    if (peaks.gain * REAL_SHARE >= peaks.level) return peaks;
    if (!isfinite(floor.swing.gain) || floor.swing.gain * REAL_SHARE < floor.swing.level) return (struct swing){0};
    if (floor.keeps_rising) return floor.swing;
    return peaks.gain > 0 ? peaks : (struct swing){0};
}

/* A leak that strikes every tenth step is flat for nine, so a flat end counts only beyond the longest earlier pause.
 * A full ring buffer sets new records too, by a sliver of what it used to gain. */
double rise_level_turns(const struct point *points, size_t count) {
    size_t highest = 0;
    double longest_pause = 0;
    double last_gain = 0;
    for (size_t i = 1; i < count; i++) {
        double gain = points[i].bytes - points[highest].bytes;
        if (gain * ONE_OFF_FACTOR <= last_gain) continue;
        if (highest > 0) longest_pause = MAX(longest_pause, points[i].step - points[highest].step);
        last_gain = highest > 0 ? gain : 0;
        highest = i;
    }
    double flat = points[count - 1].step - points[highest].step;
    bool counts = flat > LEVEL_PAUSES * longest_pause && flat * LEVEL_SHARE > points[count - 1].step - points[0].step;
    return counts ? flat : 0;
}

/* A slope that a few large jumps about a level could give is not a trend. */
static bool stands_out_of_noise(const struct point *points, size_t count, double slope) {
    double deepest_fall = 0;
    double peak = points[0].bytes;
    for (size_t i = 1; i < count; i++) {
        peak = MAX(peak, points[i].bytes);
        deepest_fall = MAX(deepest_fall, peak - points[i].bytes);
    }
    return slope * (points[count - 1].step - points[0].step) > deepest_fall;
}

static bool rises_over(const struct point *points, size_t count, double earlier_peak, struct rise *out) {
    if (!floor_of(points, count).keeps_rising || rise_level_turns(points, count) > 0) return false;
    double last = points[count - 1].bytes;
    /* One more tooth of a saw is no rise: most of the gain must be new ground. */
    if ((last - earlier_peak) * 2 <= last - points[0].bytes) return false;
    /* The first quarter holds the warm-up, and the wait before a late start. */
    size_t skipped = 0;
    while ((points[skipped].step - points[0].step) * PARTS < points[count - 1].step - points[0].step) skipped++;
    while (skipped + RISE_FEWEST_POINTS < count && points[skipped + 1].bytes == points[0].bytes) skipped++;
    out->rate = rise_slope(points + skipped, count - skipped);
    return stands_out_of_noise(points + skipped, count - skipped, out->rate);
}

/* Tries the whole series, then its last half, its last quarter and so on, for a leak that began late. */
bool rise_find(const struct point *points, size_t count, double earlier_peak, struct rise *out) {
    if (count < RISE_FEWEST_POINTS) return false;
    size_t first = 0;
    do {
        out->first = first;
        if (rises_over(points + first, count - first, earlier_peak, out)) return true;
        double middle = (points[first].step + points[count - 1].step) / 2;
        do {
            earlier_peak = MAX(earlier_peak, points[first].bytes);
            first++;
        } while (first < count && points[first].step < middle);
    } while (count - first >= FEWEST_POINTS_IN_A_TAIL);
    return false;
}

/* What the series gained for good just before point `i`, and in how many turns. `kept` goes back with it. */
static struct point gain_before(const struct point *points, size_t i, double *kept) {
    struct point gain = {points[i].step - points[i - 1].step, MAX(*kept - points[i - 1].bytes, 0)};
    *kept -= gain.bytes;
    return gain;
}

static struct point ranked_gain(const struct point *points, size_t count, size_t rank) {
    struct point largest[STEPS_TO_RECUR] = {0};
    double kept = points[count - 1].bytes;
    for (size_t i = count - 1; i > 0; i--) {
        struct point gain = gain_before(points, i, &kept);
        for (size_t place = rank; place > 0 && gain.bytes > largest[place - 1].bytes; place--) {
            if (place < rank) largest[place] = largest[place - 1];
            largest[place - 1] = gain;
        }
    }
    return largest[rank - 1];
}

struct strikes rise_count_strikes(struct point *points, size_t count, size_t fewest) {
    struct point usual = ranked_gain(points, count, fewest);
    struct strikes out = {.shortest_pause = INFINITY};
    double kept = points[count - 1].bytes;
    double one_offs = 0;
    double pause = 0;
    int lead = 0; /* of the single turns that gained over those that did not */
    for (size_t i = count - 1; i > 0; i--) {
        struct point gain = gain_before(points, i, &kept);
        double expected = usual.bytes * MAX(gain.step / MAX(usual.step, 1), 1);
        double excess = gain.bytes > ONE_OFF_FACTOR * expected ? gain.bytes - expected : 0;
        points[i].bytes += one_offs;
        one_offs += excess;
        out.bytes += gain.bytes - excess;
        bool strikes = gain.bytes > excess && gain.bytes * ONE_OFF_FACTOR * MAX(usual.step, 1) >= usual.bytes;
        if (gain.step <= 1) lead += strikes ? 1 : -1;
        if (strikes && out.count) out.shortest_pause = MIN(pause, out.shortest_pause);
        if (strikes) *(out.count++ ? &out.longest_pause : &out.since_last) = MAX(pause, out.longest_pause);
        if (strikes) out.in_every_turn = lead > 0;
        pause = gain.step + (strikes ? 0 : pause);
    }
    for (size_t i = 1; i < count; i++) points[i].bytes -= one_offs;
    out.one_offs = one_offs;
    return out;
}
