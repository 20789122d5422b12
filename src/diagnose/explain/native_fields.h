/* Gives the pointers among PyTorch's C++ objects the names by which Python knows them. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_NATIVE_FIELDS_H
#define STANCH_DIAGNOSE_EXPLAIN_NATIVE_FIELDS_H

#include "diagnose/finding.h"

/* The `via` of a pointer that has no name. */
#define NATIVE_FIELD "(native field)"

void native_fields_name(struct diagnosis *diagnosis, struct hop *hops, size_t count);

#endif
