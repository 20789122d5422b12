/* The shared memory that the process has made and that can outlast its mappings: files in /dev/shm, memfds, and System
 * V segments. Anyone may resize or remove one, so each is looked up again at every gauge. */
#ifndef STANCH_AGENT_BOOKS_SHARED_FILES_H
#define STANCH_AGENT_BOOKS_SHARED_FILES_H

#include <stdint.h>

#define SHARED_FOLDER "/dev/shm/"

/* These take the lock. `path` leads to what the descriptor has open. Only what it gains from now on counts. */
void shared_files_add(const char *path, int descriptor, uint32_t site);
void shared_files_see_rename(const char *path, uint32_t site);
void shared_files_add_segment(int id, uint32_t site);
/* For those that were opened before there were hooks. */
void shared_files_adopt(void);
/* Needs the lock. */
void shared_files_sweep(void);

#endif
