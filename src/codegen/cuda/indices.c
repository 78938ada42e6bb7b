/* Expressions for where a thread's elements are: in its arrays, and in the loop nest. */
#include <string.h>

#include "codegen/cuda/writer.h"

const char *index_number(CudaWriter *writer, int64_t number, const char *name) {
    if (emit_is_declared(writer->emitter, name)) return name;
    return emit_declare(writer->emitter, "const Index", name,
                        FORMAT(writer, "(Index)%s", emit_launch_entry(writer->emitter, number)));
}

static int lanes_of(const CudaWriter *writer, AxisSet axes) {
    return axes && last_axis(axes) == writer->innermost ? writer->spread.pack : 1;
}

const char *each(CudaWriter *writer, AxisSet axes, Grain grain) {
    const char *loops = "";
    FOR_EACH_AXIS (axis, axes)
        if (writer->spread.repeats[axis] > 1)
            loops = FORMAT(writer, "%sEACH(r%d, %d) ", loops, axis, writer->spread.repeats[axis]);
    if (grain == BY_PACK || lanes_of(writer, axes) == 1) return loops;
    return FORMAT(writer, "%sEACH(v, %d) ", loops, writer->spread.pack);
}

int held_count(const CudaWriter *writer, AxisSet span) {
    return spread_held(&writer->spread, writer->innermost + 1, span);
}

static const char *repeat_times(CudaWriter *writer, int axis, int factor) {
    if (writer->spread.repeats[axis] == 1) return "0";
    return emit_product(writer->emitter, FORMAT(writer, "r%d", axis), FORMAT(writer, "%d", factor));
}

const char *held_index(CudaWriter *writer, AxisSet span, Grain grain) {
    const char *index = "0";
    int stride = held_count(writer, span);
    FOR_EACH_AXIS (axis, span) {
        stride /= writer->spread.repeats[axis];
        index = emit_sum(writer->emitter, index, repeat_times(writer, axis, stride));
    }
    return grain == BY_ELEMENT && stride > 1 ? emit_sum(writer->emitter, index, "v") : index;
}

const char *element(CudaWriter *writer, const CudaValue *value) {
    if (value->step->kind == STEP_SCALAR) return value->name;
    return FORMAT(writer, "%s[%s]", value->name, held_index(writer, value->step->span, BY_ELEMENT));
}

const char *thread_on(CudaWriter *writer, int axis) {
    int team = spread_team(&writer->spread, writer->innermost + 1, AXIS(axis));
    if (!team) return "0";
    return emit_declare(writer->emitter, "const int", FORMAT(writer, "thread%d", axis),
                        FORMAT(writer, "(thread & %d) >> %d", team, __builtin_ctz((unsigned)team)));
}

/* How far the thread's current element is from its first. */
static const char *repeat_offset(CudaWriter *writer, int axis, Grain grain) {
    int lanes = lanes_of(writer, AXIS(axis));
    const char *offset = repeat_times(writer, axis, writer->spread.threads[axis] * lanes);
    return grain == BY_ELEMENT && lanes > 1 ? emit_sum(writer->emitter, offset, "v") : offset;
}

static const char *loop_index(CudaWriter *writer, int axis, Grain grain) {
    return emit_sum(writer->emitter, FORMAT(writer, "i%d", axis), repeat_offset(writer, axis, grain));
}

static bool is_partial_on(const CudaWriter *writer, const Step *step, int axis) {
    return step->extents[axis] < writer->program->nest.extents[axis];
}

const char *coordinate(CudaWriter *writer, const CudaValue *value, int axis, Grain grain) {
    const char *index = loop_index(writer, axis, grain);
    if (is_partial_on(writer, value->step, axis))
        index =
            FORMAT(writer, "%s - %s", index,
                   index_number(writer, value->from[axis], FORMAT(writer, "%s_from%d", value->name, axis)));
    return strchr(index, ' ') ? FORMAT(writer, "(%s)", index) : index;
}

const char *both(CudaWriter *writer, const char *condition, const char *other) {
    if (strcmp(condition, "1") == 0) return other;
    return strcmp(other, "1") == 0 ? condition : FORMAT(writer, "%s && %s", condition, other);
}

static const char *inside_tile(CudaWriter *writer, AxisSet axes) {
    const char *condition = "1";
    FOR_EACH_AXIS (axis, axes)
        condition =
            both(writer, condition, FORMAT(writer, "%s < end%d", loop_index(writer, axis, BY_PACK), axis));
    return condition;
}

const char *inside(CudaWriter *writer, const CudaValue *value, AxisSet axes) {
    const char *condition = inside_tile(writer, axes);
    FOR_EACH_AXIS (axis, axes) {
        if (!is_partial_on(writer, value->step, axis)) continue;
        const char *index = coordinate(writer, value, axis, BY_PACK);
        const char *length = index_number(writer, value->step->extents[axis],
                                          FORMAT(writer, "%s_length%d", value->name, axis));
        condition = both(writer, condition, FORMAT(writer, "%s >= 0 && %s < %s", index, index, length));
    }
    return condition;
}
