/* The stubs by which the methods for CUDA's pools are found, called as C++ calls a virtual method. */
#include "agent/gpu/cuda_stubs.h"
#include "check.h"

extern char cuda_stubs[];
extern void **cuda_stubs_real_vtable;
extern uint32_t cuda_stubs_called;

struct pool_id {
    uint64_t first, second;
};

typedef double method(void *self, int device, struct pool_id pool, double share, long e, long f, long g, long h,
                      long i);

static double weigh(void *self, int device, struct pool_id pool, double share, long e, long f, long g, long h, long i) {
    return (double)((uintptr_t)self + (uint64_t)device * 2 + pool.first * 3 + pool.second * 5) + share +
           (double)(e * 7 + f * 11 + g * 13 + h * 17 + i * 19);
}

static method *stub(size_t number) { return (method *)(void *)(cuda_stubs + number * STUB_SIZE); }

TEST(each_passes_a_call_on_with_all_its_arguments) {
    for (size_t number = 0; number < STUB_COUNT; number++) {
        void *vtable[STUB_COUNT] = {0};
        vtable[number] = (void *)weigh;
        cuda_stubs_real_vtable = vtable;
        assert_float_equal(stub(number)((void *)8, 1, (struct pool_id){2, 3}, 0.5, 4, 5, 6, 7, 8),
                           weigh((void *)8, 1, (struct pool_id){2, 3}, 0.5, 4, 5, 6, 7, 8), 0);
    }
    cuda_stubs_real_vtable = NULL;
}

TEST(each_keeps_the_probes_call_and_says_its_number) {
    for (size_t number = 0; number < STUB_COUNT; number++) {
        cuda_stubs_called = UINT32_MAX;
        stub(number)(NULL, 0, (struct pool_id){STUB_SENTINEL, 0}, 0, 0, 0, 0, 0, 0);
        assert_int_equal(cuda_stubs_called, number);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_passes_a_call_on_with_all_its_arguments),
        cmocka_unit_test(each_keeps_the_probes_call_and_says_its_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
