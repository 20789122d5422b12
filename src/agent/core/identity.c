#include "agent/core/recording.h"

#include <sys/utsname.h>

#include "agent/core/identity.h"
#include "base/text.h"
#include "record/facts.h"

/* A later row overrules an earlier one. A forked child starts again as a child, unless the row is `inherited`. */
static const struct sign {
    const char *file;
    const char *function;
    const char *role;
    bool inherited;
} signs[] = {
    {"", "", ROLE_MAIN, false},
    {"", "", ROLE_CHILD, false},
    {"/multiprocessing/forkserver.py", "main", ROLE_HELPER, false},
    {"/multiprocessing/resource_tracker.py", "main", ROLE_HELPER, false},
    {"/multiprocessing/process.py", "_bootstrap", ROLE_CHILD, false},
    {"/torch/utils/data/_utils/worker.py", "_worker_loop", ROLE_LOADER, false},
    {"/torch/distributed/run.py", "run", ROLE_HELPER, false},
    {"/deepspeed/launcher/runner.py", "main", ROLE_HELPER, false},
    {"/deepspeed/launcher/launch.py", "main", ROLE_HELPER, false},
    {"/accelerate/commands/launch.py", "launch_command", ROLE_HELPER, false},
    {"/torch/_inductor/compile_worker/__main__.py", "main", ROLE_HELPER, true},
    {"/ray/_private/workers/default_worker.py", "<module>", ROLE_RAY, false},
    {"/ray/_private/log_monitor.py", "<module>", ROLE_HELPER, true},
    {"/ray/_private/runtime_env/agent/main.py", "<module>", ROLE_HELPER, true},
    {"/ray/autoscaler/*/monitor.py", "<module>", ROLE_HELPER, true},
    {"/ray/dashboard/", "<module>", ROLE_HELPER, true},
};

static const struct sign *strongest = signs;

static void set_number(const char *key, long number) {
    char digits[24];
    TEXT_SET(digits, "%ld", number);
    timeline_set_fact(&agent.timeline, key, digits);
}

static void take_from_environment(const char *key, const char *variable) {
    const char *value = getenv(variable);
    if (value) timeline_set_fact(&agent.timeline, key, value);
}

/* MPI comes first, since it may have been started inside a step of Slurm's. The script of a Slurm job has a
 * SLURM_PROCID too, but only what srun starts has a step. */
static void note_task(void) {
    static const char *const variables[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                               {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
                                               {"PMI_RANK", "PMI_SIZE"},
                                               {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
    size_t i = 0;
    while (i < COUNT_OF(variables) && !(getenv(variables[i][0]) && getenv(variables[i][1]))) i++;
    if (i == COUNT_OF(variables) || text_equal(getenv(variables[i][1]), "1")) return;
    take_from_environment(FACT_TASK, variables[i][0]);
    take_from_environment(FACT_TASKS, variables[i][1]);
}

/* The time is part of the name because a process keeps its id across an exec, and ids come round again. */
void identity_name_record(void) {
    static pid_t named;
    static unsigned records;
    struct utsname host;
    struct timespec now;
    uname(&host);
    clock_gettime(CLOCK_REALTIME, &now);
    TEXT_SET(recording.name, "%s-%d-%lx", text_after_last(host.nodename, '/'), getpid(),
             now.tv_sec % 100000 * 1000 + now.tv_nsec / 1000000);
    if (named == getpid()) TEXT_APPEND(recording.name, "-%u", ++records);
    named = getpid();
    timeline_set_fact(&agent.timeline, FACT_HOST, host.nodename);
}

void identity_start(bool forked) {
    set_number(FACT_PID, getpid());
    set_number(FACT_PARENT, getppid());
    take_from_environment(FACT_RANK, "RANK");
    take_from_environment(FACT_RANKS, "WORLD_SIZE");
    note_task();
    agent.forked |= forked;
    if (forked) timeline_set_fact(&agent.timeline, FACT_FORKED, "yes");
    if (forked && !strongest->inherited) strongest = &signs[1];
    timeline_set_fact(&agent.timeline, FACT_ROLE, strongest->role);
}

/* A helper may outlive the job, and write nothing more before the report reads its record. */
void identity_see_function(const char *file, const char *function) {
    const struct sign *before = strongest;
    for (const struct sign *sign = strongest + 1; sign < signs + COUNT_OF(signs); sign++) {
        if (text_equal(function, sign->function) && text_matches(file, sign->file)) strongest = sign;
    }
    timeline_set_fact(&agent.timeline, FACT_ROLE, strongest->role);
    if (strongest != before && recording.writer.started) recording_flush();
}

bool identity_is(const char *role) { return text_equal(strongest->role, role); }
