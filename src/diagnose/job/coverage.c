#include "diagnose/job/coverage.h"

#include <sys/param.h>

#include "base/hash.h"
#include "record/facts.h"
#include "trend/thresholds.h"

enum { MOST_RANKS = 1 << 20, RUNS_USER_LOOP = 2, TRAINS = 3 };

static bool is_rank(long rank) { return rank >= 0 && rank < MOST_RANKS; }

/* `marks` has a byte for each rank. Returns how many have this value. */
static size_t spell_marked(const byte_vec *marks, uint8_t value, text *out) {
    size_t count = 0;
    for (size_t rank = 0; rank < marks->count; rank++) {
        if (marks->items[rank] != value) continue;
        size_t first = rank;
        while (rank + 1 < marks->count && marks->items[rank + 1] == value) rank++;
        text_add(out, "%s%zu", count ? ", " : "", first);
        if (rank > first) text_add(out, "%s%zu", rank > first + 1 ? "-" : ", ", rank);
        count += rank - first + 1;
    }
    return count;
}

static void mark_rank(byte_vec *marks, long rank) {
    if (!is_rank(rank)) return;
    if ((size_t)rank >= marks->count) vec_resize(marks, (size_t)rank + 1);
    marks->items[rank] = 1;
}

size_t coverage_spell_ranks(const struct diagnosis *diagnosis, const id_vec *processes, text *out) {
    byte_vec marks = {0};
    vec_each(const uint32_t, index, processes) mark_rank(&marks, diagnosis->processes.items[*index].rank);
    size_t count = spell_marked(&marks, 1, out);
    vec_free(&marks);
    return count;
}

/* A task in which some process has a rank of its own, as under torchrun, is a host's share of the ranks. */
static void rank_tasks(struct diagnosis *diagnosis) {
    struct map has_ranks = {0};
    vec_each(const struct process, process, &diagnosis->processes) {
        if (is_rank(process->task) && process->rank >= 0) *map_slot(&has_ranks, (uint64_t)process->task + 1) = 1;
    }
    vec_each(struct process, process, &diagnosis->processes) {
        if (!is_rank(process->task) || map_get(&has_ranks, (uint64_t)process->task + 1)) continue;
        process->rank = process->task;
        process->ranks = process->tasks;
    }
    map_free(&has_ranks);
}

/* A rank is its own main process, whoever started it. */
static void name_subprocesses(struct diagnosis *diagnosis) {
    struct map by_id = {0};
    for (uint32_t i = 0; i < diagnosis->processes.count; i++) {
        *map_slot(&by_id, hash_pair(diagnosis->processes.items[i].host, (uint64_t)diagnosis->processes.items[i].pid)) =
            i + 1;
    }
    vec_each(struct process, process, &diagnosis->processes) {
        uint32_t parent = map_get(&by_id, hash_pair(process->host, (uint64_t)process->parent));
        if (!parent) continue;
        diagnosis->processes.items[parent - 1].starts_others = true;
        bool own_rank = process->rank >= 0 && process->rank != diagnosis->processes.items[parent - 1].rank;
        if (own_rank && process_has_role(diagnosis, process, ROLE_CHILD))
            process->role = names_add(&diagnosis->names, ROLE_MAIN);
        if (!own_rank && process_has_role(diagnosis, process, ROLE_MAIN))
            process->role = names_add(&diagnosis->names, "subprocess");
    }
    map_free(&by_id);
}

/* A worker's record does not stand for its rank's. */
static void note_missing_ranks(struct diagnosis *diagnosis, bool one_host) {
    byte_vec marks = {0};
    bool size_is_known = false;
    vec_each(const struct process, process, &diagnosis->processes) {
        size_is_known |= process->ranks > 1;
        if (process_has_role(diagnosis, process, ROLE_LOADER) || !is_rank(process->rank)) continue;
        if (is_rank(process->ranks) && (size_t)process->ranks > marks.count) vec_resize(&marks, (size_t)process->ranks);
        mark_rank(&marks, process->rank);
    }
    text missing = {0};
    size_t count = spell_marked(&marks, 0, &missing);
    diagnosis->ranks = marks.count - count;
    const char *hint = one_host ? " on this host; `stanch report DIR...` merges all hosts" : "";
    if (count && size_is_known)
        diagnosis_add_note(diagnosis, NOTE_MISSING_RANKS, !one_host, "of %zu ranks, %s %s no readable record%s",
                           marks.count, text_get(&missing), count == 1 ? "has" : "have", hint);
    vec_free(&missing);
    vec_free(&marks);
}

/* A process that trains or serves stands for the job, judged or not; then one that runs a loop of the user's own. */
static int importance_of(const struct process *process) {
    if (process->step.source == CLOCK_OPTIMIZER || process->step.source == CLOCK_EXPLICIT ||
        process->step.dispatch == CALLS_REQUESTS)
        return TRAINS;
    if (process->step.loop.user) return process->judged || process->uses_torch ? RUNS_USER_LOOP : 0;
    return process->judged;
}

/* Among equals, one that could be judged; and a forked child, such as a DataLoader's worker, comes after its like. */
static bool outranks(const struct process *process, const struct process *lead) {
    int standing = 4 * importance_of(process) + 2 * !process->forked + process->judged;
    int lead_standing = 4 * importance_of(lead) + 2 * !lead->forked + lead->judged;
    return standing != lead_standing ? standing > lead_standing : process->work > lead->work;
}

/* A rank that trained for too few steps leaves the job unjudged. Any other short script is only named. */
static void note_short_processes(struct diagnosis *diagnosis) {
    byte_vec judged_ranks = {0};
    vec_each(const struct process, process, &diagnosis->processes) {
        if (process->judged && !process_has_role(diagnosis, process, ROLE_LOADER))
            mark_rank(&judged_ranks, process->rank);
    }
    for (uint32_t i = 0; i < diagnosis->processes.count; i++) {
        const struct process *process = &diagnosis->processes.items[i];
        bool covered =
            is_rank(process->rank) && (size_t)process->rank < judged_ranks.count && judged_ranks.items[process->rank];
        if (process->judged || covered || !process->uses_torch || process->starts_others ||
            !process_has_role(diagnosis, process, ROLE_MAIN))
            continue;
        bool trained = process->rank >= 0 && importance_of(process) == TRAINS;
        struct note *note = diagnosis_add_note(diagnosis, NOTE_TOO_FEW_STEPS, trained, "too few steps ran to judge");
        vec_push(&note->processes, i);
    }
    vec_free(&judged_ranks);
}

/* Whether sessions inside another have cut its steps into so many pieces that what is kept once in each could recur, or
 * have left too many in pieces that are too short to judge. */
static bool is_cut_up(const struct diagnosis *diagnosis) {
    struct map pieces = {0};
    struct map unjudged_steps = {0};
    bool has_sessions = false;
    bool is_cut = false;
    vec_each(const struct process, piece, &diagnosis->processes) {
        has_sessions |= piece->session != 0;
        if (importance_of(piece) != TRAINS) continue;
        uint64_t whole = hash_mix(hash_pair(piece->host, (uint64_t)piece->pid), piece->session);
        if (piece->step.count >= STEPS_TO_JUDGE || piece->judged) {
            is_cut |= ++*map_slot(&pieces, whole) >= STEPS_TO_RECUR;
        } else {
            is_cut |= (*map_slot(&unjudged_steps, whole) += (uint32_t)piece->step.count) >= STEPS_TO_JUDGE;
        }
    }
    map_free(&pieces);
    map_free(&unjudged_steps);
    return has_sessions && is_cut;
}

static bool has_lost_record(const struct diagnosis *diagnosis) {
    vec_each(const struct note, note, &diagnosis->notes) {
        if (note->inconclusive && (note->code == NOTE_AGENT_STOPPED || note->code == NOTE_DAMAGED_RECORD)) return true;
    }
    return false;
}

void coverage_judge(struct diagnosis *diagnosis, bool one_host) {
    rank_tasks(diagnosis);
    name_subprocesses(diagnosis);
    note_missing_ranks(diagnosis, one_host);
    const struct process *lead = NULL;
    vec_each(const struct process, process, &diagnosis->processes)
        lead = !lead || outranks(process, lead) ? process : lead;
    if (lead) diagnosis->step = lead->step;
    /* The job may have run for long enough, and it is the record that falls short. */
    if ((!lead || !lead->judged) && has_lost_record(diagnosis)) return;
    if (!lead) {
        diagnosis_add_note(diagnosis, NOTE_NO_PYTHON, true,
                           "no process was watched: the command started no Python, and no program that uses stanch.h "
                           "or lies outside the system's folders");
        return;
    }
    if (is_cut_up(diagnosis)) {
        diagnosis_add_note(
            diagnosis, NOTE_TOO_FEW_STEPS, true,
            "each call of stanch.check, watch or peak starts the count of the steps around it again, so "
            "what is kept from one such call to the next is not judged; make those calls outside the loop");
    } else if (!lead->judged && lead->step.count >= STEPS_TO_JUDGE) {
        diagnosis_add_note(diagnosis, NOTE_TOO_FEW_STEPS, true,
                           "the job failed outside its loops, so those that ran may only have been setting it up");
    } else if (!lead->judged) {
        diagnosis_add_note(diagnosis, NOTE_TOO_FEW_STEPS, true,
                           "the job ran %lu step%s, and it takes %d to judge; run it for longer, or mark its steps "
                           "with %s",
                           lead->step.count, lead->step.count == 1 ? "" : "s", STEPS_TO_JUDGE,
                           lead->step.native ? "stanch_step()" : "stanch.step()");
    } else if (diagnosis_has_note(diagnosis, NOTE_OTHER_PYTHON) && importance_of(lead) < RUNS_USER_LOOP) {
        diagnosis_add_note(diagnosis, NOTE_TOO_FEW_STEPS, true,
                           "the processes that were watched only waited for one that was not");
    } else {
        note_short_processes(diagnosis);
    }
}
