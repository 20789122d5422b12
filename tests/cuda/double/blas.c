/* cuBLAS needs a double too: the real one reaches the driver through a private copy of the runtime. */
#include "streams.h"

#include <stdlib.h>
#include <string.h>

typedef enum { BLAS_SUCCESS = 0, BLAS_ALLOCATION_FAILED = 3, BLAS_EXECUTION_FAILED = 13 } BlasStatus;

typedef struct {
    Stream *stream;
    int math_mode, pointer_mode;
} Handle;

/* The size of cublasLtMatmulHeuristicResult_t. All zeros mean an algorithm that works and needs no workspace. */
enum { HEURISTIC_SIZE = 96 };

#define BLAS(work) translate(DRIVER(work))

static BlasStatus translate(Status status) {
    if (status == OUT_OF_MEMORY) return BLAS_ALLOCATION_FAILED;
    return status ? BLAS_EXECUTION_FAILED : BLAS_SUCCESS;
}

static Status create(Handle **handle) {
    *handle = calloc(1, sizeof **handle);
    return *handle ? SUCCESS : OUT_OF_MEMORY;
}

static Status destroy(Handle *handle) {
    free(handle);
    return SUCCESS;
}

static Status offer_algorithm(void *results, int *count) {
    memset(results, 0, HEURISTIC_SIZE);
    return STORE(count, 1);
}

EXPORT BlasStatus cublasCreate_v2(Handle **handle) { return BLAS(create(handle)); }
EXPORT BlasStatus cublasDestroy_v2(Handle *handle) { return BLAS(destroy(handle)); }
EXPORT BlasStatus cublasSetStream_v2(Handle *handle, Stream *stream) { return BLAS(STORE(&handle->stream, stream)); }
EXPORT BlasStatus cublasSetMathMode(Handle *handle, int mode) { return BLAS(STORE(&handle->math_mode, mode)); }
EXPORT BlasStatus cublasGetMathMode(Handle *handle, int *mode) { return BLAS(STORE(mode, handle->math_mode)); }
EXPORT BlasStatus cublasSetPointerMode_v2(Handle *handle, int mode) { return BLAS(STORE(&handle->pointer_mode, mode)); }
EXPORT BlasStatus cublasGetPointerMode_v2(Handle *handle, int *mode) { return BLAS(STORE(mode, handle->pointer_mode)); }
EXPORT BlasStatus cublasSetWorkspace_v2(void) { return BLAS(SUCCESS); }
EXPORT BlasStatus cublasSetSmCountTarget(void) { return BLAS(SUCCESS); }

#define PRODUCT(name) \
    EXPORT BlasStatus name(Handle *handle) { return BLAS(stream_submit(handle->stream)); }

PRODUCT(cublasSdot_v2)
PRODUCT(cublasDdot_v2)
PRODUCT(cublasDotEx)
PRODUCT(cublasSgemv_v2)
PRODUCT(cublasDgemv_v2)
PRODUCT(cublasSgemm_v2)
PRODUCT(cublasDgemm_v2)
PRODUCT(cublasSgemmEx)
PRODUCT(cublasGemmEx)
PRODUCT(cublasSgemmStridedBatched)
PRODUCT(cublasDgemmStridedBatched)
PRODUCT(cublasGemmStridedBatchedEx)

EXPORT BlasStatus cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d,
                                                 void *preference, int wanted, void *results, int *count) {
    (void)handle, (void)operation, (void)a, (void)b, (void)c, (void)d, (void)preference;
    return BLAS(wanted > 0 ? offer_algorithm(results, count) : INVALID_VALUE);
}

EXPORT BlasStatus cublasLtMatmul(void *handle, void *operation, void *alpha, void *a, void *a_layout, void *b,
                                 void *b_layout, void *beta, void *c, void *c_layout, void *d, void *d_layout,
                                 void *algorithm, void *workspace, size_t workspace_size, Stream *stream) {
    (void)handle, (void)operation, (void)alpha, (void)a, (void)a_layout, (void)b, (void)b_layout, (void)beta;
    (void)c, (void)c_layout, (void)d, (void)d_layout, (void)algorithm, (void)workspace, (void)workspace_size;
    return BLAS(stream_submit(stream));
}
