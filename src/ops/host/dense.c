#include "ops/host/dense.h"

bool host_expect_rank(Hosting *hosting, int input, int rank) {
    const Shape *shape = &hosting->inputs[input]->shape;
    return rank == ANY_RANK || shape->rank == rank ||
           host_fail(hosting, "input %d has shape %s, and must have rank %d", input, shape_text(shape).text,
                     rank);
}

bool host_expect_like(Hosting *hosting, int input, DType dtype, const Shape *shape) {
    const Tensor *tensor = hosting->inputs[input];
    return (tensor->dtype == dtype && shape_equal(&tensor->shape, shape)) ||
           host_fail(hosting, "input %d is %s%s, and must be %s%s", input, dtype_name(tensor->dtype),
                     shape_text(&tensor->shape).text, dtype_name(dtype), shape_text(shape).text);
}

static bool expect_kind(Hosting *hosting, int input, unsigned kinds, const char *what) {
    DType dtype = hosting->inputs[input]->dtype;
    return dtype_is(dtype, kinds) ||
           host_fail(hosting, "input %d is %s where %s are needed", input, dtype_name(dtype), what);
}

const int64_t *host_indices(Hosting *hosting, int input, int rank) {
    return expect_kind(hosting, input, KIND_INTEGER, "integers") && host_expect_rank(hosting, input, rank)
               ? host_elements_as(hosting, input, FUSEL_INT64)
               : NULL;
}

const StringHandle *host_strings(Hosting *hosting, int input) {
    return expect_kind(hosting, input, KIND_STRING, "strings")
               ? host_elements_as(hosting, input, FUSEL_STRING)
               : NULL;
}

bool host_string(Hosting *hosting, int input, Bytes *string) {
    const StringHandle *handles = host_strings(hosting, input);
    if (!handles) return false;
    if (tensor_count(hosting->inputs[input]) != 1)
        return host_fail(hosting, "input %d must be one string", input);
    *string = string_of(*handles);
    return true;
}

bool host_shape(Hosting *hosting, int input, int64_t least, Shape *shape) {
    const int64_t *dims = host_indices(hosting, input, ANY_RANK);
    int64_t rank = tensor_count(hosting->inputs[input]);
    if (!dims) return false;
    if (rank > MAX_RANK) return host_fail(hosting, "input %d lists more than %d dimensions", input, MAX_RANK);
    bool valid = true;
    for (shape->rank = 0; shape->rank < rank; shape->rank++)
        valid &= (shape->dims[shape->rank] = dims[shape->rank]) >= least;
    return valid || host_fail(hosting, "input %d is no valid shape", input);
}

bool host_join_shapes(Hosting *hosting, const Shape *leading, const Shape *shape, int first, Shape *joined) {
    if (first > shape->rank) return host_fail(hosting, "shape %s has too few axes", shape_text(shape).text);
    if (leading->rank + shape->rank - first > MAX_RANK)
        return host_fail(hosting, "its result would have more than %d axes", MAX_RANK);
    *joined = *leading;
    for (int axis = first; axis < shape->rank; axis++) joined->dims[joined->rank++] = shape->dims[axis];
    return true;
}

void *host_zeros(Hosting *hosting, int output, DType dtype, const Shape *shape) {
    void *elements = host_output(hosting, output, dtype, shape);
    return elements ? memset(elements, 0, (size_t)(shape_count(shape) * dtype_size(dtype))) : NULL;
}

void fill_elements(void *to, const void *element, int64_t size, int64_t count) {
    if (!count || !size) return;
    if (size == 1) {
        memset(to, *(const char *)element, (size_t)count);
        return;
    }
    copy_run(to, element, size);
    for (int64_t done = size, total = size * count; done < total; done *= 2)
        memcpy((char *)to + done, to, (size_t)MIN(done, total - done));
}

#define COPY_EACH(bytes) \
    for (int64_t i = 0; i < count; i++) memcpy(to + i * (bytes), from + i * stride * (bytes), (size_t)(bytes))

/* Gives the end of what it wrote. */
static char *copy_from_axis(char *to, const char *from, int64_t size, const Shape *shape,
                            const int64_t *strides, int axis) {
    int64_t count = shape->dims[axis], stride = strides[axis];
    if (axis == shape->rank - 2 && strides[axis + 1] == 1) {
        int64_t bytes = shape->dims[axis + 1] * size;
        for (int64_t i = 0; i < count; i++) copy_run(to + i * bytes, from + i * stride * size, bytes);
        return to + count * bytes;
    }
    if (axis < shape->rank - 1) {
        for (int64_t i = 0; i < count; i++)
            to = copy_from_axis(to, from + i * stride * size, size, shape, strides, axis + 1);
        return to;
    }
    if (stride == 1)
        copy_run(to, from, count * size);
    else if (stride == 0)
        fill_elements(to, from, size, count);
    else if (size == 8)
        COPY_EACH(8);
    else
        COPY_EACH(size);
    return to + count * size;
}

void copy_strided(void *to, const void *from, int64_t size, const Shape *shape, const int64_t *strides) {
    Shape merged = {1, {1}};
    int64_t steps[MAX_RANK] = {1};
    for (int axis = 0; axis < shape->rank; axis++) {
        int last = merged.rank - 1;
        if (shape->dims[axis] == 0) return;
        if (shape->dims[axis] == 1) continue;
        if (merged.dims[last] > 1 && steps[last] != strides[axis] * shape->dims[axis])
            merged.dims[last = merged.rank++] = 1;
        merged.dims[last] *= shape->dims[axis];
        steps[last] = strides[axis];
    }
    copy_from_axis(to, from, size, &merged, steps, 0);
}

typedef struct Weave {
    char *whole;
    int64_t row_bytes;
    const Strand *parts;
    int count;
    bool splits;
} Weave;

#define COPY_ROWS(bytes) \
    for (int64_t i = 0; i < rows; i++) memcpy(to + i * to_pitch, from + i * from_pitch, bytes)

static inline void copy_rows(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, int64_t bytes,
                             int64_t rows) {
    if (bytes == 4)
        COPY_ROWS(4);
    else if (bytes == 8)
        COPY_ROWS(8);
    else if (bytes == 32)
        COPY_ROWS(32);
    else if (bytes == 64)
        COPY_ROWS(64);
    else
        for (int64_t i = 0; i < rows; i++) copy_run(to + i * to_pitch, from + i * from_pitch, bytes);
}

/* A few rows at a time, so that the whole is passed through once, and nearly in order. */
static void weave_rows(void *argument, int64_t first, int64_t end) {
    enum { ROWS_AT_ONCE = 16 };
    const Weave *weave = argument;
    for (; first < end; first += ROWS_AT_ONCE) {
        int64_t rows = MIN(ROWS_AT_ONCE, end - first);
        char *whole = weave->whole + first * weave->row_bytes;
        for (const Strand *part = weave->parts; part < weave->parts + weave->count;
             whole += part++->row_bytes) {
            if (!part->data) continue;
            char *own = part->data + first * part->row_bytes;
            if (weave->splits)
                copy_rows(own, part->row_bytes, whole, weave->row_bytes, part->row_bytes, rows);
            else
                copy_rows(whole, weave->row_bytes, own, part->row_bytes, part->row_bytes, rows);
        }
    }
}

void host_interleave(const Hosting *hosting, void *whole, int64_t rows, const Strand *parts, int count,
                     bool splits) {
    Weave weave = {whole, 0, parts, count, splits};
    for (int i = 0; i < count; i++) weave.row_bytes += parts[i].row_bytes;
    if (weave.row_bytes) host_share(hosting, rows, rows * (count + weave.row_bytes / 8), weave_rows, &weave);
}

const void *host_broadcast(Hosting *hosting, const Tensor *tensor, const Shape *shape) {
    int64_t count = shape_count(shape), strides[MAX_RANK] = {0}, stride = 1;
    if (count && count == tensor_count(tensor)) return tensor->data;
    for (int axis = tensor->shape.rank - 1; axis >= 0; stride *= tensor->shape.dims[axis--])
        if (tensor->shape.dims[axis] != 1) strides[axis + shape->rank - tensor->shape.rank] = stride;
    void *copy = host_scratch(hosting, count, (size_t)dtype_size(tensor->dtype));
    if (copy) copy_strided(copy, tensor->data, dtype_size(tensor->dtype), shape, strides);
    return copy;
}

bool widen_shape(Shape *shape, const Shape *other) {
    return broadcast_partial(shape, other) && shape_count(shape) >= 0;
}

bool infer_outputs(Checking *checking, const char *types) {
    static const DType dtypes[] = {['b'] = FUSEL_BOOL,
                                   ['f'] = FUSEL_FLOAT32,
                                   ['i'] = FUSEL_INT32,
                                   ['l'] = FUSEL_INT64,
                                   ['s'] = FUSEL_STRING};
    const Shape *first = &input_type(checking, 0)->shape;
    for (int i = 0; i < checking->node->output_count; i++, types += types[2] ? 3 : 0) {
        PartialType *type = &checking->node->types[i];
        type->dtype = types[0] <= '9' ? input_type(checking, types[0] - '0')->dtype : dtypes[(int)types[0]];
        if (types[1] != '?')
            type->shape =
                types[1] == '=' ? *first : unknown_dims(types[1] == 'r' ? first->rank : types[1] - '0');
    }
    return true;
}
