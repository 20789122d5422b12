/* One thread leaks, and so has snapshots taken, while another forks children that use the loader. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stanch.h"

enum { STEPS = 300, SECONDS_UNTIL_HUNG = 100 };

static atomic_int done;
static atomic_int failed;
static void *volatile kept[STEPS];

static void *spawn(void *unused) {
    while (!done && !failed) {
        if (fork() == 0) {
            alarm(SECONDS_UNTIL_HUNG);
            _exit(!dlopen("libm.so.6", RTLD_NOW));
        }
        int status = 0;
        wait(&status);
        failed = status != 0;
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, spawn, NULL);
    for (int step = 0; step < STEPS; step++) {
        stanch_step();
        usleep(1000);
        kept[step] = malloc(1 << 20);
    }
    done = 1;
    pthread_join(thread, NULL);
    return failed;
}
