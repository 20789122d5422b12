#include "cli/job/other_programs.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/contract.h"
#include "base/clock.h"
#include "base/elf.h"
#include "base/file.h"
#include "cli/cli.h"
#include "record/facts.h"

/* A look reads a file for each of the job's threads. The pauses grow with that cost, and with the run. */
#define SHORTEST_PAUSE 0.1
#define LONGEST_PAUSE 60.0
enum { PAUSE_PER_COST = 500, LOOKS_PER_DOUBLING = 32, MOST_PROCESSES = 4096 };

/* Each thread lists its own. */
static void add_children(uint32_t pid, id_vec *family) {
    char path[PATH_MAX];
    byte_vec children = {0};
    TEXT_SET(path, "/proc/%u/task", pid);
    DIR *threads = opendir(path);
    if (!threads) return;
    for (const struct dirent *thread = readdir(threads); thread; thread = readdir(threads)) {
        TEXT_SET(path, "/proc/%u/task/%s/children", pid, thread->d_name);
        if (thread->d_name[0] != '.') file_read(path, MIB, &children);
    }
    closedir(threads);
    vec_push(&children, 0);
    for (char *rest = (char *)children.items; (pid = (uint32_t)strtoul(rest, &rest, 10));) vec_push(family, pid);
    vec_free(&children);
}

static double gain_of(const struct other_program *program) {
    return vec_last(&program->resident)->bytes - program->resident.items[0].bytes;
}

/* A process that has called exec is another program. */
static struct other_program *entry_for(struct other_programs *programs, pid_t pid, const char *file) {
    vec_each(struct other_program, program, &programs->list) {
        if (program->pid == pid && text_equal(program->name, text_after_last(file, '/'))) return program;
    }
    vec_push(&programs->list, (struct other_program){pid, .is_systems = elf_is_systems(file)});
    TEXT_SET(vec_last(&programs->list)->name, "%s", text_after_last(file, '/'));
    return vec_last(&programs->list);
}

/* It is slow to ask whether a process has an agent, so that waits until the process has grown. */
static void measure(struct other_programs *programs, pid_t pid, double now) {
    char path[48];
    char file[PATH_MAX] = "";
    TEXT_SET(path, "/proc/%d/exe", pid);
    if (readlink(path, file, sizeof(file) - 1) <= 0) return;
    TEXT_SET(path, "/proc/%d/status", pid);
    double resident = (double)(file_number(path, "RssAnon:", 0) * KIB);
    if (resident <= 0) return;
    struct other_program *program = entry_for(programs, pid, file);
    program->is_running = true;
    if (program->is_watched) return;
    bool had_grown = program->resident.count && gain_of(program) >= NOTEWORTHY_GAIN;
    vec_push(&program->resident, (struct point){now, resident});
    if (!had_grown && gain_of(program) >= NOTEWORTHY_GAIN) program->is_watched = cli_process_maps(pid, "/" AGENT_STEM);
}

/* The system's compilers and tools grow by design, so one of those must have lasted for half of the run. */
static void judge(const struct other_programs *programs, const struct other_program *program, double now) {
    const series *resident = &program->resident;
    double seconds = vec_last(resident)->step - resident->items[0].step;
    struct rise rise;
    if (program->is_watched || gain_of(program) < NOTEWORTHY_GAIN || (program->is_systems && seconds * 2 < now) ||
        !rise_find(resident->items, resident->count, 0, &rise))
        return;
    char path[PATH_MAX];
    char figures[64];
    TEXT_SET(path, "%s/%s" GROWN_SUFFIX, programs->folder, program->name);
    TEXT_SET(figures, "bytes %.0f\nseconds %.0f\n", gain_of(program), MAX(seconds, 1));
    file_append(path, figures, strlen(figures));
}

static void judge_ended(struct other_programs *programs, double now) {
    size_t kept = 0;
    vec_each(struct other_program, program, &programs->list) {
        if (!program->is_running) judge(programs, program, now);
        if (!program->is_running) vec_free(&program->resident);
        if (program->is_running) programs->list.items[kept++] = *program;
    }
    programs->list.count = kept;
    vec_each(struct other_program, program, &programs->list) program->is_running = false;
}

double other_programs_poll(struct other_programs *programs) {
    if (programs->began <= 0) programs->began = clock_seconds(CLOCK_MONOTONIC);
    double now = clock_seconds(CLOCK_MONOTONIC) - programs->began;
    if (now < programs->next_look) return programs->next_look - now;
    double spent = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    id_vec family = {0};
    vec_push(&family, (uint32_t)programs->job);
    for (size_t i = 0; i < MIN(family.count, (size_t)MOST_PROCESSES); i++) {
        measure(programs, (pid_t)family.items[i], now);
        add_children(family.items[i], &family);
    }
    judge_ended(programs, now);
    vec_free(&family);
    spent = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - spent;
    double pause = MAX(MIN(SHORTEST_PAUSE + now / LOOKS_PER_DOUBLING, LONGEST_PAUSE), spent * PAUSE_PER_COST);
    programs->next_look = now + pause;
    return pause;
}

void other_programs_finish(struct other_programs *programs) {
    judge_ended(programs, clock_seconds(CLOCK_MONOTONIC) - programs->began);
    vec_free(&programs->list);
}
