#include "cli/exports.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "diagnose/queries/reopened_record.h"
#include "report/export/heapsnapshot.h"
#include "report/export/pprof.h"

bool exports_has_format(const char *format) {
    return text_equal(format, "heapsnapshot") || text_equal(format, "pprof");
}

bool exports_check(const struct export_options *options) {
    if (options->pid && !exports_has_format(options->format)) {
        cli_say("--pid is for --format heapsnapshot and --format pprof");
    } else if (options->pid && (!options->pid[0] || options->pid[strspn(options->pid, "0123456789")])) {
        cli_say("--pid takes the id of a process, not \"%s\"", options->pid);
    } else if (text_equal(options->format, "pprof") && !options->output && isatty(STDOUT_FILENO)) {
        cli_say("a pprof profile is binary, and standard output is a terminal; add --output FILE");
    } else {
        return true;
    }
    return false;
}

static bool write_pprof(const struct diagnosis *diagnosis, long pid, const char *output) {
    struct pprof profile;
    size_t count = 0;
    long last = 0;
    pprof_start(&profile);
    vec_each(const struct process, process, &diagnosis->processes) {
        struct timeline timeline = {0};
        if ((!pid || process->pid == pid) && reopened_read_timeline(diagnosis, process, &timeline)) {
            pprof_add_process(&profile, process, &timeline);
            last = process->pid;
            count++;
        }
        timeline_free(&timeline);
    }
    bool written = cli_write(output, &profile.bytes);
    if (written && count == 1) cli_say("exported the live memory of process %ld", last);
    if (written && count != 1) cli_say("exported the live memory of %zu processes", count);
    pprof_free(&profile);
    return written;
}

static bool write_heapsnapshot(const struct diagnosis *diagnosis, const struct listing *runs, long pid,
                               const struct export_options *options) {
    struct reopened reopened;
    bool found = reopened_open(diagnosis, runs, pid, &reopened);
    if (reopened.damage[0]) cli_say("%s", reopened.damage);
    if (!found) {
        cli_say(
            "%s%s has no snapshot%s. Run `stanch snapshot DIR` while the job runs, or use --format pprof, which needs "
            "none",
            pid ? "process " : "the job", pid ? options->pid : "",
            reopened.damage[0] ? " that can be read" : ": Stanch takes one only when memory keeps growing or runs out");
        return false;
    }
    text content = {0};
    heapsnapshot_write(&reopened.analysis, &content);
    bool written = cli_write(options->output, &content);
    if (written) cli_say("exported %s, a snapshot of process %ld", text_after_last(reopened.path, '/'), reopened.pid);
    vec_free(&content);
    reopened_close(&reopened);
    return written;
}

bool exports_write(const struct export_options *options, const struct listing *runs,
                   const struct diagnosis *diagnosis) {
    long pid = options->pid ? strtol(options->pid, NULL, 10) : 0;
    bool exists = false;
    vec_each(const struct process, process, &diagnosis->processes) exists |= !options->pid || process->pid == pid;
    if (!exists && options->pid) cli_say("the job has no process %s; --format json lists its processes", options->pid);
    if (!exists && !options->pid) cli_say("the job has no process with a readable record; --format text says why");
    if (!exists) return false;
    return text_equal(options->format, "pprof") ? write_pprof(diagnosis, pid, options->output)
                                                : write_heapsnapshot(diagnosis, runs, pid, options);
}
