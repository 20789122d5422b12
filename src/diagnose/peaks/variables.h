/* Reads from a function's bytecode where one of its variables can be deleted. That a tensor's data is not used again
 * says nothing of its name: the code may ask for its shape, take something else from its container, or go round a loop.
 */
#ifndef STANCH_DIAGNOSE_PEAKS_VARIABLES_H
#define STANCH_DIAGNOSE_PEAKS_VARIABLES_H

#include "diagnose/holders/analysis.h"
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
    uint32_t after;      /* a line */
    uint32_t loop;       /* the first line of the loop that must have ended, or 0 */
    uint32_t read_again; /* a line that would then miss the name, or 0 */
};

struct deletion variables_place_deletion(const struct variable *variable, uint32_t last_use);

#endif
