#include "support/calls.h"

#include <stdio.h>

fusel_builder *new_builder(void) {
    fusel_builder *builder = NULL;
    assert_ok(fusel_builder_new(&builder));
    return builder;
}

fusel_model *finish_model(fusel_builder *builder, const char *key, const char *value) {
    fusel_options *options = NULL;
    fusel_model *model = NULL;
    assert_ok(fusel_options_new(&options));
    if (key) assert_ok(fusel_options_set(options, key, value));
    assert_ok(fusel_builder_finish(builder, options, &model));
    fusel_options_free(options);
    return model;
}

fusel_call *prepare_call(fusel_model *model, const char *const *feeds, const char *const *fetches,
                         const char *const *targets) {
    fusel_call *call = NULL;
    assert_ok(fusel_prepare(model, feeds, fetches, targets, &call));
    return call;
}

void build_row_write(fusel_builder *builder, const char *name, const char *variable, const char *position,
                     const char *value) {
    char one[64];
    snprintf(one, sizeof one, "%s/one", name);
    fusel_build_constant(builder, one, &TENSOR(&(int32_t){1}, INT32, 1));
    fusel_build_node(builder, name, "StridedSliceAssign", NAMES(variable, position, position, one, value));
    fusel_build_int(builder, "shrink_axis_mask", 1);
}

int64_t tensor_count(const fusel_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    return count;
}

int64_t tensor_place(const fusel_tensor *tensor, int64_t index) {
    if (!tensor->strided) return index;
    int64_t place = 0;
    for (int axis = tensor->rank - 1; axis >= 0; index /= tensor->shape[axis--])
        place += index % tensor->shape[axis] * tensor->strides[axis];
    return place;
}
