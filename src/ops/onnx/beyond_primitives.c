/* Det, whose pivots depend on the data, and BitCast, for which no primitive exists. Both run on the host. */
#include <math.h>
#include <string.h>

#include "ops/onnx/on_host.h"

/* One step of Gaussian elimination with partial pivoting. Gives the determinant's factor. */
static double eliminate(double *matrix, int64_t size, int64_t column) {
    int64_t best = column;
    for (int64_t row = column + 1; row < size; row++)
        if (!(fabs(matrix[row * size + column]) <= fabs(matrix[best * size + column]))) best = row;
    double *top = matrix + column * size, pivot = matrix[best * size + column];
    for (int64_t i = column; i < size; i++) {
        double held = top[i];
        top[i] = matrix[best * size + i];
        matrix[best * size + i] = held;
    }
    for (double *row = top + size; pivot != 0 && row < matrix + size * size; row += size) {
        double factor = row[column] / pivot;
        for (int64_t i = column + 1; i < size; i++) row[i] -= factor * top[i];
    }
    return best == column ? pivot : -pivot;
}

bool onnx_determinant(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    Shape batch = x->shape;
    batch.rank -= 2;
    if (batch.rank < 0 || x->shape.dims[batch.rank] != x->shape.dims[batch.rank + 1] ||
        !dtype_is(x->dtype, KIND_FLOAT))
        return host_fail(hosting, "%s%s holds no square matrices of floats", dtype_name(x->dtype),
                         shape_text(&x->shape).text);
    int64_t size = x->shape.dims[batch.rank];
    const double *matrices = host_elements_as(hosting, 0, FUSEL_FLOAT64);
    double *matrix = HOST_SCRATCH(hosting, double, tensor_count(x) ? size *size : 0);
    void *result = host_output(hosting, 0, x->dtype, &batch);
    for (int64_t i = 0; matrices && matrix && result && i < shape_count(&batch); i++) {
        double determinant = 1;
        memcpy(matrix, matrices + i * size * size, (size_t)(size * size) * sizeof *matrix);
        for (int64_t column = 0; column < size && !host_interrupted(hosting); column++)
            determinant *= eliminate(matrix, size, column);
        scalar_store(x->dtype, result, i, scalar_from_double(x->dtype, determinant));
    }
    return context_ok(hosting->cx);
}

bool onnx_bit_cast(Hosting *hosting) {
    const Tensor *x = hosting->inputs[0];
    DType dtype = attribute_dtype(hosting, "to", FUSEL_NO_DTYPE);
    if (!dtype) return host_fail(hosting, "needs the attribute 'to'");
    if (!dtype_is(x->dtype, KIND_ANY) || !dtype_is(dtype, KIND_ANY) ||
        dtype_bits(dtype) != dtype_bits(x->dtype))
        return host_fail(hosting, "cannot take the bits of %s as %s", dtype_name(x->dtype),
                         dtype_name(dtype));
    uint8_t *bytes = host_output(hosting, 0, dtype, &x->shape);
    if (bytes && tensor_count(x)) memcpy(bytes, x->data, (size_t)tensor_bytes(x));
    for (int64_t i = 0; bytes && dtype == FUSEL_BOOL && i < tensor_count(x); i++) bytes[i] = bytes[i] != 0;
    return bytes != NULL;
}
