#include "ops/host/hosting.h"

#include <inttypes.h>

#include "ops/host/elementwise.h"

bool host_fail(Hosting *hosting, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_at_list(hosting->cx->error, FUSEL_INVALID, &hosting->node->origin, format, args);
    va_end(args);
    return false;
}

static void *allocate(Hosting *hosting, Value *value, DType dtype, const Shape *shape) {
    void *memory = value_allocate(hosting->pool, value, dtype, shape);
    if (memory || shape_count(shape) >= 0 || hosting->cx->error->status != FUSEL_INVALID) return memory;
    error_clear(hosting->cx->error); /* it does not name the node */
    host_fail(hosting, "a size is negative or too large");
    return NULL;
}

void *host_output(Hosting *hosting, int output, DType dtype, const Shape *shape) {
    return allocate(hosting, hosting->outputs[output], dtype, shape);
}

void host_shrink(Hosting *hosting, int output, const Shape *shape) {
    hosting->outputs[output]->tensor.shape = *shape;
}

void host_forward(Hosting *hosting, int output, int input, int64_t first, const Shape *shape) {
    Tensor *tensor = &hosting->outputs[output]->tensor;
    value_share(hosting->outputs[output], hosting->operands[input]);
    tensor->shape = *shape;
    if (first) tensor->data = (const char *)tensor->data + first * dtype_size(tensor->dtype);
}

void *host_scratch(Hosting *hosting, int64_t count, size_t size) {
    Value *scratch = hosting->scratch;
    if (!scratch->block && !sequence_new(hosting->pool, scratch, 4)) return NULL;
    Sequence *held = sequence_resize(hosting->pool, scratch, value_sequence(scratch)->count + 1);
    if (!held) return NULL;
    return allocate(hosting, &held->items[held->count - 1], FUSEL_UINT8, &(Shape){2, {count, (int64_t)size}});
}

const Tensor *host_tensor(Hosting *hosting, int input) {
    if (!hosting->inputs[input])
        host_fail(hosting, "input %d is missing", input);
    else if (!value_is_tensor(hosting->operands[input]))
        host_fail(hosting, "input %d is %s where a tensor is needed", input,
                  value_kind_name(hosting->operands[input]));
    else
        return hosting->inputs[input];
    return NULL;
}

const Sequence *host_sequence(Hosting *hosting, int input) {
    if (hosting->inputs[input]->dtype == FUSEL_SEQUENCE) return value_sequence(hosting->operands[input]);
    host_fail(hosting, "input %d is %s where a sequence is needed", input,
              value_kind_name(hosting->operands[input]));
    return NULL;
}

static const Tensor *one_element(Hosting *hosting, int input, unsigned kinds, const char *what) {
    const Tensor *tensor = host_tensor(hosting, input);
    if (!tensor || (tensor_count(tensor) == 1 && dtype_is(tensor->dtype, kinds))) return tensor;
    host_fail(hosting, "input %d is %s%s where one %s is needed", input, dtype_name(tensor->dtype),
              shape_text(&tensor->shape).text, what);
    return NULL;
}

bool host_int(Hosting *hosting, int input, int64_t *value) {
    const Tensor *tensor = one_element(hosting, input, KIND_BITS, "integer");
    if (tensor) *value = scalar_to_int(tensor->dtype, scalar_load(tensor->dtype, tensor->data, 0));
    return tensor != NULL;
}

bool host_float(Hosting *hosting, int input, double *value) {
    const Tensor *tensor = one_element(hosting, input, KIND_NUMBER, "number");
    if (tensor) *value = scalar_to_double(tensor->dtype, scalar_load(tensor->dtype, tensor->data, 0));
    return tensor != NULL;
}

const void *host_elements_as(Hosting *hosting, int input, DType dtype) {
    const Tensor *tensor = host_tensor(hosting, input);
    if (!tensor) return NULL;
    int64_t count = tensor_count(tensor);
    if (tensor->dtype == dtype && count) return tensor->data;
    if (tensor->dtype != dtype && !dtype_is(tensor->dtype, KIND_NUMBER | KIND_BOOL)) {
        host_fail(hosting, "input %d is %s where numbers are needed", input, dtype_name(tensor->dtype));
        return NULL;
    }
    void *elements = host_scratch(hosting, count, (size_t)dtype_size(dtype));
    if (elements) cast_elements(elements, dtype, tensor->data, tensor->dtype, count);
    return elements;
}

bool host_axis(Hosting *hosting, int64_t axis, int rank, int *resolved) {
    if (axis < -rank || axis >= rank)
        return host_fail(hosting, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    *resolved = (int)(axis < 0 ? axis + rank : axis);
    return true;
}

bool host_interrupted(Hosting *hosting) {
    return host_should_stop(hosting) && !error_set(hosting->cx->error, FUSEL_INTERRUPTED, "interrupted");
}

typedef struct SharedRange {
    int64_t count;
    RangeWork *work;
    void *argument;
} SharedRange;

static void work_on_range(void *argument, int worker, int workers) {
    const SharedRange *range = argument;
    range->work(range->argument, range->count * worker / workers, range->count * (worker + 1) / workers);
}

void host_share(const Hosting *hosting, int64_t count, int64_t nanoseconds, RangeWork *work, void *argument) {
    int64_t workers = MIN(MIN(nanoseconds / NANOSECONDS_PER_WORKER, count), MAX_THREADS);
    parallel_for(hosting->threads, (int)workers, work_on_range, &(SharedRange){count, work, argument});
}

void host_take(Hosting *hosting, int input, Value *value) {
    if (hosting->last_use[input])
        value_move(value, hosting->operands[input]);
    else
        value_share(value, hosting->operands[input]);
}
