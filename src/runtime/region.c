#include "runtime/region.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "engines/device.h"

bool subject_fail(Subject subject, Error *error, fusel_status status, const char *format, ...) {
    char cause[sizeof error->message];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    return error_set(error, status, "%s '%.300s' %s", subject.role, subject.name, cause);
}

static void make_dense(Region *region) {
    int64_t count = 1;
    for (int axis = region->shape.rank - 1; axis >= 0; axis--) {
        region->strides[axis] = region->shape.dims[axis] == 1 ? 0 : count;
        count *= region->shape.dims[axis];
    }
    region->count = region->span = count;
    region->offset = 0;
    region->dense = true;
}

/* Copies only the dimensions in use, since this is on the path of every run. */
static void set_shape(Region *region, int rank, const int64_t *dims) {
    region->shape.rank = rank;
    for (int axis = 0; axis < rank; axis++) region->shape.dims[axis] = dims[axis];
}

void region_dense(Region *region, void *data, DType dtype, const Shape *shape) {
    region->start = data;
    region->location = (Location){0};
    region->dtype = dtype;
    set_shape(region, shape->rank, shape->dims);
    make_dense(region);
}

/* Takes a dense region to the given strides. False if they reach too far. */
static bool apply_strides(Region *region, const int64_t *strides) {
    region->span = 1;
    for (int axis = 0; axis < region->shape.rank; axis++) {
        int64_t steps = region->shape.dims[axis] - 1, stride = steps ? strides[axis] : 0, reach = 0;
        if (__builtin_mul_overflow(stride, steps, &reach) || reach < -MAX_ELEMENTS || reach > MAX_ELEMENTS)
            return false;
        region->dense &= stride == region->strides[axis];
        region->strides[axis] = stride;
        region->span += magnitude(reach);
        region->offset -= MIN(reach, 0);
    }
    return region->span <= MAX_ELEMENTS;
}

bool region_from_tensor(Region *region, const fusel_tensor *tensor, DataNeed need, Subject subject,
                        Error *error) {
    if (tensor->dtype == FUSEL_SEQUENCE || tensor->dtype == FUSEL_NOTHING)
        return subject_fail(subject, error, FUSEL_INVALID, "must be a tensor, not %s",
                            tensor->dtype == FUSEL_SEQUENCE ? "a sequence" : "nothing");
    if ((unsigned)tensor->dtype >= DTYPE_COUNT || !dtype_is(tensor->dtype, KIND_ANY))
        return subject_fail(subject, error, FUSEL_MISUSE, "has no valid dtype");
    if (tensor->rank < 0 || tensor->rank > MAX_RANK)
        return subject_fail(subject, error, FUSEL_MISUSE, "has rank %d, outside 0 to %d", tensor->rank,
                            MAX_RANK);
    if (!device_of(tensor->device)) return subject_fail(subject, error, FUSEL_MISUSE, "has no valid device");
    region->location = (Location){tensor->device, tensor->device == FUSEL_HOST ? 0 : tensor->device_index};
    region->dtype = tensor->dtype;
    set_shape(region, tensor->rank, tensor->shape);
    if (shape_count(&region->shape) < 0)
        return subject_fail(subject, error, FUSEL_INVALID, "has shape %s, which is negative or too large",
                            shape_text(&region->shape).text);
    make_dense(region);
    if (tensor->strided && region->count && !apply_strides(region, tensor->strides))
        return subject_fail(subject, error, FUSEL_INVALID, "has strides that are too large");
    if (!tensor->data && region->count && need == DATA_REQUIRED)
        return subject_fail(subject, error, FUSEL_MISUSE, "has no data");
    int size = dtype_size(region->dtype);
    if (region->count && ((uintptr_t)tensor->data & (uintptr_t)(size - 1)))
        return subject_fail(subject, error, FUSEL_MISUSE, "is not aligned to its %d-byte elements", size);
    region->start = tensor->data ? (char *)tensor->data - region->offset * size : NULL;
    return true;
}

void region_to_tensor(const Region *region, fusel_tensor *tensor) {
    tensor->data = region->start;
    tensor->dtype = region->dtype;
    tensor->device = region->location.device;
    tensor->device_index = region->location.index;
    tensor->rank = region->shape.rank;
    tensor->strided = false;
    for (int axis = 0; axis < tensor->rank; axis++) tensor->shape[axis] = region->shape.dims[axis];
}

bool region_check_reachable(const Region *region, fusel_device device, Subject subject, Error *error) {
    return region->location.device == FUSEL_HOST || region->location.device == device ||
           subject_fail(subject, error, FUSEL_UNSUPPORTED, "is not in host memory, which this engine needs");
}

bool region_check_fits(const Region *region, DType dtype, const Shape *shape, Subject subject, Error *error) {
    return (region->dtype == dtype && shape_equal(&region->shape, shape)) ||
           subject_fail(subject, error, FUSEL_INVALID, "is memory for %s %s, and cannot take %s %s",
                        dtype_name(region->dtype), shape_text(&region->shape).text, dtype_name(dtype),
                        shape_text(shape).text);
}

bool regions_identical(const Region *a, const Region *b) {
    return a->start == b->start && a->dtype == b->dtype && shape_equal(&a->shape, &b->shape) &&
           memcmp(a->strides, b->strides, (size_t)a->shape.rank * sizeof *a->strides) == 0;
}
