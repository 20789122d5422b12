#include "replay.h"

#include "agent/alloc/tracking.h"
#include "agent/core/language.h"
#include "agent/core/safe_point.h"
#include "agent/ledger/sites.h"
#include "agent/models/models.h"
#include "agent/snapshot/trend_review.h"
#include "agent/snapshot/urgent_snapshots.h"
#include "agent/stacks/backtraces.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/clocks.h"
#include "agent/steps/turns.h"

enum { MOST_LINES = 256, BLOCK_ALIGNMENT = 1024 };

struct replay replay;

static struct line {
    struct stack stack;
    struct token tokens[MOST_LOOPS_PER_STACK + 1];
} lines[MOST_LINES];
static uint32_t line_count;
static struct stack *current;

/* ---- What the agent would ask of a process ---- */

struct stack *stacks_current(size_t size) { return (void)size, current; }
bool stacks_is_current(const struct stack *stack) { return stack == current; }
bool stacks_has_not_moved(void) { return current == this_thread.settled; }
uint64_t language_iterator_state(const struct stack *stack, size_t loop) { return (void)stack, (void)loop, 0; }
const void *language_coroutine_of(const struct stack *stack, size_t loop) { return (void)loop, stack; }
bool language_handles_exception(void) { return false; }
const void *language_optimizer_at_work(const struct stack *stack) { return stack->optimizer_step; }
bool language_call_on_own_thread(int (*function)(void *)) { return (void)function, true; }
bool language_call_soon(int (*function)(void *)) { return (void)function, false; }
void urgent_snapshots_catch_up(void) {}
void models_see_signs(const struct stack *stack, size_t size) { (void)stack, (void)size; }
uint8_t backtraces_wanted[MOST_SITES];
void backtraces_want(uint32_t site) { (void)site; }
void backtraces_want_none(void) {}
void backtraces_capture(const void *block, uint32_t site, size_t size) { (void)block, (void)site, (void)size; }

static bool is_ready(unsigned wants) { return wants & WANT_REVIEW; }

static bool serve(unsigned wants) {
    (void)wants;
    struct decision decision = trend_review_make(replay.window);
    uint64_t step = recording.counters[recording.followed_clock].count;
    if (decision.takes_snapshot) vec_push(&replay.snapshots, step);
    if (decision.window_is_open == replay.window.is_open) return true;
    vec_push(&replay.window_changes, step);
    replay.window.is_open = decision.window_is_open;
    replay.window.objects = 0;
    return true;
}

/* ---- The job ---- */

static void begin(void *unused) {
    (void)unused;
    if (!agent.timeline.sites.count) {
        timeline_start(&agent.timeline);
        ledger_start();
    }
    ledger_clear();
    recording_begin();
    turns_restart();
}

void replay_start(void) {
    agent_resume();
    agent_locked_briefly(begin, NULL);
    safe_point_start((struct safe_point_server){is_ready, serve});
    replay.window = (struct window){.is_open = true};
    replay.snapshots.count = replay.window_changes.count = 0;
}

struct request {
    const struct stack *outer;
    bool is_loop;
};

static void add_line(void *argument) {
    const struct request *request = argument;
    assert(line_count < MOST_LINES);
    struct line *line = &lines[line_count++];
    struct stack *stack = &line->stack;
    if (request->outer) *line = *(const struct line *)request->outer;
    uint32_t location = sites_add_location(
        (struct location){.file = names_add(&agent.timeline.names, "train.py"), .line = line_count, .user = true});
    if (request->is_loop) {
        stack->loops[stack->loop_count].loop =
            turns_loop(line_count, (struct clock){.location = location, .outer = replay_clock_of(stack)}, false);
        stack->loops[stack->loop_count++].token = stack->token_count;
    }
    line->tokens[stack->token_count++] = (struct token){lines, (int32_t)line_count, request->is_loop, true};
    stack->tokens = line->tokens;
    stack->site =
        sites_add(line_count, (struct site){.frame = sites_add_frame(0, location), .clock = replay_clock_of(stack)});
    stack->is_users = true;
    stack->pooled_site = sites_pooled_of(stack->site);
}

static struct stack *add(struct request request) {
    agent_locked_briefly(add_line, &request);
    return &lines[line_count - 1].stack;
}

const struct stack *replay_loop(const struct stack *outer) { return add((struct request){outer, true}); }

struct stack *replay_line(const struct stack *loop) { return add((struct request){loop, false}); }

struct stack *replay_optimizer(const struct stack *loop, const void *optimizer) {
    struct stack *line = replay_line(loop);
    line->optimizer_step = optimizer;
    return line;
}

/* No block is ever read, so any address will do. */
static const void *next_block(void) {
    static uintptr_t address = MIB;
    return (const void *)(address += BLOCK_ALIGNMENT);
}

const void *replay_allocate(struct stack *line, size_t size) {
    const void *block = next_block();
    current = line;
    if (!tracking_enter_plainly(block, size, false)) tracking_enter(block, size, false);
    safe_point_serve();
    return block;
}

const void *replay_malloc(struct stack *line, size_t size) {
    const void *block = next_block();
    current = line;
    bool is_entered =
        !tracking_skips(size) && (tracking_enter_plainly(block, size, false) || tracking_enter_or_skip(block, size));
    safe_point_serve();
    return is_entered ? block : NULL;
}

void replay_free(const void *block) { ledger_freed(block); }

void replay_use(struct stack *line, size_t size) { replay_free(replay_allocate(line, size)); }

/* A step with no work is not judged. */
void replay_step(void) {
    this_thread.work += KIB;
    clocks_mark_step();
    safe_point_serve();
}

void replay_set_live(uint32_t site, int64_t bytes) { ledger_adjust(site, bytes - tallies_of(site).bytes); }

/* ---- What came of it ---- */

uint32_t replay_clock_of(const struct stack *loop) {
    return loop->loop_count ? turns_clock(loop->loops[loop->loop_count - 1].loop) : 0;
}

struct replayed replay_judge(const struct stack *line) {
    struct loops loops;
    struct histories histories = {0};
    trends all;
    clocks_sample_now();
    loops_survey(&agent.timeline, STEPS_TO_JUDGE, &loops);
    histories_update(&histories, &agent.timeline);
    suspects_find(&histories, &loops, NULL, &all);
    struct replayed out = {.step = loops.step, .steps = loops.of_clock.items[loops.step].turns};
    vec_each(const struct suspects, suspects, &all) {
        vec_each(const struct suspect, suspect, &suspects->list) {
            if (!line || suspect->site != line->site) continue;
            out.suspect = *suspect;
            out.clock = suspects->stretch.clock;
            out.is_followed = suspects->stretch.is_followed;
        }
    }
    suspects_free(&all);
    histories_free(&histories);
    loops_free(&loops);
    return out;
}
