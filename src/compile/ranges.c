#include "compile/ranges.h"

#include <inttypes.h>

#include "base/numbers.h"

enum { MOST_COMBINATIONS = 1 << 16 };

typedef struct RangeWriter {
    Module *module;
    fusel_call *call;
    ExtentRanges ranges;
    int *size_of;         /* by range */
    fusel_tensor *inputs; /* of the combination at hand */
    Ranges *written;
    Error first_refusal;
    /* Of all combinations so far: */
    Parameter *parameters; /* with the greatest extents */
    Shape *least;          /* by parameter; of rank -1 if that varies */
    int parameter_count;
    int64_t evaluated_bytes;
} RangeWriter;

static int64_t *extent_of(const RangeWriter *writer, int range) {
    const ExtentRange *given = &writer->ranges.items[range];
    return &writer->inputs[given->feed].shape[given->axis];
}

/* Sizes */

static bool may_shrink_alone(const RangeWriter *writer, int range) {
    Module *module = writer->module;
    Context scratch = {.error = module->lasting->error};
    module->cx = &scratch;
    --*extent_of(writer, range);
    bool may = write_module(module, writer->call, writer->inputs);
    ++*extent_of(writer, range);
    if (scratch.error->status == FUSEL_INVALID) error_clear(scratch.error);
    module->cx = module->lasting;
    context_release(&scratch);
    return may;
}

/* Ranges that are written alike, on one axis of several inputs, are one size unless the model lets each
 * change alone. The inputs have their greatest extents. */
static bool find_sizes(RangeWriter *writer) {
    Context *cx = writer->module->cx;
    const ExtentRange *ranges = writer->ranges.items;
    bool *is_tied = NEW_ARRAY(cx, bool, writer->ranges.count);
    for (int i = 0; context_ok(cx) && i < writer->ranges.count; i++) {
        is_tied[i] = writer->ranges.count > 1 && !may_shrink_alone(writer, i);
        int like = 0;
        while (like < i && !(is_tied[i] && is_tied[like] && ranges[like].axis == ranges[i].axis &&
                             ranges[like].least == ranges[i].least && ranges[like].most == ranges[i].most))
            like++;
        writer->size_of[i] = like < i ? writer->size_of[like] : writer->written->sizes.count;
        if (like == i && !LIST_PUSH(cx, writer->written->sizes, (Size){ranges[i].least, ranges[i].most}))
            return false;
    }
    return context_ok(cx);
}

static bool count_combinations(const RangeWriter *writer, int64_t *count) {
    *count = 1;
    for (int i = 0; i < writer->written->sizes.count; i++) {
        Size size = writer->written->sizes.items[i];
        *count *= MIN(size.most - size.least, MOST_COMBINATIONS) + 1;
        if (*count > MOST_COMBINATIONS)
            return error_set(writer->module->cx->error, FUSEL_UNSUPPORTED,
                             "the ranges have more than %d combinations of sizes", MOST_COMBINATIONS);
    }
    return true;
}

static void set_combination(const RangeWriter *writer, int64_t number) {
    for (int i = writer->written->sizes.count - 1; i >= 0; i--) {
        Size size = writer->written->sizes.items[i];
        for (int range = 0; range < writer->ranges.count; range++)
            if (writer->size_of[range] == i)
                *extent_of(writer, range) = size.least + number % (size.most - size.least + 1);
        number /= size.most - size.least + 1;
    }
}

/* Parameters */

static bool keep_parameters(RangeWriter *writer) {
    const Module *module = writer->module;
    Context *cx = module->lasting;
    writer->parameter_count = module->slot_count;
    writer->parameters = context_copy(cx, module->parameters, (size_t)module->slot_count, sizeof(Parameter));
    writer->least = NEW_ARRAY(cx, Shape, module->slot_count);
    for (int i = 0; context_ok(cx) && i < module->slot_count; i++) {
        Parameter *parameter = &writer->parameters[i];
        if (parameter->name) parameter->name = context_format(cx, "%s", parameter->name);
        writer->least[i] = parameter->type.shape;
    }
    return context_ok(cx);
}

static bool widen_parameters(RangeWriter *writer) {
    const Module *module = writer->module;
    if (!writer->parameters) return keep_parameters(writer);
    bool agree = module->slot_count == writer->parameter_count;
    for (int i = 0; agree && i < module->slot_count; i++) {
        const Parameter *now = &module->parameters[i];
        Shape *least = &writer->least[i], *most = &writer->parameters[i].type.shape;
        agree = now->type.dtype == writer->parameters[i].type.dtype;
        writer->parameters[i].written |= now->written;
        if (now->type.shape.rank != least->rank) least->rank = -1;
        for (int axis = 0; axis < least->rank; axis++) {
            least->dims[axis] = MIN(least->dims[axis], now->type.shape.dims[axis]);
            most->dims[axis] = MAX(most->dims[axis], now->type.shape.dims[axis]);
        }
    }
    return agree || error_set(module->cx->error, FUSEL_UNSUPPORTED,
                              "the function would take other tensors for some sizes than for others");
}

static void write_extent(const RangeWriter *writer, Text *text, int slot, int axis) {
    for (int range = 0; range < writer->ranges.count; range++) {
        if (writer->ranges.items[range].feed != slot || writer->ranges.items[range].axis != axis) continue;
        text_print(text, "size%d", writer->size_of[range]);
        return;
    }
    int64_t least = writer->least[slot].dims[axis], most = writer->parameters[slot].type.shape.dims[axis];
    if (least < most) text_print(text, "%" PRId64 "..", least);
    text_print(text, "%" PRId64, most);
}

static const char *describe_shape(const RangeWriter *writer, int slot) {
    Text text = {.cx = writer->module->lasting};
    text_put(&text, writer->least[slot].rank < 0 ? "[..." : "[");
    for (int axis = 0; axis < writer->least[slot].rank; axis++) {
        if (axis) text_put(&text, ",");
        write_extent(writer, &text, slot, axis);
    }
    text_put(&text, "]");
    return text.data;
}

/* Combinations */

static const char *shape_statements(const Module *module) {
    Text text = {.cx = module->cx};
    for (int slot = 0, tensor = 0; slot < module->slot_count; slot++) {
        const Shape *shape = &module->parameters[slot].type.shape;
        if (!module->parameters[slot].name) continue;
        text_print(&text, "    if (tensor == %d) return ", tensor++);
        for (int axis = 0; axis < shape->rank; axis++)
            text_print(&text, "shape[%d] = %" PRId64 ", ", axis, shape->dims[axis]);
        text_print(&text, "%d;\n", shape->rank);
    }
    text_put(&text, "    return -1;\n");
    return text.data;
}

/* Sizes that the model refuses are refused by the function. */
static bool write_combination(RangeWriter *writer, Context *scratch) {
    Module *module = writer->module;
    Ranges *written = writer->written;
    Error *error = scratch->error;
    bool is_written = write_module(module, writer->call, writer->inputs);
    if (!is_written && error->status != FUSEL_INVALID) return false;
    if (!is_written && !written->refused_count++) writer->first_refusal = *error;
    error_clear(error);
    writer->evaluated_bytes = MAX(writer->evaluated_bytes, module->evaluated_bytes);
    return (!is_written || widen_parameters(writer)) &&
           variants_add(&written->computations, scratch, is_written ? module_statements(module) : NULL) &&
           variants_add(&written->shapes, scratch, is_written ? shape_statements(module) : NULL) &&
           context_ok(scratch);
}

bool write_ranges(Module *module, fusel_call *call, const fusel_tensor *inputs, ExtentRanges ranges) {
    Context *cx = module->lasting;
    RangeWriter writer = {module,
                          call,
                          ranges,
                          NEW_ARRAY(cx, int, ranges.count),
                          context_copy(cx, inputs, (size_t)call->selection->feeds.count, sizeof *inputs),
                          .written = module->ranges = NEW(cx, Ranges)};
    int64_t count;
    if (!context_ok(cx) || !find_sizes(&writer) || !count_combinations(&writer, &count)) return false;
    writer.written->computations.cx = writer.written->shapes.cx = cx;
    for (int64_t number = 0; number < count && context_ok(cx); number++) {
        Context scratch = {.error = cx->error};
        module->cx = &scratch;
        set_combination(&writer, number);
        write_combination(&writer, &scratch);
        module->cx = cx;
        context_release(&scratch);
    }
    if (!context_ok(cx)) return false;
    if (!writer.parameters) return error_set(cx->error, FUSEL_INVALID, "%s", writer.first_refusal.message);
    for (int slot = 0; slot < writer.parameter_count; slot++)
        writer.parameters[slot].shape = describe_shape(&writer, slot);
    module->parameters = writer.parameters;
    module->slot_count = writer.parameter_count;
    module->evaluated_bytes = writer.evaluated_bytes;
    module->entry = emitter_start(cx, NULL);
    return context_ok(cx);
}
