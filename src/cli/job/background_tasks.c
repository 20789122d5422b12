#include "cli/job/background_tasks.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "agent/contract.h"
#include "base/file.h"
#include "cli/job/device_meter.h"
#include "record/facts.h"
#include "report/export/prometheus.h"

enum { METRICS_SECONDS = 10, LONGEST_METER_PAUSE = 60 };

/* A forked child that has gained less than this would only show its parent's memory again. */
#define SMALLEST_OWN_GAIN (32.0 * MIB)

bool background_tasks_write_metrics(const char *path, const struct diagnosis *diagnosis) {
    text metrics = {0};
    text draft = {0};
    prometheus_report(diagnosis, &metrics);
    text_add(&draft, "%s.%d", path, getpid());
    bool written = cli_write(text_get(&draft), &metrics);
    if (written && rename(text_get(&draft), path) != 0) {
        cli_say("cannot write %s: %s", path, strerror(errno));
        unlink(text_get(&draft));
        written = false;
    }
    vec_free(&metrics);
    vec_free(&draft);
    return written;
}

/* Ids come round again, so the process must still have the agent in it. */
static bool is_watched(const struct process *process) {
    return !process->exited && cli_process_maps(process->pid, "/libstanch_agent");
}

/* The request's new name tells `stanch snapshot` how many answers to wait for. */
static void deliver(const char *request, const struct launch *launch, const struct diagnosis *diagnosis) {
    struct map asked = {0};
    size_t count = 0;
    vec_each(const struct process, process, &diagnosis->processes) {
        bool worth_asking =
            !process->forked || process->gain >= SMALLEST_OWN_GAIN || process_has_role(diagnosis, process, ROLE_MAIN);
        if (process->left_out || !worth_asking || (*map_slot(&asked, (uint64_t)process->pid))++) continue;
        count += sigqueue((pid_t)process->pid, REQUEST_SIGNAL, (union sigval){.sival_int = REQUEST_VALUE}) == 0;
    }
    char digits[24];
    char delivered[PATH_MAX];
    TEXT_SET(digits, "%zu\n", count);
    TEXT_SET(delivered, "%s/" DELIVERED_FILE, launch->absolute);
    file_append(request, digits, strlen(digits));
    rename(request, delivered);
}

/* The process that reached the ceiling may have signalled itself already. A forked child that is no rank is a worker.
 */
static void stop_job(const char *marker, int number, const struct diagnosis *diagnosis) {
    struct map signalled = {0};
    if (file_number(marker, "signalled ", 0)) ++*map_slot(&signalled, file_number(marker, "pid ", 0));
    vec_each(const struct process, process, &diagnosis->processes) {
        bool is_main = process_has_role(diagnosis, process, ROLE_MAIN);
        if (is_main && !process->left_out && !(*map_slot(&signalled, (uint64_t)process->pid))++)
            kill((pid_t)process->pid, number);
    }
}

/* The pauses grow with the job. */
static bool is_meter_due(struct tasks *tasks) {
    long now = time(NULL);
    if (!tasks->began && !device_meter_exists()) tasks->next_meter = -1;
    if (!tasks->began) tasks->began = now;
    if (tasks->next_meter < 0 || now < tasks->next_meter) return false;
    tasks->next_meter = now + MIN(2 + (now - tasks->began) / 4, (long)LONGEST_METER_PAUSE);
    return true;
}

void background_tasks_poll(struct tasks *tasks, const struct launch *launch) {
    if (tasks->child > 0 && waitpid(tasks->child, NULL, WNOHANG) == 0) return;
    char request[PATH_MAX];
    TEXT_SET(request, "%s/" REQUEST_FILE, launch->absolute);
    bool requested = access(request, F_OK) == 0;
    bool metrics_due = tasks->metrics && time(NULL) >= tasks->next_metrics;
    char marker[PATH_MAX];
    TEXT_SET(marker, "%s/" CEILING_FILE, launch->absolute);
    int stop_signal = tasks->stop_signal && file_number(marker, "pid ", 0) ? tasks->stop_signal : 0;
    if (stop_signal) tasks->stop_signal = 0;
    bool meter_due = is_meter_due(tasks);
    tasks->child = requested || metrics_due || stop_signal || meter_due ? fork() : -1;
    if (metrics_due) tasks->next_metrics = time(NULL) + METRICS_SECONDS;
    if (tasks->child != 0) return;

    struct map on_devices = {0};
    if (meter_due) device_meter_read(&on_devices);
    if (!requested && !metrics_due && !stop_signal && !on_devices.count) _exit(0);
    struct listing runs = {0};
    listing_add(&runs, launch->absolute);
    struct diagnosis diagnosis;
    if (!judging_diagnose(&(struct judging){0}, (struct job_options){.depth = JOB_TRENDS, .one_host = true}, &runs,
                          &diagnosis))
        _exit(1);
    vec_each(struct process, process, &diagnosis.processes) process->left_out = !is_watched(process);
    if (stop_signal) stop_job(marker, stop_signal, &diagnosis);
    if (requested) deliver(request, launch, &diagnosis);
    device_meter_store(&on_devices, &diagnosis);
    /* Trends alone show that something rises, and not what. */
    if (tasks->has_finding && diagnosis_has_note(&diagnosis, NOTE_UNEXPLAINED_GROWTH)) diagnosis.verdict = VERDICT_LEAK;
    if (metrics_due) background_tasks_write_metrics(tasks->metrics, &diagnosis);
    _exit(0);
}

void background_tasks_stop(struct tasks *tasks) {
    if (tasks->child > 0) waitpid(tasks->child, NULL, 0);
}
