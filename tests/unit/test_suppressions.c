#include <string.h>

#include "check.h"
#include "diagnose/job/suppressions.h"

static char problem[256];

/* Whether the rules cover growth along "module __main__ > rows > list". */
static bool covers(const char *rules) {
    struct diagnosis diagnosis = {0};
    struct finding finding = {.kind = KIND_GROWTH, .hop_count = 2};
    finding.path[0].object = names_add(&diagnosis.names, "module __main__");
    finding.path[0].via = names_add(&diagnosis.names, "rows");
    finding.path[1].object = names_add(&diagnosis.names, "list");
    struct suppressions suppressions = {0};
    assert_true(suppressions_parse(rules, strlen(rules), &suppressions, problem, sizeof(problem)));
    bool covered = suppressions_cover(&suppressions, &diagnosis, &finding);
    suppressions_free(&suppressions);
    diagnosis_free(&diagnosis);
    return covered;
}

static const char *problem_with(const char *rules, size_t length) {
    struct suppressions suppressions = {0};
    assert_false(suppressions_parse(rules, length, &suppressions, problem, sizeof(problem)));
    suppressions_free(&suppressions);
    return problem;
}

#define PROBLEM_WITH(literal) problem_with(literal, sizeof(literal) - 1)

TEST(a_rule_needs_both_its_kind_and_its_pattern) {
    assert_true(covers("growth: rows"));
    assert_true(covers("*: __main__ > rows*list"));
    assert_false(covers("graph-chain: rows"));
    assert_false(covers("growth: columns"));
}

TEST(comments_and_blank_lines_cover_nothing) { assert_false(covers("# growth: rows\n\n   \n")); }

TEST(files_from_other_editors_are_read) { assert_true(covers("\xef\xbb\xbf# note\r\n\tgrowth :  rows \r\n")); }

TEST(a_bad_line_is_named) {
    assert_non_null(strstr(PROBLEM_WITH("growth: a\r\nrows\r\n"), "line 2: expected KIND: PATTERN"));
    assert_non_null(strstr(PROBLEM_WITH("growth:"), "line 1: expected KIND: PATTERN"));
    assert_non_null(strstr(PROBLEM_WITH("grwoth: rows"), "\"grwoth\" is no kind"));
    assert_non_null(strstr(PROBLEM_WITH("g\0r\0"), "not UTF-8"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_needs_both_its_kind_and_its_pattern),
        cmocka_unit_test(comments_and_blank_lines_cover_nothing),
        cmocka_unit_test(files_from_other_editors_are_read),
        cmocka_unit_test(a_bad_line_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
