/* Matmuls of floats through cuBLAS. Halves are read as they are, and summed as float32s. */
#include <limits.h>
#include <pthread.h>

#include "engines/cuda/gpu.h"
#include "engines/cuda/libraries.h"
#include "engines/cuda/vendor.h"
#include "kernels/describe.h"

/* Batch axes that do not merge take a call for each index; with more, the generated kernel is quicker. */
enum { MOST_CALLS = 64 };

/* cuBLAS is column-major, so it is asked for the transposed product: b' a'. */
typedef struct Matrix {
    int form, pitch;
    int64_t stride; /* to the next matrix of the batch */
} Matrix;

typedef struct Gemm {
    VendorCall base;
    DType stored, dtype; /* of the operands, and of the result */
    Product product;     /* whose batch axes are those that take separate calls */
    Matrix a, b;
    int64_t batch, calls;
} Gemm;

/* A handle holds a stream, so its users take turns. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *handles[MAX_GPUS];

static bool lay_out(Matrix *matrix, int64_t rows, int64_t row_stride, int64_t columns,
                    int64_t column_stride) {
    int64_t row_pitch = rows > 1 ? row_stride : columns, column_pitch = columns > 1 ? column_stride : rows;
    bool by_rows = (columns == 1 || column_stride == 1) && row_pitch >= columns;
    bool by_columns = (rows == 1 || row_stride == 1) && column_pitch >= rows;
    int64_t pitch = by_rows ? row_pitch : column_pitch;
    matrix->form = by_rows ? BLAS_AS_IS : BLAS_TRANSPOSED;
    matrix->pitch = (int)pitch;
    return (by_rows || by_columns) && pitch <= INT_MAX && rows <= INT_MAX && columns <= INT_MAX &&
           matrix->stride >= 0;
}

/* Takes the innermost batch axes, for as long as one stride covers them. */
static void take_batch(Gemm *gemm) {
    Product *product = &gemm->product;
    for (gemm->batch = 1; product->batch_rank; gemm->batch *= product->batch[--product->batch_rank].extent) {
        int64_t a = product->batch[product->batch_rank - 1].a_stride;
        int64_t b = product->batch[product->batch_rank - 1].b_stride;
        if (gemm->batch == 1) gemm->a.stride = a, gemm->b.stride = b;
        if (a != gemm->batch * gemm->a.stride || b != gemm->batch * gemm->b.stride) break;
    }
    gemm->calls = 1;
    for (int axis = 0; axis < product->batch_rank; axis++) gemm->calls *= product->batch[axis].extent;
}

static bool check(int status, Error *error) {
    return !status || error_set(error, status == BLAS_OUT_OF_MEMORY ? FUSEL_NO_MEMORY : FUSEL_INTERNAL,
                                "cuBLAS failed with status %d", status);
}

static void *start(const VendorCall *base, Context *cx, int device) {
    enum { OLDEST_WITH_BFLOAT16 = 80 };
    const Cublas *cublas = cublas_library(NULL);
    if (!cublas ||
        (((const Gemm *)base)->stored == FUSEL_BFLOAT16 && gpu_architecture(device) < OLDEST_WITH_BFLOAT16))
        return NULL;
    pthread_mutex_lock(&lock);
    if (!handles[device] && !check(cublas->cublasCreate_v2(&handles[device]), cx->error))
        handles[device] = NULL;
    void *handle = handles[device];
    pthread_mutex_unlock(&lock);
    return handle;
}

static int type_of(DType dtype) {
    static const int types[DTYPE_COUNT] = {[FUSEL_FLOAT16] = BLAS_FLOAT16,
                                           [FUSEL_BFLOAT16] = BLAS_BFLOAT16,
                                           [FUSEL_FLOAT32] = BLAS_FLOAT32,
                                           [FUSEL_FLOAT64] = BLAS_FLOAT64};
    return types[dtype];
}

static int queue_call(const Gemm *gemm, void *handle, const VendorRun *run, int64_t call) {
    const Product *product = &gemm->product;
    int64_t a = 0, b = 0, c = call * gemm->batch * product->c_batch_stride, size = dtype_size(gemm->stored);
    for (int64_t axis = product->batch_rank - 1; axis >= 0; call /= product->batch[axis--].extent) {
        a += call % product->batch[axis].extent * product->batch[axis].a_stride;
        b += call % product->batch[axis].extent * product->batch[axis].b_stride;
    }
    bool wide = gemm->dtype == FUSEL_FLOAT64;
    int stored = type_of(gemm->stored);
    return cublas_library(NULL)->cublasGemmStridedBatchedEx(
        handle, gemm->b.form, gemm->a.form, (int)product->columns, (int)product->rows, (int)product->depth,
        wide ? (void *)&(double){1} : &(float){1}, run->b + b * size, stored, gemm->b.pitch, gemm->b.stride,
        run->a + a * size, stored, gemm->a.pitch, gemm->a.stride, &(double){0},
        run->result + c * dtype_size(gemm->dtype), type_of(gemm->dtype), (int)product->columns,
        product->c_batch_stride, (int)gemm->batch, wide ? BLAS_SUMS_FLOAT64 : BLAS_SUMS_FLOAT32,
        BLAS_ANY_ALGORITHM);
}

static bool queue(const VendorCall *base, void *handle, const VendorRun *run, Error *error) {
    const Gemm *gemm = (const Gemm *)base;
    const Cublas *cublas = cublas_library(NULL);
    pthread_mutex_lock(&lock);
    /* Setting the stream forgets the workspace. */
    int status = cublas->cublasSetStream_v2(handle, run->stream);
    if (!status) status = cublas->cublasSetWorkspace_v2(handle, run->workspace, VENDOR_WORKSPACE_BYTES);
    for (int64_t call = 0; !status && call < gemm->calls; call++)
        status = queue_call(gemm, handle, run, call);
    pthread_mutex_unlock(&lock);
    return check(status, error);
}

const VendorCall *cublas_call(Context *cx, const LibraryCall *call) {
    if (call->node->prim != PRIM_MATMUL || !dtype_is(call->node->dtype, KIND_FLOAT)) return NULL;
    Gemm gemm = {{start, queue, NULL},
                 call->operands[0].address.buffer->dtype,
                 call->node->dtype,
                 .product = library_describe(call).product};
    const Product *product = &gemm.product;
    take_batch(&gemm);
    bool fits =
        gemm.calls <= MOST_CALLS && gemm.batch <= INT_MAX &&
        lay_out(&gemm.a, product->rows, product->a_row_stride, product->depth, product->a_depth_stride) &&
        lay_out(&gemm.b, product->depth, product->depth_axes[PRODUCT_SPATIAL_RANK].b_stride, product->columns,
                product->b_column_stride);
    return fits ? context_copy(cx, &gemm, 1, sizeof gemm) : NULL;
}
