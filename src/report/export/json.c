#include "report/export/json.h"

#include "diagnose/cells.h"
#include "diagnose/explain/forecast.h"
#include "diagnose/advice/known_leaks.h"
#include "report/export/json_peaks.h"
#include "report/sources.h"

void json_add_string(text *out, const char *string) {
    text_add(out, "\"");
    while (*string) {
        size_t length = text_sequence_length(string);
        unsigned char byte = (unsigned char)*string;
        if (!length) {
            text_add(out, "\\ufffd");
        } else if (text_disturbs(string)) {
            text_add(out, "\\u%04x", text_code_point(string));
        } else {
            if (byte == '"' || byte == '\\') text_add(out, "\\");
            text_add_bytes(out, string, length);
        }
        string += length ? length : 1;
    }
    text_add(out, "\"");
}

void json_add_text(text *out, const char *before, const char *string) {
    text_add(out, "%s%s", before, string[0] ? "" : "null");
    if (string[0]) json_add_string(out, string);
}

static const char *boolean(bool value) { return value ? "true" : "false"; }

void json_add_line(const struct diagnosis *diagnosis, struct source_line line, text *out) {
    json_add_text(out, "{\"file\": ", diagnosis_text(diagnosis, line.file));
    text_add(out, line.line ? ", \"line\": %u" : ", \"line\": null", line.line);
    json_add_text(out, ", \"function\": ", diagnosis_text(diagnosis, line.function));
    const struct cell *cell = cells_find(diagnosis_text(diagnosis, line.file));
    if (cell) json_add_text(out, ", \"cell\": ", cell->name);
    text_add(out, "}");
}

static void add_step(const struct diagnosis *diagnosis, struct step step, text *out) {
    text_add(out, "\"step\": {\"source\": \"%s\", \"count\": %lu", step_source_name(step.source), step.count);
    if (step.dispatch) text_add(out, ", \"call\": \"%s\"", step.dispatch == CALLS_REQUESTS ? "request" : "task");
    if (step.loop.file) {
        text_add(out, ", \"loop\": ");
        json_add_line(diagnosis, step.loop, out);
    }
    text_add(out, "}");
}

static void add_index(uint8_t space, text *out) {
    text_add(out, space >= SPACE_FIRST_CUDA ? ", \"device_index\": %d" : ", \"device_index\": null",
             space - SPACE_FIRST_CUDA);
}

/* Ranks share a finding, each on a device of its own: the finding's, or else the one on which it has most. */
static uint8_t space_in(const struct diagnosis *diagnosis, const struct process *process, uint8_t space) {
    const struct usage *most = NULL;
    vec_each(const struct usage, usage, &diagnosis->usages) {
        if (space < SPACE_CUDA || &diagnosis->processes.items[usage->process] != process) continue;
        if (usage->space == space) return space;
        if (!most || usage->live > most->live) most = usage;
    }
    return most ? most->space : space;
}

static void add_idle(double live, struct idle idle, text *out) {
    if (!idle.known) return;
    text_add(
        out,
        ", \"reserved_bytes\": %.0f, \"cached_bytes\": %.0f, \"waiting_bytes\": %.0f, \"private_pool_bytes\": %.0f",
        live + idle_total(idle), idle.cached, idle.waiting, idle.in_pools);
}

/* Leaves the object open. */
void json_begin_process(const struct diagnosis *diagnosis, const struct process *process, uint8_t space, text *out) {
    json_add_text(out, "{\"host\": ", diagnosis_text(diagnosis, process->host));
    text_add(out, ", \"pid\": %ld", process->pid);
    text_add(out, process->rank >= 0 ? ", \"rank\": %ld" : ", \"rank\": null", process->rank);
    json_add_text(out, ", \"role\": ", diagnosis_text(diagnosis, process->role));
    add_index(space_in(diagnosis, process, space), out);
}

static void add_processes(const struct diagnosis *diagnosis, const id_vec *processes, uint8_t space, text *out) {
    text_add(out, "\"processes\": [");
    for (size_t i = 0; i < processes->count; i++) {
        text_add(out, "%s", i ? ",\n     " : "");
        json_begin_process(diagnosis, &diagnosis->processes.items[processes->items[i]], space, out);
        text_add(out, "}");
    }
    text_add(out, "]");
}

static void add_hop(const struct diagnosis *diagnosis, const struct hop *hop, text *out) {
    json_add_text(out, "{\"object\": ", diagnosis_text(diagnosis, hop->object));
    json_add_text(out, ", \"via\": ", diagnosis_text(diagnosis, hop->via));
    if (hop->traits & IS_NATIVE) text_add(out, ", \"native\": true");
    if (hop->traits & GROWS) text_add(out, ", \"grows\": true");
    if (hop->traits & LETS_GO) text_add(out, ", \"lets_go\": true");
    if (hop->traits & VIA_NAME)
        text_add(out, ", \"via_kind\": \"%s\"",
                 hop->traits & VIA_LOCAL  ? "local"
                 : hop->traits & VIA_CELL ? "captured"
                                          : "attribute");
    if (hop->traits & CLOSES_CYCLE) text_add(out, ", \"closes_cycle\": true");
    if (hop->traits & VIA_UNSEEN) text_add(out, ", \"hidden_from_collector\": true");
    if (hop->made_at.file) {
        text_add(out, ", \"made_at\": ");
        json_add_line(diagnosis, hop->made_at, out);
    }
    text_add(out, "}");
}

void json_add_path(const struct diagnosis *diagnosis, const struct finding *finding, text *out) {
    text_add(out, "   \"path\": [");
    for (size_t i = 0; i < finding->hop_count; i++) {
        text_add(out, "%s\n     ", i ? "," : "");
        add_hop(diagnosis, &finding->path[i], out);
    }
    text_add(out, "],\n");
}

/* Beside it stands the text of the line that the terminal shows. */
void json_add_stack(const struct diagnosis *diagnosis, const char *verb, const struct source_line *lines, size_t count,
                    text *out) {
    text_add(out, "   \"%s_at\": [", verb);
    for (size_t i = 0; i < count; i++) {
        text_add(out, "%s\n     ", i ? "," : "");
        json_add_line(diagnosis, lines[i], out);
    }
    struct excerpt excerpt;
    sources_read(diagnosis, stack_user_line(lines, count), 0, &excerpt);
    text_add(out, "],\n   \"%s_source\": ", verb);
    json_add_text(out, "", text_get(excerpt.lines));
    text_add(out, ",\n");
    sources_free(&excerpt);
}

static void add_holding(const struct diagnosis *diagnosis, const struct finding *holder, text *out) {
    if (holder->stored_count) json_add_stack(diagnosis, "stored", holder->stored_at, holder->stored_count, out);
    if (!holder->stored_count) text_add(out, "   \"stored_at\": null,\n");
    json_add_path(diagnosis, holder, out);
}

void json_add_holders(const struct diagnosis *diagnosis, const struct finding *finding, text *out) {
    text_add(out, "   \"holders\": [");
    for (const struct finding *holder = finding; holder && holder->hop_count;
         holder = finding_next_holder(diagnosis, holder)) {
        text_add(out, "%s{\n", holder == finding ? "" : ", ");
        add_holding(diagnosis, holder, out);
        json_add_text(out, "   \"name\": ", diagnosis_text(diagnosis, finding_holder_name(holder)));
        json_add_text(out, ", \"advice\": ", diagnosis_text(diagnosis, holder->advice));
        text_add(out, ", \"instances\": %u", holder->instances ? holder->instances : 1);
        text_add(out, ", \"proved\": %s}", boolean(holder->proved));
    }
    text_add(out, "],\n");
}

static void add_names(const struct diagnosis *diagnosis, const char *key, const name_id *names, size_t count,
                      text *out) {
    text_add(out, "   \"%s\": [", key);
    for (size_t i = 0; i < count; i++)
        json_add_text(out, i ? ",\n     " : "\n     ", diagnosis_text(diagnosis, names[i]));
    text_add(out, "],\n");
}

static void add_exception(const struct diagnosis *diagnosis, const char *key, struct exception exception, text *out) {
    text_add(out, ",\n     \"%s\": %s", key, exception.type ? "" : "null");
    if (!exception.type) return;
    json_add_text(out, "{\"type\": ", diagnosis_text(diagnosis, exception.type));
    json_add_text(out, ", \"message\": ", diagnosis_text(diagnosis, exception.message));
    text_add(out, ", \"thrown_at\": ");
    json_add_line(diagnosis, exception.thrown_at, out);
    text_add(out, "}");
}

static void add_scope(const struct diagnosis *diagnosis, const struct open_scope *scope, text *out) {
    json_add_text(out, "   \"scope\": {\"name\": ", diagnosis_text(diagnosis, scope->name));
    json_add_text(out, ", \"label\": ", diagnosis_text(diagnosis, scope->label));
    text_add(out, ", \"count\": %lu", scope->count);
    add_exception(diagnosis, "first_exception", scope->first, out);
    add_exception(diagnosis, "skipping_exception", scope->skipping, out);
    text_add(out, "},\n");
}

static void add_particulars(const struct diagnosis *diagnosis, const struct finding *finding, text *out) {
    if (finding->round_length) {
        text_add(out, "   \"cycle\": {\"hops\": %zu, \"closed_in\": \"%s\"},\n", finding->round_length,
                 finding->closed_by_user ? "user" : "library");
    }
    if (finding->kind == KIND_LOST_REFERENCE) {
        text_add(out, "   \"references\": {\"count\": %u, \"found\": %u},\n", finding->references,
                 finding->references_found);
    }
    if (finding->native_line_count)
        add_names(diagnosis, "native_stack", finding->native_stack, finding->native_line_count, out);
    if (finding->kind == KIND_FORK_HAZARD) {
        text_add(out, "   \"fork\": {\"buffers\": %lu, \"children\": %u", finding->buffers, finding->children);
        json_add_text(out, ", \"error\": ", diagnosis_text(diagnosis, finding->child_error));
        text_add(out, "},\n");
    }
    if (finding->kind == KIND_OPEN_SCOPE) add_scope(diagnosis, &finding->scope, out);
    if (finding->containment) {
        text_add(out, "   \"containment\": {\"contained\": %s, \"bytes_given_back\": %.0f", boolean(finding->contained),
                 finding->given_back);
        json_add_text(out, ", \"message\": ", diagnosis_text(diagnosis, finding->containment));
        text_add(out, "},\n");
    }
    for (uint8_t resource = RESOURCE_DESCRIPTORS; resource_is_counted(resource); resource++) {
        if (finding->pile_rates[resource] > 0)
            text_add(out, "   \"%s_per_step\": %.3g,\n", resource_name(resource), finding->pile_rates[resource]);
    }
    if (finding->pile_rates[RESOURCE_SHARED_FILES] > 0)
        text_add(out, "   \"shared_file_bytes_per_step\": %.0f,\n", finding->pile_rates[RESOURCE_SHARED_FILES]);
    if (finding->known) {
        text_add(out, "   \"known_leak\": {\"report\": ");
        json_add_string(out, finding->known->report);
        json_add_text(out, ", \"description\": ", finding->known->summary);
        text_add(out, ", \"free_release\": ");
        json_add_string(out, finding->known->free_release);
        text_add(out, "},\n");
    }
    add_names(diagnosis, "evidence", finding->remarks, finding->remark_count, out);
}

/* What a finding and a note have in common. */
static void add_growth(const struct diagnosis *diagnosis, const struct finding *finding, bool has_rate, text *out) {
    text_add(out, "   \"device\": \"%s\",\n", space_type_name(finding->space));
    if (finding->space == SPACE_PINNED) text_add(out, "   \"pinned\": true,\n");
    text_add(out, !has_rate ? "   \"bytes_per_step\": null" : "   \"bytes_per_step\": %.0f", finding->rate);
    text_add(out, ",\n   \"bytes\": %.0f,\n   ", finding->bytes);
    add_step(diagnosis, finding->step, out);
    text_add(out, ",\n");
    if (finding->counted_at) text_add(out, "   \"counted_at_step\": %lu,\n", finding->counted_at);
    json_add_stack(diagnosis, "allocated", finding->allocated_at, finding->line_count, out);
    add_holding(diagnosis, finding, out);
    json_add_holders(diagnosis, finding, out);
}

static void add_finding(const struct diagnosis *diagnosis, const struct finding *finding, text *out) {
    text_add(out, "  {\"kind\": \"%s\",\n   \"proved\": %s,\n   \"fingerprint\": \"%08x\",\n   ",
             kind_name(finding->kind), boolean(finding->proved), finding->fingerprint);
    add_processes(diagnosis, &finding->processes, finding->space, out);
    text_add(out, ",\n");
    add_growth(diagnosis, finding, finding_has_rate(finding), out);
    add_particulars(diagnosis, finding, out);
    json_add_text(out, "   \"advice\": ", diagnosis_text(diagnosis, finding->advice));
    text_add(out, "}");
}

static void add_usages(const struct diagnosis *diagnosis, const struct process *process, text *out) {
    const char *separator = "";
    text_add(out, "\"devices\": [");
    vec_each(const struct usage, usage, &diagnosis->usages) {
        if (&diagnosis->processes.items[usage->process] != process) continue;
        text_add(out, "%s\n    {\"device\": \"%s\"", separator, space_type_name(usage->space));
        add_index(usage->space, out);
        text_add(out, ", \"live_bytes\": %.0f", usage->live);
        add_idle(usage->live, usage->idle, out);
        text_add(out, "}");
        separator = ",";
    }
    text_add(out, "], ");
}

static void add_memory(const struct process *process, text *out) {
    text_add(out, "\n   \"memory\": %s", process->balances.count ? "" : "null, ");
    if (!process->balances.count) return;
    const struct balance *last = vec_last(&process->balances);
    text_add(out, "{\"resident_bytes\": %.0f", balance_total(last));
    for (size_t part = 0; part < PART_COUNT; part++)
        text_add(out, ", \"%s_bytes\": %.0f", part_key(part), last->parts[part]);
    text_add(out, "},\n   ");
}

static void add_job(const struct diagnosis *diagnosis, text *out) {
    text_add(out, " \"ranks\": %zu,\n \"processes\": [", diagnosis->ranks);
    vec_each(const struct process, process, &diagnosis->processes) {
        text_add(out, "%s\n  ", process == diagnosis->processes.items ? "" : ",");
        json_begin_process(diagnosis, process, SPACE_HOST, out);
        text_add(out, ", \"live_bytes\": %.0f, \"pinned_bytes\": %.0f, \"judged\": %s, ", process->live,
                 process->pinned, boolean(process->judged));
        add_memory(process, out);
        if (process->on_devices_outside >= 0)
            text_add(out, "\"device_outside_bytes\": %.0f, ", process->on_devices_outside);
        add_usages(diagnosis, process, out);
        add_step(diagnosis, process->step, out);
        text_add(out, "}");
    }
    text_add(out, "],\n");
}

static void add_forecast(const struct diagnosis *diagnosis, text *out) {
    struct forecast forecast = forecast_make(diagnosis);
    text_add(out, " \"forecast\": %s", forecast.chart ? "{\"process\": " : "null,\n");
    if (!forecast.chart) return;
    json_begin_process(diagnosis, &diagnosis->processes.items[forecast.chart->process], forecast.chart->space, out);
    text_add(out, "},\n   \"device\": \"%s\", \"limit\": \"%s\", \"bytes_left\": %.0f, \"steps_left\": %.0f",
             space_type_name(forecast.chart->space), forecast_limit_name(forecast.limit),
             limit_is_count(forecast.limit) ? forecast.steps * forecast.chart->rate : forecast.room, forecast.steps);
    text_add(out, ", \"speeds_up\": %s, \"awaits_collector\": %s, \"sharers\": %zu", boolean(forecast.chart->quickens),
             boolean(forecast.chart->awaits_collector), forecast.sharers);
    if (limit_is_count(forecast.limit)) text_add(out, ", \"count_left\": %.0f", forecast.room);
    text_add(out, forecast.seconds > 0 ? ", \"seconds_left\": %.1f},\n" : ", \"seconds_left\": null},\n",
             forecast.seconds);
}

void json_add_shares(const struct diagnosis *diagnosis, const struct breakdown *breakdown, text *out) {
    static const char *const keys[SHARE_COUNT] = {"parameters", "gradients", "optimizer_state", "saved_activations",
                                                  "other"};
    add_idle(breakdown_total(breakdown), breakdown->idle, out);
    for (size_t share = 0; share < SHARE_COUNT; share++)
        text_add(out, ", \"%s\": %.0f", keys[share], breakdown->shares[share]);
    text_add(out, ",\n   \"holders\": [");
    for (size_t i = 0; i < breakdown->holder_count; i++) {
        text_add(out, "%s\n     {\"bytes\": %.0f", i ? "," : "", breakdown->holders[i].bytes);
        json_add_text(out, ", \"path\": ", diagnosis_text(diagnosis, breakdown->holders[i].path));
        text_add(out, "}");
    }
    text_add(out, "]");
}

static void add_breakdown(const struct diagnosis *diagnosis, const struct breakdown *breakdown, text *out) {
    text_add(out, "{\"process\": ");
    json_begin_process(diagnosis, &diagnosis->processes.items[breakdown->process], breakdown->space, out);
    text_add(out, "},\n   \"device\": \"%s\", \"live_bytes\": %.0f", space_type_name(breakdown->space),
             breakdown_total(breakdown));
    json_add_shares(diagnosis, breakdown, out);
    if (breakdown->failed_bytes > 0) text_add(out, ",\n   \"failed_bytes\": %.0f", breakdown->failed_bytes);
    if (breakdown->failed_bytes > 0 || breakdown->failed_at.file) {
        text_add(out, ", \"%s_at\": ", breakdown->failed_bytes > 0 ? "failed" : "stopped");
        json_add_line(diagnosis, breakdown->failed_at, out);
    }
    text_add(out, "}");
}

static void add_breakdowns(const struct diagnosis *diagnosis, text *out) {
    text_add(out, "\"breakdowns\": [");
    vec_each(const struct breakdown, breakdown, &diagnosis->breakdowns) {
        text_add(out, "%s\n  ", breakdown == diagnosis->breakdowns.items ? "" : ",");
        add_breakdown(diagnosis, breakdown, out);
    }
    text_add(out, "]");
}

void json_breakdowns(const struct diagnosis *diagnosis, text *out) {
    text_add(out, "{\"schema\": 1,\n ");
    add_breakdowns(diagnosis, out);
    text_add(out, "}\n");
}

void json_answer(const struct diagnosis *diagnosis, const struct answer *answer, text *out) {
    text_add(out, "[");
    vec_each(const struct finding, holder, &answer->holders) {
        text_add(out, "%s{\n", holder == answer->holders.items ? "" : ",");
        json_add_path(diagnosis, holder, out);
        text_add(out, answer->subject ? "   \"bytes\": null" : "   \"bytes\": %.0f", holder->bytes);
        json_add_text(out, ", \"device\": ", answer->subject ? "" : space_type_name(holder->space));
        json_add_text(out,
                      ", \"summary\": ", holder->remark_count ? diagnosis_text(diagnosis, holder->remarks[0]) : "");
        text_add(out, ", \"of_tensors\": %s", boolean(holder >= answer->holders.items + answer->direct));
        json_add_text(out, ", \"hint\": ", diagnosis_text(diagnosis, holder->advice));
        text_add(out, "}");
    }
    text_add(out, "]");
}

void json_report(const struct diagnosis *diagnosis, text *out) {
    text_add(out, "{\"schema\": 1,\n \"verdict\": \"%s\",\n ", verdict_name(diagnosis->verdict));
    add_step(diagnosis, diagnosis->step, out);
    text_add(out, ",\n \"findings\": [");
    vec_each(const struct finding, finding, &diagnosis->findings) {
        text_add(out, "%s\n", finding == diagnosis->findings.items ? "" : ",");
        add_finding(diagnosis, finding, out);
    }
    text_add(out, "],\n \"suppressed\": %zu,\n \"notes\": [", diagnosis->suppressed);
    vec_each(const struct note, note, &diagnosis->notes) {
        text_add(out, "%s\n  {\"code\": \"%s\"", note == diagnosis->notes.items ? "" : ",", note_code_name(note->code));
        json_add_text(out, ", \"message\": ", diagnosis_text(diagnosis, note->message));
        text_add(out, note_has_memory(note) ? ",\n" : ", ");
        if (note_has_memory(note)) add_growth(diagnosis, &note->growth, note->growth.rate > 0, out);
        if (note_has_memory(note)) text_add(out, "   ");
        add_processes(diagnosis, &note->processes, SPACE_HOST, out);
        text_add(out, "}");
    }
    text_add(out, "],\n");
    add_forecast(diagnosis, out);
    add_job(diagnosis, out);
    json_peaks_add(diagnosis, out);
    text_add(out, " ");
    add_breakdowns(diagnosis, out);
    text_add(out, "}\n");
}
