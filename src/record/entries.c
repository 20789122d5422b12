#include "record/entries.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied as they lie in memory");

#define MAGIC "STANCH\n"
#define LARGEST_FILE (16 * KIB * MIB)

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

/* The CRC-32 of zlib and PNG. The agent links only libc, so it cannot call zlib's. */
static uint32_t checksum(const uint8_t *bytes, size_t length) {
    static uint32_t table[256];
    for (uint32_t i = table[255] ? 256 : 0; i < 256; i++) {
        uint32_t value = i;
        for (int bit = 0; bit < 8; bit++) value = value >> 1 ^ (value & 1 ? 0xedb88320U : 0);
        table[i] = value;
    }
    uint32_t sum = UINT32_MAX;
    for (size_t i = 0; i < length; i++) sum = table[(sum ^ bytes[i]) & 0xff] ^ sum >> 8;
    return ~sum;
}

static size_t append(byte_vec *out, const void *bytes, size_t length) {
    size_t start = out->count;
    vec_resize(out, start + length);
    memcpy(out->items + start, bytes, length);
    return start;
}

void entries_add_header(byte_vec *out, enum record_file file) {
    struct file_header header = {.file = (uint8_t)file, .version = RECORD_VERSION};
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

static enum record_status check_header(const byte_vec *bytes, enum record_file file) {
    struct file_header header;
    if (bytes->count < sizeof(header)) return bytes->count ? RECORD_FOREIGN : RECORD_EMPTY;
    memcpy(&header, bytes->items, sizeof(header));
    if (memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0 || header.file != file) return RECORD_FOREIGN;
    if (header.version == 0) return RECORD_DAMAGED;
    return header.version > RECORD_VERSION ? RECORD_NEWER : RECORD_OK;
}

static enum record_status visit_entries(const byte_vec *bytes, bool (*visit)(void *, const struct entry *),
                                        void *context) {
    for (size_t at = sizeof(struct file_header); at < bytes->count;) {
        struct entry_header header;
        if (bytes->count - at < sizeof(header)) return RECORD_CUT_SHORT;
        memcpy(&header, bytes->items + at, sizeof(header));
        size_t whole = sizeof(header) + header.length;
        if (bytes->count - at < whole) return RECORD_CUT_SHORT;
        if (checksum(bytes->items + at + sizeof(uint32_t), whole - sizeof(uint32_t)) != header.checksum)
            return RECORD_CUT_SHORT;
        if (!visit(context, &(struct entry){header.type, bytes->items + at + sizeof(header), header.length}))
            return RECORD_DAMAGED;
        at += whole;
    }
    return RECORD_OK;
}

enum record_status entries_read(const char *path, enum record_file file, bool (*visit)(void *, const struct entry *),
                                void *context) {
    byte_vec bytes = {0};
    enum record_status status = file_read(path, LARGEST_FILE, &bytes) ? check_header(&bytes, file) : RECORD_UNREADABLE;
    if (status == RECORD_OK) status = visit_entries(&bytes, visit, context);
    int error = errno;
    vec_free(&bytes);
    errno = error;
    return status;
}

const char *record_status_text(enum record_status status) {
    switch (status) {
    case RECORD_OK: return "is whole";
    case RECORD_CUT_SHORT: return "is cut short or damaged";
    case RECORD_UNREADABLE: {
        static char phrase[96];
        TEXT_SET(phrase, "cannot be read: %s", strerror(errno));
        return phrase;
    }
    case RECORD_EMPTY: return "is empty";
    case RECORD_FOREIGN: return "is not a Stanch record";
    case RECORD_NEWER: return "was written by a newer version of Stanch; upgrade Stanch to read it";
    default: return "is damaged";
    }
}
