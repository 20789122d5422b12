/* When snapshots are taken, and when Python's small objects are tracked. */
#include "agent/ledger/sites.h"
#include "agent/ledger/tallies.h"
#include "agent/snapshot/trend_review.h"
#include "check.h"
#include "replay.h"

static int set_up(void **state) {
    (void)state;
    replay_start();
    return 0;
}

/* A large model keeps the leak from being a jump in all live bytes. Each step makes so many small objects. */
static void run(int steps, uint32_t site, int64_t rate, uint64_t objects) {
    replay_set_live(SITE_IMPORT, 1 << 30);
    for (int step = 0; step < steps; step++) {
        replay_set_live(site, (int64_t)(recording.counters[CLOCK_EXPLICIT].count + 1) * rate);
        replay.window.objects += replay.window.is_open ? objects : 0;
        replay_step();
    }
}

#define assert_steps_are(vec, ...) \
    do { \
        const uint64_t expected[] = {__VA_ARGS__}; \
        assert_int_equal((vec).count, COUNT_OF(expected)); \
        assert_memory_equal((vec).items, expected, sizeof(expected)); \
    } while (0)

TEST(a_flat_job_takes_none) {
    run(1000, replay_line(NULL)->site, 0, 0);
    assert_int_equal(replay.snapshots.count, 0);
}

TEST(nor_does_a_loss_curve) {
    run(1000, replay_line(NULL)->site, SMALLEST_RATE - 1, 0);
    assert_int_equal(replay.snapshots.count, 0);
}

TEST(a_leak_has_one_at_step_eight_and_whenever_it_has_tripled) {
    run(100, replay_line(NULL)->site, MIB, 0);
    assert_steps_are(replay.snapshots, 8, 22, 66);
}

TEST(the_window_closes_once_it_has_seen_enough_steps_and_objects) {
    run(100, replay_line(NULL)->site, 0, 10000);
    assert_steps_are(replay.window_changes, 48);
}

TEST(it_stays_open_while_there_are_few_objects) {
    run(100, replay_line(NULL)->site, 0, 10);
    assert_int_equal(replay.window_changes.count, 0);
}

TEST(it_closes_sooner_where_they_are_very_many) {
    run(100, replay_line(NULL)->site, 0, 10000000);
    assert_steps_are(replay.window_changes, 7);
}

TEST(it_opens_again_when_the_arenas_grow) {
    run(60, SITE_ARENAS, 0, 10000);
    assert_false(replay.window.is_open);
    replay.window.arenas += MIB;
    run(50, SITE_ARENAS, 0, 10000);
    assert_true(replay.window.is_open);
    run(30, SITE_ARENAS, 0, 10000);
    assert_false(replay.window.is_open);
}

TEST(a_slow_set_up_does_not_keep_it_open) {
    replay.window.arenas = MIB;
    for (int second = 0; second < 30; second++) {
        recording.began -= 1000;
        replay.window.arenas += MIB;
        replay_use(replay_line(NULL), MIB);
    }
    assert_int_equal(recording.policy.step, CLOCK_SECONDS);
    run(100, SITE_ARENAS, 0, 10000);
    assert_false(replay.window.is_open);
}

static int64_t objects_rate;
static int64_t measure_objects(void) { return MIB + (int64_t)recording.counters[CLOCK_EXPLICIT].count * objects_rate; }

static size_t count_window_changes(int64_t rate) {
    objects_rate = rate;
    replay.window.measure = measure_objects;
    run(100, SITE_ARENAS, 0, 10000);
    return replay.window_changes.count;
}

TEST(or_when_small_objects_fill_their_free_room) { assert_int_equal(count_window_changes(KIB), 2); }
TEST(but_not_for_a_loss_curve) { assert_int_equal(count_window_changes(64), 1); }

static bool opens_for_an_arena(int64_t rate) {
    count_window_changes(rate);
    run(500, SITE_ARENAS, 0, 10000);
    assert_false(replay.window.is_open);
    replay.window.arenas += MIB;
    run(50, SITE_ARENAS, 0, 10000);
    return replay.window.is_open;
}

TEST(nor_for_the_arena_that_one_needs) { assert_false(opens_for_an_arena(64)); }
TEST(though_for_that_of_a_slow_leak) { assert_true(opens_for_an_arena(2 * SMALLEST_RATE)); }

TEST(a_loss_curve_may_need_its_arena_just_after_a_measure) {
    count_window_changes(64);
    const struct clock_watch *watch = &recording.policy.watches.items[CLOCK_EXPLICIT];
    while (watch->recent.turn != recording.counters[CLOCK_EXPLICIT].count) run(1, SITE_ARENAS, 0, 10000);
    replay.window.arenas += MIB;
    assert_false(trend_review_make(replay.window).window_is_open);
}

/* A look for another clock, such as that of seconds, may come at any turn. */
TEST(a_leak_of_them_keeps_it_open_until_well_after_the_next_look) {
    uint32_t site = sites_pooled_of(replay_line(NULL)->site);
    for (int round = 0; round < 20; round++) {
        run(500, site, 4 * KIB, 10000);
        assert_true(recording.policy.watches.items[CLOCK_EXPLICIT].window_until >
                    recording.counters[CLOCK_EXPLICIT].count);
    }
}

static void add_untracked(void *site) { *(uint32_t *)site = sites_add_unattributed(RESOURCE_UNTRACKED); }

static bool is_open_after_untracked_growth(int64_t later_rate) {
    uint32_t site = 0;
    agent_locked_briefly(add_untracked, &site);
    for (int64_t step = 0; step < 500; step++) {
        tallies_add(site, (struct tally){step < 4 ? 8 << 20 : later_rate, 0});
        run(1, SITE_NO_FRAME, 0, 10000);
    }
    return replay.window.is_open;
}

TEST(untracked_memory_that_keeps_rising_keeps_it_open) { assert_true(is_open_after_untracked_growth(MIB)); }
TEST(but_not_a_trickle_after_a_warm_up) { assert_false(is_open_after_untracked_growth(KIB)); }

TEST(what_an_inner_loop_gains_of_them_counts_by_the_step) {
    const struct stack *outer = replay_loop(NULL);
    struct stack *step = replay_line(outer);
    const struct stack *inner = replay_loop(outer);
    struct stack *lines[] = {replay_line(inner), replay_line(inner)};
    for (int64_t turn = 0; turn < 600; turn++) {
        if (turn % 20 == 0) replay_use(step, 64 * KIB);
        replay_set_live(sites_pooled_of(lines[0]->site), turn * 512);
        for (size_t i = 0; i < COUNT_OF(lines); i++) replay_use(lines[i], 8 * KIB);
    }
    assert_int_equal(recording.policy.step, replay_clock_of(outer));
    assert_true(replay.snapshots.count > 0);
}

TEST(samples_stay_thin_where_two_loops_take_turns_as_the_main_one) {
    const struct stack *loops[] = {replay_loop(NULL), replay_loop(NULL)};
    struct stack *lines[] = {replay_line(loops[0]), replay_line(loops[0]), replay_line(loops[1]),
                             replay_line(loops[1])};
    for (size_t turn = 0; turn < 5000; turn++) {
        for (size_t i = 0; i < COUNT_OF(lines); i++) replay_use(lines[i], 8 * KIB * (1 + (turn + i / 2) % 2));
        replay.window.objects += replay.window.is_open ? 10000 : 0;
    }
    assert_true(agent.timeline.samples.count < 800);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_flat_job_takes_none, set_up),
        cmocka_unit_test_setup(nor_does_a_loss_curve, set_up),
        cmocka_unit_test_setup(a_leak_has_one_at_step_eight_and_whenever_it_has_tripled, set_up),
        cmocka_unit_test_setup(the_window_closes_once_it_has_seen_enough_steps_and_objects, set_up),
        cmocka_unit_test_setup(it_stays_open_while_there_are_few_objects, set_up),
        cmocka_unit_test_setup(it_closes_sooner_where_they_are_very_many, set_up),
        cmocka_unit_test_setup(it_opens_again_when_the_arenas_grow, set_up),
        cmocka_unit_test_setup(a_slow_set_up_does_not_keep_it_open, set_up),
        cmocka_unit_test_setup(or_when_small_objects_fill_their_free_room, set_up),
        cmocka_unit_test_setup(but_not_for_a_loss_curve, set_up),
        cmocka_unit_test_setup(nor_for_the_arena_that_one_needs, set_up),
        cmocka_unit_test_setup(a_loss_curve_may_need_its_arena_just_after_a_measure, set_up),
        cmocka_unit_test_setup(though_for_that_of_a_slow_leak, set_up),
        cmocka_unit_test_setup(a_leak_of_them_keeps_it_open_until_well_after_the_next_look, set_up),
        cmocka_unit_test_setup(untracked_memory_that_keeps_rising_keeps_it_open, set_up),
        cmocka_unit_test_setup(but_not_a_trickle_after_a_warm_up, set_up),
        cmocka_unit_test_setup(what_an_inner_loop_gains_of_them_counts_by_the_step, set_up),
        cmocka_unit_test_setup(samples_stay_thin_where_two_loops_take_turns_as_the_main_one, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
