/* A loop has begun a new turn when an allocation happens at an earlier place in it than the one before. A turn that
 * allocates in only one place never shows that, so there the loop's iterator is asked. */
#include "agent/steps/turns.h"

#include "agent/core/language.h"
#include "agent/core/safe_point.h"
#include "agent/steps/clocks.h"
#include "agent/steps/optimizers.h"
#include "base/hash.h"
#include "record/facts.h"

/* Loading a model runs thousands of libraries' loops, which must leave room for the loop that follows. */
enum {
    ROOM_FOR_INNER_LOOPS = 1024,
    ROOM_FOR_LIBRARY_LOOPS = 3072,
    MOST_LOOPS = 4096,
    OTHER_RUNNERS = 2048,
    RUNNERS_IN_A_SET = 8
};
/* A thread that does less than this share of the work only keeps watch, as tqdm's monitor does. */
enum { IDLE_SHARE = 256 };
/* So few tokens are compared sooner than they are looked up. */
enum { FEW_TOKENS = 3, KNOWN_MOVES = 2048 };
enum { ANCHOR_PATIENCE = 32, SMALLEST_LOOSE_REPEAT = 16384, WEAK_SIGNS_TO_TRUST = 3 };

/* From the weakest to the surest. A loop is counted by the surest sign that it has ever shown. */
enum sign {
    SIGN_ASIDE,    /* something off the loop's own course, such as a destructor */
    SIGN_PROGRESS, /* the turn moved on to its next statement, so it has more than one place */
    SIGN_NONE,
    SIGN_REPEAT,   /* the same place allocated its largest block again */
    SIGN_INDIRECT, /* a function started over, but C code may call it many times in one turn */
    SIGN_CERTAIN,
};

/* Where in a loop an allocation happened: its stack, and the loop's own token in it. */
struct spot {
    const struct stack *stack;
    uint32_t token;
};

/* How far one thread, or one coroutine, has come in a loop. */
struct runner {
    uint64_t key;
    struct spot last;
    struct spot last_native;
    const struct stack *turned_at; /* where the last sign showed, if nothing else has allocated since */
    uint64_t iterator;             /* its state at the last spot, or 0 */
    uint64_t first_iterator;
    uint64_t work; /* its thread's, at its last tick */
};

struct loop {
    struct runner first;
    uint64_t certain_turns;
    size_t anchor;
    uint32_t since_anchor;
    uint32_t clock;
    enum sign sign;
    uint32_t weak_signs;
    uint32_t doubts;
    bool is_users;
    bool is_call;
    bool suspends;
    bool was_counted_weakly; /* until small objects ceased to be tracked */
    bool turns_in_place;     /* its iterator has advanced between two allocations under one stack */
    bool certain_natively;   /* it shows SIGN_CERTAIN even when small objects are not tracked */
};

static struct loop loops[MOST_LOOPS];
static size_t loop_count;
static struct map loops_by_identity;
static struct runner other_runners[OTHER_RUNNERS];

struct loop *turns_loop(uint64_t identity, struct clock clock, bool suspends) {
    uint32_t known = map_get(&loops_by_identity, identity);
    if (known) return &loops[known - 1];
    bool is_users = agent.timeline.locations.items[clock.location].user;
    size_t room = is_users ? MOST_LOOPS : clock.outer ? ROOM_FOR_INNER_LOOPS : ROOM_FOR_LIBRARY_LOOPS;
    clock.kind = CLOCK_LOOP;
    uint32_t id = loop_count < room ? clocks_add(clock) : 0;
    if (!id && is_users) timeline_set_fact(&agent.timeline, FACT_TOO_MANY_STACKS, "yes");
    if (!id) return NULL;
    loops[loop_count] = (struct loop){
        .clock = id, .sign = SIGN_NONE, .is_users = is_users, .is_call = clock.calls, .suspends = suspends};
    __atomic_store_n(&loop_count, loop_count + 1, __ATOMIC_RELEASE);
    *map_slot(&loops_by_identity, identity) = (uint32_t)loop_count;
    return &loops[loop_count - 1];
}

uint32_t turns_clock(const struct loop *loop) { return RELAXED_GET(loop->clock); }

void turns_expect_fewer_events(void) {
    for (size_t i = 0; i < __atomic_load_n(&loop_count, __ATOMIC_ACQUIRE); i++) {
        if (RELAXED_GET(loops[i].certain_natively)) continue;
        if (RELAXED_GET(loops[i].weak_signs) >= WEAK_SIGNS_TO_TRUST && !RELAXED_GET(loops[i].certain_turns))
            RELAXED_SET(loops[i].was_counted_weakly, true);
        RELAXED_SET(loops[i].sign, SIGN_NONE);
        RELAXED_SET(loops[i].weak_signs, 0);
    }
}

void turns_restart(void) {
    for (struct loop *loop = loops; loop < loops + RELAXED_GET(loop_count); loop++)
        *loop = (struct loop){.clock = loop->clock,
                              .sign = SIGN_NONE,
                              .is_users = loop->is_users,
                              .is_call = loop->is_call,
                              .suspends = loop->suspends};
    for (size_t i = 0; i < OTHER_RUNNERS; i++) {
        if (RELAXED_GET(other_runners[i].key)) RELAXED_SET(other_runners[i].key, 0);
    }
}

/* The two halves may be from different threads, which `compare` bears. */
static struct spot get_spot(const struct spot *shared) {
    return (struct spot){__atomic_load_n(&shared->stack, __ATOMIC_ACQUIRE), RELAXED_GET(shared->token)};
}

static void set_spot(struct spot *shared, struct spot spot) {
    __atomic_store_n(&shared->stack, spot.stack, __ATOMIC_RELEASE);
    RELAXED_SET(shared->token, spot.token);
}

static APART struct runner *find_runner(struct loop *loop, const void *who) {
    bool is_first = !RELAXED_GET(loop->first.key);
    uint64_t key = is_first ? (uintptr_t)who : hash_pair((uintptr_t)loop, (uintptr_t)who);
    static uint8_t oldest[OTHER_RUNNERS / RUNNERS_IN_A_SET];
    size_t set = (key >> 32) % COUNT_OF(oldest);
    struct runner *runners = &other_runners[set * RUNNERS_IN_A_SET];
    for (size_t i = 0; i < RUNNERS_IN_A_SET && !is_first; i++) {
        if (RELAXED_GET(runners[i].key) == key) return &runners[i];
    }
    struct runner *runner = is_first ? &loop->first : &runners[RELAXED_ADD(oldest[set], 1) % RUNNERS_IN_A_SET];
    RELAXED_SET(runner->key, key);
    set_spot(&runner->last, (struct spot){0});
    set_spot(&runner->last_native, (struct spot){0});
    RELAXED_SET(runner->iterator, 0);
    RELAXED_SET(runner->work, 0);
    return runner;
}

/* With very many at once, one may be pushed out of the table. That miscounts a turn, and does no other harm. */
static struct runner *runner_of(struct loop *loop, const void *who) {
    return RELAXED_GET(loop->first.key) == (uintptr_t)who ? &loop->first : find_runner(loop, who);
}

/* Compares two stacks from their shared loop inwards. Whatever happens within an inner loop is that loop's affair. */
static enum sign compare_tokens(struct spot before, struct spot now) {
    bool certain = true;
    while (++before.token < before.stack->token_count) {
        if (++now.token >= now.stack->token_count) return certain ? SIGN_ASIDE : SIGN_NONE;
        const struct token *old = &before.stack->tokens[before.token];
        const struct token *new = &now.stack->tokens[now.token];
        if (old->code != new->code && certain && old->called_once) return new->called_once ? SIGN_CERTAIN : SIGN_ASIDE;
        if (old->code != new->code) return SIGN_NONE;
        if (!new[-1].is_loop) certain &= new->called_once;
        if (new->offset < 0 || old->offset < 0) return certain && new->offset < 0 ? SIGN_ASIDE : SIGN_NONE;
        if (new->offset < old->offset) return certain ? SIGN_CERTAIN : SIGN_INDIRECT;
        if (new->offset > old->offset) return certain ? SIGN_PROGRESS : SIGN_NONE;
        if (new->is_loop || old->is_loop) return SIGN_NONE;
    }
    return before.stack == now.stack ? SIGN_REPEAT : SIGN_NONE;
}

/* A server's stacks agree for dozens of frames below its event loop, and each request makes the same moves. One word
 * holds a move's hash and its sign, so that threads need no lock. */
static enum sign compare(struct spot before, struct spot now) {
    static uint64_t known_moves[KNOWN_MOVES];
    if (!before.stack) return SIGN_NONE;
    if (now.stack->token_count <= now.token + FEW_TOKENS) return compare_tokens(before, now);
    uint64_t move = hash_pair((uintptr_t)before.stack << 8 | before.token, (uintptr_t)now.stack << 8 | now.token);
    uint64_t *slot = &known_moves[move % KNOWN_MOVES];
    uint64_t sign = RELAXED_GET(*slot) ^ move;
    if (sign <= SIGN_CERTAIN) return (enum sign)sign;
    sign = compare_tokens(before, now);
    RELAXED_SET(*slot, move ^ sign);
    return (enum sign)sign;
}

static bool repeats_largest(struct loop *loop, size_t size) {
    /* A library that sets itself up on a first call allocates many small blocks of similar sizes. */
    size_t anchor = RELAXED_GET(loop->anchor);
    bool repeats = size < SMALLEST_LOOSE_REPEAT ? size == anchor : size * 2 > anchor && size < anchor * 2;
    if (repeats || size > anchor || RELAXED_ADD(loop->since_anchor, 1) > ANCHOR_PATIENCE) {
        RELAXED_SET(loop->anchor, size);
        RELAXED_SET(loop->since_anchor, 0);
    }
    return repeats;
}

/* What a weaker sign counted was not turns, so the count starts again on a new clock. */
static void start_again(void *argument) {
    struct loop *loop = argument;
    struct clock clock = agent.timeline.clocks.items[RELAXED_GET(loop->clock)];
    clock.replaces = RELAXED_GET(loop->clock);
    uint32_t replacement = clocks_add(clock);
    if (!replacement) return;
    clocks_set_count(replacement, 1);
    RELAXED_SET(loop->clock, replacement);
}

static void forget_weak_signs(struct loop *loop) {
    if (RELAXED_GET(loop->weak_signs) >= WEAK_SIGNS_TO_TRUST) agent_locked(start_again, loop);
    RELAXED_SET(loop->weak_signs, 0);
    RELAXED_SET(loop->sign, SIGN_NONE);
}

static void tick(struct loop *loop, uint32_t turns) {
    struct runner *runner = runner_of(loop, &this_thread);
    uint64_t before = RELAXED_GET(runner->work);
    RELAXED_SET(runner->work, this_thread.all_work);
    if (before && before < this_thread.all_work)
        RELAXED_ADD(recording.counters[turns_clock(loop)].effort, this_thread.all_work - before);
    if (loop->is_users || this_thread.all_work >= RELAXED_GET(recording.work) / IDLE_SHARE)
        clocks_tick(turns_clock(loop), turns);
}

/* One long statement shows weak signs too, so the first few are held back until they prove to go on. */
static void count_turn(struct loop *loop, enum sign sign) {
    if (sign < RELAXED_GET(loop->sign)) return;
    if (sign == SIGN_CERTAIN && __atomic_exchange_n(&loop->was_counted_weakly, false, __ATOMIC_RELAXED))
        RELAXED_SET(loop->weak_signs, WEAK_SIGNS_TO_TRUST);
    if (sign > RELAXED_GET(loop->sign)) forget_weak_signs(loop);
    RELAXED_SET(loop->sign, sign);
    if (sign == SIGN_CERTAIN) RELAXED_ADD(loop->certain_turns, 1);
    if (sign == SIGN_CERTAIN || RELAXED_GET(loop->weak_signs) >= WEAK_SIGNS_TO_TRUST) {
        tick(loop, 1);
    } else if (RELAXED_ADD(loop->weak_signs, 1) == WEAK_SIGNS_TO_TRUST) {
        tick(loop, WEAK_SIGNS_TO_TRUST);
    }
}

/* A first turn often has a place that later ones lack, and so gives one certain sign that never comes again. */
static void doubt_first_turn(struct loop *loop, const struct runner *runner, struct spot spot, size_t size) {
    if (RELAXED_GET(loop->sign) != SIGN_CERTAIN || spot.stack->runs_backward ||
        spot.stack != RELAXED_GET(runner->turned_at))
        return;
    if (size < SMALLEST_LOOSE_REPEAT || !repeats_largest(loop, size)) return;
    if (RELAXED_ADD(loop->doubts, 1) < WEAK_SIGNS_TO_TRUST) return;
    RELAXED_SET(loop->sign, SIGN_REPEAT);
    RELAXED_SET(loop->weak_signs, WEAK_SIGNS_TO_TRUST);
    RELAXED_SET(loop->certain_natively, false);
    /* The caller counts this one. */
    RELAXED_SET(loop->anchor, size);
    tick(loop, WEAK_SIGNS_TO_TRUST - 1);
}

static void observe_natively(struct loop *loop, struct runner *runner, struct spot spot) {
    enum sign sign = compare(get_spot(&runner->last_native), spot);
    if (sign != SIGN_ASIDE) set_spot(&runner->last_native, spot);
    RELAXED_SET(loop->certain_natively, sign == SIGN_CERTAIN);
}

static void observe_loop(struct loop *loop, struct spot spot, uint64_t iterator, size_t size, bool pooled) {
    struct runner *runner = runner_of(loop, &this_thread);
    struct spot before = get_spot(&runner->last);
    /* A list is resized only now and then, and as the second place of a turn it would be the only sign of one. */
    if (this_thread.resizing && !iterator && before.stack && before.stack != spot.stack) return;
    if (!pooled && !iterator && RELAXED_GET(loop->certain_turns) == 1 && before.stack == spot.stack)
        doubt_first_turn(loop, runner, spot, size);
    if (!pooled && !RELAXED_GET(loop->certain_natively)) observe_natively(loop, runner, spot);
    uint64_t last_iterator = RELAXED_GET(runner->iterator);
    bool advanced = iterator && last_iterator && iterator != last_iterator;
    RELAXED_SET(runner->iterator, iterator);
    if (advanced) {
        if (before.stack == spot.stack) RELAXED_SET(loop->turns_in_place, true);
        set_spot(&runner->last, spot);
        count_turn(loop, SIGN_CERTAIN);
        return;
    }
    if (before.stack == spot.stack &&
        (pooled || iterator || RELAXED_GET(loop->sign) > SIGN_REPEAT || spot.stack->runs_backward))
        return;
    enum sign sign = compare(before, spot);
    if (sign == SIGN_ASIDE && RELAXED_GET(loop->sign) != SIGN_REPEAT) return;
    RELAXED_SET(runner->turned_at, NULL);
    set_spot(&runner->last, spot);
    if (!before.stack) {
        tick(loop, 1);
    } else if (sign > SIGN_REPEAT || (sign == SIGN_REPEAT && repeats_largest(loop, size))) {
        count_turn(loop, sign);
        RELAXED_SET(runner->turned_at, spot.stack);
        if (sign == SIGN_CERTAIN) RELAXED_SET(loop->anchor, size);
    } else if (before.stack != spot.stack && (RELAXED_GET(loop->sign) == SIGN_REPEAT ||
                                              (RELAXED_GET(loop->sign) == SIGN_INDIRECT && sign == SIGN_PROGRESS))) {
        forget_weak_signs(loop);
    }
}

static bool has_loop(const struct stack *stack, const struct loop *loop) {
    for (size_t i = 0; stack && i < stack->loop_count; i++) {
        if (stack->loops[i].loop == loop) return true;
    }
    return false;
}

/* A function is called anew whenever its thread comes back to it. A coroutine may only be resumed then, and is new if
 * its frame is, or has not moved on. */
static void observe_call(const struct stack *stack, size_t index) {
    struct loop *loop = stack->loops[index].loop;
    struct spot spot = {stack, stack->loops[index].token};
    const void *who = loop->suspends ? language_coroutine_of(stack, index) : &this_thread;
    if (!who) return;
    struct runner *runner = runner_of(loop, who);
    struct spot before = get_spot(&runner->last);
    enum sign sign = compare(before, spot);
    bool is_back = !has_loop(this_thread.observed, loop);
    if (!before.stack || sign == SIGN_CERTAIN || (is_back && (!loop->suspends || sign >= SIGN_REPEAT))) tick(loop, 1);
    if (sign != SIGN_ASIDE || is_back) set_spot(&runner->last, spot);
}

/* A loop whose iterator says nothing, and that allocates only in an inner one, has turned when that one's starts over.
 */
static void see_restart(const struct stack *stack, size_t inner, uint64_t iterator) {
    struct runner *runner = runner_of(stack->loops[inner].loop, &this_thread);
    struct loop *outer = stack->loops[inner - 1].loop;
    uint64_t last = RELAXED_GET(runner->iterator);
    if (!has_loop(this_thread.observed, stack->loops[inner].loop)) {
        RELAXED_SET(runner->first_iterator, iterator);
    } else if (last && iterator != last && iterator == RELAXED_GET(runner->first_iterator) && !outer->is_call &&
               stack->loops[inner - 1].depth <= stack->loops[inner].depth + 1 &&
               !RELAXED_GET(runner_of(outer, &this_thread)->iterator)) {
        count_turn(outer, SIGN_CERTAIN);
    }
}

/* An exception's handler may lie outside the code of its loop, and the exception may yet end the job. */
static APART bool leave_loops(const struct stack *before, const struct stack *now) {
    if (now && language_handles_exception()) return false;
    for (size_t i = before->loop_count; i-- > 0;) {
        const struct loop *loop = before->loops[i].loop;
        if (!loop->is_call && !loop->suspends && !has_loop(now, loop))
            clocks_see_end(turns_clock(loop), now && now->is_users ? ENDING_BY_ITSELF : ENDING_OTHERWISE);
    }
    if (!now && pthread_equal(pthread_self(), agent.first_thread)) safe_point_request(WANT_CRASH_CHECK);
    return true;
}

void turns_see_no_frame(void) {
    if (agent.mode == MODE_JOB) leave_loops(this_thread.observed, NULL);
    this_thread.observed = this_thread.settled = this_thread.settled_for_objects = NULL;
}

/* Where the thread has moved in every turn so far, a move is enough of a reason to ask. */
static APART bool must_ask_iterators(const struct stack *stack) {
    for (size_t i = 0; i < stack->loop_count; i++) {
        const struct loop *loop = stack->loops[i].loop;
        if (stack->loops[i].iterators && (RELAXED_GET(loop->turns_in_place) || !RELAXED_GET(loop->certain_natively)))
            return true;
    }
    return false;
}

/* Only the innermost loop can take the same stack twice for a turn, and only while it has no surer sign. */
static bool has_settled(const struct stack *stack) {
    if (RELAXED_GET(stack->doubts) || (stack->has_iterators && must_ask_iterators(stack))) return false;
    if (!stack->loop_count || stack->runs_backward) return true;
    const struct loop *loop = stack->loops[stack->loop_count - 1].loop;
    return loop->is_call || (RELAXED_GET(loop->certain_natively) && RELAXED_GET(loop->sign) > SIGN_REPEAT);
}

/* An object under the same stack as the one before is a turn only by an iterator. */
bool turns_have_settled_for_objects(const struct stack *stack) {
    for (size_t i = 0; i < stack->loop_count && stack->has_iterators; i++) {
        const struct loop *loop = stack->loops[i].loop;
        if (stack->loops[i].iterators && (RELAXED_GET(loop->turns_in_place) || RELAXED_GET(loop->certain_turns) <= 1))
            return false;
    }
    return stack->pooled_site && !RELAXED_GET(stack->doubts) && !this_thread.resizing;
}

/* A loop with a sure count has nothing to learn for as long as its thread stays in one inner loop. Two calls on one
 * line share their loops, and differ in the way there. */
static bool stays_further_in(const struct stack *stack, size_t index) {
    struct loop *loop = stack->loops[index].loop;
    size_t inner = index + 1;
    if (inner == stack->loop_count || RELAXED_GET(loop->sign) != SIGN_CERTAIN || !RELAXED_GET(loop->certain_natively) ||
        RELAXED_GET(loop->certain_turns) <= 1 || stack->loops[inner].loop->is_call)
        return false;
    const struct runner *runner = runner_of(loop, &this_thread);
    const struct stack *before = get_spot(&runner->last).stack;
    return before && inner < before->loop_count && !RELAXED_GET(runner->iterator) &&
           before->loops[inner].loop == stack->loops[inner].loop && before->loops[inner].way == stack->loops[inner].way;
}

/* Whether both lie in the same loops by the same way, and the innermost has not turned between them. */
static APART bool is_further_on(const struct stack *before, const struct stack *stack) {
    size_t last = stack->loop_count - 1U;
    if (before->loop_count != stack->loop_count || before->loops[last].loop != stack->loops[last].loop ||
        before->loops[last].way != stack->loops[last].way)
        return false;
    for (size_t i = 0; i <= last; i++) {
        if (stack->loops[i].loop->is_call || stack->loops[i].loop->suspends) return false;
    }
    enum sign sign =
        compare((struct spot){before, before->loops[last].token}, (struct spot){stack, stack->loops[last].token});
    return sign != SIGN_CERTAIN && sign != SIGN_ASIDE;
}

/* Most moves are within one turn of a loop with a sure count, and are the same in every turn. */
static bool has_moved_on(struct stack *stack, const struct stack *before) {
    if (!before || before != this_thread.settled || !stack->loop_count || this_thread.resizing) return false;
    if (stack->has_iterators || before->has_iterators) return false;
    if (stack != before && UNLIKELY(RELAXED_GET(stack->follows) != before)) {
        if (!is_further_on(before, stack)) return false;
        RELAXED_SET(stack->follows, before);
    }
    struct loop *loop = stack->loops[stack->loop_count - 1].loop;
    if (loop->is_call) return false;
    struct runner *runner = runner_of(loop, &this_thread);
    if (RELAXED_GET(loop->sign) != SIGN_CERTAIN || !RELAXED_GET(loop->certain_natively) ||
        RELAXED_GET(loop->certain_turns) <= 1 || RELAXED_GET(runner->last.stack) != before)
        return false;
    set_spot(&runner->last, (struct spot){stack, stack->loops[stack->loop_count - 1].token});
    return true;
}

/* Returns false if the thread may yet be in the loops that it was in. */
static WHOLE APART bool observe_loops(const struct stack *stack, const struct stack *before, size_t size, bool pooled) {
    size_t count = before ? before->loop_count : 0;
    bool stays =
        !count || (count <= stack->loop_count && stack->loops[count - 1].loop == before->loops[count - 1].loop);
    bool has_moved = stays || leave_loops(before, stack);
    for (size_t i = 0; i < stack->loop_count; i++) {
        uint64_t iterator = stack->loops[i].iterators ? language_iterator_state(stack, i) : 0;
        if (iterator && i) see_restart(stack, i, iterator);
        if (UNLIKELY(stack->loops[i].loop->is_call)) {
            observe_call(stack, i);
        } else if (iterator || !stays_further_in(stack, i)) {
            observe_loop(stack->loops[i].loop, (struct spot){stack, stack->loops[i].token}, iterator, size, pooled);
        }
    }
    return has_moved;
}

bool turns_observe(struct stack *stack, size_t size, bool pooled) {
    bool has_moved =
        has_moved_on(stack, this_thread.observed) || observe_loops(stack, this_thread.observed, size, pooled);
    if (stack->in_main && !RELAXED_GET(recording.has_main)) RELAXED_SET(recording.has_main, true);
    if (recording_is_own_work(stack)) RELAXED_SET(recording.own_work, RELAXED_GET(recording.own_work) + size);
    if (has_moved) this_thread.observed = stack;
    optimizers_observe(stack, pooled);
    return !pooled && !this_thread.resizing && has_settled(stack);
}
