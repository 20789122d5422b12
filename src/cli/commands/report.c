#include "cli/job/final_report.h"
#include "cli/query.h"
#include "report/export/json.h"
#include "report/text/terminal.h"

static const char usage[] =
    "usage: stanch report [OPTIONS] DIR...\n"
    "\n"
    "Reports from a record. DIR is a run's folder, or a folder of runs, of which the newest job is taken.\n"
    "\n"
    "  --format FORMAT      text (the default), json, html, heapsnapshot (for Chrome DevTools) or pprof\n"
    "  --pid N              the process to export as heapsnapshot or pprof\n" QUERY_USAGE;

int report_command(int argc, char **argv) {
    struct query query;
    if (!query_parse(argc, argv, usage, true, &query)) return STATUS_FAILED;
    const char *format = query.printing.format;
    if (!text_equal(format, "text") && !text_equal(format, "json") && !text_equal(format, "html") &&
        !exports_has_format(format))
        return CLI_FAIL("--format takes text, json, html, heapsnapshot or pprof, not \"%s\"", format);
    if (!exports_check(&query.printing)) return STATUS_FAILED;
    if (optind == argc) return CLI_FAIL("report needs the folder of a record, such as stanch-out");

    struct listing runs = {0};
    for (int i = optind; i < argc; i++) {
        if (!query_find_job(argv[i], &runs)) return STATUS_FAILED;
    }
    struct diagnosis diagnosis;
    if (!query_diagnose(&query.judging, (struct thresholds){0}, &runs, &diagnosis)) return STATUS_FAILED;
    if (exports_has_format(format)) return exports_write(&query.printing, &runs, &diagnosis) ? 0 : STATUS_FAILED;
    struct page page = query_page(&query);
    if (text_equal(format, "json")) {
        json_report(&diagnosis, &page.text);
    } else if (text_equal(format, "html")) {
        final_report_make_page(&diagnosis, &runs, &page.text);
    } else {
        terminal_report(&diagnosis, &page);
    }
    return cli_write(query.printing.output, &page.text) ? 0 : STATUS_FAILED;
}
