#include "check.h"
#include "trend/rise.h"

enum { STEPS = 60, NO_RISE = -1 };

static struct point points[STEPS];

static void plot(int (*bytes_at)(int step)) {
    for (int step = 0; step < STEPS; step++) points[step] = (struct point){step, bytes_at(step)};
}

static long rate_of(int (*bytes_at)(int step)) {
    plot(bytes_at);
    struct rise rise;
    return rise_find(points, STEPS, 0, &rise) ? (long)(rise.rate + 0.5) : NO_RISE;
}

static int steady(int step) { return 1000 * step; }
static int after_warm_up(int step) { return 1000 * step + (step > 2 ? 500000 : 0); }
static int late(int step) { return step > 40 ? 1000 * (step - 40) : 0; }
static int stairs(int step) { return 5000 * (step / 5); }
static int flat(int step) { return 1000 + step % 2; }
static int one_jump(int step) { return step > 30 ? 1000000 : 0; }
static int saw(int step) { return 1000 * (step % 12); }
static int filled(int step) { return 1000 * (step < 40 ? step : 40); }
static int filled_with_a_late_record(int step) { return 1000 * (step < 50 ? step : 50) + 30 * (step == STEPS - 1); }
static int uneven(int step) { return 1000 * step + 3000 * (step / 7) + 900 * (step % 2); }

TEST(a_steady_rise_has_its_rate) { assert_int_equal(rate_of(steady), 1000); }
TEST(warm_up_is_no_part_of_the_rate) { assert_int_equal(rate_of(after_warm_up), 1000); }
TEST(a_late_start_is_found) { assert_in_range(rate_of(late), 900, 1100); }
TEST(a_rise_every_fifth_step_is_found) { assert_in_range(rate_of(stairs), 900, 1100); }
TEST(noise_is_no_rise) { assert_int_equal(rate_of(flat), NO_RISE); }
TEST(one_jump_is_no_rise) { assert_int_equal(rate_of(one_jump), NO_RISE); }
TEST(a_saw_tooth_is_no_rise) { assert_int_equal(rate_of(saw), NO_RISE); }
TEST(what_levelled_off_is_no_rise) { assert_int_equal(rate_of(filled), NO_RISE); }
TEST(nor_is_a_sliver_on_top_of_that) { assert_int_equal(rate_of(filled_with_a_late_record), NO_RISE); }
TEST(uneven_gains_are_one) { assert_in_range(rate_of(uneven), 1300, 1550); }

static long gain_under_swings(int (*bytes_at)(int step)) {
    plot(bytes_at);
    return (long)rise_of_swings(points, STEPS).gain;
}

static int widening_saw(int step) { return 1000 * step * (step % 10 == 9); }
static int steady_with_an_early_spike(int step) { return step == 28 ? 70000 : 1000 * step; }
/* As an allocator has it that takes large segments, and gives one back. */
static int uneven_segments(int step) {
    static const int levels[] = {20, 62, 62, 90, 158, 158, 109, 109, 120, 192};
    return 1000 * levels[step / (STEPS / 10)];
}
static int saw_after_warm_up(int step) { return 1000 * (step < 20 ? step : 20 + step % 12); }

TEST(rising_peaks_are_a_rise_of_swings) { assert_int_equal(gain_under_swings(widening_saw), 30000); }
TEST(a_spike_does_not_hide_a_rising_floor) { assert_int_equal(gain_under_swings(steady_with_an_early_spike), 30000); }
TEST(nor_does_a_pause_of_the_floor_hide_both) { assert_int_equal(gain_under_swings(uneven_segments), 34000); }
TEST(level_swings_do_not_rise) {
    assert_int_equal(gain_under_swings(saw), 0);
    assert_int_equal(gain_under_swings(saw_after_warm_up), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_rise_has_its_rate),
        cmocka_unit_test(warm_up_is_no_part_of_the_rate),
        cmocka_unit_test(a_late_start_is_found),
        cmocka_unit_test(a_rise_every_fifth_step_is_found),
        cmocka_unit_test(noise_is_no_rise),
        cmocka_unit_test(one_jump_is_no_rise),
        cmocka_unit_test(a_saw_tooth_is_no_rise),
        cmocka_unit_test(what_levelled_off_is_no_rise),
        cmocka_unit_test(nor_is_a_sliver_on_top_of_that),
        cmocka_unit_test(uneven_gains_are_one),
        cmocka_unit_test(rising_peaks_are_a_rise_of_swings),
        cmocka_unit_test(a_spike_does_not_hide_a_rising_floor),
        cmocka_unit_test(nor_does_a_pause_of_the_floor_hide_both),
        cmocka_unit_test(level_swings_do_not_rise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
