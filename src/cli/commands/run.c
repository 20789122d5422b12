#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/contract.h"
#include "cli/job/background_tasks.h"
#include "cli/job/broker_server.h"
#include "cli/job/early_finding.h"
#include "cli/job/final_report.h"
#include "cli/job/other_programs.h"
#include "cli/job/signals.h"

static const char usage[] =
    "usage: stanch run [OPTIONS] [--] COMMAND...\n"
    "\n"
    "Runs COMMAND, reports its leaks on standard error, and exits with its status.\n"
    "\n" OUTPUTS_USAGE
    "  --prometheus FILE    keep each process's live bytes and leak rate in FILE, as Prometheus text\n"
    "  --contain            free the cycles that are proved dead, so that a leaking job lives\n"
    "  --stop-at SIZE       signal the job once a process or a device uses this much memory\n"
    "  --stop-signal NAME   the signal for that (default: TERM)\n"
    "  --peak               say who holds memory at the peak, and what could be let go of earlier\n"
    "  --max-peak SIZE      if COMMAND succeeds, exit 25 if a process had more than this live at once\n"
    "  --fail-on-leak       if COMMAND succeeds, exit 23 for a leak and 24 for inconclusive\n" JUDGING_USAGE;

enum {
    OPTION_PROMETHEUS = FIRST_OPTION_AFTER_OUTPUTS,
    OPTION_FAIL_ON_LEAK,
    OPTION_CONTAIN,
    OPTION_PEAK,
    OPTION_MAX_PEAK,
    OPTION_STOP_AT,
    OPTION_STOP_SIGNAL
};

struct run {
    const char *parent;
    struct outputs outputs;
    struct tasks tasks;
    bool explains_peak;
    bool contains;
    double ceiling;
    struct judging judging;
    struct launch launch;
    struct signals signals;
    struct broker_server broker;
};

static bool take_size(const char *option, const char *value, double *out) {
    if (cli_parse_size(value, out) && *out >= 1) return true;
    cli_say("%s takes a size such as 60GiB, not \"%s\"", option, value);
    return false;
}

static bool take_stop_option(struct run *run, int option, const char *value) {
    if (option == OPTION_STOP_SIGNAL) {
        run->tasks.stop_signal = signals_named(value);
        if (!run->tasks.stop_signal)
            cli_say("--stop-signal takes a signal such as TERM, SIGUSR1 or 10, not \"%s\"", value);
        return run->tasks.stop_signal != 0;
    }
    return take_size("--stop-at", value, &run->ceiling);
}

/* An outer run's are not this one's. */
static void tell_agents(struct run *run) {
    char ceiling[48];
    if (run->ceiling > 0 && !run->tasks.stop_signal) run->tasks.stop_signal = SIGTERM;
    TEXT_SET(ceiling, "%.0f %d", run->ceiling, run->tasks.stop_signal);
    unsetenv(CONTAIN_VARIABLE);
    unsetenv(CEILING_VARIABLE);
    unsetenv(PEAK_VARIABLE);
    if (run->explains_peak) setenv(PEAK_VARIABLE, "1", 1);
    if (run->contains) setenv(CONTAIN_VARIABLE, "1", 1);
    if (run->ceiling > 0) setenv(CEILING_VARIABLE, ceiling, 1);
}

static bool parse(int argc, char **argv, struct run *run) {
    static const struct option options[] = {OUTPUTS_OPTIONS,
                                            {"prometheus", required_argument, NULL, OPTION_PROMETHEUS},
                                            {"fail-on-leak", no_argument, NULL, OPTION_FAIL_ON_LEAK},
                                            {"contain", no_argument, NULL, OPTION_CONTAIN},
                                            {"peak", no_argument, NULL, OPTION_PEAK},
                                            {"max-peak", required_argument, NULL, OPTION_MAX_PEAK},
                                            {"stop-at", required_argument, NULL, OPTION_STOP_AT},
                                            {"stop-signal", required_argument, NULL, OPTION_STOP_SIGNAL},
                                            {"help", no_argument, NULL, 'h'},
                                            JUDGING_OPTIONS,
                                            {0}};
    for (int option; (option = cli_next_option(argc, argv, "+:ho:", options, usage)) != -1;) {
        switch (option) {
        case 'o': run->parent = optarg; break;
        case OPTION_JSON: run->outputs.json = optarg; break;
        case OPTION_HTML: run->outputs.html = optarg; break;
        case OPTION_PROMETHEUS: run->outputs.metrics = run->tasks.metrics = optarg; break;
        case OPTION_FAIL_ON_LEAK: run->outputs.fails_on_leak = true; break;
        case OPTION_PEAK: run->explains_peak = true; break;
        case OPTION_MAX_PEAK:
            if (!take_size("--max-peak", optarg, &run->outputs.max_peak)) return false;
            break;
        case OPTION_CONTAIN: run->contains = true; break;
        case OPTION_STOP_AT:
        case OPTION_STOP_SIGNAL:
            if (!take_stop_option(run, option, optarg)) return false;
            break;
        default:
            if (!judging_take(&run->judging, option, optarg)) return false;
        }
    }
    if (run->tasks.stop_signal && run->ceiling == 0) {
        cli_say("--stop-signal needs --stop-at");
        return false;
    }
    if (optind == argc) cli_say("run needs a command, as in `stanch run -- python train.py`");
    return optind < argc;
}

/* In a child, so that nothing that goes wrong in it can replace the job's status. One more Ctrl-C skips it. */
static int report_in_child(struct run *run) {
    pid_t child = fork();
    if (child == 0) _exit(final_report_write(&run->outputs, &run->launch, &run->judging, STDERR_FILENO));
    int status = 0;
    while (child > 0 && waitpid(child, &status, WNOHANG) == 0) {
        if (signals_wait(&run->signals, 0, 1) == SIGINT) kill(child, SIGKILL);
    }
    if (child > 0 && WIFEXITED(status) && WEXITSTATUS(status) != STATUS_FAILED) return WEXITSTATUS(status);
    cli_say("the report was not finished; `stanch report %s` makes it", run->launch.folder);
    return final_report_status_without(&run->outputs);
}

/* As a container's first process, `stanch` inherits every orphan, and snapshots are among them. */
static void collect_orphans(const pid_t *own, size_t count) {
    for (siginfo_t ended = {0}; waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid;
         ended.si_pid = 0) {
        for (size_t i = 0; i < count; i++) {
            if (own[i] == ended.si_pid) return;
        }
        waitpid(ended.si_pid, NULL, 0);
    }
}

/* Returns its status as wait gives it. */
static int wait_for_job(struct run *run, pid_t job) {
    struct early early = {0};
    struct other_programs others = {run->launch.absolute, .job = job};
    int status = 0;
    do {
        signals_wait(&run->signals, job, other_programs_poll(&others));
        early_finding_poll(&early, &run->launch);
        run->tasks.has_finding = early.told != NEWS_NONE;
        background_tasks_poll(&run->tasks, &run->launch);
        const pid_t own[] = {job, early.child, run->tasks.child, run->signals.witness, run->broker.process};
        collect_orphans(own, COUNT_OF(own));
    } while (waitpid(job, &status, WNOHANG) == 0);
    other_programs_finish(&others);
    early_finding_stop(&early);
    background_tasks_stop(&run->tasks);
    return status;
}

static int see_job_through(struct run *run, pid_t job) {
    broker_server_start(&run->broker, run->launch.absolute, job);
    int ending = wait_for_job(run, job);
    signals_release(&run->signals);
    /* A job that handles Ctrl-C and exits lets its shell go on. */
    run->signals.was_interrupted &= WIFSIGNALED(ending) && WTERMSIG(ending) == SIGINT;
    int report_status = report_in_child(run);
    broker_server_stop(&run->broker);
    signals_end_if_interrupted(&run->signals);
    int status = WIFSIGNALED(ending) ? 128 + WTERMSIG(ending) : WEXITSTATUS(ending);
    return status ? status : report_status;
}

int run_command(int argc, char **argv) {
    static struct run run = {.parent = "stanch-out"};
    if (!parse(argc, argv, &run)) return STATUS_FAILED;
    char **command = argv + optind;
    int refusal = launch_check_command(command[0]);
    if (refusal) return refusal;
    if (!launch_prepare(&run.launch, run.parent, &run.judging)) return STATUS_FAILED;
    if (!final_report_check(&run.outputs)) {
        launch_abandon(&run.launch);
        return STATUS_FAILED;
    }

    tell_agents(&run);
    signals_take(&run.signals, argv - 1);
    broker_server_listen(&run.broker);
    cli_say("recording in %s", run.launch.folder);
    pid_t job = fork();
    if (job == 0) {
        signals_restore(&run.signals);
        launch_exec(command);
    }
    if (job < 0) return CLI_FAIL("cannot start %s: %s", command[0], strerror(errno));
    return see_job_through(&run, job);
}
