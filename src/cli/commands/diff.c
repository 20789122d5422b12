#include <sys/stat.h>

#include "base/file.h"
#include "cli/query.h"
#include "report/text/diff_report.h"

static const char usage[] =
    "usage: stanch diff [OPTIONS] BEFORE AFTER\n"
    "\n"
    "Says which leaks are fixed, still there, larger or new. BEFORE and AFTER are each a run's folder,\n"
    "or a folder of runs, of which the newest job is taken. The status is 1 for a new or larger leak.\n"
    "\n"
    "  --format text|json   (default: text)\n" QUERY_USAGE;

struct input {
    struct listing runs;
    struct side side;
};

static bool are_one_job(const struct input *before, const struct input *after) {
    struct stat left;
    struct stat right;
    return stat(listing_path(&before->runs, 0), &left) == 0 && stat(listing_path(&after->runs, 0), &right) == 0 &&
           file_is_same(&left, &right);
}

static bool diagnose_reported(const struct judging *judging, struct input *input) {
    return query_diagnose(judging, (struct thresholds){0}, &input->runs, &input->side.reported);
}

/* What the job's suppressions and threshold keep out of its report. */
static bool diagnose_hidden(const struct judging *judging, struct input *input) {
    struct judging lenient = {.min_rate = judging->min_rate};
    text_add(&lenient.suppressions, "#\n");
    struct thresholds any_size = {.growth = 1, .collectable = 1};
    bool diagnosed = query_diagnose(&lenient, (struct thresholds){0}, &input->runs, &input->side.unsuppressed) &&
                     query_diagnose(&lenient, any_size, &input->runs, &input->side.unfiltered);
    vec_free(&lenient.suppressions);
    return diagnosed;
}

static bool diagnose_both(const struct judging *judging, struct input *before, struct input *after) {
    if (!diagnose_reported(judging, before) || !diagnose_reported(judging, after)) return false;
    if (!comparison_has_unmatched(&before->side.reported, &after->side.reported)) return true;
    return diagnose_hidden(judging, before) && diagnose_hidden(judging, after);
}

static int write_comparison(const struct side *before, const struct side *after, const struct query *query) {
    struct comparison comparison;
    comparison_make(before, after, &comparison);
    struct page page = query_page(query);
    if (text_equal(query->printing.format, "json")) {
        diff_report_json(&comparison, &page.text);
    } else {
        diff_report_print(&comparison, &page);
    }
    int status = comparison_is_worse(&comparison) ? STATUS_WORSE : 0;
    comparison_free(&comparison);
    return cli_write(query->printing.output, &page.text) ? status : STATUS_FAILED;
}

int diff_command(int argc, char **argv) {
    struct query query;
    if (!query_parse(argc, argv, usage, false, &query)) return STATUS_FAILED;
    const char *format = query.printing.format;
    if (!text_equal(format, "text") && !text_equal(format, "json"))
        return CLI_FAIL("--format takes text or json, not \"%s\"", format);
    if (argc - optind != 2) return CLI_FAIL("diff needs the folders of two records: stanch diff BEFORE AFTER");

    struct input before = {0};
    struct input after = {0};
    if (!query_find_job(argv[optind], &before.runs) || !query_find_job(argv[optind + 1], &after.runs))
        return STATUS_FAILED;
    if (are_one_job(&before, &after))
        cli_say("BEFORE and AFTER are both %s; a folder of runs stands for its newest", listing_path(&after.runs, 0));
    if (!diagnose_both(&query.judging, &before, &after)) return STATUS_FAILED;
    return write_comparison(&before.side, &after.side, &query);
}
