/* Writes an input out as two runs of one process each, and asks of them what the command line can. */
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/exports.h"
#include "cli/judging.h"
#include "pieces.h"
#include "record/graph_file.h"
#include "record/timeline_file.h"
#include "report/text/diff_report.h"
#include "report/html/html.h"
#include "report/export/json.h"
#include "report/export/prometheus.h"
#include "report/text/breakdown_table.h"
#include "report/text/terminal.h"
#include "target.h"

#define FIRST "runs/1"
#define SECOND "runs/2"
#define REQUESTED FIRST "/a.requested"
#define EXPORT "export"

enum { FILE_HEADER = 12, ENTRY_HEADER = 12 };

static const struct {
    const char *path;
    enum record_file sort; /* 0 for text */
} files[FILE_COUNT] = {
    [FILE_RUN] = {FIRST "/run.stanch", RECORD_RUN},
    [FILE_TIMELINE] = {FIRST "/a.timeline", RECORD_TIMELINE},
    [FILE_GRAPH] = {FIRST "/a.1.graph", RECORD_GRAPH},
    [FILE_OLDER_GRAPH] = {FIRST "/a.0.graph", RECORD_GRAPH},
    [FILE_OUT_OF_MEMORY] = {FIRST "/a.oom", RECORD_GRAPH},
    [FILE_OTHER_TIMELINE] = {SECOND "/b.timeline", RECORD_TIMELINE},
    [FILE_FINDINGS] = {FIRST "/a.findings", RECORD_FINDINGS},
    [FILE_STOPPED] = {FIRST "/a.stopped", 0},
    [FILE_CEILING] = {FIRST "/ceiling.reached", 0},
    [FILE_PYTHON] = {FIRST "/python.seen", 0},
    [FILE_PROGRAM] = {FIRST "/a.program", 0},
    [FILE_UNWATCHED] = {FIRST "/Python 3.unwatched", 0},
    [FILE_UNFINISHED] = {FIRST "/a.2.unfinished", 0},
    [FILE_PEAK] = {FIRST "/a.0.peak", RECORD_GRAPH},
    [FILE_LIFETIMES] = {FIRST "/a.lifetimes", RECORD_LIFETIMES},
};

static void append(byte_vec *out, const uint8_t *bytes, size_t length) {
    vec_resize(out, out->count + length);
    memcpy(out->items + out->count - length, bytes, length);
}

static void add_pieces(const piece_vec *pieces, enum piece_file file, byte_vec *out) {
    vec_each(const struct piece, piece, pieces) {
        if (piece->file != file) continue;
        bool framed = piece->table && files[file].sort;
        if (framed && !out->count) entries_add_header(out, files[file].sort);
        size_t start = framed ? entries_begin(out, piece->table) : 0;
        append(out, piece->payload, piece->length);
        if (framed) entries_end(out, start);
    }
}

static void write_record(const piece_vec *pieces) {
    mkdir("runs", 0700), mkdir(FIRST, 0700), mkdir(SECOND, 0700);
    for (enum piece_file file = 0; file < FILE_COUNT; file++) {
        byte_vec content = {0};
        if (file == FILE_OTHER_TIMELINE) add_pieces(pieces, FILE_TIMELINE, &content);
        if (file != FILE_FINDINGS) add_pieces(pieces, file, &content);
        unlink(files[file].path);
        if (content.count) target_write_file(files[file].path, content.items, content.count);
        vec_free(&content);
    }
    unlink(SECOND "/run.stanch"), unlink(SECOND "/b.1.graph"), unlink(SECOND "/b.findings"), unlink(REQUESTED);
    (void)!link(files[FILE_RUN].path, SECOND "/run.stanch");
}

static void overwrite_findings(const piece_vec *pieces) {
    byte_vec stored = {0};
    if (file_read(files[FILE_FINDINGS].path, 64 * MIB, &stored)) {
        uint8_t *payload = stored.items + FILE_HEADER + ENTRY_HEADER;
        size_t length = stored.count - FILE_HEADER - ENTRY_HEADER;
        vec_each(const struct piece, piece, pieces) {
            number_vec numbers = {0};
            if (piece->file == FILE_FINDINGS) pieces_decode(piece, &numbers);
            for (size_t i = 2; i + 2 < numbers.count; i += 3) {
                size_t place = numbers.items[i] % length;
                size_t width = (size_t)1 << numbers.items[i + 1] % 4;
                memcpy(payload + place, &numbers.items[i + 2], MIN(width, length - place));
            }
            vec_free(&numbers);
        }
        entries_end(&stored, FILE_HEADER);
        target_write_file(files[FILE_FINDINGS].path, stored.items, stored.count);
    }
    vec_free(&stored);
}

static void check_and_free(bool (*is_right)(const text *), text *output) {
    REQUIRE(is_right(output));
    vec_free(output);
}

static void print_reports(struct diagnosis *diagnosis, const struct listing *runs, bool as_page) {
    struct page page = {0};
    if (as_page) {
        struct retainers retainers;
        retainers_find(diagnosis, runs, &retainers);
        html_report(diagnosis, &retainers, &page.text);
        vec_free(&retainers.answer.holders);
    } else {
        json_report(diagnosis, &page.text);
        check_and_free(target_is_json, &page.text);
        prometheus_report(diagnosis, &page.text);
        vec_free(&page.text);
        terminal_report(diagnosis, &page);
    }
    check_and_free(target_is_printable, &page.text);
}

static void print_breakdowns(const struct diagnosis *diagnosis) {
    struct page page = {0};
    json_breakdowns(diagnosis, &page.text);
    check_and_free(target_is_json, &page.text);
    breakdown_table_print(diagnosis, SIZE_MAX, &page);
    check_and_free(target_is_printable, &page.text);
}

static void export(const struct diagnosis *diagnosis, const struct listing *runs, const char *format) {
    if (!exports_write(&(struct export_options){format, EXPORT, NULL}, runs, diagnosis)) return;
    byte_vec bytes = {0};
    REQUIRE(file_read(EXPORT, 64 * MIB, &bytes));
    REQUIRE(text_equal(format, "pprof") || target_is_json(&(text){(char *)bytes.items, bytes.count, bytes.bytes}));
    vec_free(&bytes);
}

static bool diagnose_side(const char *run, struct side *out) {
    struct listing runs = {0};
    listing_add(&runs, run);
    struct job_options any_size = {.least = {.growth = 1, .collectable = 1}};
    bool diagnosed = judging_diagnose(&(struct judging){0}, (struct job_options){0}, &runs, &out->reported) &&
                     judging_diagnose(&(struct judging){0}, any_size, &runs, &out->unfiltered);
    listing_free(&runs);
    return diagnosed;
}

static void compare(void) {
    struct side sides[2] = {0};
    bool diagnosed = diagnose_side(FIRST, &sides[0]) && diagnose_side(SECOND, &sides[1]);
    for (int before = 0; diagnosed && before < 2; before++) {
        struct comparison comparison;
        struct page page = {0};
        comparison_make(&sides[before], &sides[!before], &comparison);
        diff_report_json(&comparison, &page.text);
        check_and_free(target_is_json, &page.text);
        diff_report_print(&comparison, &page);
        check_and_free(target_is_printable, &page.text);
        comparison_free(&comparison);
    }
    for (int i = 0; i < 2; i++) diagnosis_free(&sides[i].reported), diagnosis_free(&sides[i].unfiltered);
}

static void ask_why(void) {
    struct timeline timeline;
    struct graph graph = {0};
    if (timeline_file_read(files[FILE_TIMELINE].path, RECORD_TIMELINE, &timeline) == RECORD_OK &&
        graph_file_read(files[FILE_GRAPH].path, &graph) == RECORD_OK) {
        struct diagnosis diagnosis = {0};
        struct analysis analysis;
        struct answer answer;
        struct page page = {0};
        analysis_run(&graph, &timeline, &analysis);
        answer_why(&diagnosis, &analysis, &answer);
        json_answer(&diagnosis, &answer, &page.text);
        check_and_free(target_is_json, &page.text);
        terminal_answer(&diagnosis, &answer, &page);
        check_and_free(target_is_printable, &page.text);
        vec_free(&answer.holders);
        analysis_free(&analysis);
        diagnosis_free(&diagnosis);
    }
    graph_free(&graph);
    timeline_free(&timeline);
}

enum request { ASK_TEXT, ASK_PAGE, ASK_HEAPSNAPSHOT, ASK_PPROF, ASK_BREAKDOWNS, ASK_DIFF, ASK_WHY };
/* The first byte. What its low bits leave over asks for text. */
enum { REQUEST_BITS = 7, WITH_BOTH_RUNS = 8, WITH_BOTH_GRAPHS = 16 };

static void report(enum request request, const char *folder) {
    struct listing runs = {0};
    text problem = {0};
    struct diagnosis diagnosis = {0};
    struct job_options options = {.depth = request == ASK_BREAKDOWNS ? JOB_REQUESTED : JOB_LEAKS};
    if (request == ASK_BREAKDOWNS) (void)!link(files[FILE_GRAPH].path, REQUESTED);
    if (!folder_find_job(folder, &runs, &problem)) {
        REQUIRE(problem.count);
    } else if (judging_diagnose(&(struct judging){0}, options, &runs, &diagnosis)) {
        switch (request) {
        case ASK_HEAPSNAPSHOT: export(&diagnosis, &runs, "heapsnapshot"); break;
        case ASK_PPROF: export(&diagnosis, &runs, "pprof"); break;
        case ASK_BREAKDOWNS: print_breakdowns(&diagnosis); break;
        default: print_reports(&diagnosis, &runs, request == ASK_PAGE);
        }
    }
    diagnosis_free(&diagnosis);
    vec_free(&problem);
    listing_free(&runs);
}

/* Findings are private to a version, so they are stored afresh and then damaged. */
static void store_findings(const piece_vec *pieces) {
    struct listing runs = {0};
    struct diagnosis diagnosis = {0};
    listing_add(&runs, FIRST);
    judging_diagnose(&(struct judging){0}, (struct job_options){.stores = true}, &runs, &diagnosis);
    overwrite_findings(pieces);
    diagnosis_free(&diagnosis);
    listing_free(&runs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    piece_vec pieces = {0};
    pieces_split(data, size, &pieces);
    write_record(&pieces);
    if (data[0] & WITH_BOTH_GRAPHS) (void)!link(files[FILE_GRAPH].path, SECOND "/b.1.graph");
    bool has_findings = false;
    vec_each(const struct piece, piece, &pieces) has_findings |= piece->file == FILE_FINDINGS;
    if (has_findings) store_findings(&pieces);
    enum request request = data[0] & REQUEST_BITS;
    if (request == ASK_DIFF) {
        compare();
    } else if (request == ASK_WHY) {
        ask_why();
    } else {
        report(request, data[0] & WITH_BOTH_RUNS ? "runs" : FIRST);
    }
    vec_free(&pieces);
    return 0;
}
