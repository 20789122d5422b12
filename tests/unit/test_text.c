#include "check.h"
#include "diagnose/explain/cpp_names.h"
#include "report/styled_text.h"

TEST(sizes_have_binary_units) {
    assert_string_equal(text_size(600).text, "600 B");
    assert_string_equal(text_size(1536).text, "1.5 KiB");
    assert_string_equal(text_size(30 << 20).text, "30 MiB");
}

TEST(a_pattern_matches_anywhere_and_in_order) {
    assert_true(text_matches("module > rows > list", "rows"));
    assert_true(text_matches("module > rows > list", "mod*list"));
    assert_false(text_matches("module > rows > list", "list*rows"));
}

TEST(a_name_cannot_move_the_cursor) {
    struct page page = {0};
    page_add(&page, BOLD, "%s", "a\033[2J\n\xff\xc2\x9b\xc3\xa9");
    assert_string_equal(text_get(&page.text), "a\\x1b[2J\\x0a\\xff\\xc2\\x9b\xc3\xa9");
    vec_free(&page.text);
}

static void assert_named(const char *mangled, const char *expected) {
    char name[200];
    cpp_name(mangled, name, sizeof(name));
    assert_string_equal(name, expected);
}

TEST(cpp_names_lose_their_brackets) {
    assert_named("N3c1010TensorImplE", "c10::TensorImpl");
    assert_named("_ZNK2at6Tensor3mulERKS0_", "at::Tensor::mul");
    assert_named("_ZN5torch4NodeclEi", "torch::Node::operator()");
    assert_named("_ZN3c104callIiEEN2at6TensorET_", "c10::call");
    assert_named("_ZN12_GLOBAL__N_15cacheE", "cache");
    assert_named("St23_Sp_counted_ptr_inplaceIN5torch4NodeESaIvELN9__gnu_cxx12_Lock_policyE2EE", "torch::Node");
    assert_named("not mangled", "not mangled");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_have_binary_units),
        cmocka_unit_test(a_pattern_matches_anywhere_and_in_order),
        cmocka_unit_test(a_name_cannot_move_the_cursor),
        cmocka_unit_test(cpp_names_lose_their_brackets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
