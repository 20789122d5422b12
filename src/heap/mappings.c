#include "heap/mappings.h"

#include <stdlib.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/text.h"

enum { LARGEST_STACK_GUARD = 64 * 1024 };

/* `fields` are the offset, the device and the inode. */
static uint64_t parse_file(char *fields) {
    strtoull(fields, &fields, 16);
    unsigned major_number = (unsigned)strtoul(fields, &fields, 16);
    unsigned minor_number = *fields ? (unsigned)strtoul(fields + 1, &fields, 16) : 0;
    return mappings_file_id(makedev(major_number, minor_number), strtoull(fields, NULL, 10));
}

/* `guard_end` is where the latest small unreadable mapping ended: a thread's stack lies just above one. */
static void parse_line(char *line, uintptr_t *guard_end, mappings *out) {
    char *rest = line;
    struct mapping mapping = {.start = strtoull(rest, &rest, 16)};
    mapping.end = strtoull(rest + 1, &rest, 16);
    if (strlen(rest) < 5) return;
    const char *path = strpbrk(rest, "/[");
    if (rest[1] != 'r') {
        if (!path && mapping.end - mapping.start <= LARGEST_STACK_GUARD) *guard_end = mapping.end;
        return;
    }
    mapping.shared_memory = path && (text_starts_with(path, "/dev/shm/") || text_starts_with(path, "/dev/zero ") ||
                                     text_starts_with(path, "/memfd:"));
    if (path && !mapping.shared_memory && (text_starts_with(path, "/dev/") || text_starts_with(path, "[v"))) return;
    mapping.file = parse_file(rest + 5);
    mapping.from_file = path && path[0] == '/';
    mapping.stack = path ? text_equal(path, "[stack]") : mapping.start == *guard_end;
    mapping.heap = path && text_equal(path, "[heap]");
    vec_push(out, mapping);
}

bool mappings_read(mappings *out) {
    byte_vec listing = {0};
    bool read = file_read("/proc/self/maps", 256 * MIB, &listing);
    uintptr_t guard_end = 0;
    char *position = NULL;
    for (char *line = read ? strtok_r((char *)listing.items, "\n", &position) : NULL; line;
         line = strtok_r(NULL, "\n", &position)) {
        parse_line(line, &guard_end, out);
    }
    vec_free(&listing);
    return read;
}

const struct mapping *mappings_find(const mappings *all, uintptr_t address) {
    if (!all->count) return NULL;
    const struct mapping *nearest = all->items;
    for (size_t left = all->count; left > 1; left -= left / 2)
        nearest = nearest[left / 2].start <= address ? nearest + left / 2 : nearest;
    return nearest->start <= address && address < nearest->end ? nearest : NULL;
}

bool mappings_cover(const mappings *all, uintptr_t address, size_t length) {
    const struct mapping *mapping = mappings_find(all, address);
    if (!mapping) return false;
    for (const struct mapping *last = vec_last(all); mapping->end - address < length; mapping++) {
        if (mapping == last || mapping[1].start != mapping->end) return false;
    }
    return true;
}
