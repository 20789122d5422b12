/* The address ranges that CUDA knows. Their pages come from raw system calls, which Stanch's hooks do not see. */
#pragma once

#include "double.h"

typedef enum {
    REGION_DEVICE,     /* cudaMalloc */
    REGION_POOLED,     /* cudaMallocAsync */
    REGION_RESERVED,   /* cuMemAddressReserve */
    REGION_PINNED,     /* cudaHostAlloc */
    REGION_REGISTERED, /* cudaHostRegister: the pages are the caller's */
} RegionKind;

/* The host cannot read a device's addresses, so their bytes live at `contents`. For host memory the two are equal. */
typedef struct {
    char *start, *contents;
    size_t size;
    RegionKind kind;
    int device;
} Region;

/* A pointer to a region is good until the next one is added or removed. */
Region *region_containing(const void *address);
Region *region_starting_at(const void *address, RegionKind kind);
bool region_is_on_device(const Region *region);

/* Maps a region that reads as zero. Device and pooled regions count against the device's capacity. */
Status region_create(void **start, size_t size, RegionKind kind, int device);
Status region_register(void *start, size_t size);
void region_destroy(Region *region);

/* Zeroes a part of a device region's contents, and returns its whole pages to the system. */
void region_clear(char *contents, size_t size);
