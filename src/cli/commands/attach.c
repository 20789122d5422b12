/* The job watches itself for as long as the connection is open, so it stops even if this command is killed. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/job/connection.h"
#include "cli/job/final_report.h"

static const char usage[] =
    "usage: stanch attach [OPTIONS] PID\n"
    "\n"
    "Watches a running Python job for a time, reports its leaks, and leaves it as it was.\n"
    "\n"
    "  --seconds N          how long to watch; Ctrl-C ends it sooner (default: 30)\n" OUTPUTS_USAGE JUDGING_USAGE;

enum { OPTION_SECONDS = FIRST_OPTION_AFTER_OUTPUTS, LONGEST_WATCH = 20 * 24 * 3600 };

struct attach {
    const char *parent;
    double seconds;
    pid_t pid;
    struct outputs outputs;
    struct judging judging;
    struct launch launch;
};

static bool parse_number(const char *typed, double most, double *out) {
    char *rest = NULL;
    *out = strtod(typed, &rest);
    return rest != typed && !*rest && *out > 0 && *out <= most;
}

static int parse(int argc, char **argv, struct attach *attach) {
    static const struct option options[] = {OUTPUTS_OPTIONS,
                                            {"seconds", required_argument, NULL, OPTION_SECONDS},
                                            {"help", no_argument, NULL, 'h'},
                                            JUDGING_OPTIONS,
                                            {0}};
    for (int option; (option = cli_next_option(argc, argv, ":ho:", options, usage)) != -1;) {
        switch (option) {
        case 'o': attach->parent = optarg; break;
        case OPTION_JSON: attach->outputs.json = optarg; break;
        case OPTION_HTML: attach->outputs.html = optarg; break;
        case OPTION_SECONDS:
            if (!parse_number(optarg, LONGEST_WATCH, &attach->seconds))
                return CLI_FAIL("--seconds takes a number above 0 and up to %d, not \"%s\"", LONGEST_WATCH, optarg);
            break;
        default:
            if (!judging_take(&attach->judging, option, optarg)) return STATUS_FAILED;
        }
    }
    double pid = 0;
    if (argc != optind + 1) return CLI_FAIL("attach needs the id of one process");
    if (argv[optind][strspn(argv[optind], "0123456789")] || !parse_number(argv[optind], INT32_MAX, &pid))
        return CLI_FAIL("attach needs the id of a process, not \"%s\"", argv[optind]);
    attach->pid = (pid_t)pid;
    return 0;
}

/* The job writes the record itself, as its own user. */
static int check_process(pid_t pid) {
    char path[64];
    TEXT_SET(path, "/proc/%d/status", pid);
    uint64_t group = file_number(path, "Tgid:", 0);
    if (!group) return CLI_FAIL("there is no process %d", pid);
    if (group != (uint64_t)pid) return CLI_FAIL("%d is a thread of process %lu; attach to that", pid, group);
    if (file_number(path, "Uid:", 0) != geteuid())
        return CLI_FAIL("no permission to attach to process %d: it belongs to user %lu, so attach as that user", pid,
                        file_number(path, "Uid:", 0));
    return 0;
}

/* Returns false if the job has closed its end, or Ctrl-C came. */
static bool read_line(int connection, char *out, size_t size) {
    size_t used = 0;
    while (used + 1 < size && read(connection, out + used, 1) == 1 && out[used] != '\n') used++;
    out[used] = '\0';
    return used > 0;
}

static void on_interrupt(int number) { (void)number; }

static bool watch(const struct attach *attach, int connection) {
    char reply[KIB];
    send(connection, attach->launch.absolute, strlen(attach->launch.absolute) + 1, MSG_NOSIGNAL);
    if (!read_line(connection, reply, sizeof(reply)) || !text_equal(reply, "watching")) {
        cli_say("cannot watch process %d: %s", attach->pid, reply[0] ? reply : "it closed the connection");
        return false;
    }
    cli_say("watching process %d for %g seconds, and recording in %s", attach->pid, attach->seconds,
            attach->launch.folder);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND}, NULL);
    poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, (int)(attach->seconds * 1000));
    shutdown(connection, SHUT_WR);
    if (!read_line(connection, reply, sizeof(reply))) cli_say("process %d ended while it was watched", attach->pid);
    return true;
}

int attach_command(int argc, char **argv) {
    static struct attach attach = {.parent = "stanch-out", .seconds = 30};
    if (parse(argc, argv, &attach) || check_process(attach.pid)) return STATUS_FAILED;
    if (!launch_make_record(&attach.launch, attach.parent, &attach.judging)) return STATUS_FAILED;
    int connection = final_report_check(&attach.outputs) ? connection_job(attach.pid, &attach.launch) : -1;
    if (connection < 0 || !watch(&attach, connection)) {
        launch_abandon(&attach.launch);
        return STATUS_FAILED;
    }
    bool is_taken = cli_is_standard_output(attach.outputs.json) || cli_is_standard_output(attach.outputs.html);
    final_report_write(&attach.outputs, &attach.launch, &attach.judging, is_taken ? STDERR_FILENO : STDOUT_FILENO);
    return 0;
}
