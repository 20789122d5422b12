// Leaks through the form of new that its argument names, and uses every other form rightly.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <new>
#include <vector>

#include "stanch.h"

struct alignas(256) Aligned {
    char bytes[1 << 16];
};

static std::vector<void *> kept;

int main(int, char **arguments) {
    size_t wrong = 0;
    for (int step = 0; step < 30; step++) {
        stanch_step();
        std::vector<long *> tiny(1000);
        for (long *&each : tiny) each = new long(step);
        for (long *each : tiny) {
            wrong += *each != step;
            delete each;
        }
        Aligned *volatile aligned = new (std::nothrow) Aligned[2];
        wrong += reinterpret_cast<uintptr_t>(aligned) % alignof(Aligned) != 0;
        delete[] aligned;
        if (strcmp(arguments[1], "plain") == 0) kept.push_back(new char[1 << 16]);
        if (strcmp(arguments[1], "aligned") == 0) kept.push_back(new Aligned);
    }
    volatile size_t too_much = size_t{1} << 60;
    printf("%zu wrong, %p\n", wrong, operator new(too_much, std::nothrow));
    try {
        kept.push_back(operator new(too_much));
    } catch (const std::bad_alloc &) {
        puts("refused");
    }
}
