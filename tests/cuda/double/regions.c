#include "regions.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* More than the kernel's default limit on mappings allows. Untouched entries cost no memory. */
enum { MOST_REGIONS = 1 << 16 };

/* In falling order of address, the order in which the kernel hands them out, so most insertions move nothing. */
static Region regions[MOST_REGIONS];
static size_t region_count;

static char *map_pages(size_t size, int protection) {
    long address =
        syscall(SYS_mmap, 0L, size, (long)protection, (long)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE), -1L, 0L);
    if (address == -1) return NULL;
    /* With huge pages, one written byte would cost megabytes. */
    syscall(SYS_madvise, address, size, (long)MADV_NOHUGEPAGE);
    return (char *)address;
}

static void unmap_region(const Region *region) {
    if (region->start) syscall(SYS_munmap, region->start, region->size);
    if (region->contents && region->contents != region->start) syscall(SYS_munmap, region->contents, region->size);
}

static size_t first_at_or_below(const void *address) {
    size_t low = 0, high = region_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uintptr_t)regions[middle].start > (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool insert(Region region) {
    if (region_count == MOST_REGIONS) return false;
    size_t index = first_at_or_below(region.start);
    memmove(&regions[index + 1], &regions[index], (region_count - index) * sizeof region);
    regions[index] = region;
    region_count++;
    return true;
}

/* A reservation is only addresses: cuMemCreate pays for what is mapped there. */
static size_t cost(const Region *region) {
    return region->kind == REGION_DEVICE || region->kind == REGION_POOLED ? region->size : 0;
}

Region *region_containing(const void *address) {
    size_t index = first_at_or_below(address);
    if (index == region_count) return NULL;
    return (uintptr_t)address - (uintptr_t)regions[index].start < regions[index].size ? &regions[index] : NULL;
}

Region *region_starting_at(const void *address, RegionKind kind) {
    Region *region = region_containing(address);
    return region && region->start == address && region->kind == kind ? region : NULL;
}

bool region_is_on_device(const Region *region) {
    return region->kind != REGION_PINNED && region->kind != REGION_REGISTERED;
}

Status region_create(void **start, size_t size, RegionKind kind, int device) {
    Region region = {.size = size, .kind = kind, .device = device};
    *start = NULL;
    if (!size) return SUCCESS;
    if (!device_take(device, cost(&region))) return OUT_OF_MEMORY;
    region.contents = map_pages(size, PROT_READ | PROT_WRITE);
    region.start = region_is_on_device(&region) ? map_pages(size, PROT_NONE) : region.contents;
    if (region.start && region.contents && insert(region)) return STORE(start, region.start);
    unmap_region(&region);
    device_give_back(device, cost(&region));
    return OUT_OF_MEMORY;
}

Status region_register(void *start, size_t size) {
    if (!start || !size) return INVALID_VALUE;
    size_t index = first_at_or_below((char *)start + size - 1);
    if (index < region_count && (uintptr_t)regions[index].start + regions[index].size > (uintptr_t)start)
        return ALREADY_REGISTERED;
    return insert((Region){start, start, size, REGION_REGISTERED, device_current()}) ? SUCCESS : OUT_OF_MEMORY;
}

void region_destroy(Region *region) {
    if (region->kind != REGION_REGISTERED) unmap_region(region);
    device_give_back(region->device, cost(region));
    region_count--;
    memmove(region, region + 1, (size_t)(&regions[region_count] - region) * sizeof *region);
    /* A stale address would look like a reference to whatever is mapped there next. */
    regions[region_count] = (Region){0};
}

void region_clear(char *contents, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t head = -(uintptr_t)contents % page;
    if (head > size) head = size;
    size_t tail = (size - head) % page;
    memset(contents, 0, head);
    syscall(SYS_madvise, contents + head, size - head - tail, (long)MADV_DONTNEED);
    memset(contents + size - tail, 0, tail);
}
