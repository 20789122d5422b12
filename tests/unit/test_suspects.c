/* From the live bytes of a line at each step to its rate. */
#include "check.h"
#include "replay.h"

static int set_up(void **state) {
    (void)state;
    replay_start();
    return 0;
}

static double rate_of(int64_t (*live_at)(int64_t step), int steps) {
    const struct stack *line = replay_line(NULL);
    for (int step = 1; step <= steps; step++) {
        replay_set_live(line->site, live_at(step) * (int64_t)KIB);
        replay_step();
    }
    return replay_judge(line).suspect.rate / KIB;
}

static int64_t steady(int64_t step) { return 40 * step; }
static int64_t late(int64_t step) { return step > 150 ? 40 * (step - 150) : 0; }
static int64_t once_an_epoch(int64_t step) { return 400 * (step / 10); }
static int64_t saw(int64_t step) { return 40 * (step % 10); }
static int64_t one_jump(int64_t step) { return step > 50 ? 4000 : 0; }
static int64_t fills(int64_t step) { return 40 * (step < 60 ? step : 60); }
static int64_t under_a_saw(int64_t step) { return steady(step) + saw(step); }

TEST(a_steady_leak_has_its_rate) { assert_float_equal(rate_of(steady, 12), 40, 0.01); }
TEST(so_has_one_in_a_long_run) { assert_float_equal(rate_of(steady, 5000), 40, 0.01); }
TEST(one_that_begins_late_is_found) { assert_float_equal(rate_of(late, 200), 40, 4); }
TEST(one_that_strikes_rarely_is_spread_over_the_steps) { assert_float_equal(rate_of(once_an_epoch, 100), 40, 4); }
TEST(one_under_a_saw_is_found) { assert_float_equal(rate_of(under_a_saw, 100), 40, 4); }
TEST(a_saw_is_none) { assert_float_equal(rate_of(saw, 100), 0, 0); }
TEST(one_jump_is_none) { assert_float_equal(rate_of(one_jump, 100), 0, 0); }
TEST(a_buffer_that_has_filled_is_none) { assert_float_equal(rate_of(fills, 100), 0, 0); }

TEST(only_the_line_that_keeps_its_blocks_is_suspect) {
    const struct stack *loop = replay_loop(NULL);
    struct stack *scratch = replay_line(loop);
    struct stack *kept = replay_line(loop);
    for (int step = 0; step < 20; step++) {
        replay_use(scratch, MIB);
        replay_allocate(kept, 5000);
    }
    assert_float_equal(replay_judge(kept).suspect.rate, 5000, 1);
    assert_float_equal(replay_judge(scratch).suspect.rate, 0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_steady_leak_has_its_rate, set_up),
        cmocka_unit_test_setup(so_has_one_in_a_long_run, set_up),
        cmocka_unit_test_setup(one_that_begins_late_is_found, set_up),
        cmocka_unit_test_setup(one_that_strikes_rarely_is_spread_over_the_steps, set_up),
        cmocka_unit_test_setup(one_under_a_saw_is_found, set_up),
        cmocka_unit_test_setup(a_saw_is_none, set_up),
        cmocka_unit_test_setup(one_jump_is_none, set_up),
        cmocka_unit_test_setup(a_buffer_that_has_filled_is_none, set_up),
        cmocka_unit_test_setup(only_the_line_that_keeps_its_blocks_is_suspect, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
