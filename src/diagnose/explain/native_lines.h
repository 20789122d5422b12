/* Gives functions and lines to the native frames of a program with no Python, from its files as they are now. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_NATIVE_LINES_H
#define STANCH_DIAGNOSE_EXPLAIN_NATIVE_LINES_H

#include "trend/timeline.h"

/* Lines need debug information, and libdw. Without them a frame keeps its library as its file. */
void native_lines_resolve(struct timeline *timeline);

#endif
