/* A server with a pool allocator of its own. A request that cannot be parsed leaves its transaction open, and so its
 * buffer is never given back to the pool. With --fixed, the error path ends the transaction too.
 *
 *   cc -g -I"$(python -c 'import stanch; print(stanch.get_include())')" pool_server.c -o pool_server
 *   stanch run -- ./pool_server
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <stanch.h>

enum { BUFFER_SIZE = 64 * 1024, BUFFERS_PER_SLAB = 16, REQUESTS = 60 };

union buffer {
    union buffer *next_free;
    char bytes[BUFFER_SIZE];
};

static union buffer *free_list;

static void pool_grow(void) {
    union buffer *slab = malloc(BUFFERS_PER_SLAB * sizeof(*slab));
    if (!slab) abort();
    stanch_region_added(slab, BUFFERS_PER_SLAB * sizeof(*slab), STANCH_HOST);
    for (int i = 0; i < BUFFERS_PER_SLAB; i++) {
        slab[i].next_free = free_list;
        free_list = &slab[i];
    }
}

static union buffer *pool_take(void) {
    if (!free_list) pool_grow();
    union buffer *buffer = free_list;
    free_list = buffer->next_free;
    stanch_block_allocated(buffer, sizeof(*buffer), STANCH_HOST);
    return buffer;
}

static void pool_give(union buffer *buffer) {
    stanch_block_freed(buffer);
    buffer->next_free = free_list;
    free_list = buffer;
}

static union buffer *transaction_begin(void) {
    union buffer *buffer = pool_take();
    stanch_scope_begin("transaction", buffer);
    return buffer;
}

static void transaction_end(union buffer *buffer) {
    stanch_scope_end("transaction", buffer);
    pool_give(buffer);
}

static bool serve(int request, bool fixed) {
    union buffer *buffer = transaction_begin();
    snprintf(buffer->bytes, sizeof(buffer->bytes), "%s /items/%d", request % 2 ? "GET" : "GTE", request);
    if (strncmp(buffer->bytes, "GET ", 4) != 0) {
        if (fixed) transaction_end(buffer);
        return false;
    }
    transaction_end(buffer);
    return true;
}

int main(int argc, char **argv) {
    bool fixed = argc > 1 && strcmp(argv[1], "--fixed") == 0;
    int served = 0;
    for (int request = 0; request < REQUESTS; request++) {
        served += serve(request, fixed);
        stanch_step();
    }
    printf("served %d of %d\n", served, REQUESTS);
    return 0;
}
