#include "agent/ledger/shadow.h"
#include "check.h"
#include "trend/timeline.h"

static void put(uintptr_t address, uint64_t size, uint32_t site) {
    struct live_block replaced;
    assert_true(shadow_put(address, (struct live_block){size, site, 3}, &replaced));
    assert_int_equal(replaced.site, 0);
}

TEST(a_block_is_found_once_and_only_at_its_start) {
    const uint64_t sizes[] = {0, 24, 1023, 1024, (uint64_t)1 << 40};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        put(0x7f0000001010, sizes[i], 9);
        assert_int_equal(shadow_get(0x7f0000001018).site, 0);
        struct live_block block = shadow_take(0x7f0000001010);
        assert_int_equal(block.size, sizes[i]);
        assert_int_equal(block.site, 9);
        assert_int_equal(block.born, 3);
        assert_int_equal(shadow_take(0x7f0000001010).site, 0);
    }
}

TEST(a_block_whose_free_was_missed_is_handed_back) {
    put(0x2000, 100, 7);
    struct live_block replaced;
    assert_true(shadow_put(0x2000, (struct live_block){50, 8, 0}, &replaced));
    assert_int_equal(replaced.size, 100);
    assert_int_equal(shadow_take(0x2000).site, 8);
}

TEST(an_imports_block_keeps_its_size_and_place) {
    for (uint64_t size = 8; size <= 1030; size += size < 1000 ? 8 : 1) {
        for (uintptr_t address = 0x3000; address < 0x3020; address += 8) {
            put(address, size, SITE_IMPORT);
            assert_true(size >= SHADOW_LARGE_BLOCK || !shadow_lacks_small(address));
            assert_int_equal(shadow_get(address ^ 16).site, 0);
            struct live_block block = shadow_take(address);
            assert_int_equal(block.size, size);
            assert_int_equal(block.site, SITE_IMPORT);
            assert_true(shadow_lacks_small(address));
        }
    }
}

TEST(a_block_of_the_job_replaces_an_imports_whose_free_was_missed) {
    struct live_block replaced;
    put(0x3000, 64, SITE_IMPORT);
    assert_true(shadow_put(0x3000, (struct live_block){50, 8, 0}, &replaced));
    assert_int_equal(replaced.site, SITE_IMPORT);
    assert_int_equal(shadow_take(0x3000).site, 8);
    assert_true(shadow_lacks_small(0x3000));
}

TEST(to_release_a_range_leaves_its_neighbours_and_its_own_large_block) {
    const uintptr_t start = 0x600000380400;
    const uintptr_t end = start + MIB;
    put(start - 32, 24, 7);
    put(start, MIB, 8);
    put(end, 24, 9);
    shadow_release_small(start, end);
    assert_int_equal(shadow_take(start - 32).site, 7);
    assert_int_equal(shadow_take(start).site, 8);
    assert_int_equal(shadow_take(end).site, 9);
}

static void collect(void *sites, uintptr_t address, struct live_block block) {
    (void)address;
    *(uint32_t *)sites = *(uint32_t *)sites * 10 + block.site;
}

TEST(blocks_are_visited_in_order_of_address) {
    const uintptr_t addresses[] = {0x550000000010, 0x550000000040, 0x550000900000, 0x7f0000000000};
    for (uint32_t i = COUNT_OF(addresses); i-- > 0;) put(addresses[i], i % 2 ? 5000 : 24, i + 1);
    uint32_t sites = 0;
    shadow_each(collect, &sites);
    assert_int_equal(sites, 1234);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_is_found_once_and_only_at_its_start),
        cmocka_unit_test(a_block_whose_free_was_missed_is_handed_back),
        cmocka_unit_test(an_imports_block_keeps_its_size_and_place),
        cmocka_unit_test(a_block_of_the_job_replaces_an_imports_whose_free_was_missed),
        cmocka_unit_test(to_release_a_range_leaves_its_neighbours_and_its_own_large_block),
        cmocka_unit_test(blocks_are_visited_in_order_of_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
