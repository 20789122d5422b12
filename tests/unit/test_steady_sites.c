/* When small blocks are left out of the ledger, and when they are entered again. */
#include "agent/ledger/steady_sites.h"
#include "check.h"
#include "replay.h"

enum { BLOCKS_PER_VISIT = 8, BLOCK_SIZE = 96, TURNS = 300 };

static struct stack *lines[2];

static int set_up(void **state) {
    (void)state;
    replay_start();
    const struct stack *loop = replay_loop(NULL);
    for (size_t i = 0; i < COUNT_OF(lines); i++) lines[i] = replay_line(loop);
    steady_sites_allow(true);
    return 0;
}

/* Returns the percentage of the second line's blocks that were entered. The first keeps so many of its own a turn. */
static int run(int turns, int kept) {
    int entered = 0;
    for (int turn = 0; turn < turns; turn++) {
        for (int i = 0; i < BLOCKS_PER_VISIT; i++) {
            const void *block = replay_malloc(lines[0], BLOCK_SIZE);
            if (block && i >= kept) replay_free(block);
        }
        for (int i = 0; i < BLOCKS_PER_VISIT; i++) {
            const void *block = replay_malloc(lines[1], BLOCK_SIZE);
            if (block) replay_free(block);
            entered += block != NULL;
        }
    }
    return 100 * entered / (turns * BLOCKS_PER_VISIT);
}

TEST(a_new_site_has_all_entered) { assert_int_equal(run(RISE_FEWEST_POINTS, 0), 100); }

TEST(a_steady_one_has_a_sample_entered) {
    run(TURNS, 0);
    assert_in_range(run(TURNS, 0), 1, 10);
}

TEST(none_is_skipped_unless_that_is_allowed) {
    run(TURNS, 0);
    steady_sites_allow(false);
    assert_int_equal(run(TURNS, 0), 100);
}

TEST(turns_are_counted_all_the_same) {
    run(10 * TURNS, 0);
    assert_int_equal(replay_judge(NULL).steps, 10 * TURNS);
}

TEST(beside_a_leak_none_is_ever_skipped) {
    run(STEPS_TO_JUDGE, 1);
    assert_int_equal(run(10 * TURNS, 1), 100);
}

TEST(the_sample_shows_a_leak_that_begins_late) {
    run(TURNS, 0);
    run(TURNS, BLOCKS_PER_VISIT);
    assert_int_equal(run(TURNS, BLOCKS_PER_VISIT), 100);
    assert_float_equal(replay_judge(lines[0]).suspect.rate, BLOCKS_PER_VISIT * BLOCK_SIZE, BLOCK_SIZE);
}

TEST(or_in_the_last_tenth_of_a_long_run) {
    run(27 * TURNS, 0);
    run(3 * TURNS, BLOCKS_PER_VISIT);
    assert_float_equal(replay_judge(lines[0]).suspect.rate, BLOCKS_PER_VISIT * BLOCK_SIZE, BLOCK_SIZE);
}

TEST(the_larger_its_blocks_the_sooner) {
    enum { BLOCKS = 40, SIZE = 900 };
    run(8 * TURNS, 0);
    for (int turn = 0; turn < TURNS / 3; turn++) {
        for (int i = 0; i < BLOCKS; i++) replay_malloc(lines[0], SIZE);
        replay_use(lines[1], BLOCK_SIZE);
    }
    assert_in_range(tallies_of(lines[0]->site).blocks, TURNS / 3 * BLOCKS * 2 / 3, TURNS / 3 * BLOCKS);
}

TEST(a_leak_of_tensors_has_all_entered_before_its_snapshot) {
    run(TURNS, 0);
    int whole_turns = 0;
    while (!replay.snapshots.count) {
        replay_allocate(lines[0], MIB);
        whole_turns = run(1, 0) == 100 ? whole_turns + 1 : 0;
    }
    assert_true(whole_turns >= STEPS_TO_RECUR);
}

TEST(one_long_call_cannot_keep_many_unseen) {
    enum { KEPT = 100000 };
    run(TURNS, 0);
    for (int i = 0; i < KEPT; i++) replay_malloc(lines[0], BLOCK_SIZE);
    assert_in_range(tallies_of(lines[0]->site).blocks, KEPT / 5 * 4, KEPT);
}

/* As in another thread, which each sample finds at a new point of its step. */
static void hold_for_two_turns(int count) {
    const void *blocks[TURNS];
    for (int i = 0; i < count; i++) blocks[i] = replay_allocate(lines[1], BLOCK_SIZE);
    for (int turn = 0; turn < 2; turn++) {
        replay_use(lines[1], BLOCK_SIZE);
        run(1, 0);
    }
    for (int i = 0; i < count; i++) replay_free(blocks[i]);
    run(2 * STEPS_TO_JUDGE, 0);
}

TEST(work_in_hand_may_have_new_highs_and_yet_be_steady) {
    run(STEPS_TO_JUDGE, 0);
    for (int high = 1; high <= STEPS_TO_RECUR; high++) hold_for_two_turns(high * BLOCKS_PER_VISIT);
    run(TURNS, 0);
    assert_in_range(run(TURNS, 0), 1, 10);
}

TEST(but_what_has_filled_up_never_is) {
    for (int turn = 0; turn < STEPS_TO_JUDGE; turn++) {
        replay_malloc(lines[1], BLOCK_SIZE);
        run(1, 0);
    }
    run(TURNS, 0);
    assert_int_equal(run(TURNS, 0), 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_new_site_has_all_entered, set_up),
        cmocka_unit_test_setup(a_steady_one_has_a_sample_entered, set_up),
        cmocka_unit_test_setup(none_is_skipped_unless_that_is_allowed, set_up),
        cmocka_unit_test_setup(turns_are_counted_all_the_same, set_up),
        cmocka_unit_test_setup(beside_a_leak_none_is_ever_skipped, set_up),
        cmocka_unit_test_setup(the_sample_shows_a_leak_that_begins_late, set_up),
        cmocka_unit_test_setup(or_in_the_last_tenth_of_a_long_run, set_up),
        cmocka_unit_test_setup(the_larger_its_blocks_the_sooner, set_up),
        cmocka_unit_test_setup(a_leak_of_tensors_has_all_entered_before_its_snapshot, set_up),
        cmocka_unit_test_setup(one_long_call_cannot_keep_many_unseen, set_up),
        cmocka_unit_test_setup(work_in_hand_may_have_new_highs_and_yet_be_steady, set_up),
        cmocka_unit_test_setup(but_what_has_filled_up_never_is, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
