#include "report/text/breakdown_table.h"

#include "report/phrases.h"

static void add_row(struct page *page, enum style style, double bytes, double all, const char *indent,
                    const char *label) {
    page_add(page, style, "  %9s %3.0f%%  %s", text_size(bytes).text, all > 0 ? 100 * bytes / all : 0, indent);
    page_add_paragraph(page, label);
}

static void add_heading(const struct diagnosis *diagnosis, const struct breakdown *breakdown, double all,
                        struct page *page) {
    const struct process *process = &diagnosis->processes.items[breakdown->process];
    if (breakdown->failed_bytes > 0 || breakdown->failed_at.file) {
        page_add(page, RED, breakdown->failed_bytes > 0 ? "out of memory" : "--stop-at");
        if (breakdown->failed_bytes > 0)
            page_add(page, BOLD, ": an allocation of %s failed", text_size(breakdown->failed_bytes).text);
        if (breakdown->failed_bytes <= 0) page_add(page, BOLD, ": reached");
        const char *file = text_after_last(diagnosis_text(diagnosis, breakdown->failed_at.file), '/');
        if (file[0])
            page_add(page, PLAIN, " at %s:%u in %s", file, breakdown->failed_at.line,
                     diagnosis_text(diagnosis, breakdown->failed_at.function));
        page_end_line(page);
    }
    page_add(page, BOLD, "%s live", text_size(all).text);
    if (breakdown->idle.known)
        page_add(page, BOLD, " of %s reserved", text_size(all + idle_total(breakdown->idle)).text);
    if (breakdown->space) page_add(page, BOLD, " on %s", space_name(breakdown->space).text);
    page_add(page, PLAIN, " in process %ld (%s", process->pid, diagnosis_text(diagnosis, process->role));
    if (process->rank >= 0) page_add(page, PLAIN, ", rank %ld", process->rank);
    page_add(page, PLAIN, ", on %s)", diagnosis_text(diagnosis, process->host));
    page_end_line(page);
}

void breakdown_table_print_shares(const struct diagnosis *diagnosis, const struct breakdown *breakdown, double all,
                                  struct page *page) {
    for (size_t share = 0; share < SHARE_COUNT; share++)
        add_row(page, PLAIN, breakdown->shares[share], all, "", share_name(share));
    for (size_t holder = 0; holder < breakdown->holder_count; holder++)
        add_row(page, DIM, breakdown->holders[holder].bytes, all, "  ",
                diagnosis_text(diagnosis, breakdown->holders[holder].path));
}

void breakdown_table_print(const struct diagnosis *diagnosis, size_t most, struct page *page) {
    for (size_t i = 0; i < diagnosis->breakdowns.count && i < most; i++) {
        const struct breakdown *breakdown = &diagnosis->breakdowns.items[i];
        double all = breakdown_total(breakdown) + idle_total(breakdown->idle);
        add_heading(diagnosis, breakdown, breakdown_total(breakdown), page);
        page_end_line(page);
        breakdown_table_print_shares(diagnosis, breakdown, all, page);
        if (breakdown->idle.known) {
            add_row(page, PLAIN, breakdown->idle.cached, all, "", "not live: cached");
            add_row(page, PLAIN, breakdown->idle.waiting, all, "", "not live: waiting on a stream");
            add_row(page, PLAIN, breakdown->idle.in_pools, all, "", "not live: held by private pools");
        }
        double outside = diagnosis->processes.items[breakdown->process].on_devices_outside;
        if (breakdown->space >= SPACE_CUDA && outside > 0) {
            page_add(page, PLAIN, "  %9s       %s", text_size(outside).text, OUTSIDE_ALLOCATOR);
            page_end_line(page);
        }
        page_end_line(page);
    }
    if (diagnosis->breakdowns.count <= most) return;
    page_add(page, PLAIN, "The JSON has the same for %zu more.", diagnosis->breakdowns.count - most);
    page_end_line(page);
}

/* A note about resident memory is easier to follow beside all of it. */
void breakdown_table_print_books(const struct diagnosis *diagnosis, struct page *page) {
    vec_each(const struct note, note, &diagnosis->notes) {
        if (note->code < NOTE_FIRST_TOUCH || note->code > NOTE_FREE_SPACE || !note->processes.count) continue;
        const struct process *process = &diagnosis->processes.items[note->processes.items[0]];
        if (!process->balances.count) continue;
        const struct balance *last = vec_last(&process->balances);
        page_add(page, BOLD, "%s resident", text_size(balance_total(last)).text);
        page_add(page, PLAIN, " in process %ld (%s)", process->pid, diagnosis_text(diagnosis, process->role));
        page_end_line(page);
        for (size_t part = 0; part < PART_COUNT; part++) {
            if (last->parts[part] >= MIB)
                add_row(page, PLAIN, last->parts[part], balance_total(last), "", part_name(part));
        }
        page_end_line(page);
        return;
    }
}
