#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/chores.h"
#include "cli/early.h"
#include "cli/outputs.h"
#include "cli/signals.h"

static const char usage[] =
    "usage: stanch run [OPTIONS] [--] COMMAND...\n"
    "\n"
    "Runs COMMAND, reports its leaks on standard error, and exits with its status.\n"
    "\n"
    "  -o DIR               keep the record in a new subfolder of DIR (default: stanch-out)\n"
    "  --json FILE          also write the report to FILE as JSON\n"
    "  --prometheus FILE    keep each process's live bytes and leak rate in FILE, as Prometheus text\n"
    "  --fail-on-leak       if COMMAND succeeds, exit 23 for a leak and 24 for inconclusive\n" JUDGING_USAGE;

enum { OPTION_JSON = FIRST_OWN_OPTION, OPTION_PROMETHEUS, OPTION_FAIL_ON_LEAK };

struct run {
    const char *parent;
    struct outputs outputs;
    struct chores chores;
    bool fail_on_leak;
    struct judging judging;
    struct launch launch;
    struct signals signals;
};

static bool parse(int argc, char **argv, struct run *run) {
    static const struct option options[] = {{"json", required_argument, NULL, OPTION_JSON},
                                            {"prometheus", required_argument, NULL, OPTION_PROMETHEUS},
                                            {"fail-on-leak", no_argument, NULL, OPTION_FAIL_ON_LEAK},
                                            {"help", no_argument, NULL, 'h'},
                                            JUDGING_OPTIONS,
                                            {0}};
    for (int option; (option = cli_next_option(argc, argv, "+:ho:", options, usage)) != -1;) {
        switch (option) {
        case 'o': run->parent = optarg; break;
        case OPTION_JSON: run->outputs.json = optarg; break;
        case OPTION_PROMETHEUS: run->outputs.metrics = run->chores.metrics = optarg; break;
        case OPTION_FAIL_ON_LEAK: run->fail_on_leak = true; break;
        default:
            if (!judging_take(&run->judging, option, optarg)) return false;
        }
    }
    if (optind == argc) cli_say("run needs a command, as in `stanch run -- python train.py`");
    return optind < argc;
}

/* In a child, so that nothing that goes wrong in it can replace the job's status. One more Ctrl-C skips it. */
static int report_in_child(struct run *run) {
    pid_t child = fork();
    if (child == 0) _exit(outputs_write(&run->outputs, &run->launch, &run->judging, STDERR_FILENO));
    int status = 0;
    while (child > 0 && waitpid(child, &status, WNOHANG) == 0) {
        if (signals_wait(&run->signals, 0) == SIGINT) kill(child, SIGKILL);
    }
    if (child > 0 && WIFEXITED(status) && WEXITSTATUS(status) != STATUS_FAILED) return WEXITSTATUS(status);
    cli_say("the report was not finished; `stanch report %s` makes it", run->launch.folder);
    return STATUS_INCONCLUSIVE;
}

static int wait_for_job(struct run *run, pid_t job) {
    struct early early = {0};
    int status = 0;
    do {
        signals_wait(&run->signals, job);
        early_poll(&early, &run->launch);
        chores_poll(&run->chores, &run->launch);
    } while (waitpid(job, &status, WNOHANG) == 0);
    early_stop(&early);
    chores_stop(&run->chores);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int run_command(int argc, char **argv) {
    static struct run run = {.parent = "stanch-out"};
    if (!parse(argc, argv, &run)) return STATUS_FAILED;
    char **command = argv + optind;
    int refusal = launch_check_command(command[0]);
    if (refusal) return refusal;
    if (!launch_prepare(&run.launch, run.parent, &run.judging)) return STATUS_FAILED;
    if (!outputs_check(&run.outputs)) {
        launch_abandon(&run.launch);
        return STATUS_FAILED;
    }

    signals_take(&run.signals, argv - 1);
    cli_say("recording in %s", run.launch.folder);
    pid_t job = fork();
    if (job == 0) {
        signals_restore(&run.signals);
        launch_exec(command);
    }
    if (job < 0) return CLI_FAIL("cannot start %s: %s", command[0], strerror(errno));
    int status = wait_for_job(&run, job);
    signals_release(&run.signals);
    int verdict_status = report_in_child(&run);
    return status == 0 && run.fail_on_leak ? verdict_status : status;
}
