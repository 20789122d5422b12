#include "report/export/prometheus.h"

#include "base/hash.h"

static void add_label(text *out, const char *lead, const char *value) {
    text_add(out, "%s=\"", lead);
    while (*value) {
        size_t length = text_sequence_length(value);
        if (*value == '"' || *value == '\\' || *value == '\n') text_add(out, "\\");
        text_add_bytes(out, *value == '\n' ? "n" : length ? value : "?", length ? length : 1);
        value += length ? length : 1;
    }
    text_add(out, "\"");
}

static double live_of(const struct process *process) { return process->live; }
static double rate_of(const struct process *process) { return process->rate; }
static double pace_of(const struct process *process) { return process->rate_per_second; }
static double resident_of(const struct process *process) { return process->resident; }
static double steps_of(const struct process *process) { return (double)process->step.count; }

static void add_heading(const char *name, const char *help, text *out) {
    text_add(out, "# HELP %s %s\n# TYPE %s gauge\n", name, help, name);
}

/* A process keeps its id across an exec, and a series may appear only once. Returns false for one that has. */
static bool begin_series(const struct diagnosis *diagnosis, const char *name, const struct process *process,
                         uint8_t space, struct map *seen, text *out) {
    if (process->left_out || (*map_slot(seen, hash_mix(hash_pair(process->host, (uint64_t)process->pid), space)))++)
        return false;
    text_add(out, "%s", name);
    add_label(out, "{host", diagnosis_text(diagnosis, process->host));
    add_label(out, ",role", diagnosis_text(diagnosis, process->role));
    if (process->rank >= 0) text_add(out, ",rank=\"%ld\"", process->rank);
    if (space) add_label(out, ",device", space_name(space).text);
    text_add(out, ",pid=\"%ld\"} ", process->pid);
    return true;
}

/* Backwards, so that the later record stands. */
static void add_metric(const struct diagnosis *diagnosis, const char *name, const char *help,
                       double (*value_of)(const struct process *), text *out) {
    struct map seen = {0};
    add_heading(name, help, out);
    for (size_t i = diagnosis->processes.count; i-- > 0;) {
        const struct process *process = &diagnosis->processes.items[i];
        if (begin_series(diagnosis, name, process, SPACE_HOST, &seen, out)) text_add(out, "%.0f\n", value_of(process));
    }
    map_free(&seen);
}

static void add_device_metric(const struct diagnosis *diagnosis, const char *name, const char *help, bool reserved,
                              text *out) {
    struct map seen = {0};
    if (diagnosis->usages.count) add_heading(name, help, out);
    for (size_t i = diagnosis->usages.count; i-- > 0;) {
        const struct usage *usage = &diagnosis->usages.items[i];
        if ((usage->idle.known || !reserved) &&
            begin_series(diagnosis, name, &diagnosis->processes.items[usage->process], usage->space, &seen, out))
            text_add(out, "%.0f\n", usage->live + (reserved ? idle_total(usage->idle) : 0));
    }
    map_free(&seen);
}

void prometheus_report(const struct diagnosis *diagnosis, text *out) {
    add_metric(diagnosis, "stanch_live_bytes", "Bytes that the process has allocated and not freed.", live_of, out);
    add_metric(diagnosis, "stanch_leak_bytes_per_step", "The rate of all that keeps rising in the process.", rate_of,
               out);
    add_metric(diagnosis, "stanch_leak_bytes_per_second", "The same, while its loops turn.", pace_of, out);
    add_metric(diagnosis, "stanch_resident_bytes", "The process's resident memory, without files.", resident_of, out);
    add_metric(diagnosis, "stanch_steps", "Steps that the process has run.", steps_of, out);
    add_device_metric(diagnosis, "stanch_device_live_bytes", "Bytes that the process has allocated on a device.", false,
                      out);
    add_device_metric(diagnosis, "stanch_device_reserved_bytes", "Bytes that it has reserved there.", true, out);
    add_heading("stanch_verdict", "1 for the verdict on the job so far, and 0 for the others.", out);
    for (enum verdict verdict = VERDICT_CLEAN; verdict <= VERDICT_INCONCLUSIVE; verdict++)
        text_add(out, "stanch_verdict{verdict=\"%s\"} %d\n", verdict_name(verdict), verdict == diagnosis->verdict);
}
