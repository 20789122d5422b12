#include "cli/progress.h"

#include <stdio.h>
#include <unistd.h>

enum { FEWEST = 8, WIDTH = 30 };

void progress_show(size_t done, size_t all) {
    static const char filled[WIDTH + 1] = "##############################";
    static int drawn;
    if (all < FEWEST || !isatty(STDERR_FILENO)) return;
    if (done >= all) {
        fprintf(stderr, "\r%*s\r", drawn, "");
    } else if (done % (all / 100 + 1) == 0) {
        drawn = fprintf(stderr, "\rstanch: [%-*.*s] %zu of %zu processes", WIDTH, (int)(done * WIDTH / all), filled,
                        done, all);
    }
}
