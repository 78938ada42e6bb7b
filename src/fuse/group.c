/* Demands, and splitting and merging the axes of groups. */
#include "fuse/group.h"

#include <string.h>

#include "base/numbers.h"

/* More streams than this in one loop nest defeat the caches and the prefetchers. */
enum { MAX_MERGED_STORES = 8 };

Demand *demand_new(Context *cx, Group *group) {
    Demand *demand = NEW(cx, Demand);
    if (!demand) return NULL;
    for (int axis = 0; axis < MAX_AXES; axis++) demand->step.extents[axis] = 1;
    demand->group = group;
    demand->next_in_group = group->demands;
    group->demands = demand;
    group->size++;
    return demand;
}

Demand *demand_like(Context *cx, const Demand *other) {
    Demand *demand = demand_new(cx, other->group);
    if (!demand) return NULL;
    demand->step.address.view.offset = other->step.address.view.offset;
    FOR_EACH_AXIS (axis, other->step.span)
        demand_set_axis(demand, axis, other->step.extents[axis], other->step.address.view.strides[axis]);
    return demand;
}

void demand_set_axis(Demand *demand, int axis, int64_t extent, int64_t stride) {
    demand->step.address.view.strides[axis] = stride;
    step_set_extent(&demand->step, axis, stride ? extent : 1);
}

bool demands_equal(const Demand *a, const Demand *b) {
    const View *x = &a->step.address.view, *y = &b->step.address.view;
    if (a->step.span != b->step.span || x->offset != y->offset) return false;
    if (x->term_count != y->term_count || (x->term_count && x->terms != y->terms)) return false;
    FOR_EACH_AXIS (axis, a->step.span)
        if (x->strides[axis] != y->strides[axis] || a->step.extents[axis] != b->step.extents[axis])
            return false;
    return true;
}

static int axis_with_stride(const Demand *demand, int64_t stride) {
    FOR_EACH_AXIS (axis, demand->step.span)
        if (demand->step.address.view.strides[axis] == stride) return axis;
    return -1;
}

bool demand_covers(const Demand *demand, int64_t count) {
    const Step *step = &demand->step;
    if (step->address.view.term_count || step_is_partial(step, demand->group->extents)) return false;
    int64_t covered = 1;
    for (int left = __builtin_popcount(step->span); left > 0; left--) {
        int axis = axis_with_stride(demand, covered);
        if (axis < 0) return false;
        covered *= step->extents[axis];
    }
    return covered == count;
}

static void move_axes(Group *group, const int *to, int new_count) {
    int64_t extents[MAX_AXES];
    memcpy(extents, group->extents, sizeof extents);
    for (int axis = 0; axis < group->axis_count; axis++) group->extents[to[axis]] = extents[axis];
    for (Demand *demand = group->demands; demand; demand = demand->next_in_group)
        step_move_axes(&demand->step, group->axis_count, to);
    group->joined = axes_moved(group->joined, to);
    group->depths = axes_moved(group->depths, to);
    group->held = axes_moved(group->held, to);
    group->axis_count = new_count;
}

static void split_step(Step *step, int axis, int64_t inner) {
    if (!((step->span | step->axes) & AXIS(axis))) return;
    if (step->axes & AXIS(axis)) step->axes |= AXIS(axis + 1);
    if (!(step->span & AXIS(axis))) return;
    int64_t *strides = step->address.view.strides;
    step->extents[axis] /= inner;
    step_set_extent(step, axis + 1, inner);
    strides[axis + 1] = strides[axis];
    strides[axis] *= inner;
    if (step->tail & AXIS(axis)) step->tail |= AXIS(axis + 1);
}

bool group_split(Group *group, int axis, int64_t inner) {
    int64_t extent = group->extents[axis];
    if (group->axis_count == MAX_AXES || ((group->joined | group->depths) & AXIS(axis))) return false;
    if (inner <= 1 || inner >= extent || extent % inner) return false;
    int to[MAX_AXES];
    for (int old = 0; old < group->axis_count; old++) to[old] = old + (old > axis);
    move_axes(group, to, group->axis_count + 1);
    group->extents[axis] = extent / inner;
    group->extents[axis + 1] = inner;
    if (group->held & AXIS(axis)) group->held |= AXIS(axis + 1);
    for (Demand *demand = group->demands; demand; demand = demand->next_in_group)
        split_step(&demand->step, axis, inner);
    return true;
}

/* Splits the axes of `demand` wherever `other` starts one. */
static bool refine_like(Demand *demand, const Demand *other) {
    FOR_EACH_AXIS (wanted, other->step.span) {
        int64_t boundary = other->step.address.view.strides[wanted];
        FOR_EACH_AXIS (axis, demand->step.span) {
            int64_t stride = demand->step.address.view.strides[axis];
            if (stride >= boundary || stride * demand->step.extents[axis] <= boundary) continue;
            if (boundary % stride || !group_split(demand->group, axis, boundary / stride)) return false;
            break;
        }
    }
    return true;
}

/* Finds for each axis of `from`'s group its counterpart in `into`'s. Free axes pair up in order. */
static bool line_up(const Demand *from, const Demand *into, int *to) {
    FOR_EACH_AXIS (axis, from->step.span)
        to[axis] = axis_with_stride(into, from->step.address.view.strides[axis]);
    AxisSet free_axes = demand_free_axes(into);
    FOR_EACH_AXIS (axis, demand_free_axes(from)) {
        to[axis] = first_axis(free_axes);
        if (to[axis] < 0 || into->group->extents[to[axis]] != from->group->extents[axis]) return false;
        free_axes &= ~AXIS(to[axis]);
    }
    return !free_axes || !demand_free_axes(from);
}

static void absorb(Group *into, Group *from) {
    Demand *last = from->demands;
    for (Demand *demand = from->demands; demand; demand = demand->next_in_group) {
        demand->group = into;
        last = demand;
    }
    last->next_in_group = into->demands;
    into->demands = from->demands;
    into->size += from->size;
    into->store_count += from->store_count;
    into->joined |= from->joined;
    into->turn = MAX(into->turn, from->turn);
    into->deadline = MIN(into->deadline, from->deadline);
    if (!into->update) into->update = from->update;
    from->merged = true;
}

static bool may_merge(const Group *a, const Group *b, const FusionLimits *limits) {
    /* A chain's tiles are few and large, which suits no other nest. */
    return !a->sealed && !b->sealed && !a->depths && !b->depths && a->epoch == b->epoch &&
           a->size + b->size <= limits->max_steps && a->store_count + b->store_count <= MAX_MERGED_STORES &&
           MIN(a->deadline, b->deadline) > MAX(a->turn, b->turn);
}

bool group_merge(Demand *a, Demand *b, const FusionLimits *limits) {
    if (!may_merge(a->group, b->group, limits) || !refine_like(a, b) || !refine_like(b, a)) return false;
    Demand *from = demand_free_axes(a) ? b : a, *into = from == a ? b : a;
    int to[MAX_AXES];
    if (!line_up(from, into, to)) return false;
    AxisSet joined = into->group->joined | axes_moved(from->group->joined, to);
    if (axes_volume(into->group->extents, joined) > limits->max_concat_elements) return false;
    move_axes(from->group, to, into->group->axis_count);
    absorb(into->group, from->group);
    return true;
}
