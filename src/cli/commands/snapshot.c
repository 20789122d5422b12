/* Asks through a file in each run's folder, so that it reaches every host that shares the folder. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/judging.h"
#include "cli/progress.h"
#include "record/facts.h"
#include "record/graph_file.h"
#include "report/export/json.h"
#include "report/text/breakdown_table.h"

static const char usage[] =
    "usage: stanch snapshot [--json FILE] DIR\n"
    "\n"
    "Asks a running job what fills its memory. DIR is its run's folder, or the folder of runs.\n"
    "\n"
    "  --json FILE          also write the answer to FILE as JSON; - prints that alone\n";

/* How long to wait while nothing is being written. */
enum { PATIENCE_SECONDS = 20, PAUSE_NANOSECONDS = 100 * 1000 * 1000 };

static const char *path_in(const char *run, const char *name) {
    static char path[PATH_MAX];
    TEXT_SET(path, "%s/%s", run, name);
    return path;
}

static bool ask(const char *run) {
    folder_delete_files(run, REQUESTED_SUFFIX);
    unlink(path_in(run, DELIVERED_FILE));
    return file_append(path_in(run, REQUEST_FILE), "", 0);
}

/* Returns how many processes did not answer, or -1 if the run did not. */
static long await_answers(const char *run) {
    long missing = -1;
    for (time_t deadline = time(NULL) + PATIENCE_SECONDS;
         missing != 0 && time(NULL) < deadline && !folder_run_has_ended(run);) {
        nanosleep(&(struct timespec){0, PAUSE_NANOSECONDS}, NULL);
        if (folder_await_snapshots(run)) deadline = time(NULL) + PATIENCE_SECONDS;
        struct listing answers = {0};
        folder_list(run, "", REQUESTED_SUFFIX, &answers);
        uint64_t asked = file_number(path_in(run, DELIVERED_FILE), "", UINT64_MAX);
        if (asked != UINT64_MAX)
            missing = asked > listing_count(&answers) ? (long)(asked - listing_count(&answers)) : 0;
        listing_free(&answers);
    }
    unlink(path_in(run, REQUEST_FILE));
    return missing;
}

static bool ask_all(const char *folder, struct listing *running) {
    struct listing runs = {0};
    text problem = {0};
    if (!folder_find_job(folder, &runs, &problem)) cli_say("%s", text_get(&problem));
    for (size_t i = 0; i < listing_count(&runs) && !problem.count; i++) {
        if (folder_run_has_ended(listing_path(&runs, i))) continue;
        if (!ask(listing_path(&runs, i))) {
            cli_say("cannot write to %s: %s", listing_path(&runs, i), strerror(errno));
            return false;
        }
        listing_add(running, listing_path(&runs, i));
    }
    if (!problem.count && !listing_count(running))
        cli_say("the job in %s has ended; `stanch report %s` has its findings", folder, folder);
    return listing_count(running) > 0;
}

int snapshot_command(int argc, char **argv) {
    static const struct option options[] = {
        {"json", required_argument, NULL, 'j'}, {"help", no_argument, NULL, 'h'}, {0}};
    const char *json = NULL;
    while (cli_next_option(argc, argv, ":h", options, usage) != -1) json = optarg;
    if (argc != optind + 1) return CLI_FAIL("snapshot needs the folder of one running job, such as stanch-out");
    struct listing runs = {0};
    if (!ask_all(argv[optind], &runs)) return STATUS_FAILED;
    bool complained = false;
    for (size_t i = 0; i < listing_count(&runs); i++) {
        long missing = await_answers(listing_path(&runs, i));
        if (missing < 0) cli_say("no answer from %s: its `stanch run` has ended or was killed", listing_path(&runs, i));
        if (missing > 0)
            cli_say("no answer from %ld of the processes in %s: they ended, lack the memory for a snapshot, or handle "
                    "SIGURG themselves",
                    missing, listing_path(&runs, i));
        complained |= missing != 0;
    }
    struct diagnosis diagnosis;
    if (!judging_diagnose(&(struct judging){0}, (struct job_options){.depth = JOB_REQUESTED, .progress = progress_show},
                          &runs, &diagnosis))
        return STATUS_FAILED;
    if (!diagnosis.breakdowns.count)
        return complained ? STATUS_FAILED : CLI_FAIL("the job has no running process that is watched");
    struct page page = {.colour = page_wants_colour(STDOUT_FILENO)};
    text answer = {0};
    breakdown_table_print(&diagnosis, SIZE_MAX, &page);
    json_breakdowns(&diagnosis, &answer);
    return (cli_is_standard_output(json) || cli_write(NULL, &page.text)) && (!json || cli_write(json, &answer))
               ? 0
               : STATUS_FAILED;
}
