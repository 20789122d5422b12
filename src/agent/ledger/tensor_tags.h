/* Tells the data of tensors and arrays from other blocks, by the library whose code asks for them. */
#ifndef STANCH_AGENT_LEDGER_TENSOR_TAGS_H
#define STANCH_AGENT_LEDGER_TENSOR_TAGS_H

#include <stdbool.h>
#include <stddef.h>

/* A smaller block shares most of its pages with its neighbours. */
enum { SMALLEST_DATA_BLOCK = 16 * 1024 };

/* Looks for the libraries that are not known yet. The caller has the loader's list. */
void tensor_tags_look(void);
bool tensor_tags_know_torch(void);
/* `caller` is where the call that made the block returns to. */
void tensor_tags_tag(const void *block, const void *caller);

#endif
