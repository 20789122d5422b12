#include <sys/stat.h>
#include <unistd.h>

#include "cli/judging.h"
#include "cli/progress.h"
#include "report/changes.h"

static const char usage[] =
    "usage: stanch diff [OPTIONS] BEFORE AFTER\n"
    "\n"
    "Says which leaks are fixed, still there, larger or new. BEFORE and AFTER are each a run's folder,\n"
    "or a folder of runs, of which the newest job is taken. The status is 1 for a new or larger leak.\n"
    "\n"
    "  --format text|json   (default: text)\n"
    "  --output FILE        write to FILE and not to standard output\n" JUDGING_USAGE;

enum { OPTION_FORMAT = FIRST_OWN_OPTION, OPTION_OUTPUT };

struct input {
    struct listing runs;
    struct side side;
};

static bool find_job(const char *folder, struct input *input) {
    text problem = {0};
    bool found = folder_find_job(folder, &input->runs, &problem);
    if (!found) cli_say("%s", text_get(&problem));
    vec_free(&problem);
    return found;
}

static bool are_one_job(const struct input *before, const struct input *after) {
    struct stat left;
    struct stat right;
    return stat(listing_path(&before->runs, 0), &left) == 0 && stat(listing_path(&after->runs, 0), &right) == 0 &&
           left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

static bool diagnose_reported(const struct judging *judging, struct input *input) {
    for (size_t i = 0; i < listing_count(&input->runs); i++) folder_await_snapshots(listing_path(&input->runs, i));
    return judging_diagnose(judging, (struct job_options){.progress = progress_show}, &input->runs,
                            &input->side.reported);
}

/* What the job's suppressions and threshold keep out of its report. */
static bool diagnose_hidden(const struct judging *judging, struct input *input) {
    struct judging lenient = {.min_rate = judging->min_rate};
    text_add(&lenient.suppressions, "#\n");
    struct job_options any_size = {.least = {.growth = 1, .collectable = 1}, .progress = progress_show};
    bool diagnosed = judging_diagnose(&lenient, (struct job_options){.progress = progress_show}, &input->runs,
                                      &input->side.unsuppressed) &&
                     judging_diagnose(&lenient, any_size, &input->runs, &input->side.unfiltered);
    vec_free(&lenient.suppressions);
    return diagnosed;
}

static bool diagnose_both(const struct judging *judging, struct input *before, struct input *after) {
    if (!diagnose_reported(judging, before) || !diagnose_reported(judging, after)) return false;
    if (!comparison_has_unmatched(&before->side.reported, &after->side.reported)) return true;
    return diagnose_hidden(judging, before) && diagnose_hidden(judging, after);
}

static int write_comparison(const struct side *before, const struct side *after, bool as_json, const char *output) {
    struct comparison comparison;
    comparison_make(before, after, &comparison);
    struct page page = {.colour = !output && page_wants_colour(STDOUT_FILENO)};
    if (as_json) {
        changes_json(&comparison, &page.text);
    } else {
        changes_print(&comparison, &page);
    }
    int status = comparison_is_worse(&comparison) ? STATUS_WORSE : 0;
    comparison_free(&comparison);
    return cli_write(output, &page.text) ? status : STATUS_FAILED;
}

int diff_command(int argc, char **argv) {
    static const struct option options[] = {{"format", required_argument, NULL, OPTION_FORMAT},
                                            {"output", required_argument, NULL, OPTION_OUTPUT},
                                            {"help", no_argument, NULL, 'h'},
                                            JUDGING_OPTIONS,
                                            {0}};
    const char *format = "text";
    const char *output = NULL;
    struct judging judging = {0};
    for (int option; (option = cli_next_option(argc, argv, ":h", options, usage)) != -1;) {
        if (option == OPTION_FORMAT) {
            format = optarg;
        } else if (option == OPTION_OUTPUT) {
            output = optarg;
        } else if (!judging_take(&judging, option, optarg)) {
            return STATUS_FAILED;
        }
    }
    if (!text_equal(format, "text") && !text_equal(format, "json"))
        return CLI_FAIL("--format takes text or json, not \"%s\"", format);
    if (argc - optind != 2) return CLI_FAIL("diff needs the folders of two records: stanch diff BEFORE AFTER");

    struct input before = {0};
    struct input after = {0};
    if (!find_job(argv[optind], &before) || !find_job(argv[optind + 1], &after)) return STATUS_FAILED;
    if (are_one_job(&before, &after))
        cli_say("BEFORE and AFTER are both %s; a folder of runs stands for its newest", listing_path(&after.runs, 0));
    if (!diagnose_both(&judging, &before, &after)) return STATUS_FAILED;
    return write_comparison(&before.side, &after.side, text_equal(format, "json"), output);
}
