#include "diagnose/checks/piles.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "diagnose/explain/describe.h"
#include "record/facts.h"

struct assignment {
    const struct trial *trial;
    const struct timeline *timeline;
    const trends *all;
    struct reading *readings;
    const struct suspect *pile;
    uint8_t resource;
};

/* A lead, and the trend that it is of. */
struct host {
    struct lead *lead;
    size_t trend;
};

/* How well a lead fits the pile; 0 if it does not. */
typedef double fit(const struct assignment *assignment, const struct lead *lead);

static struct host best_host(const struct assignment *assignment, fit *fit_of) {
    struct host best = {0};
    double best_fit = 0;
    for (size_t trend = 0; trend < assignment->all->count; trend++) {
        vec_each(struct lead, lead, &assignment->readings[trend].leads) {
            double own_fit = fit_of(assignment, lead);
            if (own_fit > best_fit) best = (struct host){lead, trend};
            best_fit = MAX(best_fit, own_fit);
        }
    }
    return best;
}

static bool has_site_under(const struct timeline *timeline, const struct lead *lead, uint32_t frame) {
    for (size_t i = 0; i < lead->sites.count; i++) {
        uint32_t at = timeline->sites.items[lead->sites.items[i]].frame;
        while (at > frame) at = timeline->frames.items[at].caller;
        if (at == frame) return true;
    }
    return false;
}

static bool has_python_holder(const struct finding *finding) {
    for (size_t i = 0; i < finding->hop_count; i++) {
        if (!(finding->path[i].traits & (IS_NATIVE | IS_ROOT))) return true;
    }
    return !finding->hop_count;
}

/* What a thread keeps for itself piles up with it, as does its entry in threading's list, and is no holder of it. */
static bool is_threads_own(const struct diagnosis *diagnosis, const struct finding *finding) {
    const char *root = diagnosis_text(diagnosis, finding->path[0].name);
    if (text_equal(root, "module threading")) return finding->rate < DEFAULT_MIN_RATE;
    return (text_equal(root, "C stack") || text_equal(root, "thread state")) &&
           (!has_python_holder(finding) || !finding->proved);
}

/* The standard library lists every thread and process that runs, often weakly, and is not why they do. */
static bool is_registry(const struct diagnosis *diagnosis, const struct finding *finding) {
    for (size_t i = 0; i < finding->hop_count; i++) {
        if (text_starts_with(diagnosis_text(diagnosis, finding->path[i].name), "Weak")) return true;
    }
    const char *root = diagnosis_text(diagnosis, finding->path[0].name);
    return text_starts_with(root, "module threading") || text_starts_with(root, "module multiprocessing") ||
           text_starts_with(root, "module concurrent.futures");
}

/* A worker comes with pipes and threads, which are all one leak. */
static double weight_of(const struct diagnosis *diagnosis, const struct lead *lead, int depth) {
    if (finding_handle_rate(&lead->finding) > 0) return INFINITY;
    return is_registry(diagnosis, &lead->finding) ? 0.5 : MOST_LINES - depth;
}

/* The two stacks must agree as far in as the user's own line, and the further the better. Leads come largest first.
 * What the collector keeps freeing cannot hold a pile. */
static double shared_stack(const struct assignment *assignment, const struct lead *lead) {
    const struct timeline *timeline = assignment->timeline;
    uint32_t frame = timeline->sites.items[assignment->pile->site].frame;
    if (!has_python_holder(&lead->finding) || lead->suspect.collected > lead->suspect.gained) return 0;
    if (assignment->resource == RESOURCE_THREADS && is_threads_own(assignment->trial->diagnosis, &lead->finding))
        return 0;
    for (int depth = 0; frame && depth < MOST_LINES; depth++, frame = timeline->frames.items[frame].caller) {
        if (has_site_under(timeline, lead, frame)) return weight_of(assignment->trial->diagnosis, lead, depth);
        if (timeline->locations.items[timeline->frames.items[frame].location].user) break;
    }
    return 0;
}

static double steps_out(const struct assignment *assignment, const struct lead *lead) {
    (void)assignment;
    return lead->steps_out >= STEPS_TO_RECUR ? lead->steps_out : 0;
}

static double threads_of(const struct assignment *assignment, const struct lead *lead) {
    (void)assignment;
    return lead->finding.pile_rates[RESOURCE_THREADS];
}

/* A snapshot sees the descriptors behind mapped shared memory, and that memory, for itself. */
static double already_has(const struct assignment *assignment, const struct lead *lead) {
    if (assignment->resource == RESOURCE_DESCRIPTORS) return lead->maps_descriptors;
    return assignment->resource == RESOURCE_SHARED_FILES && !lead->finding.pile_rates[RESOURCE_SHARED_FILES] &&
           lead->finding.bytes * 2 >= assignment->pile->gained && shared_stack(assignment, lead) > 0;
}

static struct host own_host(const struct assignment *assignment) {
    const struct trial *trial = assignment->trial;
    struct lead lead = {
        .finding = {.kind = KIND_GROWTH, .proved = true}, .site = assignment->pile->site, .suspect = *assignment->pile};
    lead.sites = (struct some_sites){{lead.site}, 1};
    describe_site(trial->diagnosis, assignment->timeline, lead.site, &lead.finding);
    const char *function = diagnosis_text(trial->diagnosis, finding_user_line(&lead.finding).function);
    lead.finding.fingerprint = (uint32_t)hash_bytes(assignment->resource, function, strlen(function));
    vec_push(&trial->reading->leads, lead);
    return (struct host){vec_last(&trial->reading->leads), (size_t)(trial->reading - assignment->readings)};
}

static void hand_over(const struct assignment *assignment, struct host host) {
    const struct suspect *pile = assignment->pile;
    const struct stretch *own = &assignment->trial->suspects->stretch;
    double rate = pile->rate * (double)own->turns / (double)MAX(assignment->all->items[host.trend].stretch.turns, 1U);
    struct lead *lead = host.lead;
    /* A few small objects may have come off a free list that any line has filled. */
    if (resource_is_counted(assignment->resource) && lead->finding.rate < DEFAULT_MIN_RATE &&
        finding_handle_rate(&lead->finding) <= 0) {
        lead->finding.line_count = 0;
        describe_site(assignment->trial->diagnosis, assignment->timeline, pile->site, &lead->finding);
    }
    lead->finding.pile_rates[assignment->resource] += rate / (double)resource_weight(assignment->resource);
    lead->may_replace = false;
    if (resource_is_counted(assignment->resource)) return;
    lead->finding.rate += rate;
    lead->finding.bytes += pile->gained;
    lead->holding.bytes += pile->gained;
    lead->holding.suspect_bytes += pile->gained;
    vec_push(&assignment->readings[host.trend].piles, *pile);
}

static double count_at(const struct assignment *assignment, size_t point) {
    uint32_t sample = assignment->trial->suspects->stretch.samples.items[point];
    return (double)timeline_stock(assignment->timeline, (size_t)sample + 1, assignment->resource).count;
}

/* The hooks came late, so new ones may only have taken the place of those that they never saw. It is 0 unless a fair
 * share of it came in the second half. */
static double gain_in_kernel(const struct assignment *assignment) {
    const struct stretch *stretch = &assignment->trial->suspects->stretch;
    size_t middle = stretch->samples.count - 1;
    while (middle && stretch->steps.items[middle] * 2 > stretch->steps.items[0] + *vec_last(&stretch->steps)) middle--;
    double last = count_at(assignment, stretch->samples.count - 1);
    double lowest = last;
    vec_each(const struct stock, stock, &assignment->timeline->stocks) {
        if (stock->resource == assignment->resource && stock->samples <= *vec_last(&stretch->samples) + 1)
            lowest = MIN(lowest, (double)stock->count);
    }
    bool goes_on = (last - count_at(assignment, middle)) * REAL_SHARE >= last - lowest;
    return goes_on ? (last - lowest) * (double)resource_weight(assignment->resource) : 0;
}

/* To open files allocates so much that the loop may seem the job's own, beside a longer one that only uses them. */
static bool only_sets_up(const struct trial *trial) {
    const struct stretch *stretch = &trial->suspects->stretch;
    uint64_t end = trial->loops->of_clock.items[stretch->clock].last_work;
    vec_each(const struct activity, later, &trial->loops->of_clock) {
        if (!stretch->works && later - trial->loops->of_clock.items >= CLOCK_LOOP && later->is_users &&
            later->first_work >= end && later->turns > stretch->turns + stretch->turns / USER_SHARE)
            return true;
    }
    return false;
}

/* One in every turn is no accident, however few turns there were. A shard for each epoch is a fair use of mappings. */
static bool is_pile(const struct assignment *assignment) {
    const struct suspect *pile = assignment->pile;
    if (!resource_is_counted(assignment->resource)) return pile->gained >= NOTEWORTHY_GAIN;
    if (only_sets_up(assignment->trial)) return false;
    if (assignment->resource == RESOURCE_MAPPINGS) return pile->gained >= SMALLEST_KEPT;
    double in_kernel = gain_in_kernel(assignment);
    if (pile->in_every_turn && pile->strikes >= RISE_FEWEST_POINTS) return in_kernel * 2 >= pile->gained;
    return in_kernel >= SMALLEST_KEPT && pile->gained * 2 >= SMALLEST_KEPT;
}

bool piles_have_untracked(const struct timeline *timeline, const trends *all) {
    vec_each(const struct suspects, suspects, all) {
        vec_each(const struct suspect, pile, &suspects->piles) {
            if (timeline->sites.items[pile->site].resource == RESOURCE_UNTRACKED && pile->gained >= 2 * NOTEWORTHY_GAIN)
                return true;
        }
    }
    return false;
}

void piles_note_untracked(const struct trial *trial, const trends *all, const struct suspect *pile) {
    double tracked = 0;
    vec_each(const struct suspects, suspects, all) tracked += suspects->gained;
    if (outcomes_is_settled(trial, pile) || pile->gained * UNEXPLAINED_SHARE < tracked ||
        (pile->rate < trial->least.growth && pile->gained < LARGE_TOTAL))
        return;
    const char *where = timeline_fact(trial->loops->timeline, FACT_UNTRACKED);
    struct note *note = diagnosis_add_note(
        trial->diagnosis, NOTE_UNTRACKED_GROWTH, true,
        "resident memory grows by %s per %s, %s in all, where no hook sees it%s%s. No growing holder points there: it "
        "may be a leak or a cache inside a library, or free space that its own allocator keeps",
        text_size(pile->rate).text, step_unit_name(trial->step), text_size(pile->gained).text, where[0] ? ": in " : "",
        where);
    note->subject = 0;
    note->weight = pile->rate;
}

static void assign_untracked(const struct assignment *assignment) {
    const char *where = timeline_fact(assignment->timeline, FACT_UNTRACKED);
    struct host host = best_host(assignment, threads_of);
    if (host.lead && (!where[0] || text_starts_with(where, UNTRACKED_STACKS))) {
        hand_over(assignment, host);
        return;
    }
    host = best_host(assignment, steps_out);
    if (!host.lead) {
        piles_note_untracked(assignment->trial, assignment->all, assignment->pile);
        return;
    }
    hand_over(assignment, host);
    host.lead->finding.proved = false;
    finding_add_remark(&host.lead->finding,
                       diagnosis_format(assignment->trial->diagnosis,
                                        "most of it is in %s, where no hook sees blocks. The rate is that of resident "
                                        "memory, and each step's new objects here point to a new part of it",
                                        where[0] ? where : "memory of unknown origin"));
}

static double has_lines(const struct assignment *assignment, const struct lead *lead) {
    return lead->finding.line_count && lead->finding.pile_rates[assignment->resource] > 0;
}

/* What a thread keeps for itself is no second leak. */
static void drop_thread_tables(const struct assignment *assignment) {
    for (size_t trend = 0; trend < assignment->all->count; trend++) {
        vec_each(struct lead, lead, &assignment->readings[trend].leads) {
            if (is_threads_own(assignment->trial->diagnosis, &lead->finding)) lead->finding.rate = 0;
        }
    }
}

static void say_where_threads_are(const struct trial *trial, struct finding *finding) {
    struct crowd crowd = trial->reading->crowd;
    if (crowd.threads < STEPS_TO_RECUR) return;
    finding_add_remark(
        finding, diagnosis_format(
                     trial->diagnosis,
                     "at the last snapshot, %u threads were still in your function %s: see what they wait for there",
                     crowd.threads, diagnosis_text(trial->diagnosis, crowd.function)));
}

static void assign(const struct assignment *assignment) {
    if (assignment->resource == RESOURCE_UNTRACKED) {
        assign_untracked(assignment);
        return;
    }
    if (assignment->resource == RESOURCE_THREADS) drop_thread_tables(assignment);
    bool has_line = assignment->timeline->sites.items[assignment->pile->site].frame;
    if (best_host(assignment, already_has).lead || (!has_line && best_host(assignment, has_lines).lead)) return;
    struct host host =
        resource_is_counted(assignment->resource) ? best_host(assignment, shared_stack) : (struct host){0};
    if (!host.lead) host = own_host(assignment);
    hand_over(assignment, host);
    if (assignment->resource == RESOURCE_THREADS) say_where_threads_are(assignment->trial, &host.lead->finding);
}

/* What has no line goes last, since it may be a part of what has one. */
void piles_assign(const struct trial *trial, const trends *all, struct reading *readings) {
    const struct timeline *timeline = trial->loops->timeline;
    for (int has_line = 1; has_line >= 0; has_line--) {
        vec_each(const struct suspect, pile, &trial->suspects->piles) {
            const struct site *site = &timeline->sites.items[pile->site];
            struct assignment assignment = {trial, timeline, all, readings, pile, site->resource};
            if ((site->frame != 0) == has_line && is_pile(&assignment)) assign(&assignment);
        }
    }
}
