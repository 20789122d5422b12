/* From a sequence of stacks to the job's steps. */
#include "check.h"
#include "replay.h"

#include "agent/steps/turns.h"

static int set_up(void **state) {
    (void)state;
    replay_start();
    return 0;
}

static void turn(int turns, struct stack *first, struct stack *second) {
    for (int i = 0; i < turns; i++) {
        replay_use(first, 8 * KIB);
        replay_use(second, 8 * KIB);
    }
}

static void assert_steps(uint32_t clock, uint64_t steps) {
    struct replayed job = replay_judge(NULL);
    assert_int_equal(job.step, clock);
    assert_int_equal(job.steps, steps);
}

static const struct stack *run_loop(const struct stack *outer, int turns) {
    const struct stack *loop = replay_loop(outer);
    struct stack *first = replay_line(loop);
    turn(turns, first, replay_line(loop));
    return loop;
}

TEST(a_turn_begins_at_an_earlier_line) {
    const struct stack *loop = run_loop(NULL, 25);
    assert_steps(replay_clock_of(loop), 25);
}

TEST(a_loop_with_one_line_is_counted_by_its_largest_block) {
    const struct stack *loop = replay_loop(NULL);
    struct stack *only = replay_line(loop);
    for (int i = 0; i < 25; i++) {
        replay_use(only, MIB);
        replay_use(only, 100);
    }
    /* It takes a turn to learn which block that is. */
    assert_steps(replay_clock_of(loop), 24);
}

TEST(repeats_in_a_long_first_turn_are_forgotten_though_the_window_has_closed) {
    const struct stack *loop = replay_loop(NULL);
    struct stack *first = replay_line(loop);
    struct stack *second = replay_line(loop);
    for (int i = 0; i < 40; i++) replay_use(first, MIB);
    turns_expect_fewer_events();
    turn(15, first, second);
    assert_steps(replay_clock_of(loop), 15);
}

TEST(turns_far_below_their_loop_are_counted_and_the_moves_within_them_are_not) {
    const struct stack *loop = replay_loop(NULL);
    const struct stack *caller = loop;
    for (int depth = 0; depth < 4; depth++) caller = replay_line(caller);
    struct stack *lines[3];
    for (size_t i = 0; i < COUNT_OF(lines); i++) lines[i] = replay_line(caller);
    for (int i = 0; i < 25; i++) {
        turn(1, lines[0], lines[1]);
        turn(1, lines[1], lines[2]);
    }
    assert_steps(replay_clock_of(loop), 25);
}

TEST(nine_turns_are_too_few) {
    run_loop(NULL, STEPS_TO_JUDGE - 1);
    assert_steps(0, 0);
}

static void check_nested(int epochs, bool outer_counts) {
    const struct stack *outer = replay_loop(NULL);
    struct stack *shuffle = replay_line(outer);
    const struct stack *inner = replay_loop(outer);
    struct stack *first = replay_line(inner);
    struct stack *second = replay_line(inner);
    for (int epoch = 0; epoch < epochs; epoch++) {
        replay_use(shuffle, KIB);
        turn(20, first, second);
    }
    assert_steps(replay_clock_of(outer_counts ? outer : inner), (uint64_t)epochs * (outer_counts ? 1 : 20));
}

TEST(a_few_epochs_are_counted_by_their_batches) { check_nested(3, false); }

TEST(many_epochs_are_counted_themselves) { check_nested(12, true); }

TEST(a_later_loop_takes_over_from_one_that_only_set_up) {
    run_loop(NULL, 100);
    assert_steps(replay_clock_of(run_loop(NULL, 30)), 30);
}

TEST(a_short_loop_after_the_main_one_does_not) {
    const struct stack *training = run_loop(NULL, 200);
    run_loop(NULL, 12);
    assert_steps(replay_clock_of(training), 200);
}

TEST(two_optimizers_in_one_turn_make_one_step) {
    const struct stack *loop = replay_loop(NULL);
    struct stack *forward = replay_line(loop);
    struct stack *generator = replay_optimizer(loop, "generator");
    struct stack *between = replay_line(loop);
    struct stack *critic = replay_optimizer(loop, "critic");
    for (int i = 0; i < 15; i++) {
        turn(1, forward, generator);
        turn(1, between, critic);
    }
    assert_steps(CLOCK_OPTIMIZER, 15);
}

TEST(marked_steps_overrule_every_loop) {
    run_loop(NULL, 50);
    for (int i = 0; i < 11; i++) replay_step();
    assert_steps(CLOCK_EXPLICIT, 11);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_turn_begins_at_an_earlier_line, set_up),
        cmocka_unit_test_setup(a_loop_with_one_line_is_counted_by_its_largest_block, set_up),
        cmocka_unit_test_setup(repeats_in_a_long_first_turn_are_forgotten_though_the_window_has_closed, set_up),
        cmocka_unit_test_setup(turns_far_below_their_loop_are_counted_and_the_moves_within_them_are_not, set_up),
        cmocka_unit_test_setup(nine_turns_are_too_few, set_up),
        cmocka_unit_test_setup(a_few_epochs_are_counted_by_their_batches, set_up),
        cmocka_unit_test_setup(many_epochs_are_counted_themselves, set_up),
        cmocka_unit_test_setup(a_later_loop_takes_over_from_one_that_only_set_up, set_up),
        cmocka_unit_test_setup(a_short_loop_after_the_main_one_does_not, set_up),
        cmocka_unit_test_setup(two_optimizers_in_one_turn_make_one_step, set_up),
        cmocka_unit_test_setup(marked_steps_overrule_every_loop, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
