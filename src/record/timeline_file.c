#include "record/timeline_file.h"

#include <sys/param.h>

#include "base/hash.h"
#include "record/broker.h"
#include "record/tables.h"

/* Each table refers only to those above it, so a file that is cut between two entries is still a valid timeline. */
static const struct table tables[TIMELINE_TABLES] = {
    TABLE(1, timeline, names.text, {0, 0}),
    TABLE(2, timeline, facts, COLUMN(fact, key), COLUMN(fact, value)),
    TABLE(3, timeline, locations, COLUMN(location, file), COLUMN(location, function), COLUMN(location, line),
          COLUMN(location, user), COLUMN(location, offset), COLUMN(location, stamp)),
    TABLE(4, timeline, frames, COLUMN(frame, caller), COLUMN(frame, location)),
    TABLE(5, timeline, sites, COLUMN(site, frame), COLUMN(site, pooled), COLUMN(site, space), COLUMN(site, older),
          COLUMN(site, clock), COLUMN(site, resource)),
    TABLE(6, timeline, clocks, COLUMN(clock, kind), COLUMN(clock, location), COLUMN(clock, outer),
          COLUMN(clock, replaces), COLUMN(clock, calls)),
    TABLE(7, timeline, changes, COLUMN(change, site), COLUMN(change, live), COLUMN(change, collected),
          COLUMN(change, blocks), COLUMN(change, contained), COLUMN(change, spent), COLUMN(change, halved)),
    TABLE(8, timeline, ticks, COLUMN(tick, clock), COLUMN(tick, count), COLUMN(tick, work), COLUMN(tick, effort)),
    TABLE(9, timeline, samples, COLUMN(sample, clock), COLUMN(sample, milliseconds), COLUMN(sample, work),
          COLUMN(sample, changes_end), COLUMN(sample, ticks_end), COLUMN(sample, ending), COLUMN(sample, backward),
          COLUMN(sample, own_work)),
    TABLE(10, timeline, gauges, COLUMN(gauge, samples), COLUMN(gauge, resident), COLUMN(gauge, shared),
          COLUMN(gauge, malloc_free), COLUMN(gauge, descendants), COLUMN(gauge, descendant_size), COLUMN(gauge, room),
          COLUMN(gauge, own_room)),
    TABLE(11, timeline, forks, COLUMN(fork_event, sample)),
    TABLE(12, timeline, child_frees, COLUMN(child_frees, site), COLUMN(child_frees, children),
          COLUMN(child_frees, blocks), COLUMN(child_frees, bytes)),
    TABLE(13, timeline, reserves, COLUMN(reserve, samples), COLUMN(reserve, space), COLUMN(reserve, reserved),
          COLUMN(reserve, allocated), COLUMN(reserve, waiting), COLUMN(reserve, in_pools), COLUMN(reserve, pool_site),
          COLUMN(reserve, capacity), COLUMN(reserve, unseen)),
    TABLE(14, timeline, open_scopes, COLUMN(open_scopes, name), COLUMN(open_scopes, site), COLUMN(open_scopes, sort),
          COLUMN(open_scopes, space), COLUMN(open_scopes, count), COLUMN(open_scopes, samples),
          COLUMN(open_scopes, label), COLUMN(open_scopes, first.text), COLUMN(open_scopes, first.site),
          COLUMN(open_scopes, skipping.text), COLUMN(open_scopes, skipping.site), COLUMN(open_scopes, repaired)),
    TABLE(15, timeline, deaths, COLUMN(death, sample), COLUMN(death, site), COLUMN(death, born), COLUMN(death, bytes)),
    TABLE(16, timeline, books, COLUMN(books, samples), COLUMN(books, tracked), COLUMN(books, parts[PART_LIVE]),
          COLUMN(books, parts[PART_ARENAS]), COLUMN(books, parts[PART_FREE]), COLUMN(books, parts[PART_STACKS]),
          COLUMN(books, parts[PART_STATICS]), COLUMN(books, parts[PART_SHARED]), COLUMN(books, parts[PART_FILES]),
          COLUMN(books, parts[PART_STANCH]), COLUMN(books, parts[PART_UNEXPLAINED])),
    TABLE(17, timeline, stocks, COLUMN(stock, samples), COLUMN(stock, resource), COLUMN(stock, count),
          COLUMN(stock, room)),
    TABLE(18, timeline, high_water_parts, COLUMN(high_water_part, site), COLUMN(high_water_part, bytes)),
    TABLE(19, timeline, high_waters, COLUMN(high_water, space), COLUMN(high_water, bytes), COLUMN(high_water, site),
          COLUMN(high_water, samples), COLUMN(high_water, work)),
    TABLE(20, timeline, crests, COLUMN(crest, sample), COLUMN(crest, space), COLUMN(crest, bytes)),
};

bool timeline_file_append(struct timeline_writer *writer, const struct timeline *timeline, enum record_file file,
                          const char *path) {
    writer->buffer.count = 0;
    if (!writer->started) entries_add_header(&writer->buffer, file);
    writer->started = true;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        while (table_write(&tables[i], timeline, &writer->rows[i], &writer->buffer)) {}
    }
    return writer->buffer.count == 0 || broker_append(path, writer->buffer.items, writer->buffer.count);
}

static bool read_entry(void *timeline, const struct entry *entry) {
    return tables_read(tables, COUNT_OF(tables), timeline, entry);
}

/* The diagnosis multiplies these by one another. Each is at least twice what the agent writes. */
enum { MOST_SITES = 1 << 20, MOST_OLDER_SITES = 1024, MOST_CLOCKS = 16384, MOST_SCOPES = 1024 };

static size_t count_older_sites(const struct timeline *timeline) {
    size_t count = 0;
    vec_each(const struct site, site, &timeline->sites) count += site->older != 0;
    return count;
}

static size_t depth_of_clocks(const struct timeline *timeline) {
    id_vec depths = {0};
    vec_resize(&depths, timeline->clocks.count);
    uint32_t deepest = 0;
    for (size_t i = 1; i < depths.count; i++) {
        const struct clock *clock = &timeline->clocks.items[i];
        depths.items[i] = 1 + MAX(depths.items[clock->outer], depths.items[clock->replaces]);
        deepest = MAX(deepest, depths.items[i]);
    }
    vec_free(&depths);
    return deepest;
}

/* Afterwards each name and site has only its latest row. */
static void drop_replaced_scopes(struct timeline *timeline) {
    struct map seen = {0};
    size_t first = timeline->open_scopes.count;
    struct open_scopes *rows = timeline->open_scopes.items;
    for (size_t i = first; i-- > 0;) {
        if (!(*map_slot(&seen, hash_mix(hash_pair(rows[i].name, rows[i].site), rows[i].sort)))++)
            rows[--first] = rows[i];
    }
    timeline->open_scopes.count -= first;
    for (size_t i = 0; i < timeline->open_scopes.count; i++) rows[i] = rows[first + i];
    map_free(&seen);
}

static enum record_status check_limits(const struct timeline *timeline, enum record_status status) {
    if (timeline->sites.count > MOST_SITES) return record_beyond_limit(MOST_SITES, "sites");
    if (count_older_sites(timeline) > MOST_OLDER_SITES)
        return record_beyond_limit(MOST_OLDER_SITES, "sites of older blocks");
    if (timeline->clocks.count > MOST_CLOCKS) return record_beyond_limit(MOST_CLOCKS, "loops");
    if (depth_of_clocks(timeline) > DEEPEST_CLOCK)
        return record_beyond_limit(DEEPEST_CLOCK, "loops inside one another");
    if (timeline->open_scopes.count > MOST_SCOPES) return record_beyond_limit(MOST_SCOPES, "places with open scopes");
    return status;
}

static bool names_are_whole(const struct timeline *timeline) {
    vec_each(const struct location, location, &timeline->locations) {
        if (!record_name_is_whole(&timeline->names, location->file) ||
            !record_name_is_whole(&timeline->names, location->function))
            return false;
    }
    return true;
}

enum record_status timeline_file_read(const char *path, enum record_file file, struct timeline *out) {
    *out = (struct timeline){0};
    enum record_status status = entries_read(path, file, read_entry, out);
    if (!record_is_usable(status)) return status;
    if (!timeline_is_valid(out) || !names_are_whole(out)) return RECORD_DAMAGED;
    /* A run's suppressions are one long name. */
    if (file != RECORD_RUN) record_cut_long_names(&out->names);
    drop_replaced_scopes(out);
    return check_limits(out, status);
}
