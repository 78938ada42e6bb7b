/* The steps that work in registers: arithmetic, concats and reductions. */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "codegen/cuda/writer.h"

CudaValue *value_new(CudaWriter *writer, const Step *step) {
    CudaValue *value = NEW(writer->emitter->cx, CudaValue);
    if (!value) return NULL;
    value->step = step;
    value->name = emit_name(writer->emitter, step);
    if (writer->values[step->index])
        value->name = FORMAT(writer, "%s_%d", value->name, ++writer->value_count);
    return value;
}

void declare_value(CudaWriter *writer, const CudaValue *value) {
    LINE(writer, "%s %s[%d];", c_type(value->step), value->name, held_count(writer, value->step->span));
}

static void write_fault_check(CudaWriter *writer, const CudaValue *value, const char *const *operands) {
    const Step *step = value->step;
    Emitter *emitter = writer->emitter;
    FaultingStep faulting = {step, emitter->arguments.launch.count};
    if (!LIST_PUSH(emitter->cx, writer->kernel->faulting, faulting)) return;
    emit_declare(emitter, "FaultCode", "fault", "NO_FAULT");
    const char *faults = emit_faults(emitter, step->prim, step->dtype, operands);
    LINE(writer, "%sNOTE_FAULT(%s, %s);", each(writer, step->span, BY_ELEMENT),
         both(writer, inside(writer, value, step->span), faults), emit_launch_entry(emitter, 0));
}

static bool narrows_in_pairs(const CudaWriter *writer, const Step *step, const Step *operand) {
    return step->prim == PRIM_CAST && (step->dtype == FUSEL_FLOAT16 || step->dtype == FUSEL_BFLOAT16) &&
           operand->dtype == FUSEL_FLOAT32 && operand->span == step->span &&
           held_count(writer, step->span) % 2 == 0;
}

void write_compute(CudaWriter *writer, const CudaValue *value, const CudaValue *const *operands) {
    const Step *step = value->step;
    const char *elements[3] = {"", "", ""};
    for (int k = 0; k < step->operand_count; k++) elements[k] = element(writer, operands[k]);
    DType from = step->operands[step->operand_count - 1]->dtype;
    if (step->faults) write_fault_check(writer, value, elements);
    declare_value(writer, value);
    if (narrows_in_pairs(writer, step, operands[0]->step))
        LINE(writer, "NARROW_PAIRS(%s, %s, %s, %d)", emit_dtype_id(step->dtype), value->name,
             operands[0]->name, held_count(writer, step->span));
    else
        LINE(writer, "%s%s = %s;", each(writer, step->span, BY_ELEMENT), element(writer, value),
             emit_primitive(writer->emitter, step->prim, from, step->dtype, elements));
}

/* Every part is computed everywhere, and replaces the earlier ones from where it starts. */
static bool write_concat(CudaWriter *writer, const CudaValue *value) {
    const Step *step = value->step;
    int axis = first_axis(step->axes);
    int64_t from[MAX_AXES];
    memcpy(from, value->from, sizeof from);
    declare_value(writer, value);
    for (int k = 0; k < step->operand_count; from[axis] += step->operands[k++]->extents[axis]) {
        const CudaValue *part = write_value(writer, step->operands[k], from);
        if (!part) return false;
        const char *test = "";
        if (k)
            test = FORMAT(writer, "if (%s >= %s) ", coordinate(writer, value, axis, BY_PACK),
                          index_number(writer, from[axis] - value->from[axis],
                                       FORMAT(writer, "%s_part%d", value->name, k)));
        LINE(writer, "%s%s%s = %s;", each(writer, step->span, BY_ELEMENT), test, element(writer, value),
             element(writer, part));
    }
    return true;
}

const char *combined(CudaWriter *writer, const Step *reduction, const char *a, const char *b) {
    return emit_primitive(writer->emitter, reduction->prim, reduction->dtype, reduction->dtype,
                          (const char *[]){a, b});
}

void start_reduction(CudaWriter *writer, const CudaValue *value) {
    const Step *step = value->step;
    declare_value(writer, value);
    LINE(writer, "%s%s = FROM_BITS(%s, (int64_t)0x%" PRIx64 "u);", each(writer, step->span, BY_ELEMENT),
         element(writer, value), c_type(step), prim_identity(step->prim, step->dtype).bits);
}

void finish_reduction(CudaWriter *writer, const CudaValue *value) {
    const Step *step = value->step;
    int team = spread_team(&writer->spread, writer->innermost + 1, step->axes);
    int batch = exchanged_at_once(writer->program, &writer->spread, step), block = writer->spread.block;
    const char *arguments =
        FORMAT(writer, "%s, %s_%s, %s, %d, %d", c_type(step), emit_prim_id(step->prim),
               emit_dtype_id(step->dtype), value->name, held_count(writer, step->span), team);
    if (team % WARP) LINE(writer, "REDUCE_IN_WARP(%s)", arguments);
    if (team % block >= WARP)
        LINE(writer, "REDUCE_ACROSS_WARPS(%s, %d, %s)", arguments, batch, place_of(writer, step));
    if (team >= block)
        LINE(writer, "REDUCE_ACROSS_BLOCKS(%s, %d, %s)", arguments, batch, place_of(writer, step));
}

/* One that accumulates gets only the thread's own terms of this tile. */
static void write_reduction(CudaWriter *writer, const CudaValue *value, const CudaValue *terms) {
    const Step *step = value->step;
    CudaValue bounds = {.step = step->operands[0], .name = FORMAT(writer, "%s_terms", value->name)};
    const char *total = element(writer, value);
    start_reduction(writer, value);
    LINE(writer, "%sif (%s) %s = %s;", each(writer, bounds.step->span, BY_ELEMENT),
         inside(writer, &bounds, step->axes), total, combined(writer, step, total, element(writer, terms)));
    if (!step_accumulates(writer->program, step)) finish_reduction(writer, value);
}

static bool write_step(CudaWriter *writer, CudaValue *value) {
    const Step *step = value->step;
    if (step->kind == STEP_CONCAT) return write_alike_parts(writer, value) || write_concat(writer, value);
    const CudaValue *operands[3] = {NULL};
    for (int k = 0; k < step->operand_count; k++)
        if (!(operands[k] = write_value(writer, step->operands[k], value->from))) return false;
    switch (step->kind) {
    case STEP_SCALAR: value->name = emit_scalar(writer->emitter, step); break;
    case STEP_IOTA: write_iota(writer, value); break;
    case STEP_COMPUTE: write_compute(writer, value, operands); break;
    case STEP_REDUCE: write_reduction(writer, value, operands[0]); break;
    case STEP_LOAD:
    case STEP_GATHER: write_load(writer, value, operands[0]); break;
    case STEP_FACTOR:
    case STEP_PRODUCT: /* a library call on this target */
    case STEP_BROADCAST:
    case STEP_CONCAT:
    case STEP_RESHAPE:
    case STEP_PAD:
    case STEP_STORE: break; /* they make no value of their own */
    }
    return true;
}

/* It recurses no deeper than a kernel has steps. */
const CudaValue *write_value(CudaWriter *writer, const Step *step, const int64_t *from) {
    while (step->kind == STEP_BROADCAST || step->kind == STEP_PAD || step->kind == STEP_RESHAPE)
        step = step->operands[0];
    int64_t offset[MAX_AXES] = {0};
    FOR_EACH_AXIS (axis, step->span) offset[axis] = from[axis];
    for (const CudaValue *known = writer->values[step->index]; known; known = known->other_offset)
        if (memcmp(known->from, offset, sizeof offset) == 0) return known;
    CudaValue *value = value_new(writer, step);
    if (!value) return NULL;
    memcpy(value->from, offset, sizeof offset);
    value->other_offset = writer->values[step->index];
    writer->values[step->index] = value;
    return write_step(writer, value) ? value : NULL;
}
