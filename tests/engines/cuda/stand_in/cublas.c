/* Batched products of column-major matrices, with the checks that the BLAS makes of its arguments. */
#include "parts.h"

enum { INVALID_VALUE = 7, WORKSPACE_ALIGNMENT = 256 };

typedef struct Handle {
    void *stream;
    bool has_workspace;
} Handle;

static Handle handles[STAND_IN_GPUS];

int cublasCreate_v2(void **handle) {
    REQUIRE(!stand_in.capturing, "cuBLAS was started during a capture");
    *handle = &handles[current_device()];
    return 0;
}

int cublasSetStream_v2(void *handle, void *stream) {
    *(Handle *)handle = (Handle){stream, false};
    return 0;
}

int cublasSetWorkspace_v2(void *handle, void *memory, size_t bytes) {
    behind((uintptr_t)memory, bytes, current_device());
    ((Handle *)handle)->has_workspace = true;
    return (uintptr_t)memory % WORKSPACE_ALIGNMENT ? INVALID_VALUE : 0;
}

typedef struct Matrix {
    void *data;
    long long row_stride, column_stride, stride;
} Matrix;

typedef struct Gemm {
    size_t size;
    int m, n, k, batch;
    Matrix a, b, c;
} Gemm;

static double element(const Gemm *gemm, const Matrix *matrix, int number, int row, int column) {
    long long at = number * matrix->stride + row * matrix->row_stride + column * matrix->column_stride;
    return gemm->size == sizeof(float) ? ((float *)matrix->data)[at] : ((double *)matrix->data)[at];
}

static void multiply(const void *arguments) {
    const Gemm *gemm = arguments;
    for (int number = 0; number < gemm->batch; number++)
        for (int j = 0; j < gemm->n; j++)
            for (int i = 0; i < gemm->m; i++) {
                double total = 0;
                for (int k = 0; k < gemm->k; k++)
                    total += element(gemm, &gemm->a, number, i, k) * element(gemm, &gemm->b, number, k, j);
                long long at = number * gemm->c.stride + i + j * gemm->c.column_stride;
                if (gemm->size == sizeof(float))
                    ((float *)gemm->c.data)[at] = (float)total;
                else
                    ((double *)gemm->c.data)[at] = total;
            }
}

static Matrix matrix(const Gemm *gemm, const void *data, int form, int rows, int columns, int pitch,
                     long long stride) {
    REQUIRE(pitch >= (form == BLAS_AS_IS ? rows : columns) && stride >= 0,
            "a matrix has a pitch that cuBLAS refuses");
    Matrix made = {NULL, form == BLAS_AS_IS ? 1 : pitch, form == BLAS_AS_IS ? pitch : 1, stride};
    long long last =
        (gemm->batch - 1) * stride + (rows - 1) * made.row_stride + (columns - 1) * made.column_stride;
    made.data = behind((uintptr_t)data, (size_t)(last + 1) * gemm->size, current_device());
    return made;
}

#define DEFINE_GEMM(name, Type)                                                             \
    int name(GEMM_PARAMETERS(Type)) {                                                       \
        const Handle *own = &handles[current_device()];                                     \
        REQUIRE(handle == own && own->has_workspace, "a handle is not ready for this GPU"); \
        REQUIRE(*alpha == 1 && *beta == 0, "a product has more than is modelled");          \
        Gemm gemm = {sizeof(Type), m, n, k, .batch = batch};                                \
        gemm.a = matrix(&gemm, a, a_form, m, k, a_pitch, a_stride);                         \
        gemm.b = matrix(&gemm, b, b_form, k, n, b_pitch, b_stride);                         \
        gemm.c = matrix(&gemm, c, BLAS_AS_IS, m, n, c_pitch, c_stride);                     \
        stand_in.gemms++;                                                                   \
        queue_work(own->stream, multiply, &gemm, sizeof gemm);                              \
        return 0;                                                                           \
    }

DEFINE_GEMM(cublasSgemmStridedBatched, float)
DEFINE_GEMM(cublasDgemmStridedBatched, double)
