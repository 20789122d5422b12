/* Mutates by rows and values, so that most inputs stay valid and reach the diagnosis. */
#include "pieces.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "record/timeline_file.h"

enum { HEAD = 4, LONGEST_PAYLOAD = UINT16_MAX, FIRST_VALUE = 2 };

void pieces_split(const uint8_t *data, size_t size, piece_vec *out) {
    for (size_t at = 1; at + HEAD <= size; at += HEAD + vec_last(out)->length) {
        size_t length = MIN((size_t)(data[at + 2] | data[at + 3] << 8), size - at - HEAD);
        vec_push(out, (struct piece){data[at] % FILE_COUNT, data[at + 1], data + at + HEAD, length});
    }
}

void pieces_decode(const struct piece *piece, number_vec *out) {
    uint64_t number = 0;
    unsigned shift = 0;
    for (size_t i = 0; i < piece->length; i++) {
        number |= (uint64_t)(piece->payload[i] & 0x7f) << shift % 64;
        shift += 7;
        if (piece->payload[i] >= 0x80) continue;
        vec_push(out, number);
        number = shift = 0;
    }
}

static void encode(uint64_t number, byte_vec *out) {
    for (; number >= 0x80; number >>= 7) vec_push(out, (uint8_t)(number | 0x80));
    vec_push(out, (uint8_t)number);
}

static size_t below(unsigned *seed, size_t bound) { return (size_t)rand_r(seed) % bound; }

/* The last few are, as doubles, the largest, infinity and a NaN. */
static uint64_t other_value(unsigned *seed, uint64_t value) {
    static const uint64_t edges[] = {0,         1,          UINT32_MAX,         1ULL << 60,     -(1ULL << 60),
                                     INT64_MAX, UINT64_MAX, 0x7fefffffffffffff, 0x7ffULL << 52, 0xfffULL << 51};
    switch (below(seed, 8)) {
    case 0: return edges[below(seed, COUNT_OF(edges))];
    case 1: return value ^ 1ULL << below(seed, 64);
    case 2: return value ^ 1ULL << below(seed, 13);
    case 3: return value + below(seed, 7) - 3;
    case 4: return below(seed, 16);
    case 5: return below(seed, 2048);
    case 6: return value << below(seed, 24);
    default: LLVMFuzzerMutate((uint8_t *)&value, sizeof(value), sizeof(value)); return value;
    }
}

/* Whole columns change too, since it takes many rows to make a trend. */
static void mutate_rows(unsigned *seed, number_vec *numbers) {
    size_t columns = numbers->items[0];
    size_t rows = (numbers->count - FIRST_VALUE) / columns;
    size_t row = below(seed, rows);
    size_t cell = FIRST_VALUE + row * columns + below(seed, columns);
    uint64_t value = other_value(seed, numbers->items[cell]);
    switch (below(seed, 8)) {
    case 0:
        for (size_t i = 0, copies = 1 + below(seed, 3) * below(seed, 8); i < copies * columns; i++) {
            uint64_t copy = numbers->items[FIRST_VALUE + row * columns + i];
            vec_push(numbers, copy);
        }
        break;
    case 1:
        memmove(&numbers->items[FIRST_VALUE + row * columns], &numbers->items[numbers->count - columns],
                columns * sizeof(value));
        numbers->count -= columns;
        break;
    case 2:
        for (; cell < numbers->count; cell += columns) numbers->items[cell] = value;
        break;
    case 3:
        for (uint64_t sum = 0; cell < numbers->count; cell += columns) numbers->items[cell] += sum += value;
        break;
    case 4: numbers->items[cell] = numbers->items[cell - row * columns + below(seed, rows) * columns]; break;
    default: numbers->items[cell] = value;
    }
    numbers->items[1] = (numbers->count - FIRST_VALUE) / columns;
}

/* Names keep their places, so that what refers to the others still does. */
static void mutate_names(unsigned *seed, byte_vec *payload) {
    size_t start = below(seed, payload->count);
    while (start > 3 && payload->items[start - 1]) start--;
    size_t room = MIN(strnlen((char *)payload->items + start, payload->count - start) + 1 + below(seed, 2) * 16,
                      payload->count - start);
    size_t length = LLVMFuzzerMutate(payload->items + start, room, room);
    payload->items[start + MIN(length, room - 1)] = 0;
}

static void mutate_payload(unsigned *seed, const struct piece *piece, byte_vec *out) {
    number_vec numbers = {0};
    pieces_decode(piece, &numbers);
    bool has_rows = numbers.count > FIRST_VALUE && numbers.items[0] && numbers.items[0] <= numbers.count - FIRST_VALUE;
    if (piece->table > 1 && has_rows && below(seed, 16)) {
        mutate_rows(seed, &numbers);
        vec_each(const uint64_t, number, &numbers) encode(*number, out);
    } else {
        vec_resize(out, piece->length + 64);
        memcpy(out->items, piece->payload, out->count = piece->length);
        if (piece->table == 1 && piece->length && below(seed, 16)) {
            mutate_names(seed, out);
        } else {
            out->count = LLVMFuzzerMutate(out->items, out->count, out->count + 64);
        }
    }
    vec_free(&numbers);
}

static void invent_piece(unsigned *seed, struct piece *piece, byte_vec *payload) {
    static const enum piece_file likely[] = {FILE_TIMELINE, FILE_OTHER_TIMELINE, FILE_GRAPH, FILE_FINDINGS};
    piece->file = below(seed, 2) ? likely[below(seed, COUNT_OF(likely))] : below(seed, FILE_COUNT);
    piece->table = (uint8_t)below(seed, TIMELINE_TABLES + 2);
    size_t columns = piece->file == FILE_FINDINGS ? 3 : 1 + below(seed, 13);
    size_t rows = 1 + below(seed, 2) * below(seed, 16);
    encode(columns, payload);
    encode(rows, payload);
    for (size_t i = 0; i < columns * rows; i++) {
        bool small = piece->file != FILE_FINDINGS;
        encode(small ? below(seed, 2) * below(seed, 4) : i % 3 < 2 ? below(seed, 8192) : other_value(seed, 0), payload);
    }
}

static void join(const piece_vec *pieces, byte_vec *out) {
    vec_each(const struct piece, piece, pieces) {
        size_t length = MIN(piece->length, (size_t)LONGEST_PAYLOAD);
        if (!length) continue;
        vec_resize(out, out->count + HEAD + length);
        uint8_t head[HEAD] = {(uint8_t)piece->file, piece->table, (uint8_t)length, (uint8_t)(length >> 8)};
        memcpy(mempcpy(out->items + out->count - HEAD - length, head, HEAD), piece->payload, length);
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    piece_vec pieces = {0};
    byte_vec payload = {0};
    byte_vec joined = {0};
    pieces_split(data, size, &pieces);
    vec_push(&joined, size && below(&seed, 4) ? data[0] : (uint8_t)below(&seed, 256));
    size_t chosen = pieces.count ? below(&seed, pieces.count) : 0;
    switch (pieces.count ? below(&seed, 24) : 0) {
    case 0:
    case 1:
    case 2:
        vec_push(&pieces, (struct piece){0});
        chosen = pieces.count - 1;
        invent_piece(&seed, vec_last(&pieces), &payload);
        break;
    case 3: pieces.items[chosen].length = 0; break;
    case 4:
        for (size_t i = 0, count = pieces.count, file = below(&seed, FILE_FINDINGS); i < count; i++) {
            struct piece copy = pieces.items[i];
            if (copy.file != pieces.items[chosen].file) continue;
            copy.file = file;
            vec_push(&pieces, copy);
        }
        break;
    default: mutate_payload(&seed, &pieces.items[chosen], &payload);
    }
    if (payload.count) {
        pieces.items[chosen].payload = payload.items;
        pieces.items[chosen].length = payload.count;
    }
    join(&pieces, &joined);
    size = MIN(joined.count, most);
    memcpy(data, joined.items, size);
    vec_free(&pieces);
    vec_free(&payload);
    vec_free(&joined);
    return size;
}
