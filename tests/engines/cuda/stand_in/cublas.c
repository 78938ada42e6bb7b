/* Batched products of column-major matrices, with the checks that the BLAS makes of its arguments. */
#include "graph/scalar_meaning.h"
#include "parts.h"

enum { INVALID_VALUE = 7, WORKSPACE_ALIGNMENT = 256, ADVISED_WORKSPACE = 32 << 20 };

typedef struct Handle {
    void *stream;
    bool has_workspace;
} Handle;

static Handle handles[STAND_IN_GPUS];

int cublasCreate_v2(void **handle) {
    check_capture_mode();
    *handle = &handles[current_device()];
    return 0;
}

int cublasSetStream_v2(void *handle, void *stream) {
    *(Handle *)handle = (Handle){stream, false};
    return 0;
}

int cublasSetWorkspace_v2(void *handle, void *memory, size_t bytes) {
    behind((uintptr_t)memory, bytes, current_device());
    ((Handle *)handle)->has_workspace = bytes >= ADVISED_WORKSPACE;
    return (uintptr_t)memory % WORKSPACE_ALIGNMENT ? INVALID_VALUE : 0;
}

typedef struct Matrix {
    void *data;
    int type;
    long long row_stride, column_stride, stride;
} Matrix;

typedef struct Gemm {
    int m, n, k, batch;
    Matrix a, b, c;
} Gemm;

static double element(const Matrix *matrix, int number, int row, int column) {
    long long at = number * matrix->stride + row * matrix->row_stride + column * matrix->column_stride;
    if (matrix->type == BLAS_FLOAT16) return widen_FLOAT16(((uint16_t *)matrix->data)[at]);
    if (matrix->type == BLAS_BFLOAT16) return widen_BFLOAT16(((uint16_t *)matrix->data)[at]);
    return matrix->type == BLAS_FLOAT32 ? ((float *)matrix->data)[at] : ((double *)matrix->data)[at];
}

static void multiply(const void *arguments) {
    const Gemm *gemm = arguments;
    for (int number = 0; number < gemm->batch; number++)
        for (int j = 0; j < gemm->n; j++)
            for (int i = 0; i < gemm->m; i++) {
                double total = 0;
                for (int k = 0; k < gemm->k; k++)
                    total += element(&gemm->a, number, i, k) * element(&gemm->b, number, k, j);
                long long at = number * gemm->c.stride + i + j * gemm->c.column_stride;
                if (gemm->c.type == BLAS_FLOAT32)
                    ((float *)gemm->c.data)[at] = (float)total;
                else
                    ((double *)gemm->c.data)[at] = total;
            }
}

static Matrix matrix(const Gemm *gemm, const void *data, int type, int form, int rows, int columns, int pitch,
                     long long stride) {
    REQUIRE(pitch >= (form == BLAS_AS_IS ? rows : columns) && stride >= 0,
            "a matrix has a pitch that cuBLAS refuses");
    Matrix made = {NULL, type, form == BLAS_AS_IS ? 1 : pitch, form == BLAS_AS_IS ? pitch : 1, stride};
    long long last =
        (gemm->batch - 1) * stride + (rows - 1) * made.row_stride + (columns - 1) * made.column_stride;
    made.data = behind((uintptr_t)data,
                       (size_t)(last + 1) * (type == BLAS_FLOAT64   ? 8
                                             : type == BLAS_FLOAT32 ? 4
                                                                    : 2),
                       current_device());
    return made;
}

int cublasGemmStridedBatchedEx(GEMM_PARAMETERS) {
    const Handle *own = &handles[current_device()];
    bool wide = sums == BLAS_SUMS_FLOAT64;
    REQUIRE(handle == own && own->has_workspace, "a handle is not ready for this GPU");
    REQUIRE(a_type == b_type && (a_type == BLAS_FLOAT64) == wide &&
                c_type == (wide ? BLAS_FLOAT64 : BLAS_FLOAT32) && (wide || sums == BLAS_SUMS_FLOAT32),
            "a product's types do not go together");
    REQUIRE(is_one_and_zero(alpha, beta, wide) && algorithm == BLAS_ANY_ALGORITHM,
            "a product has more than is modelled");
    Gemm gemm = {m, n, k, .batch = batch};
    gemm.a = matrix(&gemm, a, a_type, a_form, m, k, a_pitch, a_stride);
    gemm.b = matrix(&gemm, b, b_type, b_form, k, n, b_pitch, b_stride);
    gemm.c = matrix(&gemm, c, c_type, BLAS_AS_IS, m, n, c_pitch, c_stride);
    stand_in.gemms++;
    stand_in.half_gemms += a_type != c_type;
    queue_work(own->stream, multiply, &gemm, sizeof gemm);
    return 0;
}
