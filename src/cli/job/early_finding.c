#include "cli/job/early_finding.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "record/graph_file.h"
#include "report/text/terminal.h"

/* A job that is over sooner than this gets only its final report. */
enum { LONG_JOB_SECONDS = 10, FIRST_PAUSE = 2, BACKGROUND_NICENESS = 10 };
/* Until then, a job without steps is likely to be loading or compiling. */
enum { START_UP_SECONDS = 300 };

static enum news news_of(const struct finding *finding) {
    if (!kind_may_be_benign(finding->kind)) return NEWS_FIRM;
    if (finding->step.source == CLOCK_SECONDS)
        return finding->step.count < START_UP_SECONDS ? NEWS_NONE : NEWS_TENTATIVE;
    return finding->step.source == CLOCK_LOOP && finding->step.dispatch != CALLS_REQUESTS ? NEWS_TENTATIVE : NEWS_FIRM;
}

static void tell(const struct diagnosis *diagnosis, const struct finding *finding) {
    struct page page = {.colour = page_wants_colour(STDERR_FILENO)};
    page_end_line(&page);
    page_add(&page, PLAIN, "stanch: found while the job runs; the final report will leave it out if it levels off");
    page_end_line(&page);
    terminal_finding(diagnosis, finding, &page);
    file_write(STDERR_FILENO, page.text.items, page.text.count);
}

/* Its exit status is the news that it told. */
static _Noreturn void look(const struct launch *launch, enum news told) {
    setpriority(PRIO_PROCESS, 0, BACKGROUND_NICENESS);
    struct listing runs = {0};
    listing_add(&runs, launch->absolute);
    struct diagnosis diagnosis;
    if (!judging_diagnose(&(struct judging){0}, (struct job_options){.one_host = true}, &runs, &diagnosis))
        _exit(NEWS_NONE);
    const struct finding *firmest = NULL;
    for (size_t i = 0; i < diagnosis.findings.count; i++) {
        const struct finding *finding = &diagnosis.findings.items[i];
        if (news_of(finding) > (firmest ? news_of(firmest) : told)) firmest = finding;
    }
    if (!firmest) _exit(NEWS_NONE);
    tell(&diagnosis, firmest);
    _exit(news_of(firmest));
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
void early_finding_poll(struct early *early, const struct launch *launch) {
    int status = 0;
    if (early->child > 0 && waitpid(early->child, &status, WNOHANG) == 0) return;
    early->child = 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) <= NEWS_FIRM)
        early->told = MAX(early->told, (enum news)WEXITSTATUS(status));
    if (early->told == NEWS_FIRM) return;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (!early->next_look) early->next_look = now.tv_sec + LONG_JOB_SECONDS;
    uint64_t graphs = digest_graphs(launch);
    bool fresh = early->graphs && graphs != early->graphs;
    if (!graphs || (now.tv_sec < early->next_look && !fresh)) return;
    early->pause = graphs != early->graphs ? FIRST_PAUSE : 2 * early->pause;
    early->graphs = graphs;
    early->next_look = now.tv_sec + early->pause;
    early->child = fork();
    if (early->child == 0) look(launch, early->told);
}

void early_finding_stop(struct early *early) {
    if (early->child <= 0) return;
    kill(early->child, SIGKILL);
    waitpid(early->child, NULL, 0);
}
