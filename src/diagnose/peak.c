#include "diagnose/peak.h"

const struct peak *peak_highest(const struct diagnosis *diagnosis, bool on_host) {
    vec_each(const struct peak, peak, &diagnosis->peaks) {
        if ((peak->space == SPACE_HOST) == on_host) return peak;
    }
    return NULL;
}

double profile_point_total(const struct profile_point *point) {
    double total = point->needless;
    for (size_t share = 0; share < SHARE_COUNT; share++) total += point->shares[share];
    return total;
}

void peak_free(struct peak *peak) {
    vec_free(&peak->lines);
    vec_free(&peak->savings);
    vec_free(&peak->profile);
}
