#include "agent/ledger/ledger.h"

#include <dlfcn.h>

#include "agent/alloc/cxx_exceptions.h"
#include "agent/core/forked_children.h"
#include "agent/core/got_hooks.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/scopes.h"
#include "base/text.h"
#include "foreign/cxx/cxx.h"

enum { WHAT_SLOT = 2, WHAT_WITHOUT_BACKTRACE_SLOT = 3 };

static void (*next_throw)(void *object, const void *type, void (*destroy)(void *));
static bool torch_builds_message_lazily;

/* Only these are known to answer without a lock or the GIL. */
static const char *message_of(const void *object, uintptr_t type) {
    bool from_torch = rtti_type_is_a(NULL, type, TORCH_ERROR_CLASS);
    if (!from_torch && !rtti_type_is_a(NULL, type, "St13runtime_error") &&
        !rtti_type_is_a(NULL, type, "St11logic_error"))
        return "";
    const char *(*const *methods)(const void *) = (void *)word_at((uintptr_t)object);
    const char *message =
        methods[from_torch && torch_builds_message_lazily ? WHAT_WITHOUT_BACKTRACE_SLOT : WHAT_SLOT](object);
    return message ? message : "";
}

static void see(const void *object, uintptr_t type) {
    const char *message = message_of(object, type);
    char line[LONGEST_EXCEPTION];
    char thrown[LONGEST_EXCEPTION];
    TEXT_SET(line, "%.*s", (int)strcspn(message, "\n"), message);
    TEXT_SET(thrown, "%s %s", rtti_type_name(NULL, type), line);
    bool from_cuda = strstr(line, "CUDA") || strstr(line, "cuda");
    if (from_cuda && ledger_is_collecting()) forked_children_see_error(line);
    if (scopes_are_open())
        scopes_see_exception(thrown, stacks_current(SIZE_MAX)->site, from_cuda && strstr(line, "captur"));
}

static void hook_throw(void *object, const void *type, void (*destroy)(void *)) {
    if (RELAXED_GET(agent.on) && (scopes_are_open() || ledger_is_collecting()) && agent_enter()) {
        see(object, (uintptr_t)type);
        agent_leave();
    }
    next_throw(object, type, destroy);
}

static void learn_torch_errors(void) {
    void *c10 = torch_builds_message_lazily ? NULL : dlopen(TORCH_CORE_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    if (!c10) return;
    torch_builds_message_lazily = dlsym(c10, TORCH_ERROR_WHAT) != NULL;
    dlclose(c10);
}

void cxx_exceptions_watch(void) {
    static const struct got_hook hooks[] = {GOT_HOOK("__cxa_throw", hook_throw, next_throw, NULL)};
    static struct got_hook_set set = {.hooks = hooks, .count = COUNT_OF(hooks)};
    if (got_hooks_patch(&set)) learn_torch_errors();
}
