/* Reads from a function's bytecode where one of its variables can be deleted. That a tensor's data is not used again
 * says nothing of its name: the code may ask for its shape, take something else from its container, or go round a loop.
 */
#ifndef STANCH_DIAGNOSE_PEAKS_VARIABLES_H
#define STANCH_DIAGNOSE_PEAKS_VARIABLES_H

#include "diagnose/holders/analysis.h"
#include "diagnose/peaks/outline.h"
#include "diagnose/peaks/replay.h"

struct variable {
    name_id name;
    const struct mention *position; /* of its frame, whose other mentions follow */
    const struct mention *end;
    struct line_range function;
};

/* `root` is a frame or a module. Returns false unless it is the user's and running, and no other function reads it. */
bool variables_find(const struct analysis *analysis, node_id root, name_id name, struct variable *out);

struct deletion {
    uint32_t bound_at;
    struct statement after;
    bool is_after_loop;
    uint32_t read_again;    /* a line that would then miss the name, or 0 */
    uint32_t deleted_again; /* likewise */
};

struct deletion variables_place_deletion(const struct variable *variable, const struct outline *outline,
                                         uint32_t last_use);
/* A read of an attribute by this name anywhere in the user's code but these lines, or NULL. */
const struct mention *variables_other_read(const struct analysis *analysis, name_id attribute, struct line_range lines);

#endif
