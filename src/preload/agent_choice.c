#include "preload/agent_choice.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/elf.h"
#include "base/file.h"
#include "base/text.h"
#include "record/broker.h"
#include "record/facts.h"

static char marker[PATH_MAX];

static bool create(const char *path) {
    int descriptor = broker_open(path, O_WRONLY | O_CREAT | O_EXCL);
    if (descriptor >= 0) close(descriptor);
    return descriptor >= 0;
}

/* The marker tells the report, and keeps a thousand such children from each saying the same. */
static void stay_off(const char *folder, const char *python, const char *reason) {
    snprintf(marker, sizeof(marker), "%s/%s" UNWATCHED_SUFFIX, folder, python);
    if (create(marker))
        dprintf(STDERR_FILENO, "stanch: not watching process %d, which runs %s: %s\n", getpid(), python, reason);
}

static bool start_agent(const char *stem, const char *name, struct agent_contract *contract) {
    char library[PATH_MAX];
    snprintf(library, sizeof(library), "%s%s.so", stem, name);
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): whoever set it also set LD_PRELOAD */
    void *agent = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    void (*start)(struct agent_contract *) = NULL;
    if (agent) *(void **)&start = dlsym(agent, "stanch_agent_start");
    if (start) start(contract);
    return start != NULL;
}

static void watch_python(const char *version, const char *stem, const char *folder, struct agent_contract *contract) {
    bool free_threaded = strstr(version, "free-threading") != NULL;
    char python[64];
    char minor[16];
    char listed[24];
    TEXT_SET(python, "%sPython %.*s", free_threaded ? "free-threaded " : "", (int)strspn(version, "0123456789."),
             version);
    TEXT_SET(minor, "%.*s", (int)strspn(version + 2, "0123456789") + 2, version);
    TEXT_SET(listed, " %s,", minor);
    if (free_threaded) {
        stay_off(folder, python, "Stanch does not support free-threaded Python");
    } else if (!strstr(" " PYTHON_VERSIONS ",", listed)) {
        stay_off(folder, python, "this Stanch was built for Python " PYTHON_VERSIONS);
    } else if (!start_agent(stem, minor, contract)) {
        stay_off(folder, python, dlerror());
    }
}

static int uses_header(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    return !strstr(library->dlpi_name, "libstanch_preload") && elf_names_symbol(library, "stanch_event_v1");
}

static bool program_of(long pid, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof(link), "/proc/%ld/exe", pid);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static bool descends_from_python(void) {
    char path[PATH_MAX];
    for (long pid = getppid(); pid > 1 && program_of(pid, path) && !text_ends_with(path, "/_stanch");) {
        if (strstr(text_after_last(path, '/'), "python")) return true;
        snprintf(path, sizeof(path), "/proc/%ld/status", pid);
        pid = (long)file_number(path, "PPid:", 0);
    }
    return false;
}

/* The marker lets the report name a program that it does not judge. */
static bool announce_users_program(const char *folder) {
    char program[PATH_MAX];
    char path[PATH_MAX];
    if (!program_of(getpid(), program) || elf_is_systems(program) || descends_from_python()) return false;
    if (TEXT_SET(path, "%s/%s" PROGRAM_SUFFIX, folder, text_after_last(program, '/'))) create(path);
    return true;
}

/* A shell, a compiler or whatever a Python job starts is a helper, and grows by design, unless it uses stanch.h. */
void agent_choice_load(struct agent_contract *contract) {
    const char *stem = getenv(AGENT_VARIABLE);
    const char *folder = getenv(RECORD_VARIABLE);
    const char *(*get_version)(void) = NULL;
    *(void **)&get_version = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    dlerror();
    if (!stem || !folder || !strrchr(stem, '/')) return;
    broker_start(folder);
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/" PYTHON_FILE, folder);
    if (get_version) {
        create(path);
        watch_python(get_version(), stem, folder, contract);
        return;
    }
    contract->marked = dl_iterate_phdr(uses_header, NULL);
    if (!contract->marked && (!announce_users_program(folder) || !broker_is_missing(path))) return;
    if (dlsym(RTLD_DEFAULT, "__asan_init")) {
        dprintf(STDERR_FILENO, "stanch: not watching process %d, which uses AddressSanitizer\n", getpid());
        return;
    }
    dlerror();
    if (!start_agent(stem, BARE_AGENT, contract))
        dprintf(STDERR_FILENO, "stanch: not watching process %d: %s\n", getpid(), dlerror());
}

/* An unwatched process that used PyTorch was more than a helper. */
__attribute__((destructor)) static void confess_torch(void) {
    int descriptor = marker[0] && dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD) ? broker_open(marker, O_WRONLY) : -1;
    if (descriptor < 0) return;
    dprintf(descriptor, "torch\n");
    close(descriptor);
}
