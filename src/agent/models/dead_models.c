#include "agent/models/dead_models.h"

#include <sys/param.h>

#include "agent/core/language.h"
#include "agent/core/safe_point.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/sites.h"
#include "agent/ledger/steady_sites.h"
#include "base/text.h"
#include "foreign/cxx/cxx.h"
#include "foreign/glibc/glibc.h"
#include "record/facts.h"

enum { MOST_DYING_MODULES = 1 << 16 };
/* The next look comes once a model has been dead for this share longer. */
enum { LOOK_SHARE = 64 };
enum { MOST_EARLY_SNAPSHOTS = 3, MOST_LATE_SNAPSHOTS = 4 };

static __typeof__(recording.models) *const models = &recording.models;

static struct progress progress_now(void) {
    return (struct progress){RELAXED_GET(recording.own_work), RELAXED_GET(recording.counters[CLOCK_OPTIMIZER].count),
                             language_full_collections()};
}

/* A job that is all installed code has no work of its own, but it has steps. */
static bool has_gone_on(struct progress since, struct progress now) {
    return now.work >= since.work + WORK_OF_GOING_ON || now.steps > since.steps + 1;
}

static void want_sign(enum model_sign sign, bool wanted) {
    if (!wanted) __atomic_fetch_and(&models->awaited_signs, (uint8_t)~sign, __ATOMIC_RELAXED);
    if (wanted) __atomic_fetch_or(&models->awaited_signs, (uint8_t)sign, __ATOMIC_RELAXED);
}

static void plan_look(struct progress now, uint64_t gap) {
    RELAXED_SET(models->next_look.work, now.work + gap);
    RELAXED_SET(models->next_look.steps, now.steps + 1);
    RELAXED_SET(models->next_look.collections, now.collections + 1);
    want_sign(MODEL_SIGN_ANY, gap != 0);
}

/* ---- Weights ---- */

/* It must be a live block of malloc's. One that was skipped is entered now, so that its end can be seen. */
static struct block_identity identify(uintptr_t address) {
    if (RELAXED_GET(steady_sites_have_skipped) && !shadow_get(address).site)
        ledger_enter((void *)address,
                     (struct live_block){glibc_block_size(address), sites_add_older(SPACE_HOST), recording_birth()});
    struct live_block block = shadow_get(address);
    return (struct block_identity){address, block.site, block.born};
}

static bool is_still_there(struct block_identity block) {
    struct live_block now = shadow_get(block.address);
    return now.site == block.site && now.born == block.born;
}

/* Another thread may free the tensor at any moment, so its count cannot be read. A weak pointer keeps its block, but
 * not its storage's. */
static bool is_alive(const struct weight *weight) {
    return is_still_there(weight->tensor) && is_still_there(weight->storage);
}

/* Drops those that it finds freed. It stops counting at `enough`. */
static uint64_t held_bytes(struct dead_model *model, uint64_t enough) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < model->weights.count && bytes < enough;) {
        struct weight *weight = &model->weights.items[i];
        if (is_alive(weight)) {
            bytes += weight->bytes;
            i++;
        } else {
            *weight = vec_pop(&model->weights);
        }
    }
    return bytes;
}

/* A tensor on the meta device has a shape and no data. */
void dead_models_add_weight(uintptr_t module, uintptr_t tensor) {
    uintptr_t storage = word_at(tensor + agent.torch.tensor.storage);
    uintptr_t data = storage ? word_at(storage + agent.torch.storage.data) : 0;
    if (!data) return;
    char shape[160];
    uint64_t bytes = torch_describe_tensor(&agent.torch, tensor, shape, sizeof(shape));
    struct weight weight = {identify(tensor), identify(storage), bytes, module};
    if (weight.tensor.site && weight.storage.site) vec_push(&models->dying.weights, weight);
}

/* ---- From deaths to a model ---- */

bool dead_models_see_death(bool in_function) {
    if (models->outermost_of.count >= MOST_DYING_MODULES) return false;
    models->dying.died = progress_now();
    models->dying.born = recording.samples;
    models->dying.died_in_function = in_function;
    plan_look(models->dying.died, WORK_OF_GOING_ON);
    return true;
}

/* Several models may die at once, and the one that has left the most gives its name. */
static void name_dying_model(void) {
    uint64_t most = 0;
    vec_each(const struct weight, weight, &models->dying.weights) {
        struct outermost_module *top = &models->outermost.items[map_get(&models->outermost_of, weight->module) - 1];
        top->bytes += weight->bytes;
        if (top->bytes > most) memcpy(models->dying.name, top->name, sizeof(top->name));
        most = MAX(most, top->bytes);
    }
}

static void close_deaths(void) {
    models->dying.bytes = held_bytes(&models->dying, UINT64_MAX);
    if (models->dying.bytes >= SMALLEST_MODEL && models->count < MOST_DEAD_MODELS) {
        name_dying_model();
        models->dying.number = ++models->numbers;
        models->list[models->count++] = models->dying;
        models->dying = (struct dead_model){0};
    }
    models->dying.weights.count = models->outermost.count = 0;
    map_free(&models->outermost_of);
}

/* ---- What becomes of it ---- */

static void write_fact(void) {
    char numbers[MOST_DEAD_MODELS * sizeof("4294967295") + 2] = "";
    for (const struct dead_model *model = models->list; model < models->list + models->count; model++) {
        if (model->counts) TEXT_APPEND(numbers, numbers[0] ? "%u " : " %u ", model->number);
    }
    timeline_set_fact(&agent.timeline, FACT_LEFT_BEHIND, numbers);
    recording_flush();
}

static void drop(struct dead_model *model) {
    vec_free(&model->weights);
    memmove(model, model + 1, (size_t)(models->list + --models->count - model) * sizeof(*model));
}

static void see_whether_freed(struct dead_model *model, struct progress before) {
    if (model->is_freed || held_bytes(model, SMALLEST_MODEL) >= SMALLEST_MODEL) return;
    model->is_freed = true;
    model->freed = before;
    vec_free(&model->weights);
}

/* A function that ends the job frees all as it returns, which gives nothing back. Top-level code has no such end. */
static bool is_over(const struct dead_model *model, struct progress now) {
    if (!model->is_freed || !model->counts) return model->is_freed;
    return !model->has_lasted && (!model->died_in_function || has_gone_on(model->freed, now));
}

static void withdraw(struct dead_model *model) {
    bool counted = model->counts;
    if (model->is_freed && !model->has_lasted)
        models->longest_wait = MAX(models->longest_wait, model->freed.work - model->died.work);
    drop(model);
    if (counted) write_fact();
}

/* In work; 0 if nothing is left to decide. */
static uint64_t gap_to_next_look(struct progress now) {
    uint64_t gap = models->outermost.count ? 0 : UINT64_MAX;
    for (const struct dead_model *model = models->list; model < models->list + models->count; model++) {
        if (!model->has_lasted) gap = MIN(gap, model->is_freed ? 0 : (now.work - model->died.work) / LOOK_SHARE);
    }
    return gap == UINT64_MAX ? 0 : MAX(gap, (uint64_t)WORK_OF_GOING_ON);
}

/* `in_hand` is how much of the job's work is that of an allocation that comes after all that is freed by now. */
static void look(uint64_t in_hand) {
    struct progress now = progress_now();
    struct progress before = {now.work - MIN(now.work, in_hand), now.steps, now.collections};
    if (models->outermost.count &&
        (has_gone_on(models->dying.died, now) || now.collections != models->dying.died.collections))
        close_deaths();
    for (size_t i = models->count; i-- > 0;) {
        struct dead_model *model = &models->list[i];
        see_whether_freed(model, before);
        model->has_lasted |= !model->is_freed && now.steps >= model->died.steps + STEPS_TO_JUDGE;
        if (is_over(model, now)) withdraw(model);
    }
    plan_look(now, gap_to_next_look(now));
}

/* Returns whether it had any. */
static bool forget_weights(struct dead_model *model, const struct map *owned) {
    size_t before = model->weights.count;
    for (size_t i = before; i-- > 0;) {
        if (map_get(owned, model->weights.items[i].tensor.address)) model->weights.items[i] = vec_pop(&model->weights);
    }
    return model->weights.count < before;
}

/* Weights that have passed to another model were kept on purpose, however long that took. */
void dead_models_forget(const struct map *owned) {
    for (size_t i = models->count; i-- > 0;) {
        struct dead_model *model = &models->list[i];
        if (forget_weights(model, owned) && held_bytes(model, SMALLEST_MODEL) < SMALLEST_MODEL) withdraw(model);
    }
}

/* ---- Snapshots ---- */

/* The first comes at once, since main() may return before another chance. In a healthy loop over models, names are
 * rebound a moment after the model's, so a later one waits for much longer than that has been seen to take. */
static bool is_due_early(const struct dead_model *model) {
    if (model->counts || models->late_snapshots || models->early_snapshots == MOST_EARLY_SNAPSHOTS) return false;
    return !models->early_snapshots ||
           RELAXED_GET(recording.own_work) - model->died.work > 2 * (model->bytes + models->longest_wait);
}

static bool is_due(const struct dead_model *model, bool is_exit) {
    if (model->is_freed || model->is_settled) return false;
    if (is_exit) return true;
    return model->has_lasted ? models->late_snapshots < MOST_LATE_SNAPSHOTS : is_due_early(model);
}

/* A new snapshot replaces the last, and cannot show what has been freed since. */
static bool is_worth_snapshot(bool is_exit) {
    bool any_due = false;
    uint64_t shown = 0;
    uint64_t lost = 0;
    for (const struct dead_model *model = models->list; model < models->list + models->count; model++) {
        any_due |= is_due(model, is_exit);
        *(model->is_freed ? &lost : &shown) += model->bytes;
    }
    return any_due && shown > lost;
}

bool dead_models_need_snapshot(bool is_exit) {
    for (size_t i = 0; i < models->count; i++) held_bytes(&models->list[i], UINT64_MAX);
    look(0);
    return is_worth_snapshot(is_exit);
}

void dead_models_see_snapshot(bool is_exit) {
    bool is_late = false;
    for (size_t i = models->count; i-- > 0;) {
        struct dead_model *model = &models->list[i];
        model->counts = true;
        model->is_settled = model->has_lasted || is_exit;
        is_late |= model->has_lasted && !model->is_freed;
        if (model->is_freed) drop(model);
    }
    ++*(is_late ? &models->late_snapshots : &models->early_snapshots);
    write_fact();
}

/* ---- Inside a hook ---- */

/* The looks are made here, since only the order of frees and allocations tells whether the job went on. */
static void look_in_hook(void *in_hand) {
    look(*(uint64_t *)in_hand);
    if (is_worth_snapshot(false)) safe_point_request(WANT_LEFT_BEHIND);
}

static bool is_look_due(void) {
    struct progress now = progress_now();
    return !ledger_is_collecting() &&
           (now.work >= RELAXED_GET(models->next_look.work) || now.steps >= RELAXED_GET(models->next_look.steps) ||
            now.collections >= RELAXED_GET(models->next_look.collections));
}

/* Searches for modules may visit so many objects, and one more for each WORK_PER_VISIT. */
enum { FREE_VISITS = 1 << 20, WORK_PER_VISIT = 1024 };

static bool may_search(void) {
    return RELAXED_GET(models->visits) < FREE_VISITS + RELAXED_GET(recording.work) / WORK_PER_VISIT;
}

void models_see_signs(const struct stack *stack, size_t size) {
    unsigned signs = models_awaited_signs(stack);
    if (signs & MODEL_SIGN_MADE) {
        want_sign(MODEL_SIGN_USED, true);
        if (may_search()) safe_point_request(WANT_NEW_MODULES);
    } else if ((signs & MODEL_SIGN_USED) && may_search()) {
        want_sign(MODEL_SIGN_USED, false);
        safe_point_request(WANT_ALL_MODULES);
    }
    if ((signs & MODEL_SIGN_ANY) && is_look_due())
        agent_locked(look_in_hook, &(uint64_t){recording_is_own_work(stack) ? size : 0});
}
