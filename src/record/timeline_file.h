/* A timeline on disk. It is appended to as the job runs, so a kill loses at most the entry being written. */
#ifndef STANCH_RECORD_TIMELINE_FILE_H
#define STANCH_RECORD_TIMELINE_FILE_H

#include "record/entries.h"
#include "trend/timeline.h"

#define TIMELINE_SUFFIX ".timeline"

enum { TIMELINE_TABLES = 20 };

/* How much of a timeline its file already has. All zeroes before the first write. */
struct timeline_writer {
    size_t rows[TIMELINE_TABLES];
    bool started;
    byte_vec buffer;
};

/* Appends whatever is new. A run's own file is a timeline that has only facts. */
bool timeline_file_append(struct timeline_writer *writer, const struct timeline *timeline, enum record_file file,
                          const char *path);
/* After RECORD_CUT_SHORT, `out` holds what came before the cut. It has no open scopes that later rows replace. Free it
 * whatever the status. */
enum record_status timeline_file_read(const char *path, enum record_file file, struct timeline *out);

#endif
