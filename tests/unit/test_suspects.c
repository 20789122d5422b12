/* From the live bytes of a line at each step to its rate. */
#include <sys/wait.h>
#include <unistd.h>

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
static int64_t three_checkpoints(int64_t step) { return 4000 * (step < 3000 ? step / 1000 : 3); }
static int64_t three_new_shapes(int64_t step) { return (int64_t)4000 * ((step > 2) + (step > 9) + (step > 60)); }
static int64_t under_a_saw(int64_t step) { return steady(step) + saw(step); }

TEST(a_steady_leak_has_its_rate) { assert_float_equal(rate_of(steady, 12), 40, 0.01); }
TEST(so_has_one_in_a_long_run) { assert_float_equal(rate_of(steady, 5000), 40, 0.01); }
TEST(one_that_begins_late_is_found) { assert_float_equal(rate_of(late, 200), 40, 4); }
TEST(one_that_strikes_rarely_is_spread_over_the_steps) { assert_float_equal(rate_of(once_an_epoch, 100), 40, 4); }
TEST(one_under_a_saw_is_found) { assert_float_equal(rate_of(under_a_saw, 100), 40, 4); }
TEST(three_large_strikes_are_enough_until_the_next_is_overdue) { assert_true(rate_of(three_checkpoints, 3900) > 0); }
TEST(after_which_they_are_none) { assert_float_equal(rate_of(three_checkpoints, 5500), 0, 0); }
TEST(nor_are_three_with_no_period) { assert_float_equal(rate_of(three_new_shapes, 100), 0, 0); }
TEST(a_saw_is_none) { assert_float_equal(rate_of(saw, 100), 0, 0); }
TEST(one_jump_is_none) { assert_float_equal(rate_of(one_jump, 100), 0, 0); }
TEST(a_buffer_that_has_filled_is_none) { assert_float_equal(rate_of(fills, 100), 0, 0); }

/* In some turns it has one more block in hand. */
static double rate_of_ring(size_t capacity, size_t steps) {
    static const void *ring[1000];
    replay_start();
    const struct stack *loop = replay_loop(NULL);
    struct stack *scratch = replay_line(loop);
    struct stack *line = replay_line(loop);
    struct stack *afterwards = replay_line(NULL);
    const void *in_hand = NULL;
    for (size_t step = 0; step < steps; step++) {
        replay_use(scratch, MIB);
        if (in_hand) replay_free(in_hand);
        in_hand = step % 3 ? NULL : replay_allocate(line, 128 * KIB);
        if (step >= capacity) replay_free(ring[step % capacity]);
        ring[step % capacity] = replay_allocate(line, 128 * KIB);
    }
    replay_use(afterwards, KIB);
    return replay_judge(line).suspect.rate / KIB;
}

TEST(nor_is_a_ring_that_replaces_its_oldest) {
    for (size_t steps = 1200; steps < 1300; steps += 11) assert_float_equal(rate_of_ring(900, steps), 0, 0);
    assert_float_equal(rate_of_ring(900, 900), 128, 4);
}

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

TEST(aged_bytes_show_a_leak_under_swings) {
    struct stack *line = replay_line(NULL);
    const void *batch = NULL;
    for (size_t step = 0; step < 30; step++) {
        const void *next = replay_allocate(line, (step * 37 % 60 + 1) * MIB);
        if (batch) replay_free(batch);
        batch = next;
        replay_allocate(line, 64 * KIB);
        replay_step();
    }
    assert_float_equal(replay_judge(line).suspect.rate, 64 * KIB, 1);
}

struct nest {
    const struct stack *folds, *batches;
    struct stack *model, *batch, *loss;
};

static struct nest run_folds(int folds, size_t for_each_fold, size_t for_each_batch) {
    struct nest nest = {.folds = replay_loop(NULL)};
    nest.model = replay_line(nest.folds);
    nest.batches = replay_loop(nest.folds);
    nest.batch = replay_line(nest.batches);
    nest.loss = replay_line(nest.batches);
    for (int fold = 0; fold < folds; fold++) {
        replay_allocate(nest.model, for_each_fold);
        for (int batch = 0; batch < 50; batch++) {
            replay_allocate(nest.batch, for_each_batch);
            replay_use(nest.loss, 16 * KIB);
        }
    }
    return nest;
}

TEST(each_line_follows_the_loop_in_which_it_gains) {
    struct nest nest = run_folds(3, 4 * MIB, MIB);
    assert_int_equal(replay_judge(nest.model).clock, replay_clock_of(nest.folds));
    assert_float_equal(replay_judge(nest.model).suspect.gained, 12 * MIB, 1);
    assert_int_equal(replay_judge(nest.batch).clock, replay_clock_of(nest.batches));
}

TEST(three_turns_must_leave_eight_mebibytes) { assert_int_equal(replay_judge(run_folds(3, MIB, 1).model).clock, 0); }
TEST(two_are_too_few) { assert_int_equal(replay_judge(run_folds(2, 64 * MIB, 1).model).clock, 0); }

/* One line keeps a block in each turn, and a larger one once. After the loop the job frees one or the other. */
static struct suspect free_beside_one_off(size_t one_off_size, bool frees_gain) {
    const struct stack *loop = replay_loop(NULL);
    struct stack *start = replay_line(loop);
    struct stack *line = replay_line(loop);
    struct stack *after = replay_line(NULL);
    const void *blocks[30];
    const void *one_off = NULL;
    for (int turn = 0; turn < 30; turn++) {
        replay_use(start, 16 * KIB);
        blocks[turn] = replay_allocate(line, 128 * KIB);
        if (turn == 20) one_off = replay_allocate(line, one_off_size);
    }
    replay_use(after, 16 * KIB);
    for (int turn = 0; turn < 30 && frees_gain; turn++) replay_free(blocks[turn]);
    if (!frees_gain) replay_free(one_off);
    replay_use(after, MIB);
    return replay_judge(line).suspect;
}

TEST(to_free_a_one_off_does_not_give_the_gain_back) {
    struct suspect suspect = free_beside_one_off(4 * MIB, false);
    assert_true(suspect.gained > 3 * MIB);
    assert_false(suspect.is_given_back);
}

TEST(the_gain_is_given_back_though_a_one_off_stays) { assert_true(free_beside_one_off(2 * MIB, true).is_given_back); }

enum { CROP = 4 << 20, MOST_CROPS = 8 };

/* Each fold makes so many crops on one line and then drops the last fold's, but for the first if it `keeps` one. */
static struct replayed run_crops(const int *counts, int folds, bool keeps) {
    const struct stack *loop = replay_loop(NULL);
    struct stack *start = replay_line(loop);
    struct stack *crop = replay_line(loop);
    struct stack *after = replay_line(NULL);
    const void *blocks[2][MOST_CROPS];
    for (int fold = 0; fold <= folds; fold++) {
        replay_use(fold < folds ? start : after, 16 * KIB);
        for (int i = 0; fold < folds && i < counts[fold]; i++) blocks[fold % 2][i] = replay_allocate(crop, CROP);
        for (int i = keeps; fold && i < counts[fold - 1]; i++) replay_free(blocks[(fold - 1) % 2][i]);
    }
    replay_use(after, MIB);
    return replay_judge(crop);
}

static int exit_status_of(pid_t child) {
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

/* There is no room for the lines and clocks of so many jobs in one process. */
static bool crops_leak(const int *counts, int folds, bool keeps) {
    pid_t child = fork();
    if (!child) {
        struct suspect suspect = run_crops(counts, folds, keeps).suspect;
        _exit(suspect.gained >= 3 * CROP && !suspect.is_given_back);
    }
    return exit_status_of(child);
}

static void try_all_swings(bool keeps) {
    static const int choices[] = {2, 3, MOST_CROPS};
    for (int folds = 3, ways = 27; folds <= 5; folds++, ways *= 3) {
        for (int way = 0; way < ways; way++) {
            int counts[5] = {0};
            for (int fold = 0, rest = way; fold < folds; fold++, rest /= 3) counts[fold] = choices[rest % 3];
            if (crops_leak(counts, folds, keeps) != keeps)
                fail_msg("wrong on %d, %d, %d, %d, %d crops", counts[0], counts[1], counts[2], counts[3], counts[4]);
        }
    }
}

TEST(no_swings_hide_the_leak_of_a_few_turns) { try_all_swings(true); }
TEST(nor_do_they_pass_for_one) { try_all_swings(false); }

/* The line runs in every eighth step, 7 to 14 times. Its blocks stay for `runs` of those, but for the one that it
 * may keep. */
static bool rare_crops_leak(unsigned seed, int runs, bool keeps) {
    pid_t child = fork();
    if (!child) {
        struct stack *line = replay_line(NULL);
        const void *blocks[16][MOST_CROPS];
        int counts[16];
        for (int step = 1, run = 0; step <= 60 + (int)(seed % 60); step++) {
            if (step % 8 == 0) {
                counts[run] = runs > 1 ? 3 : 2 + rand_r(&(unsigned){seed * 977 + (unsigned)run}) % (MOST_CROPS - 1);
                for (int i = 0; i < counts[run]; i++) blocks[run][i] = replay_allocate(line, CROP);
                for (int i = keeps; run >= runs && i < counts[run - runs]; i++) replay_free(blocks[run - runs][i]);
                run++;
            }
            replay_step();
        }
        _exit(replay_judge(line).suspect.gained >= 3 * CROP);
    }
    return exit_status_of(child);
}

TEST(blocks_do_not_age_while_their_line_rests) {
    for (unsigned seed = 0; seed < 200; seed++) {
        if (!rare_crops_leak(seed, 1, true)) fail_msg("missed with seed %u", seed);
        if (rare_crops_leak(seed, 1, false)) fail_msg("a false alarm with seed %u", seed);
    }
}

TEST(a_ring_on_a_resting_line_is_no_leak) {
    for (unsigned seed = 0; seed < 32; seed++) assert_false(rare_crops_leak(seed, 2 + (int)seed % 2, false));
}

TEST(a_buffer_that_a_resting_line_makes_anew_and_longer_is_one) {
    struct stack *line = replay_line(NULL);
    const void *joined = NULL;
    for (size_t step = 1; step <= 60; step++) {
        const void *longer = step % 8 ? NULL : replay_allocate(line, step * MIB);
        if (longer && joined) replay_free(joined);
        joined = longer ? longer : joined;
        replay_step();
    }
    assert_float_equal(replay_judge(line).suspect.rate / MIB, 1, 0.1);
}

/* In every so many steps two lines each add a block to a queue, and so many of the oldest are taken out. */
static bool queue_leaks(int period, int steps, int taken) {
    pid_t child = fork();
    if (!child) {
        struct stack *lines[] = {replay_line(NULL), replay_line(NULL)};
        const void *queue[128];
        /* As an operator's first call does. */
        replay_allocate(lines[0], KIB);
        for (int step = 1, added = 0, oldest = 0; step <= steps; step++) {
            for (int i = 0; i < 2 && step % period == 0; i++) queue[added++] = replay_allocate(lines[i], CROP);
            for (int i = 0; i < taken && step % period == 0 && added > 2 * (taken - 1); i++)
                replay_free(queue[oldest++]);
            replay_step();
        }
        _exit(replay_judge(lines[0]).suspect.gained + replay_judge(lines[1]).suspect.gained > 0);
    }
    return exit_status_of(child);
}

TEST(a_queue_that_two_resting_lines_fill_is_judged_as_one) {
    for (int period = 2; period <= 10; period++) {
        for (int steps = 30; steps < 70; steps++) {
            if (!queue_leaks(period, steps, 1)) fail_msg("missed in every %d of %d steps", period, steps);
            if (queue_leaks(period, steps, 2)) fail_msg("a false alarm in every %d of %d steps", period, steps);
        }
    }
}

TEST(lines_that_each_run_once_are_no_queue) {
    struct stack *lines[] = {replay_line(NULL), replay_line(NULL), replay_line(NULL)};
    for (int step = 1; step <= 90; step++) {
        if (step % 25 == 0) replay_allocate(lines[step / 25 - 1], CROP);
        replay_step();
    }
    for (size_t i = 0; i < COUNT_OF(lines); i++) assert_float_equal(replay_judge(lines[i]).suspect.rate, 0, 0);
}

static bool checkpoints_leak(int steps, int kept) {
    pid_t child = fork();
    if (!child) {
        struct stack *line = replay_line(NULL);
        const void *blocks[16];
        for (int step = 1, run = 0; step <= steps; step++) {
            if (step % 25 == 0) blocks[run++] = replay_allocate(line, CROP);
            if (step % 25 == 0 && run > kept) replay_free(blocks[run - kept - 1]);
            replay_step();
        }
        _exit(replay_judge(line).suspect.gained > 0);
    }
    return exit_status_of(child);
}

TEST(a_ring_of_checkpoints_is_full_once_it_has_dropped_one) {
    for (int kept = 3; kept <= 8; kept++) {
        for (int steps = 25 * (kept + 1) + 15; steps < 25 * (kept + 4); steps += 6) {
            if (checkpoints_leak(steps, kept)) fail_msg("a false alarm for %d in %d steps", kept, steps);
            if (!checkpoints_leak(steps, 16)) fail_msg("missed in %d steps", steps);
        }
    }
}

TEST(a_small_swing_takes_little_from_ever_larger_gains) {
    const struct stack *loop = replay_loop(NULL);
    struct stack *start = replay_line(loop);
    struct stack *line = replay_line(loop);
    const void *scratch = NULL;
    for (int fold = 0; fold < 4; fold++) {
        replay_use(start, 16 * KIB);
        if (scratch) replay_free(scratch);
        scratch = replay_allocate(line, 16 * KIB);
        replay_allocate(line, MIB << fold);
    }
    replay_use(replay_line(NULL), KIB);
    assert_float_equal(replay_judge(line).suspect.gained / MIB, 15, 0.5);
}

TEST(a_loop_knows_whether_another_followed_it) {
    struct nest first = run_folds(1, 1, MIB);
    assert_false(replay_judge(first.batch).is_followed);
    run_folds(1, 1, 1);
    assert_true(replay_judge(first.batch).is_followed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_steady_leak_has_its_rate, set_up),
        cmocka_unit_test_setup(so_has_one_in_a_long_run, set_up),
        cmocka_unit_test_setup(one_that_begins_late_is_found, set_up),
        cmocka_unit_test_setup(one_that_strikes_rarely_is_spread_over_the_steps, set_up),
        cmocka_unit_test_setup(one_under_a_saw_is_found, set_up),
        cmocka_unit_test_setup(three_large_strikes_are_enough_until_the_next_is_overdue, set_up),
        cmocka_unit_test_setup(after_which_they_are_none, set_up),
        cmocka_unit_test_setup(nor_are_three_with_no_period, set_up),
        cmocka_unit_test_setup(a_saw_is_none, set_up),
        cmocka_unit_test_setup(one_jump_is_none, set_up),
        cmocka_unit_test_setup(a_buffer_that_has_filled_is_none, set_up),
        cmocka_unit_test(nor_is_a_ring_that_replaces_its_oldest),
        cmocka_unit_test_setup(only_the_line_that_keeps_its_blocks_is_suspect, set_up),
        cmocka_unit_test_setup(aged_bytes_show_a_leak_under_swings, set_up),
        cmocka_unit_test_setup(each_line_follows_the_loop_in_which_it_gains, set_up),
        cmocka_unit_test_setup(three_turns_must_leave_eight_mebibytes, set_up),
        cmocka_unit_test_setup(two_are_too_few, set_up),
        cmocka_unit_test_setup(to_free_a_one_off_does_not_give_the_gain_back, set_up),
        cmocka_unit_test_setup(the_gain_is_given_back_though_a_one_off_stays, set_up),
        cmocka_unit_test_setup(no_swings_hide_the_leak_of_a_few_turns, set_up),
        cmocka_unit_test_setup(nor_do_they_pass_for_one, set_up),
        cmocka_unit_test_setup(blocks_do_not_age_while_their_line_rests, set_up),
        cmocka_unit_test_setup(a_ring_on_a_resting_line_is_no_leak, set_up),
        cmocka_unit_test_setup(a_buffer_that_a_resting_line_makes_anew_and_longer_is_one, set_up),
        cmocka_unit_test_setup(a_queue_that_two_resting_lines_fill_is_judged_as_one, set_up),
        cmocka_unit_test_setup(lines_that_each_run_once_are_no_queue, set_up),
        cmocka_unit_test_setup(a_ring_of_checkpoints_is_full_once_it_has_dropped_one, set_up),
        cmocka_unit_test_setup(a_small_swing_takes_little_from_ever_larger_gains, set_up),
        cmocka_unit_test_setup(a_loop_knows_whether_another_followed_it, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
