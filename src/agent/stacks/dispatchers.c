#include "agent/stacks/dispatchers.h"

#include <string.h>

/* Starlette runs a handler that is no coroutine in one of AnyIO's threads. */
static const struct dispatcher {
    const char *file;
    enum calls calls;
} dispatchers[] = {
    {"/asyncio/events.py", CALLS_TASKS},
    {"/concurrent/futures/thread.py", CALLS_TASKS},
    {"/aiohttp/web_", CALLS_REQUESTS},
    {"/anyio/_backends/", CALLS_REQUESTS},
    {"/django/core/handlers/", CALLS_REQUESTS},
    {"/flask/app.py", CALLS_REQUESTS},
    {"/grpc/_server.py", CALLS_REQUESTS},
    {"/gunicorn/workers/", CALLS_REQUESTS},
    {"/socketserver.py", CALLS_REQUESTS},
    {"/starlette/", CALLS_REQUESTS},
    {"/tornado/web.py", CALLS_REQUESTS},
    {"/uvicorn/protocols/", CALLS_REQUESTS},
    {"/waitress/", CALLS_REQUESTS},
};

enum calls dispatchers_find(const char *file) {
    for (size_t i = 0; i < COUNT_OF(dispatchers); i++) {
        if (strstr(file, dispatchers[i].file)) return dispatchers[i].calls;
    }
    return CALLS_NONE;
}
