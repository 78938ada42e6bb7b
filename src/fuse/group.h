/* A group is a kernel in the making. It grows from its stores towards its loads: each demand asks for
 * some elements of one node, and is later settled as a computation or as a load. */
#ifndef FUSEL_FUSE_GROUP_H
#define FUSEL_FUSE_GROUP_H

#include "fuse/fuse.h"

typedef struct Group Group;
typedef struct Demand Demand;

struct Demand {
    /* Until the demand is settled, `step.address.view` maps a loop index to an element of the node. The
     * step's operands are the steps of other demands. */
    Step step;
    Group *group;
    const Node *awaited; /* the node that it asks for, until it is settled */
    Demand *next_in_group, *next_on_node;
    Demand *peer;    /* an earlier demand of its group on the node being visited */
    Demand *sibling; /* of a product: another that has the same `a` in memory */
    Demand *same;    /* an equal demand that stands for this one */
    Step *built;     /* its step in the finished nest */
};

struct Group {
    int axis_count;
    int64_t extents[MAX_AXES];
    AxisSet joined; /* by a concat, so never split */
    AxisSet depths; /* of the products whose `a` it computes; never split either */
    AxisSet held;   /* those, and the columns of the same products: a tile has them whole */
    Demand *demands;
    int size, store_count;

    /* Groups run in order of turn. One may be delayed, to merge with a later one, while it stays
     * before its deadline: the turn of the first group that reads what it stores. */
    int turn, deadline;
    int epoch;   /* see NodeFusion.epoch */
    bool sealed; /* takes no arithmetic and merges with nothing */
    bool merged; /* into another, and so is gone */
    const Origin *update;
    LibraryCall *call;

    const Node *visited; /* `peers` lists this group's demands on that node */
    Demand *peers;
};

/* A demand on no axis and for no node yet. */
Demand *demand_new(Context *cx, Group *group);
/* A demand in the same group with the same map. */
Demand *demand_like(Context *cx, const Demand *other);
void demand_set_axis(Demand *demand, int axis, int64_t extent, int64_t stride);
bool demands_equal(const Demand *a, const Demand *b);
/* Whether it asks for each of `count` elements exactly once, along whole axes of its group. */
bool demand_covers(const Demand *demand, int64_t count);

/* The axes of the group along which the demand does not vary. */
static inline AxisSet demand_free_axes(const Demand *demand) {
    return ALL_AXES(demand->group->axis_count) & ~demand->step.span;
}

/* Splits an axis in two, of which the second has extent `inner`. False if it cannot be. */
bool group_split(Group *group, int axis, int64_t inner);
/* Makes one group of two, with the axes lined up so that the two demands, which each cover one node,
 * become equal. False, with both groups meaning what they did, if that is impossible or past a limit. */
bool group_merge(Demand *a, Demand *b, const FusionLimits *limits);

/* Where a demand's map lands in each dimension of a shape: at `start[dim]`, and moving by `step[axis]`
 * along `dim[axis]` with each loop axis. */
typedef struct Coordinates {
    int64_t start[MAX_RANK];
    int dim[MAX_AXES];
    int64_t step[MAX_AXES];
} Coordinates;

/* Splits axes of the group until each stays within one dimension. False if no splitting achieves that. */
bool demand_coordinates(Demand *demand, const Shape *shape, Coordinates *coordinates);
/* The map from the loop index to the elements that `view`, of this shape, names. */
bool demand_through_view(Demand *demand, const Shape *shape, const View *view, View *result);

#endif
