#include "record/timeline_file.h"

#include "base/file.h"
#include "record/tables.h"

/* Each table refers only to those above it, so a file that is cut between two entries is still a valid timeline. */
static const struct table tables[TIMELINE_TABLES] = {
    TABLE(1, timeline, names.text, {0, 0}),
    TABLE(2, timeline, facts, COLUMN(fact, key), COLUMN(fact, value)),
    TABLE(3, timeline, locations, COLUMN(location, file), COLUMN(location, function), COLUMN(location, line),
          COLUMN(location, user), COLUMN(location, offset), COLUMN(location, stamp)),
    TABLE(4, timeline, frames, COLUMN(frame, caller), COLUMN(frame, location)),
    TABLE(5, timeline, sites, COLUMN(site, frame), COLUMN(site, pooled), COLUMN(site, space), COLUMN(site, older)),
    TABLE(6, timeline, clocks, COLUMN(clock, kind), COLUMN(clock, location), COLUMN(clock, outer),
          COLUMN(clock, replaces)),
    TABLE(7, timeline, changes, COLUMN(change, site), COLUMN(change, live), COLUMN(change, collected),
          COLUMN(change, blocks), COLUMN(change, contained)),
    TABLE(8, timeline, ticks, COLUMN(tick, clock), COLUMN(tick, count), COLUMN(tick, work)),
    TABLE(9, timeline, samples, COLUMN(sample, clock), COLUMN(sample, milliseconds), COLUMN(sample, work),
          COLUMN(sample, changes_end), COLUMN(sample, ticks_end)),
    TABLE(10, timeline, gauges, COLUMN(gauge, samples), COLUMN(gauge, resident), COLUMN(gauge, shared),
          COLUMN(gauge, malloc_free), COLUMN(gauge, descendants), COLUMN(gauge, descendant_size), COLUMN(gauge, room),
          COLUMN(gauge, own_room)),
    TABLE(11, timeline, forks, COLUMN(fork_event, sample)),
    TABLE(12, timeline, child_frees, COLUMN(child_frees, site), COLUMN(child_frees, children),
          COLUMN(child_frees, blocks), COLUMN(child_frees, bytes)),
    TABLE(13, timeline, reserves, COLUMN(reserve, samples), COLUMN(reserve, space), COLUMN(reserve, reserved),
          COLUMN(reserve, allocated), COLUMN(reserve, waiting), COLUMN(reserve, in_pools), COLUMN(reserve, pool_site),
          COLUMN(reserve, capacity)),
    TABLE(14, timeline, open_scopes, COLUMN(open_scopes, name), COLUMN(open_scopes, site), COLUMN(open_scopes, sort),
          COLUMN(open_scopes, space), COLUMN(open_scopes, count), COLUMN(open_scopes, samples),
          COLUMN(open_scopes, label), COLUMN(open_scopes, first.text), COLUMN(open_scopes, first.site),
          COLUMN(open_scopes, skipping.text), COLUMN(open_scopes, skipping.site), COLUMN(open_scopes, repaired)),
};

bool timeline_file_append(struct timeline_writer *writer, const struct timeline *timeline, enum record_file file,
                          const char *path) {
    writer->buffer.count = 0;
    if (!writer->started) entries_add_header(&writer->buffer, file);
    writer->started = true;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        while (table_write(&tables[i], timeline, &writer->rows[i], &writer->buffer)) {}
    }
    return writer->buffer.count == 0 || file_append(path, writer->buffer.items, writer->buffer.count);
}

static bool read_entry(void *timeline, const struct entry *entry) {
    return tables_read(tables, COUNT_OF(tables), timeline, entry);
}

enum record_status timeline_file_read(const char *path, enum record_file file, struct timeline *out) {
    *out = (struct timeline){0};
    enum record_status status = entries_read(path, file, read_entry, out);
    if (status != RECORD_OK && status != RECORD_CUT_SHORT) return status;
    return timeline_is_valid(out) ? status : RECORD_DAMAGED;
}
