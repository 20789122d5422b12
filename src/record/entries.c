#include "record/entries.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied as they lie in memory");

#define MAGIC "STANCH\n"
/* The largest real entry is under 8 MiB. */
#define LARGEST_ENTRY (64 * MIB)

struct file_header {
    char magic[sizeof(MAGIC) - 1];
    uint8_t file;
    uint32_t version;
};

struct entry_header {
    uint32_t checksum; /* of all that follows it */
    uint32_t type;
    uint32_t length;
};

enum { SLICES = 8 };

/* slices[n][byte] is the remainder of that byte with n zeroes after it. */
static uint32_t slices[SLICES][256];

/* Any thread may come first, or a signal handler, or a clone in mid-fill. So none waits, and all store the same. */
static void fill_slices(void) {
    static bool filled;
    if (__atomic_load_n(&filled, __ATOMIC_ACQUIRE)) return;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t value = byte;
        for (int slice = 0; slice < SLICES; slice++) {
            for (int bit = 0; bit < 8; bit++) value = value >> 1 ^ (value & 1 ? 0xedb88320U : 0);
            __atomic_store_n(&slices[slice][byte], value, __ATOMIC_RELAXED);
        }
    }
    __atomic_store_n(&filled, true, __ATOMIC_RELEASE);
}

static inline uint32_t slice_of(int slice, uint64_t byte) {
    return __atomic_load_n(&slices[slice][byte & 0xff], __ATOMIC_RELAXED);
}

/* The CRC-32 of zlib and PNG, eight bytes at a time. The agent links only libc, so it cannot call zlib's. */
static uint32_t checksum(const uint8_t *bytes, size_t length) {
    fill_slices();
    uint32_t sum = UINT32_MAX;
    for (uint64_t word = 0; length >= sizeof(word); bytes += sizeof(word), length -= sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        word ^= sum;
        sum = slice_of(7, word) ^ slice_of(6, word >> 8) ^ slice_of(5, word >> 16) ^ slice_of(4, word >> 24) ^
              slice_of(3, word >> 32) ^ slice_of(2, word >> 40) ^ slice_of(1, word >> 48) ^ slice_of(0, word >> 56);
    }
    for (size_t i = 0; i < length; i++) sum = slice_of(0, sum ^ bytes[i]) ^ sum >> 8;
    return ~sum;
}

static size_t append(byte_vec *out, const void *bytes, size_t length) {
    size_t start = out->count;
    vec_resize(out, start + length);
    memcpy(out->items + start, bytes, length);
    return start;
}

/* Only graphs have changed since version 1. */
void entries_add_header(byte_vec *out, enum record_file file) {
    struct file_header header = {.file = (uint8_t)file, .version = file == RECORD_GRAPH ? RECORD_VERSION : 1};
    memcpy(header.magic, MAGIC, sizeof(header.magic));
    append(out, &header, sizeof(header));
}

size_t entries_begin(byte_vec *out, uint32_t type) {
    return append(out, &(struct entry_header){.type = type}, sizeof(struct entry_header));
}

void entries_end(byte_vec *out, size_t start) {
    uint8_t *entry = out->items + start;
    uint32_t length = (uint32_t)(out->count - start - sizeof(struct entry_header));
    memcpy(entry + offsetof(struct entry_header, length), &length, sizeof(length));
    uint32_t sum = checksum(entry + sizeof(sum), out->count - start - sizeof(sum));
    memcpy(entry, &sum, sizeof(sum));
}

static char phrase[128];

enum record_status record_beyond_limit(size_t most, const char *things) {
    TEXT_SET(phrase, "has more than %zu %s, which is beyond what Stanch reads", most, things);
    return RECORD_BEYOND_LIMIT;
}

/* The largest real graph is about 2 GiB, and a real timeline is a few MiB. */
static size_t largest_in_mib(enum record_file file) {
    if (file == RECORD_LIFETIMES) return 2 * LARGEST_ENTRY / MIB;
    return file == RECORD_GRAPH ? 16 * KIB : file == RECORD_TIMELINE ? KIB : LARGEST_ENTRY / MIB;
}

/* Only an entry at a time is in memory, so damage is met before what lies behind it is read. */
struct reader {
    int descriptor;
    size_t allowance; /* a file that is still being written may outgrow its limit */
    byte_vec bytes;
    size_t taken;
    int error;
};

static size_t untaken(const struct reader *reader) { return reader->bytes.count - reader->taken; }

/* The next `length` bytes, or NULL if the file has fewer. They stay untaken, and hold until the next call. */
static const uint8_t *peek(struct reader *reader, size_t length) {
    byte_vec *bytes = &reader->bytes;
    if (untaken(reader) < length && reader->taken) {
        memmove(bytes->items, bytes->items + reader->taken, untaken(reader));
        bytes->count -= reader->taken;
        reader->taken = 0;
    }
    while (untaken(reader) < length) {
        vec_reserve(bytes, bytes->count + 4 * KIB);
        size_t room = MIN(bytes->bytes - bytes->count, reader->allowance);
        ssize_t got = read(reader->descriptor, bytes->items + bytes->count, room);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) reader->error = errno;
        if (got <= 0) return NULL;
        bytes->count += (size_t)got;
        reader->allowance -= (size_t)got;
    }
    return bytes->items + reader->taken;
}

static enum record_status take_header(struct reader *reader, enum record_file file) {
    struct file_header header;
    const uint8_t *bytes = peek(reader, sizeof(header));
    if (!bytes) return untaken(reader) ? RECORD_FOREIGN : RECORD_EMPTY;
    memcpy(&header, bytes, sizeof(header));
    reader->taken += sizeof(header);
    if (memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0 || header.file != file) return RECORD_FOREIGN;
    if (header.version == 0) return RECORD_DAMAGED;
    return header.version > RECORD_VERSION ? RECORD_NEWER : RECORD_OK;
}

static enum record_status take_entries(struct reader *reader, bool (*visit)(void *, const struct entry *),
                                       void *context) {
    struct entry_header header;
    for (const uint8_t *bytes; (bytes = peek(reader, sizeof(header)));) {
        memcpy(&header, bytes, sizeof(header));
        size_t whole = sizeof(header) + header.length;
        bytes = whole <= LARGEST_ENTRY ? peek(reader, whole) : NULL;
        if (!bytes || checksum(bytes + sizeof(header.checksum), whole - sizeof(header.checksum)) != header.checksum)
            return RECORD_CUT_SHORT;
        if (!visit(context, &(struct entry){header.type, bytes + sizeof(header), header.length})) return RECORD_DAMAGED;
        reader->taken += whole;
    }
    return untaken(reader) || !reader->allowance ? RECORD_CUT_SHORT : RECORD_OK;
}

enum record_status entries_read(const char *path, enum record_file file, bool (*visit)(void *, const struct entry *),
                                void *context) {
    /* Even to open a device may do something, and a FIFO could take the file's place before the open. */
    struct stat found;
    if (stat(path, &found) != 0) return RECORD_UNREADABLE;
    if (!S_ISREG(found.st_mode)) return RECORD_NOT_PLAIN;
    size_t largest = largest_in_mib(file) * MIB;
    if ((size_t)found.st_size > largest) return record_beyond_limit(largest / MIB, "MiB");
    struct reader reader = {.descriptor = file_open(path, O_RDONLY | O_NONBLOCK), .allowance = largest + 1};
    if (reader.descriptor < 0) return RECORD_UNREADABLE;
    vec_reserve(&reader.bytes, MIN((size_t)found.st_size, MIB) + 4 * KIB);
    enum record_status status = take_header(&reader, file);
    if (status == RECORD_OK) status = take_entries(&reader, visit, context);
    file_close(reader.descriptor);
    vec_free(&reader.bytes);
    errno = reader.error;
    return reader.error ? RECORD_UNREADABLE : status;
}

void record_cut_long_names(struct names *names) {
    size_t length = 0;
    vec_each(uint8_t, letter, &names->text) {
        if (length == PATH_MAX) *letter = 0;
        length = *letter ? length + 1 : 0;
    }
}

const char *record_status_text(enum record_status status) {
    switch (status) {
    case RECORD_OK: return "is whole";
    case RECORD_CUT_SHORT: return "is cut short or damaged";
    case RECORD_UNREADABLE: TEXT_SET(phrase, "cannot be read: %s", strerror(errno)); return phrase;
    case RECORD_NOT_PLAIN: return "is not a plain file";
    case RECORD_BEYOND_LIMIT: return phrase;
    case RECORD_EMPTY: return "is empty";
    case RECORD_FOREIGN: return "is not a Stanch record";
    case RECORD_NEWER: return "was written by a newer version of Stanch; upgrade Stanch to read it";
    default: return "is damaged";
    }
}
