/* Carries a demand's map through a view. A map is linear in the loop index, and stays so only while no
 * axis carries from one dimension of the view into the next; splitting axes usually brings that about. */
#include "base/numbers.h"
#include "fuse/group.h"

/* The dimension that a stride moves along: the outermost whose own stride is no larger. */
static int dimension_of(int64_t stride, const Shape *shape, const int64_t *dense) {
    int dim = 0;
    while (dim < shape->rank - 1 && (dense[dim] > magnitude(stride) || shape->dims[dim] == 1)) dim++;
    return dim;
}

static bool stays_inside(const Demand *demand, const Shape *shape, const Coordinates *coordinates) {
    int64_t low[MAX_RANK], high[MAX_RANK];
    for (int dim = 0; dim < shape->rank; dim++) low[dim] = high[dim] = coordinates->start[dim];
    FOR_EACH_AXIS (axis, demand->step.span) {
        int dim = coordinates->dim[axis];
        int64_t reach = coordinates->step[axis] * (demand->step.extents[axis] - 1);
        *(reach < 0 ? &low[dim] : &high[dim]) += reach;
        if (low[dim] < 0 || high[dim] >= shape->dims[dim]) return false;
    }
    return true;
}

bool demand_coordinates(Demand *demand, const Shape *shape, Coordinates *coordinates) {
    const View *map = &demand->step.address.view;
    int64_t dense[MAX_RANK];
    shape_strides(shape, dense);
    for (int axis = 0; axis < demand->group->axis_count;) {
        if (!(demand->step.span & AXIS(axis))) {
            axis++;
            continue;
        }
        int dim = dimension_of(map->strides[axis], shape, dense);
        if (map->strides[axis] % dense[dim]) return false;
        int64_t step = map->strides[axis] / dense[dim];
        if (magnitude(step) * (demand->step.extents[axis] - 1) >= shape->dims[dim]) {
            if (shape->dims[dim] % step) return false;
            if (!group_split(demand->group, axis, shape->dims[dim] / magnitude(step))) return false;
            continue;
        }
        coordinates->dim[axis] = dim;
        coordinates->step[axis++] = step;
    }
    for (int dim = 0; dim < shape->rank; dim++)
        coordinates->start[dim] = map->offset ? map->offset / dense[dim] % shape->dims[dim] : 0;
    return stays_inside(demand, shape, coordinates);
}

/* Drops unit dimensions and joins those that follow each other in memory, so that fewer carries matter. */
static void coalesce(const Shape *shape, const View *view, Shape *joined, int64_t *strides) {
    joined->rank = 0;
    for (int dim = 0; dim < shape->rank; dim++) {
        if (shape->dims[dim] == 1) continue;
        int last = joined->rank - 1;
        if (last >= 0 && strides[last] == view->strides[dim] * shape->dims[dim])
            joined->dims[last] *= shape->dims[dim];
        else
            joined->dims[last = joined->rank++] = shape->dims[dim];
        strides[last] = view->strides[dim];
    }
}

bool demand_through_view(Demand *demand, const Shape *shape, const View *view, View *result) {
    Shape joined;
    int64_t strides[MAX_RANK];
    Coordinates coordinates;
    coalesce(shape, view, &joined, strides);
    if (!demand_coordinates(demand, &joined, &coordinates)) return false;
    *result = (View){.offset = view->offset, .term_count = view->term_count, .terms = view->terms};
    for (int dim = 0; dim < joined.rank; dim++) result->offset += coordinates.start[dim] * strides[dim];
    FOR_EACH_AXIS (axis, demand->step.span)
        result->strides[axis] = coordinates.step[axis] * strides[coordinates.dim[axis]];
    return true;
}
