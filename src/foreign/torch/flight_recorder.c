/* c10d keeps its latest collectives in a ring. The ring's size is read from the recorder itself, since its default
 * differs by release and the job may have changed its environment since. */
#include "foreign/torch/torch.h"

#include <pthread.h>
#include <sys/param.h>

#include "base/text.h"

/* The leading fields of c10d::FlightRecorder, and of NCCLTraceBuffer before it. */
struct recorder {
    uint8_t enabled, captures_cpp_stack;
    pthread_mutex_t mutex;
    uintptr_t entries, entries_end, storage_end;
    size_t max_entries, next, id;
};

bool torch_is_flight_recorder(const char *symbol) {
    return (text_starts_with(symbol, "_ZZN4c10d14FlightRecorder") ||
            text_starts_with(symbol, "_ZZN4c10d15NCCLTraceBuffer")) &&
           strstr(symbol, "3getEvE8instance");
}

/* Calibration cannot make a recorder, so one that is laid out some other way must fail here. */
static bool is_plausible(const struct recorder *recorder) {
    return recorder->enabled == 1 && recorder->captures_cpp_stack <= 1 && recorder->entries < recorder->entries_end &&
           recorder->entries_end <= recorder->storage_end && recorder->next < recorder->max_entries;
}

struct torch_ring torch_flight_recorder_ring(const mappings *memory, uintptr_t address) {
    const struct recorder *recorder = (const struct recorder *)address;
    if (!mappings_cover(memory, address, sizeof(*recorder)) || !is_plausible(recorder)) return (struct torch_ring){0};
    /* A reset starts the ids again, and keeps the entries. */
    size_t items = MAX(recorder->next, MIN(recorder->id, recorder->max_entries));
    return (struct torch_ring){recorder->entries, recorder->max_entries, items};
}
