/* An input of the records target. Its first byte chooses what is asked of the record, and pieces follow: a byte for the
 * file, a byte for the table, 16 bits of length, and a payload. The target frames each as an entry with a right
 * checksum, since a fuzzer would never get past one by chance. Table 0 stands for bytes that are written as they are.
 */
#ifndef STANCH_TESTS_FUZZ_PIECES_H
#define STANCH_TESTS_FUZZ_PIECES_H

#include "base/vec.h"

/* The numbers are stored in the seeds. */
enum piece_file {
    FILE_RUN,
    FILE_TIMELINE,
    FILE_GRAPH,
    FILE_OLDER_GRAPH,
    FILE_OUT_OF_MEMORY,
    FILE_OTHER_TIMELINE, /* a second run's, which has these pieces after all those of the first */
    FILE_FINDINGS,       /* rows of place, width and value, to be written over the findings that were stored */
    FILE_STOPPED,
    FILE_CEILING,
    FILE_PYTHON,
    FILE_PROGRAM,
    FILE_UNWATCHED,
    FILE_UNFINISHED,
    FILE_PEAK,
    FILE_LIFETIMES,
    FILE_COUNT
};

struct piece {
    enum piece_file file;
    uint8_t table;
    const uint8_t *payload;
    size_t length;
};

typedef VEC(struct piece) piece_vec;
typedef VEC(uint64_t) number_vec;

/* The pieces point into `data`. */
void pieces_split(const uint8_t *data, size_t size, piece_vec *out);
void pieces_decode(const struct piece *piece, number_vec *out);

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

#endif
