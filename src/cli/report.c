#include <unistd.h>

#include "cli/exports.h"
#include "cli/judging.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "report/json.h"
#include "report/terminal.h"

static const char usage[] =
    "usage: stanch report [OPTIONS] DIR...\n"
    "\n"
    "Reports from a record. DIR is a run's folder, or a folder of runs, of which the newest job is taken.\n"
    "\n"
    "  --format FORMAT      text (the default), json, html, heapsnapshot (for Chrome DevTools) or pprof\n"
    "  --pid N              the process to export as heapsnapshot or pprof\n"
    "  --output FILE        write to FILE and not to standard output\n" JUDGING_USAGE;

enum { OPTION_FORMAT = FIRST_OWN_OPTION, OPTION_OUTPUT, OPTION_PID };

int report_command(int argc, char **argv) {
    static const struct option options[] = {{"format", required_argument, NULL, OPTION_FORMAT},
                                            {"output", required_argument, NULL, OPTION_OUTPUT},
                                            {"pid", required_argument, NULL, OPTION_PID},
                                            {"help", no_argument, NULL, 'h'},
                                            JUDGING_OPTIONS,
                                            {0}};
    const char *format = "text";
    const char *output = NULL;
    const char *pid = NULL;
    struct judging judging = {0};
    for (int option; (option = cli_next_option(argc, argv, ":h", options, usage)) != -1;) {
        if (option == OPTION_FORMAT) {
            format = optarg;
        } else if (option == OPTION_OUTPUT) {
            output = optarg;
        } else if (option == OPTION_PID) {
            pid = optarg;
        } else if (!judging_take(&judging, option, optarg)) {
            return STATUS_FAILED;
        }
    }
    if (!text_equal(format, "text") && !text_equal(format, "json") && !text_equal(format, "html") &&
        !exports_has_format(format))
        return CLI_FAIL("--format takes text, json, html, heapsnapshot or pprof, not \"%s\"", format);
    const struct export_options exporting = {format, output, pid};
    if (!exports_check(&exporting)) return STATUS_FAILED;
    if (optind == argc) return CLI_FAIL("report needs the folder of a record, such as stanch-out");

    struct listing runs = {0};
    text problem = {0};
    for (int i = optind; i < argc; i++) {
        if (!folder_find_job(argv[i], &runs, &problem)) return CLI_FAIL("%s", text_get(&problem));
    }
    struct diagnosis diagnosis;
    for (size_t i = 0; i < listing_count(&runs); i++) folder_await_snapshots(listing_path(&runs, i));
    if (!judging_diagnose(&judging, (struct job_options){.progress = progress_show}, &runs, &diagnosis))
        return STATUS_FAILED;
    if (exports_has_format(format)) return exports_write(&exporting, &runs, &diagnosis) ? 0 : STATUS_FAILED;
    struct page page = {.colour = !output && page_wants_colour(STDOUT_FILENO)};
    if (text_equal(format, "json")) {
        json_report(&diagnosis, &page.text);
    } else if (text_equal(format, "html")) {
        outputs_make_page(&diagnosis, &runs, &page.text);
    } else {
        terminal_report(&diagnosis, &page);
    }
    return cli_write(output, &page.text) ? 0 : STATUS_FAILED;
}
