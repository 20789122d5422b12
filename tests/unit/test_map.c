#include "base/map.h"
#include "check.h"

/* Enough keys that probes run into one another, and round the table's end. */
TEST(removal_leaves_every_other_key_in_reach) {
    enum { KEYS = 5000 };
    struct map map = {0};
    map_remove(&map, 1);
    for (uint32_t key = 1; key <= KEYS; key++) *map_slot(&map, key) = key;
    for (uint32_t key = 1; key <= KEYS + 9; key += 3) map_remove(&map, key);
    for (uint32_t key = 1; key <= KEYS; key++) assert_int_equal(map_get(&map, key), key % 3 == 1 ? 0 : key);
    assert_int_equal(map.count, KEYS - (KEYS + 2) / 3);
    map_free(&map);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(removal_leaves_every_other_key_in_reach)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
