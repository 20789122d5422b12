/* Puts hooks into the import tables of loaded libraries. This calls the loader, so never use it under the lock. */
#ifndef STANCH_AGENT_CORE_GOT_HOOKS_H
#define STANCH_AGENT_CORE_GOT_HOOKS_H

#include "agent/contract.h"
#include "base/elf.h"
#include "base/vec.h"

struct got_hook {
    const char *name;
    void (*hook)(void);
    /* Where the real function goes, as the first library to import it has it. One that has another is left alone.
     * NULL for a weak symbol that nothing defines. */
    void *next;
    const char *only_in; /* a part of a library's path, or NULL for all */
};

#define GOT_HOOK(name, hook, next, only_in) {name, (void (*)(void))(hook), (void *)&(next), only_in}

/* Where the first libraries import a set's functions. To find that in PyTorch's takes longer than a whole check. */
struct got_slots {
    size_t libraries;
    size_t count;
    struct got_slot {
        void **address;
        uint32_t library;
        uint32_t hook;
    } list[4096];
};

struct got_hook_set {
    const struct got_hook *hooks;
    size_t count;
    struct got_slots *slots; /* for a set that is put in again and again, or NULL */
    size_t libraries_done;
    unsigned long long unloads; /* how many the loader had counted by then */
    bool at_work;
    bool restoring;
    bool only_known; /* a hook whose `next` is not set yet is left out */
    bool met_rival;  /* a library was left alone, since it has another function of the same name */
};

/* Patches the libraries that have been loaded since the last call. Returns whether there were any. */
bool got_hooks_patch(struct got_hook_set *set);
/* Takes the hooks out again. One that is being called, or whose address the job has kept, must go on working. */
void got_hooks_restore(struct got_hook_set *set);
/* Sets each hook's `next` to the function that calls of its name reach, if that is this library's. */
void got_hooks_find(const struct dl_phdr_info *library, const struct got_hook *hooks, size_t count);
/* Hooks those functions for good, also for the libraries that are yet to be loaded. Returns false if it cannot. */
bool got_hooks_divert(const struct dl_phdr_info *library, const struct got_hook *hooks, size_t count);
/* The function that a call of this name reaches. */
void *got_hooks_resolve(const char *name);
/* Sets the table's malloc_usable_size to that of the library which has its realloc, if that has one. */
void got_hooks_find_usable_size(struct allocator *table);
/* Changes a pointer that the loader may have made read-only, as it does import tables and vtables. */
bool got_hooks_write(void **slot, void *value);

#endif
