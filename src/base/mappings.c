#include "base/mappings.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum { LARGEST_STACK_GUARD = 64 * 1024 };

/* `fields` are the offset, the device and the inode. */
static void parse_file(char *fields, struct mapping *mapping) {
    strtoull(fields, &fields, 16);
    unsigned major_number = (unsigned)strtoul(fields, &fields, 16);
    unsigned minor_number = *fields ? (unsigned)strtoul(fields + 1, &fields, 16) : 0;
    mapping->file = mappings_file_id(makedev(major_number, minor_number), strtoull(fields, NULL, 10));
    mapping->holds_file = major_number || minor_number;
}

/* `guard_end` is where the latest small unreadable mapping ended: a thread's stack lies just above one. */
static struct mapping parse_line(char *line, uintptr_t *guard_end) {
    char *rest = line;
    struct mapping mapping = {.start = strtoull(rest, &rest, 16)};
    mapping.end = strtoull(rest + 1, &rest, 16);
    if (strlen(rest) < 5) return mapping;
    const char *path = strpbrk(rest, "/[");
    if (!path) path = "";
    parse_file(rest + 5, &mapping);
    /* The kernel names some of the process's own memory after a file. */
    if (rest[4] == 'p' && (text_starts_with(path, "/anon_hugepage") || text_equal(path, "/dev/zero")))
        mapping.holds_file = false;
    mapping.readable = rest[1] == 'r';
    mapping.writable = rest[2] == 'w';
    mapping.nameless_shared =
        text_starts_with(path, "/dev/zero ") || text_starts_with(path, "/memfd:") || text_starts_with(path, "/SYSV");
    mapping.shared_memory = mapping.nameless_shared || text_starts_with(path, "/dev/shm/");
    mapping.device = !mapping.shared_memory && (text_starts_with(path, "/dev/") || text_starts_with(path, "[v"));
    mapping.from_file = path[0] == '/';
    mapping.stack = path[0] ? text_equal(path, "[stack]") : mapping.start == *guard_end;
    mapping.heap = text_equal(path, "[heap]");
    if (!mapping.readable && !path[0] && mapping.end - mapping.start <= LARGEST_STACK_GUARD) *guard_end = mapping.end;
    return mapping;
}

bool mappings_each(bool (*visit)(void *context, const struct mapping *mapping), void *context) {
    int descriptor = file_open("/proc/self/maps", O_RDONLY);
    if (descriptor < 0) return false;
    char lines[2 * PATH_MAX];
    uintptr_t guard_end = 0;
    long got = 0;
    for (size_t kept = 0; (got = syscall(SYS_read, descriptor, lines + kept, sizeof(lines) - kept)) > 0;) {
        char *line = lines;
        const char *end = lines + kept + got;
        for (char *line_end; (line_end = memchr(line, '\n', (size_t)(end - line))); line = line_end + 1) {
            *line_end = '\0';
            struct mapping mapping = parse_line(line, &guard_end);
            if (visit(context, &mapping)) continue;
            file_close(descriptor);
            return false;
        }
        /* Only a path fills the buffer, and its start says all that is needed. */
        kept = end - line < (long)sizeof(lines) ? (size_t)(end - line) : PATH_MAX;
        memmove(lines, line, kept);
    }
    file_close(descriptor);
    return got == 0;
}

static bool add_mapping(void *all, const struct mapping *mapping) {
    vec_push((mappings *)all, *mapping);
    return true;
}

bool mappings_read_all(mappings *out) { return mappings_each(add_mapping, out); }

void mappings_keep_readable(mappings *all) {
    size_t kept = 0;
    vec_each(const struct mapping, mapping, all) {
        if (mapping->readable && !mapping->device) all->items[kept++] = *mapping;
    }
    all->count = kept;
}

bool mappings_read(mappings *out) {
    bool read = mappings_read_all(out);
    mappings_keep_readable(out);
    return read;
}

const struct span *spans_from(struct spans spans, uintptr_t address) {
    const struct span *first = spans.items;
    for (size_t left = spans.count; left;) {
        bool is_below = first[left / 2].end <= address;
        first += is_below ? left / 2 + 1 : 0;
        left = is_below ? left - left / 2 - 1 : left / 2;
    }
    return first < spans.items + spans.count ? first : NULL;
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
