/* The cells of the notebook that asks. Their code has no file, so their numbers and their text come with the question.
 */
#ifndef STANCH_DIAGNOSE_CELLS_H
#define STANCH_DIAGNOSE_CELLS_H

#include <stddef.h>

struct cell {
    const char *file; /* as its code objects have it */
    const char *name; /* "cell 3" */
    const char *source;
};

/* Takes the three strings of each cell in turn, each with its NUL. They must last. */
void cells_load(const char *strings, size_t size);
/* NULL if it is no cell's. */
const struct cell *cells_find(const char *file);

#endif
