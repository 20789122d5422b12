#include "agent/books/stocks.h"

#include <dirent.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>

#include "agent/books/resource_hooks.h"
#include "agent/books/shared_files.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/sites.h"
#include "agent/snapshot/headroom.h"
#include "base/file.h"

enum { RISES_TO_MATTER = 2, SMALLEST_SHARED_RISE = 256 * 1024 };

/* From Linux 6.2 the folder's size says. A listing has a descriptor of its own, and two entries that are none. */
static uint64_t count_descriptors(void) {
    struct stat folder;
    if (stat("/proc/self/fd", &folder) == 0 && folder.st_size > 0) return (uint64_t)folder.st_size;
    DIR *all = opendir("/proc/self/fd");
    if (!all) return recording.stocks[RESOURCE_DESCRIPTORS].written.count;
    uint64_t count = 0;
    while (readdir(all)) count++;
    closedir(all);
    return count - MIN(count, (uint64_t)3);
}

/* Of the whole machine. */
static uint64_t shared_memory(void) {
    struct sysinfo machine;
    return sysinfo(&machine) == 0 ? (uint64_t)machine.sharedram * machine.mem_unit : 0;
}

static uint64_t left_under(uint64_t limit, uint64_t count) {
    return limit >= (uint64_t)1 << 62 ? 0 : limit > count ? limit - count : 1;
}

static uint64_t room_for(struct stock stock) {
    struct rlimit limit;
    struct statfs disk;
    switch (stock.resource) {
    case RESOURCE_DESCRIPTORS:
        return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? left_under(limit.rlim_cur, stock.count) : 0;
    case RESOURCE_MAPPINGS: return left_under(file_number("/proc/sys/vm/max_map_count", "", UINT64_MAX), stock.count);
    case RESOURCE_SHARED_FILES:
        return statfs(SHARED_FOLDER, &disk) == 0 && disk.f_blocks
                   ? left_under(disk.f_bavail * (uint64_t)disk.f_bsize, 0)
                   : 0;
    default: return left_under(headroom_in_tasks(""), 0);
    }
}

static void attribute_rest(uint8_t resource, int64_t rest) {
    int64_t *fewest = &recording.stocks[resource].fewest_unattributed;
    *fewest = recording.stocks[resource].written.samples ? MIN(*fewest, rest) : rest;
    uint32_t site = sites_add_unattributed(resource);
    tallies_add(site, (struct tally){0, rest - *fewest - tallies_of(site).blocks});
}

static void add_stock(struct stock stock) {
    struct stock_watch *watch = &recording.stocks[stock.resource];
    uint64_t margin = stock.resource == RESOURCE_SHARED_FILES ? SMALLEST_SHARED_RISE : 0;
    watch->rises += watch->written.samples && stock.count > watch->highest + margin;
    if (!watch->written.samples || stock.count > watch->highest + margin) watch->highest = stock.count;
    if (watch->written.samples && stock.count == watch->written.count) return;
    if (watch->rises) stock.room = room_for(stock);
    stock.samples = recording.samples;
    watch->written = stock;
    vec_push(&agent.timeline.stocks, stock);
}

/* Only an audit counts mappings, and those of files are known in between. */
static void add_stocks(void *argument) {
    uint64_t *counts = argument;
    attribute_rest(RESOURCE_DESCRIPTORS,
                   (int64_t)counts[RESOURCE_DESCRIPTORS] - resource_hooks_count(RESOURCE_DESCRIPTORS));
    attribute_rest(RESOURCE_THREADS, (int64_t)counts[RESOURCE_THREADS] - resource_hooks_count(RESOURCE_THREADS));
    counts[RESOURCE_MAPPINGS] = (uint64_t)MAX(recording.books.other_mappings + recording.ledger.mapped_files, 0);
    for (int resource = RESOURCE_DESCRIPTORS; resource <= RESOURCE_SHARED_FILES; resource++)
        add_stock((struct stock){.resource = (uint8_t)resource, .count = counts[resource]});
    shared_files_sweep();
}

void stocks_read(uint64_t threads, uint64_t descendants) {
    uint64_t counts[RESOURCE_COUNT] = {[RESOURCE_DESCRIPTORS] = count_descriptors(),
                                       [RESOURCE_THREADS] = threads,
                                       [RESOURCE_PROCESSES] = descendants,
                                       [RESOURCE_SHARED_FILES] = shared_memory()};
    agent_locked(add_stocks, counts);
}

bool stocks_are_rising(void) {
    return MAX(MAX(recording.stocks[RESOURCE_DESCRIPTORS].rises, recording.stocks[RESOURCE_THREADS].rises),
               recording.stocks[RESOURCE_SHARED_FILES].rises) >= RISES_TO_MATTER;
}
