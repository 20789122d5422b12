#include "agent/steps/stop_at.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>

#include "agent/contract.h"
#include "agent/core/identity.h"
#include "agent/ledger/high_water.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/reserves.h"
#include "base/file.h"
#include "base/text.h"
#include "record/broker.h"
#include "record/facts.h"

enum { LOOKS_ON_THE_WAY = 256 };

uint64_t stop_at_bytes;
static int signal_number;
static void (*before_signal)(void);
static int64_t large_at_last_look;

void stop_at_start(void (*on_reaching)(void)) {
    before_signal = on_reaching;
    char *rest = getenv(CEILING_VARIABLE);
    if (!rest) return;
    stop_at_bytes = strtoull(rest, &rest, 10);
    signal_number = (int)strtol(rest, NULL, 10);
}

struct outcome {
    bool is_first;
    bool signals_self;
};

/* `stanch run` passes it on to the job's other main processes, within a second. */
static void look(void *argument) {
    struct outcome *outcome = argument;
    int64_t used[SPACE_COUNT] = {0};
    used[SPACE_HOST] =
        (int64_t)((file_number("/proc/self/status", "RssAnon:", 0) + file_number("/proc/self/status", "RssShmem:", 0)) *
                  KIB);
    int fullest = SPACE_HOST;
    for (int space = SPACE_CUDA; space < SPACE_COUNT; space++) {
        used[space] = MAX(high_water_level((uint8_t)space), RELAXED_GET(reserves_of_torch[space].reserved));
        if (used[space] > used[fullest]) fullest = space;
    }
    if (!stop_at_bytes || used[fullest] < (int64_t)stop_at_bytes) return;
    RELAXED_SET(stop_at_bytes, 0);
    char words[PATH_MAX];
    TEXT_SET(words, "%s/" CEILING_FILE, agent.folder);
    int descriptor = broker_open(words, O_WRONLY | O_CREAT | O_EXCL);
    if (descriptor < 0 && errno == EEXIST) return;
    *outcome = (struct outcome){true, identity_is(ROLE_MAIN)};
    TEXT_SET(words, "pid %d bytes %ld space %d signalled %d\n", getpid(), used[fullest], fullest,
             outcome->signals_self);
    file_write_quietly(descriptor, words, strlen(words));
    file_close(descriptor);
}

void stop_at_check(bool must, uint64_t untouched) {
    int64_t large = ledger_large_bytes() - (int64_t)untouched;
    int64_t before = RELAXED_GET(large_at_last_look);
    if (!must && large < before + (int64_t)(RELAXED_GET(stop_at_bytes) / LOOKS_ON_THE_WAY)) return;
    RELAXED_SET(large_at_last_look, large);
    struct outcome outcome = {0};
    agent_locked(look, &outcome);
    if (outcome.is_first) before_signal();
    if (outcome.signals_self) kill(getpid(), signal_number);
}
