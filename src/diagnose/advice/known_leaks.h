/* Leaks in PyTorch itself that have a public report, and those of docs/found.md, whose last two fields are empty. */
#ifndef STANCH_DIAGNOSE_ADVICE_KNOWN_LEAKS_H
#define STANCH_DIAGNOSE_ADVICE_KNOWN_LEAKS_H

#include "diagnose/finding.h"

struct known_leak {
    enum kind kind;
    const char *evidence[2]; /* patterns that the path or the native stack must show; | separates choices */
    const char *summary;
    const char *report;
    const char *free_release; /* one in which the tests' program for it no longer leaks; not always the first */
};

/* NULL unless the finding has a known leak's shape, on a release older than the one that is free of it. */
const struct known_leak *known_leaks_find(const struct diagnosis *diagnosis, const struct finding *finding,
                                          const char *torch_version);
/* A number for each, with 0 for NULL, and the way back. */
size_t known_leaks_number(const struct known_leak *leak);
const struct known_leak *known_leaks_numbered(size_t number);

#endif
