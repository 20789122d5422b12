#include "record/lifetime_file.h"

#include "record/broker.h"
#include "record/tables.h"

static const struct table table =
    TABLE(1, lifetimes, list, COLUMN(lifetime, born), COLUMN(lifetime, used), COLUMN(lifetime, freed),
          COLUMN(lifetime, size), COLUMN(lifetime, level), COLUMN(lifetime, site), COLUMN(lifetime, use_site),
          COLUMN(lifetime, turn), COLUMN(lifetime, flags));

bool lifetime_file_append(const struct lifetimes *lifetimes, bool is_first, byte_vec *buffer, const char *path) {
    buffer->count = 0;
    if (is_first) entries_add_header(buffer, RECORD_LIFETIMES);
    for (size_t done = 0; table_write(&table, lifetimes, &done, buffer);) {}
    return broker_append(path, buffer->items, buffer->count);
}

static bool read_entry(void *lifetimes, const struct entry *entry) {
    return tables_read(&table, 1, lifetimes, entry) && ((struct lifetimes *)lifetimes)->list.count <= MOST_LIFETIMES;
}

static bool is_valid(const struct lifetime *life, size_t site_count) {
    return life->born && life->born <= life->used && life->used <= life->freed && life->used <= MOST_LIFETIMES &&
           life->freed <= NEVER_FREED && life->site < site_count && life->use_site < site_count &&
           life->size <= life->level && life->level >> 60 == 0;
}

enum record_status lifetime_file_read(const char *path, size_t site_count, struct lifetimes *out) {
    struct lifetimes stored = {0};
    *out = stored;
    enum record_status status = entries_read(path, RECORD_LIFETIMES, read_entry, &stored);
    vec_each(const struct lifetime, life, &stored.list) {
        if (!is_valid(life, site_count)) status = RECORD_DAMAGED;
        if (!record_is_usable(status)) break;
        if (life->born >= out->list.count) vec_resize(&out->list, (size_t)life->born + 1);
        out->list.items[life->born] = *life;
    }
    vec_free(&stored.list);
    return status;
}
