/* Records what lowering reads: guards on values, and slices whose starts may move. */
#include <inttypes.h>

#include "base/numbers.h"
#include "bind/program.h"
#include "graph/draft.h"

bool bind_start(Graph *graph, void *const *slots) {
    graph->bind = NEW(graph->cx, Bind);
    if (graph->bind) *graph->bind = (Bind){.slots = slots, .memory_limit = INT64_MAX};
    return graph->bind != NULL;
}

void bind_fetch_with(Graph *graph, BindFetch *fetch, void *source) {
    graph->bind->fetch = fetch;
    graph->bind->source = source;
}

void bind_limit_memory(Graph *graph, int64_t bytes) {
    graph->bind->memory_limit = bytes;
}

const void *bind_read(Graph *graph, Node *node) {
    if (!node) return NULL;
    if (node->prim == PRIM_CONSTANT && node->constant.data) return node_constant_elements(node);
    if (node->count > MAX_READ_ELEMENTS)
        return graph_fail(graph, FUSEL_UNSUPPORTED,
                          "a shape depends on %" PRId64 " computed values; the most is %d", node->count,
                          MAX_READ_ELEMENTS);
    const BindValue *values = bind_elements(graph, node, node->dtype);
    void *data =
        values ? context_alloc(graph->cx, (size_t)node->count, (size_t)dtype_size(node->dtype)) : NULL;
    for (int64_t i = 0; data && i < node->count; i++) {
        scalar_store(node->dtype, data, i, values[i].scalar);
        if (values[i].step == BIND_CONSTANT) continue;
        BindStep guard = {BIND_GUARD, node->dtype, .operands = {values[i]}, .origin = graph->origin};
        if (!LIST_PUSH(graph->cx, graph->bind->steps, guard)) return NULL;
    }
    return data;
}

static bool check_list(Graph *graph, const Node *list, const char *name, const Node *begin) {
    if (!list) return true;
    if (list->shape.rank != 1 || !dtype_is(list->dtype, KIND_INTEGER))
        return graph_fail(graph, FUSEL_INVALID, "the slice's %s must be a list of integers, not %s %s", name,
                          dtype_name(list->dtype), shape_text(&list->shape).text);
    if (list->count != begin->count)
        return graph_fail(graph, FUSEL_INVALID,
                          "the slice's %s has %" PRId64 " entries, and its begin %" PRId64, name, list->count,
                          begin->count);
    return slice_check_length(list->count, graph->origin, graph->cx->error);
}

/* One list of a spec, as the program has it and as it is in this run. Both are NULL if it is absent. */
typedef struct SpecList {
    const BindValue *values;
    const int64_t *now;
    uint32_t varying; /* the entries that are not constant */
    int64_t room[MAX_SPEC_LENGTH];
} SpecList;

static bool read_list(Graph *graph, Node *node, const char *name, const Node *begin, SpecList *list) {
    *list = (SpecList){0};
    if (!node) return true;
    if (!check_list(graph, node, name, begin)) return false;
    list->values = bind_elements(graph, node, FUSEL_INT64);
    if (!list->values) return false;
    for (int i = 0; i < node->count; i++) {
        list->room[i] = list->values[i].scalar.as_INT64;
        list->varying |= (uint32_t)(list->values[i].step != BIND_CONSTANT) << i;
    }
    list->now = list->room;
    return true;
}

/* Gives a position to each axis whose start can change while its count and step do not. */
static bool add_positions(Graph *graph, BindSlice *slice, uint32_t moving_entries, bool axes_vary,
                          Slice *dense) {
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        const AxisRange *range = &slice->ranges[axis];
        bool has_room =
            range->count && (range->count - 1) * magnitude(range->step) + 1 < slice->shape.dims[axis];
        slice->positions[axis] = NO_POSITION;
        if (!has_room || !(axes_vary || slice_bit(moving_entries, range->entry))) continue;
        slice->positions[axis] = dense->axes[axis].position = graph->bind->positions.count;
        dense->axes[axis].start -= slice_lowest(range);
        if (!LIST_PUSH(graph->cx, graph->bind->positions, slice_lowest(range))) return false;
    }
    return true;
}

bool bind_slice(Graph *graph, const SliceOperands *operands, const Shape *shape, ResolvedSlice *slice) {
    if (!operands->begin || !operands->end || !context_ok(graph->cx)) return false;
    SpecList begin, end, strides, axes;
    if (!read_list(graph, operands->begin, "begin", operands->begin, &begin) ||
        !read_list(graph, operands->end, "end", operands->begin, &end) ||
        !read_list(graph, operands->strides, "strides", operands->begin, &strides) ||
        !read_list(graph, operands->axes, "axes", operands->begin, &axes))
        return false;
    SliceSpec spec = {
        (int)operands->begin->count, begin.now, end.now, strides.now, axes.now, operands->masks};
    AxisRange ranges[MAX_RANK];
    if (!slice_ranges(&spec, shape, ranges, graph->origin, graph->cx->error)) return false;
    slice_describe(&spec, shape->rank, ranges, slice);
    if (!(begin.varying | end.varying | strides.varying | axes.varying)) return true;

    BindSlice *recorded = NEW(graph->cx, BindSlice);
    const AxisRange *kept = context_copy(graph->cx, ranges, (size_t)shape->rank, sizeof *ranges);
    if (!recorded || !kept) return false;
    *recorded = (BindSlice){spec.length, begin.values, end.values,    strides.values, axes.values,
                            spec.masks,  *shape,       slice->shrunk, .ranges = kept};
    uint32_t left_out = spec.masks.begin & ~spec.masks.shrink_axis;
    BindStep step = {BIND_SLICE, .slice = recorded, .origin = graph->origin};
    return add_positions(graph, recorded, (begin.varying & ~left_out) | strides.varying, axes.varying,
                         &slice->dense) &&
           LIST_PUSH(graph->cx, graph->bind->steps, step);
}

static bool steps_alike(const BindStep *a, const BindStep *b) {
    if (a->kind != b->kind || a->kind == BIND_SLICE || a->kind == BIND_EVALUATE || a->dtype != b->dtype ||
        a->from != b->from || a->prim != b->prim || a->slot != b->slot || a->index != b->index)
        return false;
    for (int i = 0; i < COUNT_OF(a->operands); i++) {
        const BindValue *x = &a->operands[i], *y = &b->operands[i];
        bool counts = x->step == BIND_CONSTANT || a->kind == BIND_GUARD;
        if (x->step != y->step || (counts && x->scalar.bits != y->scalar.bits)) return false;
    }
    return true;
}

bool bind_programs_alike(const Bind *a, const Bind *b) {
    for (int i = 0; a->steps.count == b->steps.count && i < a->steps.count; i++)
        if (!steps_alike(&a->steps.items[i], &b->steps.items[i])) return false;
    return a->steps.count == b->steps.count;
}
