/* Settles a demand: it becomes a load, or the step that computes its node from new demands. */
#include "base/numbers.h"
#include "fuse/fusion.h"

/* A concat along an outer axis must leave room in the tile for this much of the inner ones. */
enum { USEFUL_RUN = 64 };

void demand_location(Fusion *fusion, Demand *demand, const Node *node) {
    NodeFusion *value = value_of(fusion, node);
    demand->awaited = node;
    demand->next_on_node = value->demands;
    value->demands = demand;
}

Version *require_memory(Fusion *fusion, const Node *node, int turn, const char *reason) {
    NodeFusion *value = value_of(fusion, node);
    Version *version = version_of(fusion, node);
    value->needs_memory = true;
    value->needed_at = MIN(value->needed_at, turn);
    if (version && !version->buffer.reason) version->buffer.reason = reason;
    return version;
}

bool require_operand(Fusion *fusion, const Node *node, int turn, const char *reason, Address *address) {
    address->view = node->prim == PRIM_VIEW ? *node->view : view_dense(&node->shape);
    if (node->prim == PRIM_VIEW) node = without_reshapes(node->inputs[0]);
    Version *version = require_memory(fusion, node, turn, reason);
    address->buffer = version ? &version->buffer : NULL;
    return version;
}

bool demand_become(Fusion *fusion, Demand *demand, StepKind kind, const Node *node, int operand_count) {
    Step *step = &demand->step;
    demand->awaited = NULL;
    step->kind = kind;
    step->dtype = node->dtype;
    step->origin = node->origin;
    int64_t row = node_row_length(node);
    FOR_EACH_AXIS (axis, step->span)
        if (magnitude(step->address.view.strides[axis]) < row) step->tail |= AXIS(axis);
    step->operand_count = operand_count;
    return !operand_count || (step->operands = NEW_ARRAY(fusion->cx, Step *, operand_count));
}

static bool set_operand(Fusion *fusion, Demand *reader, int index, Demand *operand, const Node *node) {
    if (!operand) return false;
    reader->step.operands[index] = &operand->step;
    demand_location(fusion, operand, node);
    return true;
}

/* A demand with the extents of `like` along the axes on which `map` moves. */
static Demand *demand_mapped(Fusion *fusion, const Demand *like, const View *map) {
    Demand *demand = demand_new(fusion->cx, like->group);
    if (!demand) return NULL;
    demand->step.address.view = *map;
    FOR_EACH_AXIS (axis, like->step.span)
        demand_set_axis(demand, axis, like->step.extents[axis], map->strides[axis]);
    return demand;
}

bool settle_by_loading(Fusion *fusion, Demand *demand, const Node *node) {
    if (node->prim == PRIM_CONSTANT && node->count == 1) {
        demand->step.scalar = scalar_load(node->dtype, node->constant.data, 0);
        return demand_become(fusion, demand, STEP_SCALAR, node, 0);
    }
    Version *version = version_of(fusion, node);
    if (!version) return false;
    demand->step.address.buffer = &version->buffer;
    return demand_become(fusion, demand, STEP_LOAD, node, 0);
}

static bool settle_elementwise(Fusion *fusion, Demand *demand, const Node *node) {
    if (!demand_become(fusion, demand, STEP_COMPUTE, node, node->input_count)) return false;
    demand->step.prim = node->prim;
    demand->step.faults = graph_can_fault(node);
    for (int i = 0; i < node->input_count; i++)
        if (!set_operand(fusion, demand, i, demand_like(fusion->cx, demand), node->inputs[i])) return false;
    return true;
}

/* A view is no step unless it repeats elements: the demand moves on to the view's base. */
static bool settle_view(Fusion *fusion, Demand *demand, const Node *node) {
    View map;
    if (!demand_through_view(demand, &node->shape, node->view, &map)) return false;
    FOR_EACH_AXIS (axis, demand->step.span)
        if (!map.strides[axis])
            return demand_become(fusion, demand, STEP_BROADCAST, node, 1) &&
                   set_operand(fusion, demand, 0, demand_mapped(fusion, demand, &map), node->inputs[0]);
    demand->step.address.view = map;
    demand_location(fusion, demand, node->inputs[0]);
    return true;
}

static bool settle_gather(Fusion *fusion, Demand *demand, const Node *node) {
    const Node *table = node->inputs[0];
    View rows = table->prim == PRIM_VIEW ? *table->view : view_dense(&table->shape), map;
    int64_t index_stride = rows.strides[node->along.axis];
    rows.strides[node->along.axis] = 0;
    if (!demand_through_view(demand, &node->shape, &rows, &map)) return false;
    if (!demand_become(fusion, demand, STEP_GATHER, node, 1) ||
        !set_operand(fusion, demand, 0, demand_like(fusion->cx, demand), node->inputs[1]) ||
        !require_operand(fusion, table, demand->group->turn, "a gather reads it at any index",
                         &demand->step.address))
        return false;
    demand->step.address.view = map;
    demand->step.index_stride = index_stride;
    return true;
}

/* The one loop axis that runs along all of dimension 1, or -1. */
static int joining_axis(const Demand *demand, const Coordinates *coordinates, int64_t length) {
    int found = -1;
    FOR_EACH_AXIS (axis, demand->step.span) {
        if (coordinates->dim[axis] != 1) continue;
        if (found >= 0 || coordinates->step[axis] != 1 || demand->group->extents[axis] != length ||
            demand->step.extents[axis] != length)
            return -1;
        found = axis;
    }
    return found;
}

static bool settle_concat(Fusion *fusion, Demand *demand, const Node *node) {
    Group *group = demand->group;
    int64_t length = node->shape.dims[node->along.axis],
            inner = view_dense(&node->shape).strides[node->along.axis];
    Coordinates at;
    if (value_of(fusion, node)->stores_parts) return false;
    /* Each part needs room for a few steps; otherwise it is better stored to its place on its own. */
    if (group->size + 4 * node->input_count > fusion->limits->max_steps ||
        !demand_coordinates(demand, &(Shape){3, {node->count / length / inner, length, inner}}, &at))
        return false;
    int joined = joining_axis(demand, &at, length);
    if (joined < 0 || axes_volume(group->extents, group->joined | AXIS(joined)) >
                          fusion->limits->max_concat_elements / MIN(inner, USEFUL_RUN))
        return false;
    if (!demand_become(fusion, demand, STEP_CONCAT, node, node->input_count)) return false;
    group->joined |= demand->step.axes = AXIS(joined);
    for (int i = 0; i < node->input_count; i++) {
        int64_t part_length = node->inputs[i]->shape.dims[node->along.axis];
        const int64_t strides[] = {part_length * inner, inner, 1};
        View map = {.offset = at.start[0] * strides[0] + at.start[2]};
        FOR_EACH_AXIS (axis, demand->step.span) map.strides[axis] = at.step[axis] * strides[at.dim[axis]];
        Demand *part = demand_mapped(fusion, demand, &map);
        if (!set_operand(fusion, demand, i, part, node->inputs[i])) return false;
        demand_set_axis(part, joined, part_length, inner);
    }
    return true;
}

/* A reduction's input with only some of its axes; the others are taken at index 0. */
static Shape shape_on_axes(const Node *input, AxisSet axes) {
    Shape shape = input->shape;
    FOR_EACH_AXIS (axis, ALL_AXES(shape.rank) & ~axes) shape.dims[axis] = 1;
    return shape;
}

static bool add_reduced_axes(Demand *operand, const Shape *reduced, const View *dense) {
    Group *group = operand->group;
    int needed = 0;
    for (int dim = 0; dim < reduced->rank; dim++) needed += reduced->dims[dim] > 1;
    if (group->axis_count + needed > MAX_AXES) return false;
    for (int dim = 0; dim < reduced->rank; dim++) {
        if (reduced->dims[dim] == 1) continue;
        group->extents[group->axis_count] = reduced->dims[dim];
        demand_set_axis(operand, group->axis_count++, reduced->dims[dim], dense->strides[dim]);
    }
    return true;
}

/* The innermost run of these axes that has exactly `count` elements. */
static AxisSet run_of_axes(const Group *group, AxisSet axes, int64_t count) {
    for (; axes; axes &= ~AXIS(last_axis(axes)))
        for (AxisSet run = axes; run; run &= run - 1)
            if (axes_volume(group->extents, run) == count) return run;
    return 0;
}

/* Reduces along the axes over which the result is broadcast. That is what makes a softmax one loop nest. */
static bool reuse_free_axes(Fusion *fusion, Demand *operand, const Shape *reduced, const View *dense) {
    Group *group = operand->group;
    AxisSet run = run_of_axes(group, demand_free_axes(operand), shape_count(reduced));
    Demand *row = run ? demand_new(fusion->cx, group) : NULL;
    if (!row) return false;
    FOR_EACH_AXIS (axis, run)
        demand_set_axis(row, axis, group->extents[axis],
                        axes_volume(group->extents, run & ~ALL_AXES(axis + 1)));
    View map;
    if (!demand_through_view(row, reduced, dense, &map)) return false;
    FOR_EACH_AXIS (axis, row->step.span)
        demand_set_axis(operand, axis, group->extents[axis], map.strides[axis]);
    return true;
}

/* Whether a reduction of as many terms is still to come for every element of the group. It will then find
 * its axes there: so a weighted sum and the sum of its weights are one nest, whichever is visited first. */
static bool awaits_reduction(const Fusion *fusion, const Group *group, int64_t terms) {
    int64_t elements = axes_volume(group->extents, ALL_AXES(group->axis_count));
    for (const Demand *demand = group->demands; demand; demand = demand->next_in_group) {
        const Node *next = demand->awaited ? value_of(fusion, demand->awaited)->after_reduction : NULL;
        if (next && !demand->same && !demand_free_axes(demand) && next->count == elements &&
            next->inputs[0]->count / elements == terms && !value_of(fusion, next)->needs_memory)
            return true;
    }
    return false;
}

static bool find_reduced_axes(Fusion *fusion, Demand *operand, const Shape *reduced, const View *dense) {
    const Group *group = operand->group;
    AxisSet free_axes = demand_free_axes(operand);
    int64_t terms = shape_count(reduced);
    bool adds =
        !free_axes || (!run_of_axes(group, free_axes, terms) && awaits_reduction(fusion, group, terms));
    return adds ? add_reduced_axes(operand, reduced, dense)
                : reuse_free_axes(fusion, operand, reduced, dense);
}

static bool settle_reduce(Fusion *fusion, Demand *demand, const Node *node) {
    const Node *input = node->inputs[0];
    Shape kept = shape_on_axes(input, ~node->reduce.axes), reduced = shape_on_axes(input, node->reduce.axes);
    View dense = view_dense(&input->shape), map;
    if (step_is_partial(&demand->step, demand->group->extents) ||
        !demand_through_view(demand, &kept, &dense, &map))
        return false;
    Demand *operand = demand_mapped(fusion, demand, &map);
    if (!operand || !find_reduced_axes(fusion, operand, &reduced, &dense)) return false;
    demand->step.prim = node->reduce.combine;
    demand->step.softmax = node->softmax;
    demand->step.axes = operand->step.span & ~demand->step.span;
    return demand_become(fusion, demand, STEP_REDUCE, node, 1) &&
           set_operand(fusion, demand, 0, operand, input);
}

bool settle_by_computing(Fusion *fusion, Demand *demand, const Node *node) {
    switch (node->prim) {
    case PRIM_IOTA: return demand_become(fusion, demand, STEP_IOTA, node, 0);
    case PRIM_VIEW: return settle_view(fusion, demand, node);
    case PRIM_GATHER: return settle_gather(fusion, demand, node);
    case PRIM_CONCAT: return settle_concat(fusion, demand, node);
    case PRIM_REDUCE: return settle_reduce(fusion, demand, node);
    case ELEMENTWISE_CASES: return settle_elementwise(fusion, demand, node);
    case PRIM_INPUT:
    case PRIM_CONSTANT:
    case PRIM_UPDATE_SLICE: break;
    case UNFUSED_CASES:
        if (!prim_is_product(node->prim)) break;
        demand->group->deadline = MIN(demand->group->deadline, factors_updated_at(fusion, node));
        return settle_product(fusion, demand, node);
    }
    return error_at(fusion->cx->error, FUSEL_INTERNAL, node->origin, "no step computes it");
}
