/* A plan's bind program as C: it refuses values that the plan does not hold for, and finds where slices
 * start. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "bind/program.h"
#include "compile/module.h"
#include "targets/targets.h"

#define OTHER_SHAPE "these inputs give it another shape than the model was compiled for"

static const char *value_expression(Module *module, const BindValue *value, DType dtype) {
    if (value->step != BIND_CONSTANT) return emit_format(&module->entry, "bound%d", value->step);
    const char *bits = integer_literal(module, (int64_t)value->scalar.bits);
    if (dtype == FUSEL_INT64) return bits;
    return emit_format(&module->entry, "FROM_BITS(%s, %s)", dtype_info[dtype].c_type, bits);
}

static void write_value(Module *module, int index, DType dtype, const char *expression) {
    emit_line(&module->entry, "MAYBE_UNUSED const %s bound%d = %s;", dtype_info[dtype].c_type, index,
              expression);
}

static void write_application(Module *module, const BindStep *step, int index) {
    Emitter *e = &module->entry;
    const char *operands[3] = {0};
    for (int i = 0; i < prim_info[step->prim].arity; i++)
        operands[i] = value_expression(module, &step->operands[i],
                                       step->prim == PRIM_SELECT && i == 0 ? FUSEL_BOOL : step->from);
    if (prim_can_fault(step->prim, step->from))
        emit_line(e, "if (%s) return %s;", emit_faults(e, step->prim, step->from, operands),
                  refusal_literal(module, step->origin, prim_fault_text(step->prim, step->origin)));
    write_value(module, index, step->dtype, emit_primitive(e, step->prim, step->from, step->dtype, operands));
}

/* What the library gives to its plain evaluator becomes kernels here. */
static void write_evaluation(Module *module, const BindStep *step, int index) {
    Emitter *e = &module->entry;
    Graph *graph = module->graph;
    const char *type = dtype_info[step->node->dtype].c_type;
    module->evaluated_name = emit_format(e, "bound%d", index);
    emit_line(e, "%s *const %s = (%s *)(evaluated + %" PRId64 ");", type, module->evaluated_name, type,
              module->evaluated_bytes);
    module->evaluated_bytes += round_up(node_bytes(step->node), CACHE_LINE);
    graph->outputs.count = 0;
    const Schedule *schedule =
        graph_output(graph, step->node, module->slot_count) ? schedule_graph(graph, target_cpu()) : NULL;
    if (schedule) write_schedule(module, schedule);
}

/* By bits, as a NaN or a zero's sign may have decided something. */
static void write_guard(Module *module, const BindStep *step) {
    const BindValue *value = &step->operands[0];
    if (value->step == BIND_CONSTANT) return;
    emit_line(
        &module->entry, "if (__builtin_memcmp(&bound%d, &(int64_t){%s}, sizeof bound%d)) return %s;",
        value->step, integer_literal(module, (int64_t)value->scalar.bits), value->step,
        refusal_literal(module, step->origin,
                        "it depends on an input that must keep the value that the model was compiled for"));
}

static const char *spec_list(Module *module, const BindValue *values, int count) {
    if (!values || !count) return "0";
    const char *list = "";
    for (int i = 0; i < count; i++)
        list = emit_format(&module->entry, "%s%s%s", list, i ? ", " : "",
                           value_expression(module, &values[i], FUSEL_INT64));
    return emit_format(&module->entry, "(const int64_t[]){%s}", list);
}

static void write_range_check(Module *module, const BindStep *step, int axis) {
    Emitter *e = &module->entry;
    const BindSlice *slice = step->slice;
    const AxisRange *recorded = &slice->ranges[axis];
    bool moves = slice->positions[axis] != NO_POSITION;
    const char *start =
        moves ? "" : emit_format(e, " || ranges[%d].start != %" PRId64, axis, recorded->start);
    const char *shrunk = "";
    if (slice->axes && slice->masks.shrink_axis)
        shrunk = emit_format(
            e, " || (ranges[%d].entry >= 0 && slice_bit(spec.masks.shrink_axis, ranges[%d].entry)) != %d",
            axis, axis, slice_bit(slice->shrunk, axis));
    emit_line(
        e, "if (ranges[%d].count != %" PRId64 " || ranges[%d].step != %" PRId64 "%s%s) return other_shape;",
        axis, recorded->count, axis, recorded->step, start, shrunk);
    if (moves) emit_line(e, "position%d = slice_lowest(&ranges[%d]);", slice->positions[axis], axis);
}

static void write_slice(Module *module, const BindStep *step) {
    Emitter *e = &module->entry;
    const BindSlice *slice = step->slice;
    SliceMasks masks = slice->masks;
    int rank = slice->shape.rank, length = slice->length;
    paste(&module->support, "bind/slice_core.h");
    emit_open(e, "%s", "");
    emit_line(e, "const SliceSpec spec = {%d, %s, %s, %s, %s, {%#x, %#x, %#x, %#x, %#x}};", length,
              spec_list(module, slice->begin, length), spec_list(module, slice->end, length),
              spec_list(module, slice->strides, length), spec_list(module, slice->axes, length), masks.begin,
              masks.end, masks.ellipsis, masks.new_axis, masks.shrink_axis);
    emit_line(e, "AxisRange ranges[%d];", MAX(rank, 1));
    emit_line(
        e, "if (slice_apply(&spec, %d, (const int64_t[]){%s}, ranges).cause) return %s;", rank,
        integer_list(module, slice->shape.dims, rank),
        refusal_literal(module, step->origin,
                        "the slice has an index or an axis out of range, or a stride that is not allowed"));
    if (rank)
        emit_line(e, "const char *other_shape = %s;", refusal_literal(module, step->origin, OTHER_SHAPE));
    for (int axis = 0; axis < rank; axis++) write_range_check(module, step, axis);
    emit_close(e, 1);
}

static void write_element(Module *module, const BindStep *step, int index) {
    Emitter *e = &module->entry;
    const char *array = step->kind == BIND_LOAD ? module->parameters[step->slot].name
                                                : emit_format(e, "bound%d", step->operands[0].step);
    write_value(module, index, step->dtype, emit_format(e, "%s[%" PRId64 "]", array, step->index));
}

void write_checks(Module *module) {
    const Bind *bind = module->graph->bind;
    for (int i = 0; i < bind->positions.count; i++)
        emit_line(&module->entry, "MAYBE_UNUSED int64_t position%d = 0;", i);
    for (int i = 0; i < bind->steps.count; i++) {
        const BindStep *step = &bind->steps.items[i];
        switch (step->kind) {
        case BIND_LOAD:
        case BIND_ELEMENT: write_element(module, step, i); break;
        case BIND_APPLY: write_application(module, step, i); break;
        case BIND_EVALUATE: write_evaluation(module, step, i); break;
        case BIND_GUARD: write_guard(module, step); break;
        case BIND_SLICE: write_slice(module, step); break;
        }
    }
    if (module->entry.uses_scalar_meaning) paste(&module->support, "graph/scalar_meaning.h");
}
