#include "diagnose/explain/short_path.h"

#include <sys/param.h>

enum { LONGEST_ROUND = 18 };

/* The hops from `first` up to `end`. */
struct run {
    size_t first;
    size_t end;
};

/* What a marked hop leads to is a part of what it says, and so is the name of what grows. */
static bool is_kept(const struct hop *hops, struct run part, size_t index) {
    const uint32_t marks = GROWS | LETS_GO | IS_TELLING;
    return index == part.first || index + 1 == part.end || ((hops[index - 1].traits | hops[index].traits) & marks) ||
           (hops[index + 1].traits & GROWS);
}

static struct run longest_plain_run(const struct hop *hops, struct run part) {
    struct run longest = {0};
    for (struct run run = {part.first, part.first}; run.end < part.end;) {
        if (is_kept(hops, part, run.end++)) run.first = run.end;
        if (run.end - run.first > longest.end - longest.first) longest = run;
    }
    return longest;
}

/* A fold leads on as the last of its hops did. */
static void fold(struct long_path *path, struct run run) {
    const uint32_t of_via = VIA_NAME | VIA_KEY | VIA_USER_NAME | VIA_UNSEEN | VIA_MEMBER;
    const struct hop last = path->hops.items[run.end - 1];
    path->hops.items[run.first] = (struct hop){.via = last.via, .traits = last.traits & of_via};
    for (size_t i = run.first + 1; i < run.end; i++) path->stand_for.items[run.first] += path->stand_for.items[i];
    size_t count = run.first + 1;
    for (size_t i = run.end; i < path->hops.count; i++, count++) {
        path->hops.items[count] = path->hops.items[i];
        path->stand_for.items[count] = path->stand_for.items[i];
    }
    path->hops.count = path->stand_for.count = count;
}

/* Returns how long the part has become. */
static size_t shorten(struct long_path *path, struct run part, size_t room) {
    while (part.end - part.first > room) {
        struct run run = longest_plain_run(path->hops.items, part);
        if (run.end - run.first < 2) run = (struct run){part.first + 1, part.end - 1};
        size_t length = MIN(run.end - run.first, part.end - part.first - room + 1);
        run.first += (run.end - run.first - length) / 2;
        fold(path, (struct run){run.first, run.first + length});
        part.end -= length - 1;
    }
    return part.end - part.first;
}

void short_path_make(struct diagnosis *diagnosis, struct long_path *path, struct finding *out) {
    out->round_length = shorten(path, (struct run){0, path->round_length}, LONGEST_ROUND);
    shorten(path, (struct run){out->round_length, path->hops.count}, MOST_HOPS - out->round_length);
    for (out->hop_count = 0; out->hop_count < path->hops.count; out->hop_count++) {
        struct hop *hop = &out->path[out->hop_count];
        *hop = path->hops.items[out->hop_count];
        if (hop_is_fold(hop))
            hop->object = diagnosis_format(diagnosis, "... %u more", path->stand_for.items[out->hop_count]);
    }
    vec_free(&path->hops);
    vec_free(&path->stand_for);
}
