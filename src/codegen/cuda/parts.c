/* A concat of many parts that do the same to different tensors. Each thread finds the part that it is in, and
 * takes that part's addresses from the launch, so the arithmetic is done once and no warp diverges. */
#include <string.h>

#include "codegen/cuda/writer.h"

enum { FEWEST_PARTS = 3 };

/* The steps that have one role, one in each part. */
typedef struct Role {
    const Step **steps;
    const CudaValue *value;
} Role;

typedef struct Parts {
    CudaWriter *writer;
    const CudaValue *concat;
    int axis, count;
    Role *roles;              /* by the index of the first part's step */
    const char *part, *index; /* of the current pack: which part it is in, and where */
} Parts;

static bool same_work(const Parts *parts, const Step *a, const Step *b) {
    if (a->kind != b->kind || a->prim != b->prim || a->dtype != b->dtype || a->span != b->span || b->faults)
        return false;
    if (a->kind == STEP_SCALAR) return a->scalar.bits == b->scalar.bits;
    if (!(a->span & AXIS(parts->axis))) return a == b;
    return a->kind == STEP_LOAD || a->kind == STEP_COMPUTE || a->kind == STEP_BROADCAST;
}

/* Takes over `steps`. It recurses no deeper than a kernel has steps. */
static bool assign_role(Parts *parts, const Step **steps) {
    const Step *first = steps[0];
    Role *role = &parts->roles[first->index];
    if (role->steps) return memcmp(role->steps, steps, (size_t)parts->count * sizeof *steps) == 0;
    role->steps = steps;
    for (int p = 0; p < parts->count; p++)
        if (!same_work(parts, first, steps[p])) return false;
    for (int k = 0; (first->span & AXIS(parts->axis)) && k < first->operand_count; k++) {
        const Step **operands = NEW_ARRAY(parts->writer->emitter->cx, const Step *, parts->count);
        for (int p = 0; operands && p < parts->count; p++) operands[p] = steps[p]->operands[k];
        if (!operands || !assign_role(parts, operands)) return false;
    }
    return true;
}

static void write_search(Parts *parts) {
    CudaWriter *writer = parts->writer;
    const CudaValue *concat = parts->concat;
    int starts = writer->emitter->arguments.launch.count, repeats = writer->spread.repeats[parts->axis];
    int64_t start = 0;
    for (int p = 0; p < parts->count; start += concat->step->operands[p++]->extents[parts->axis])
        emit_launch_entry(writer->emitter, start);
    const char *repeat = repeats > 1 ? FORMAT(writer, "r%d", parts->axis) : "0";
    const char *loop = each(writer, AXIS(parts->axis), BY_PACK),
               *at = coordinate(writer, concat, parts->axis, BY_PACK);
    parts->part = FORMAT(writer, "%s_part[%s]", concat->name, repeat);
    parts->index = FORMAT(writer, "%s - (Index)launch[%d + %s]", at, starts, parts->part);
    LINE(writer, "int %s_part[%d] = {0};", concat->name, repeats);
    LINE(writer, "%sEACH(p, %d) %s += %s >= (Index)launch[%d + p];", loop, parts->count - 1, parts->part, at,
         starts + 1);
}

static const char *stride_in_part(Parts *parts, const Role *role, int axis) {
    CudaWriter *writer = parts->writer;
    bool all_one = true;
    for (int p = 0; p < parts->count; p++) all_one &= role->steps[p]->address.view.strides[axis] == 1;
    if (all_one) return "1";
    int first = writer->emitter->arguments.launch.count;
    for (int p = 0; p < parts->count; p++)
        emit_launch_entry(writer->emitter, role->steps[p]->address.view.strides[axis]);
    return FORMAT(writer, "(Index)launch[%d + %s]", first, parts->part);
}

static void write_load_in_part(Parts *parts, const Role *role, const CudaValue *value) {
    CudaWriter *writer = parts->writer;
    Emitter *emitter = writer->emitter;
    int first = emitter->arguments.addressed.count;
    Grain grain = BY_PACK;
    for (int p = 0; p < parts->count; p++) {
        if (!LIST_PUSH(emitter->cx, emitter->arguments.addressed, role->steps[p])) return;
        if (!access_packs(role->steps[p], writer->innermost, writer->spread.pack)) grain = BY_ELEMENT;
    }
    const char *offset = "0";
    FOR_EACH_AXIS (axis, value->step->span) {
        const char *index = coordinate(writer, parts->concat, axis, grain);
        bool has_lane = grain == BY_ELEMENT && axis == writer->innermost && writer->spread.pack > 1;
        if (axis == parts->axis) index = FORMAT(writer, "(%s%s)", parts->index, has_lane ? " + v" : "");
        offset = emit_sum(emitter, offset, emit_product(emitter, index, stride_in_part(parts, role, axis)));
    }
    int bit = grain == BY_PACK ? packing_bit(writer, role->steps, parts->count) : -1;
    write_load_at(writer, value, bit, inside(writer, parts->concat, value->step->span),
                  FORMAT(writer, "((const %s *)pointers[%d + %s])", c_type(value->step), first, parts->part),
                  offset);
}

static const CudaValue *write_role(Parts *parts, const Step *step) {
    CudaWriter *writer = parts->writer;
    Role *role = &parts->roles[step->index];
    if (!(step->span & AXIS(parts->axis))) return write_value(writer, step, parts->concat->from);
    if (role->value) return role->value;
    const CudaValue *operands[3] = {NULL};
    for (int k = 0; k < step->operand_count; k++)
        if (!(operands[k] = write_role(parts, step->operands[k]))) return NULL;
    if (step->kind == STEP_BROADCAST) return operands[0];
    CudaValue *value = value_new(writer, step);
    if (!value) return NULL;
    value->name = FORMAT(writer, "%s_%s", parts->concat->name, value->name);
    if (step->kind == STEP_LOAD)
        write_load_in_part(parts, role, value);
    else
        write_compute(writer, value, operands);
    return role->value = value;
}

bool write_alike_parts(CudaWriter *writer, CudaValue *concat) {
    Context *cx = writer->emitter->cx;
    const Step *step = concat->step;
    if (step->operand_count < FEWEST_PARTS) return false;
    Parts parts = {writer, concat, first_axis(step->axes), step->operand_count,
                   .roles = NEW_ARRAY(cx, Role, writer->program->nest.steps.count)};
    if (!parts.roles || !assign_role(&parts, (const Step **)step->operands)) return false;
    write_search(&parts);
    const CudaValue *joined = write_role(&parts, step->operands[0]);
    if (!joined) return false;
    declare_value(writer, concat);
    LINE(writer, "%s%s = %s;", each(writer, step->span, BY_ELEMENT), element(writer, concat),
         element(writer, joined));
    return true;
}
