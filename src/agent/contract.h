/* The contract between the preloaded library, which owns the names malloc, free and so on, and the agent.
 *
 * This folder is what lives in the job. It must not change the job's results, abort it, or make it wait without limit.
 * Each folder in it includes only those before it in docs/development.md. */
#ifndef STANCH_AGENT_CONTRACT_H
#define STANCH_AGENT_CONTRACT_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* What `stanch run` tells every process of the job. */
#define AGENT_VARIABLE "STANCH_AGENT"   /* the path of the agents' libraries, up to AGENT_STEM */
#define RECORD_VARIABLE "STANCH_RECORD" /* the run's folder */
#define CONTAIN_VARIABLE "STANCH_CONTAIN"
#define PEAK_VARIABLE "STANCH_PEAK"
#define CEILING_VARIABLE "STANCH_STOP_AT" /* a number of bytes, a space, and a signal's number */

/* How `stanch run` asks a process for a snapshot. A process with no handler for this signal ignores it. */
#define REQUEST_SIGNAL SIGURG
enum { REQUEST_VALUE = 0x57a9c4 };

struct allocator {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    void (*free)(void *block);
    int (*posix_memalign)(void **out, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*mmap)(void *address, size_t size, int protection, int flags, int descriptor, off_t offset);
    int (*munmap)(void *address, size_t size);
    void *(*mremap)(void *address, size_t old_size, size_t new_size, int flags, ...);
    size_t (*malloc_usable_size)(void *block); /* never hooked; NULL unless it is known to go with `realloc` */
};

/* A version of Python follows, as in libstanch_agent_3.12.so, or the name of the agent for a program with no Python. */
#define AGENT_STEM "libstanch_agent_"
#define BARE_AGENT "bare"

/* For the calls of stanch.h. */
typedef void event_receiver(int event, const char *name, const void *address, size_t size, int device);

struct agent_contract {
    struct allocator allocator; /* the next in line; the agent puts its hooks there */
    event_receiver *event;
    bool marked; /* a program with no Python uses stanch.h */
};

__attribute__((visibility("default"))) void stanch_agent_start(struct agent_contract *contract);

#endif
