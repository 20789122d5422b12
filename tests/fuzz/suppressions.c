/* An input is whatever a user writes: a file of suppressions, a value on the command line, and a source file. */
#include <math.h>
#include <signal.h>
#include <string.h>

#include "cli/judging.h"
#include "cli/job/signals.h"
#include "report/html/markup.h"
#include "report/export/json.h"
#include "report/sources.h"
#include "target.h"

#define INPUT "input"

static bool covers(const struct suppressions *rules, const char *object) {
    struct diagnosis diagnosis = {0};
    struct finding finding = {.kind = KIND_GROWTH, .hop_count = 2, .native_line_count = 1};
    finding.path[0].object = names_add(&diagnosis.names, "module __main__");
    finding.path[0].via = finding.native_stack[0] = names_add(&diagnosis.names, "rows");
    finding.path[1].object = names_add(&diagnosis.names, object);
    bool covered = suppressions_cover(rules, &diagnosis, &finding);
    diagnosis_free(&diagnosis);
    return covered;
}

/* A run stores its rules, and a later report must read the same ones. */
static void read_as_rules(const uint8_t *data, size_t size) {
    struct suppressions rules = {0};
    struct suppressions again = {0};
    struct judging judging = {0};
    char problem[256] = "";
    bool valid = suppressions_parse((const char *)data, size, &rules, problem, sizeof(problem));
    REQUIRE(valid || problem[0]);
    REQUIRE(judging_take(&judging, OPTION_SUPPRESSIONS, INPUT) == valid);
    REQUIRE(suppressions_parse(text_get(&judging.suppressions), judging.suppressions.count, &again, problem,
                               sizeof(problem)));
    REQUIRE(again.list.count == rules.list.count);
    for (size_t i = 0; i < rules.list.count; i++) {
        const struct suppression *rule = &rules.list.items[i];
        const char *pattern = names_get(&rules.names, rule->pattern);
        REQUIRE(rule->kind == again.list.items[i].kind);
        REQUIRE(text_equal(pattern, names_get(&again.names, again.list.items[i].pattern)));
        if (i == 0) REQUIRE(covers(&rules, pattern) || (rule->kind != KIND_GROWTH && rule->kind != KIND_COUNT));
    }
    suppressions_free(&rules);
    suppressions_free(&again);
    vec_free(&judging.suppressions);
}

static void read_as_value(const char *typed) {
    double bytes = 0;
    REQUIRE(!cli_parse_size(typed, &bytes) || (bytes >= 0 && bytes < 0x1p63));
    REQUIRE(signals_named(typed) >= 0 && signals_named(typed) <= SIGRTMAX);
}

static void read_as_source(uint32_t line) {
    struct diagnosis diagnosis = {0};
    struct excerpt excerpt;
    sources_read(&diagnosis, (struct source_line){.file = names_add(&diagnosis.names, INPUT), .line = line},
                 SOURCE_CONTEXT, &excerpt);
    for (size_t i = 0; i < excerpt.count; i++) REQUIRE(!strpbrk(text_get(&excerpt.lines[i]), "\r\n\t"));
    sources_free(&excerpt);
    diagnosis_free(&diagnosis);
}

static void print(const char *words) {
    struct page page = {0};
    page_add_paragraph(&page, words);
    REQUIRE(target_is_printable(&page.text));
    page.text.count = 0;
    json_add_string(&page.text, words);
    REQUIRE(target_is_json(&page.text));
    page.text.count = 0;
    markup_add(&(struct markup){.out = &page.text}, "%s", words);
    REQUIRE(target_is_printable(&page.text) && !strpbrk(text_get(&page.text), "<>\"'"));
    markup_add_sentence(&(struct markup){.out = &page.text}, words);
    REQUIRE(target_is_printable(&page.text));
    vec_free(&page.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    text words = {0};
    text_add_bytes(&words, (const char *)data, size);
    target_write_file(INPUT, data, size);
    read_as_rules(data, size);
    read_as_value(text_get(&words));
    read_as_source(1 + size % 5);
    print(text_get(&words));
    vec_free(&words);
    return 0;
}
