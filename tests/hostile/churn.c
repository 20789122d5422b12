/* Threads with no GIL that allocate, load and unload a library, walk the loader's list, and come and go. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

void churn_start(const char *library);
void churn_keep_loader(void);

static void *allocate(void *unused) {
    for (size_t size = 1; size < 100000; size *= 3) {
        void *volatile block = malloc(size);
        free(block);
    }
    return unused;
}

static void *come_and_go(void *unused) {
    for (pthread_t thread; pthread_create(&thread, NULL, allocate, NULL) == 0; usleep(500)) pthread_join(thread, NULL);
    return unused;
}

static void *load(void *library) {
    for (void *handle; (handle = dlopen(library, RTLD_NOW)); usleep(100)) dlclose(handle);
    abort();
}

void churn_start(const char *library) {
    pthread_t thread;
    pthread_create(&thread, NULL, come_and_go, NULL);
    pthread_create(&thread, NULL, load, (void *)library);
}

static int stay(struct dl_phdr_info *library, size_t size, void *barrier) {
    (void)library, (void)size;
    pthread_barrier_wait(barrier);
    for (;;) pause();
}

static void *walk(void *barrier) {
    dl_iterate_phdr(stay, barrier);
    return NULL;
}

/* As a thread does whose callback waits for the GIL. */
void churn_keep_loader(void) {
    static pthread_barrier_t barrier;
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, walk, &barrier);
    pthread_barrier_wait(&barrier);
}
