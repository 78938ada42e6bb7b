/* Each primitive by its definition, mostly an element at a time. Float sums are kept in double. */
#include "graph/evaluate_node.h"

#include <string.h>

#include "base/thread_state.h"
#include "graph/compose.h"
#include "graph/scalar_meaning.h"

/* A tensor in memory. */
typedef struct Strided {
    DType dtype;
    const Shape *shape;
    char *data;
    int64_t strides[MAX_RANK];
} Strided;

static Strided strided_view(DType dtype, const Shape *shape, const void *base, const View *view,
                            const int64_t *positions) {
    int64_t start = view_start(view, positions);
    Strided tensor = {dtype, shape, (char *)base + start * dtype_size(dtype), {0}};
    memcpy(tensor.strides, view->strides, sizeof tensor.strides);
    return tensor;
}

static Strided strided_dense(const Node *node, const void *data) {
    View dense = view_dense(&node->shape);
    return strided_view(node->dtype, &node->shape, data, &dense, NULL);
}

static Strided strided_input(const Node *input, const void *source, const int64_t *positions) {
    if (input->prim != PRIM_VIEW) return strided_dense(input, source);
    return strided_view(input->dtype, &input->shape, source, input->view, positions);
}

static int64_t place(const Strided *tensor, const int64_t *index) {
    int64_t offset = 0;
    for (int axis = 0; axis < tensor->shape->rank; axis++) offset += index[axis] * tensor->strides[axis];
    return offset;
}

static Scalar get(const Strided *tensor, const int64_t *index) {
    return scalar_load(tensor->dtype, tensor->data, place(tensor, index));
}

static void put(const Strided *tensor, const int64_t *index, Scalar value) {
    scalar_store(tensor->dtype, tensor->data, place(tensor, index), value);
}

/* Moves to the next index over these axes, in row-major order. After the last it is false, and back at 0. */
static bool advance(int64_t *index, const Shape *shape, AxisSet axes) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (!(axes & AXIS(axis))) continue;
        if (++index[axis] < shape->dims[axis]) return true;
        index[axis] = 0;
    }
    return false;
}

#define EVERY_AXIS (~(AxisSet)0)
#define FOR_EACH_INDEX(index, shape, axes) \
    for (bool more = true; more; more = advance(index, shape, axes) && !interrupt_pending())

/* Over the shape of `from`. */
static void copy(const Strided *to, const Strided *from) {
    int last = from->shape->rank - 1;
    int64_t index[MAX_RANK] = {0}, size = dtype_size(from->dtype);
    int64_t length = last < 0 ? 1 : from->shape->dims[last];
    int64_t to_step = last < 0 ? 0 : to->strides[last], from_step = last < 0 ? 0 : from->strides[last];
    FOR_EACH_INDEX (index, from->shape, last < 0 ? 0 : ALL_AXES(last)) {
        char *to_row = to->data + place(to, index) * size, *from_row = from->data + place(from, index) * size;
        if (to_step == 1 && from_step == 1)
            memcpy(to_row, from_row, (size_t)(length * size));
        else
            for (int64_t i = 0; i < length; i++)
                scalar_store(to->dtype, to_row, i * to_step,
                             scalar_load(from->dtype, from_row, i * from_step));
    }
}

static Scalar combined(Prim combine, DType dtype, Scalar a, Scalar b) {
    bool faulted = false;
    return prim_apply(combine, dtype, dtype, (Scalar[]){a, b}, &faulted);
}

/* Folding meets weights of millions of elements, mostly in these primitives, so they go a row at a time. */
#define ROW_PRIMITIVES(X) X(ADD) X(SUB) X(MUL) X(DIV)

static bool float32_rows(const Node *node, const Strided *inputs, const Strided *result) {
#define OR_IS(id) || node->prim == PRIM_##id
    int last = node->shape.rank - 1;
    if (node->dtype != FUSEL_FLOAT32 || last < 0 || !(false ROW_PRIMITIVES(OR_IS))) return false;
    int64_t index[MAX_RANK] = {0}, a_step = inputs[0].strides[last], b_step = inputs[1].strides[last];
    FOR_EACH_INDEX (index, &node->shape, ALL_AXES(last)) {
        const float *a = (const float *)inputs[0].data + place(&inputs[0], index);
        const float *b = (const float *)inputs[1].data + place(&inputs[1], index);
        float *to = (float *)result->data + place(result, index);
#define ROW_CASE(id)                                                                \
    for (int64_t i = 0; node->prim == PRIM_##id && i < node->shape.dims[last]; i++) \
        to[i] = id##_FLOAT32(a[i * a_step], b[i * b_step]);
        ROW_PRIMITIVES(ROW_CASE)
    }
    return true;
}

/* Over these axes, in their order, from `index` on. */
static double float32_sum(const Strided *x, int64_t *index, AxisSet axes) {
    int inner = last_axis(axes);
    double total = prim_identity(PRIM_ADD, FUSEL_FLOAT64).as_FLOAT64;
    FOR_EACH_INDEX (index, x->shape, axes & ~AXIS(inner)) {
        const float *row = (const float *)x->data + place(x, index);
        for (int64_t i = 0; i < x->shape->dims[inner]; i++) total += row[i * x->strides[inner]];
    }
    return total;
}

static bool elementwise(const Node *node, const Strided *inputs, const Strided *result) {
    if (float32_rows(node, inputs, result)) return !interrupt_pending();
    bool faulted = false;
    int64_t index[MAX_RANK] = {0};
    FOR_EACH_INDEX (index, &node->shape, EVERY_AXIS) {
        Scalar operands[3];
        for (int i = 0; i < node->input_count; i++) operands[i] = get(&inputs[i], index);
        put(result, index,
            prim_apply(node->prim, inputs[node->input_count - 1].dtype, node->dtype, operands, &faulted));
    }
    return !faulted && !interrupt_pending();
}

static void reduce(const Node *node, const Strided *x, void *result) {
    Prim combine = node->reduce.combine;
    DType wide = prim_total_dtype(combine, node->dtype);
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = 0; i < node->count && !interrupt_pending();
         i++, advance(index, x->shape, ~node->reduce.axes)) {
        Scalar total = prim_identity(combine, wide);
        if (combine == PRIM_ADD && node->dtype == FUSEL_FLOAT32 && node->reduce.axes)
            total.as_FLOAT64 = float32_sum(x, index, node->reduce.axes);
        else
            FOR_EACH_INDEX (index, x->shape, node->reduce.axes)
                total = combined(combine, wide, total, scalar_cast(get(x, index), node->dtype, wide));
        scalar_store(node->dtype, result, i, scalar_cast(total, wide, node->dtype));
    }
}

static void concat(const Node *node, const void *const *sources, const int64_t *positions, Strided rest) {
    for (int i = 0; i < node->input_count; i++) {
        Strided part = strided_input(node->inputs[i], sources[i], positions);
        copy(&rest, &part);
        rest.data +=
            part.shape->dims[node->along.axis] * rest.strides[node->along.axis] * dtype_size(node->dtype);
    }
}

/* The place in `table` of the element that `indices[index]` names. */
static int64_t indexed_place(const Strided *table, const Strided *indices, const int64_t *index, int axis) {
    return place(table, index) + (get(indices, index).as_INT64 - index[axis]) * table->strides[axis];
}

static void gather(const Node *node, const Strided *table, const Strided *indices, const Strided *result) {
    int64_t index[MAX_RANK] = {0};
    FOR_EACH_INDEX (index, &node->shape, EVERY_AXIS)
        put(result, index,
            scalar_load(node->dtype, table->data, indexed_place(table, indices, index, node->along.axis)));
}

static void scatter(const Node *node, const Strided *indices, const Strided *updates, const Strided *result) {
    int64_t index[MAX_RANK] = {0};
    FOR_EACH_INDEX (index, updates->shape, EVERY_AXIS) {
        int64_t target = indexed_place(result, indices, index, node->along.axis);
        Scalar value = get(updates, index);
        if (node->along.combine != PRIM_NONE)
            value = combined(node->along.combine, node->dtype, scalar_load(node->dtype, result->data, target),
                             value);
        scalar_store(node->dtype, result->data, target, value);
    }
}

static Scalar add_product(DType dtype, Scalar total, Scalar a, Scalar b) {
    if (dtype == FUSEL_FLOAT32)
        return (Scalar){.as_FLOAT64 = total.as_FLOAT64 + (double)a.as_FLOAT32 * b.as_FLOAT32};
    return combined(PRIM_ADD, dtype, total, combined(PRIM_MUL, dtype, a, b));
}

static void matmul(const Node *node, const Strided *a, const Strided *b, const Strided *result) {
    int row = node->shape.rank - 2, column = row + 1;
    int64_t index[MAX_RANK] = {0};
    FOR_EACH_INDEX (index, &node->shape, EVERY_AXIS) {
        int64_t a_start = place(a, index) - index[column] * a->strides[column];
        int64_t b_start = place(b, index) - index[row] * b->strides[row];
        Scalar total = {0};
        for (int64_t k = 0; k < a->shape->dims[column] && !interrupt_pending(); k++)
            total = add_product(node->dtype, total,
                                scalar_load(a->dtype, a->data, a_start + k * a->strides[column]),
                                scalar_load(b->dtype, b->data, b_start + k * b->strides[row]));
        put(result, index, scalar_cast(total, prim_total_dtype(PRIM_ADD, node->dtype), node->dtype));
    }
}

/* The element of x that one element of the filter meets, for one element of the result. */
static Scalar under_tap(const Node *node, const Strided *x, const int64_t *index, const int64_t *tap) {
    const Convolution *convolution = node->convolution;
    int last = node->shape.rank - 1;
    int64_t source[MAX_RANK] = {index[0]};
    for (int axis = 0; axis < last - 1; axis++) {
        int64_t at = index[axis + 1] * convolution->strides[axis] + tap[axis] * convolution->dilations[axis] -
                     convolution->pad_before[axis];
        if (at < 0 || at >= x->shape->dims[axis + 1]) return (Scalar){0};
        source[axis + 1] = at;
    }
    int64_t group = index[last] / (node->shape.dims[last] / convolution->groups);
    source[last] = group * (x->shape->dims[last] / convolution->groups) + tap[last - 1];
    return get(x, source);
}

static void convolve(const Node *node, const Strided *x, const Strided *filter, const Strided *result) {
    int last = node->shape.rank - 1;
    int64_t index[MAX_RANK] = {0}, tap[MAX_RANK] = {0};
    for (int64_t i = 0; i < node->count && !interrupt_pending();
         i++, advance(index, &node->shape, EVERY_AXIS)) {
        Scalar total = {0};
        tap[last] = index[last];
        FOR_EACH_INDEX (tap, filter->shape, ALL_AXES(last))
            total = add_product(node->dtype, total, under_tap(node, x, index, tap), get(filter, tap));
        put(result, index, scalar_cast(total, prim_total_dtype(PRIM_ADD, node->dtype), node->dtype));
    }
}

static void scan(const Node *node, const Strided *x, const Strided *result) {
    int axis = node->along.axis;
    DType wide = prim_total_dtype(node->along.combine, node->dtype);
    int64_t index[MAX_RANK] = {0}, length = node->shape.dims[axis];
    FOR_EACH_INDEX (index, &node->shape, ~AXIS(axis)) {
        Scalar total = {0};
        for (int64_t i = 0; i < length && !interrupt_pending(); i++) {
            index[axis] = node->along.backward ? length - 1 - i : i;
            Scalar term = scalar_cast(get(x, index), node->dtype, wide);
            total = i ? combined(node->along.combine, wide, total, term) : term;
            put(result, index, scalar_cast(total, wide, node->dtype));
        }
    }
}

static bool sorts_below(DType dtype, Scalar a, Scalar b) {
    if (combined(PRIM_NOT_EQUAL, dtype, b, b).as_BOOL) return combined(PRIM_EQUAL, dtype, a, a).as_BOOL;
    return combined(PRIM_LESS, dtype, a, b).as_BOOL;
}

/* An insertion sort that keeps only as many as the result has. */
static void argsort(const Node *node, const Strided *x, const Strided *result) {
    int axis = node->along.axis;
    int64_t index[MAX_RANK] = {0}, kept = node->shape.dims[axis], step = result->strides[axis];
    FOR_EACH_INDEX (index, &node->shape, ~AXIS(axis)) {
        int64_t *order = (int64_t *)(void *)result->data + place(result, index), row = place(x, index);
        for (int64_t i = 0; i < x->shape->dims[axis] && !interrupt_pending(); i++) {
            Scalar value = scalar_load(x->dtype, x->data, row + i * x->strides[axis]);
            int64_t rank = i < kept ? i : kept;
            for (; rank > 0; rank--) {
                Scalar other =
                    scalar_load(x->dtype, x->data, row + order[(rank - 1) * step] * x->strides[axis]);
                if (!(node->along.backward ? sorts_below(x->dtype, other, value)
                                           : sorts_below(x->dtype, value, other)))
                    break;
                if (rank < kept) order[rank * step] = order[(rank - 1) * step];
            }
            if (rank < kept) order[rank * step] = i;
        }
    }
}

bool evaluate_node(const Node *node, const void *const *sources, const int64_t *positions, void *result) {
    Strided inputs[3], out = strided_dense(node, result), part;
    for (int i = 0; i < node->input_count && i < 3; i++)
        inputs[i] = strided_input(node->prim == PRIM_VIEW ? node : node->inputs[i], sources[i], positions);
    switch (node->prim) {
    case PRIM_IOTA:
        for (int64_t i = 0; i < node->count && !interrupt_pending(); i++)
            put(&out, &i, scalar_from_int(node->dtype, i));
        break;
    case PRIM_VIEW: copy(&out, &inputs[0]); break;
    case PRIM_REDUCE: reduce(node, &inputs[0], result); break;
    case PRIM_CONCAT: concat(node, sources, positions, out); break;
    case PRIM_GATHER: gather(node, &inputs[0], &inputs[1], &out); break;
    case PRIM_UPDATE_SLICE:
        copy(&out, &inputs[0]);
        part = strided_view(node->dtype, inputs[1].shape, result, node->view, positions);
        copy(&part, &inputs[1]);
        break;
    case PRIM_MATMUL: matmul(node, &inputs[0], &inputs[1], &out); break;
    case PRIM_CONVOLVE: convolve(node, &inputs[0], &inputs[1], &out); break;
    case PRIM_SCAN: scan(node, &inputs[0], &out); break;
    case PRIM_ARGSORT: argsort(node, &inputs[0], &out); break;
    case PRIM_SCATTER:
        copy(&out, &inputs[0]);
        scatter(node, &inputs[1], &inputs[2], &out);
        break;
    case ELEMENTWISE_CASES: return elementwise(node, inputs, &out);
    case PRIM_INPUT:
    case PRIM_CONSTANT:
    case NO_PRIMITIVE_CASES: break; /* the caller has their elements */
    }
    return !interrupt_pending();
}
