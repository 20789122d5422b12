#include "cli/early.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "record/graph_file.h"
#include "report/terminal.h"

/* A job that is over sooner than this gets only its final report. */
enum { LONG_JOB_SECONDS = 10, FIRST_PAUSE = 2, BACKGROUND_NICENESS = 10 };

static _Noreturn void look(const struct launch *launch) {
    setpriority(PRIO_PROCESS, 0, BACKGROUND_NICENESS);
    struct listing runs = {0};
    listing_add(&runs, launch->absolute);
    struct diagnosis diagnosis;
    if (!judging_diagnose(&(struct judging){0}, (struct job_options){.one_host = true}, &runs, &diagnosis) ||
        !diagnosis.findings.count)
        _exit(0);
    struct page page = {.colour = page_wants_colour(STDERR_FILENO)};
    page_end_line(&page);
    page_add(&page, PLAIN, "stanch: found while the job runs; the final report will leave it out if it levels off");
    page_end_line(&page);
    terminal_finding(&diagnosis, diagnosis.findings.items, &page);
    file_write(STDERR_FILENO, page.text.items, page.text.count);
    _exit(STATUS_LEAK);
}

static uint64_t digest_graphs(const struct launch *launch) {
    struct listing graphs = {0};
    folder_list(launch->absolute, "", GRAPH_SUFFIX, &graphs);
    uint64_t digest =
        listing_count(&graphs) ? hash_bytes(0, (const char *)graphs.names.text.items, graphs.names.text.count) : 0;
    listing_free(&graphs);
    return digest;
}

/* A snapshot can come before there are enough steps to judge it, so looks repeat, ever more rarely, until the next. */
void early_poll(struct early *early, const struct launch *launch) {
    int status = 0;
    if (early->told || (early->child > 0 && waitpid(early->child, &status, WNOHANG) == 0)) return;
    early->child = 0;
    early->told = WIFEXITED(status) && WEXITSTATUS(status) == STATUS_LEAK;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (!early->next_look) early->next_look = now.tv_sec + LONG_JOB_SECONDS;
    uint64_t graphs = digest_graphs(launch);
    bool fresh = early->graphs && graphs != early->graphs;
    if (early->told || !graphs || (now.tv_sec < early->next_look && !fresh)) return;
    early->pause = graphs != early->graphs ? FIRST_PAUSE : 2 * early->pause;
    early->graphs = graphs;
    early->next_look = now.tv_sec + early->pause;
    early->child = fork();
    if (early->child == 0) look(launch);
}

void early_stop(struct early *early) {
    if (early->child <= 0) return;
    kill(early->child, SIGKILL);
    waitpid(early->child, NULL, 0);
}
