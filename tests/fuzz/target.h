/* What the fuzz targets share. Each runs in an empty folder of its own, and aborts where a promise is broken. */
#ifndef STANCH_TESTS_FUZZ_TARGET_H
#define STANCH_TESTS_FUZZ_TARGET_H

#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : __builtin_trap())

void target_write_file(const char *path, const void *bytes, size_t length);
/* UTF-8 with no control but the end of a line. */
bool target_is_printable(const text *output);
bool target_is_json(const text *output);

#endif
