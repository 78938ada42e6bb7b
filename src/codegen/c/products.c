/* A product is a call of prebuilt loops. Its description is part of the launch, so one kernel serves any
 * shape and method. */
#include <string.h>

#include "codegen/c/writer.h"
#include "kernels/products/tile.h"

/* Every member is an int64_t. */
static const char *description_of(CWriter *w, const Step *step) {
    int64_t numbers[sizeof(Product) / sizeof(int64_t)];
    memcpy(numbers, step->product, sizeof numbers);
    const char *first = emit_launch_entry(w->e, numbers[0]);
    for (size_t i = 1; i < sizeof numbers / sizeof *numbers; i++)
        if (!LIST_PUSH(w->e->cx, w->e->arguments.launch, numbers[i])) break;
    return emit_format(w->e, "(const Product *)&%s", first);
}

/* Straight in a tensor that stores it, if nothing else reads it. */
static PlaceText place_of_result(CWriter *w, const Step *step) {
    const Nest *nest = &w->program->nest;
    const Step *reader = NULL;
    int readers = 0;
    for (int i = step->index + 1; i < nest->steps.count; i++)
        for (int k = 0; k < nest->steps.items[i]->operand_count; k++)
            if (nest->steps.items[i]->operands[k] == step) reader = nest->steps.items[i], readers++;
    bool direct = readers == 1 && reader->kind == STEP_STORE && !nest_loads(nest, reader->address.buffer) &&
                  step->span && stride_is(&w->places[reader->index], last_axis(step->span), "1");
    return direct ? w->places[reader->index] : place_planned(w, step, "kept");
}

void write_shortening(CWriter *w, const Step *product) {
    const Step *reach = product_reach(product);
    int axis = first_axis(product->axes);
    emit_line(w->e, "int64_t reach = 1;");
    int loops = open_loops(w, reach, reach->span);
    const char *own = place_element(w, &w->places[reach->index], reach->span);
    emit_line(w->e, "if (%s > reach) reach = %s;", own, own);
    emit_close(w->e, loops);
    emit_line(w->e, "n%d = LESSER(%s, reach);", axis,
              emit_number(w->e, w->program->nest.extents[axis], "extent%d", axis));
}

void write_product(CWriter *w, const Step *step) {
    Emitter *e = w->e;
    const char *name = emit_name(e, step), *axes = "", *first = "0";
    PlaceText a = place_of(w, step->operands[0]), to = place_of_result(w, step);
    FOR_EACH_AXIS (axis, step->span) {
        const char *stride = emit_stride(e, step, axis);
        axes = emit_format(e, "%s%s{%s, %s, %s, %s}", axes, *axes ? ", " : "", tile_extent(w, step, axis),
                           stride, to.strides[axis], a.strides[axis]);
        first = emit_sum(e, first, emit_product(e, emit_format(e, "t%d", axis), stride));
    }
    const char *operands = a.start;
    for (int k = 1; k < product_factor_count(step->product); k++)
        operands = emit_format(e, "%s, %s", operands, place_of(w, step->operands[k]).start);
    const char *own = emit_number(e, w->scratch_bytes, "%s_scratch", name);
    w->scratch_bytes += product_scratch(step->product, dtype_size(step->dtype)).bytes;
    emit_line(e, "const ProductAxis %s_axes[] = {%s};", name, step->span ? axes : "{1, 0, 0, 0}");
    emit_line(
        e,
        "const ProductTile %s_tile = {{%s}, %s, %s, %s_axes, %d, %s, scratch + %s, task == first_task, %s};",
        name, operands, to.start, first, name, __builtin_popcount(step->span),
        step->axes ? a.strides[first_axis(step->axes)] : "0", own,
        step == w->program->shortener ? emit_format(e, "n%d", first_axis(step->axes)) : "0");
    emit_line(e, "%s(%s, &%s_tile);", emit_address(e, step), description_of(w, step), name);
    w->places[step->index] = to;
}
