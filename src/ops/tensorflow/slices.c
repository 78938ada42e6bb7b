/* Reading and writing slices. Every start goes through bind, so one that moves keeps its plan. */
#include <inttypes.h>

#include "base/text.h"
#include "ops/tensorflow/slice_family.h"
#include "ops/tensorflow/tensorflow.h"

bool tf_resolve_slice(Lowering *lowering, const SliceRoles *roles, const Shape *shape, ResolvedSlice *slice) {
    Node *parts[SPEC_PARTS] = {0};
    if (!tf_check_slice_operands(lowering, roles)) return false;
    for (int part = 0; part < SPEC_PARTS; part++) {
        Ints list = roles->attributes[part];
        if (list.present)
            parts[part] = graph_ints(lowering->graph, FUSEL_INT64, list.items, list.count);
        else if (roles->spec[part] != NO_INPUT)
            parts[part] = optional_input(lowering, roles->spec[part]);
    }
    SliceOperands operands = {parts[SPEC_BEGIN], parts[SPEC_END], parts[SPEC_STRIDES], parts[SPEC_AXES],
                              roles->masks};
    return context_ok(lowering->cx) && bind_slice(lowering->graph, &operands, shape, slice);
}

Node *tf_strided_slice(Lowering *lowering) {
    Node *x = lowering->inputs[0];
    SliceRoles roles;
    ResolvedSlice slice;
    if (!slice_roles(READER(lowering), &roles) || !tf_resolve_slice(lowering, &roles, &x->shape, &slice))
        return NULL;
    return op_reshape(lowering->graph, graph_slice(lowering->graph, x, &slice.dense), slice.dims, slice.rank);
}

/* The value's extent along an axis of the slice, with their last axes lined up. */
static int64_t facing_dim(const Shape *value, const ResolvedSlice *slice, int axis) {
    int own = axis + value->rank - slice->rank;
    return own < 0 ? 1 : value->dims[own];
}

static bool value_fits(const Shape *value, const ResolvedSlice *slice, bool may_broadcast) {
    if (!may_broadcast && value->rank != slice->rank) return false;
    for (int axis = 0; axis < value->rank - slice->rank; axis++)
        if (value->dims[axis] != 1) return false;
    for (int axis = 0; axis < slice->rank; axis++) {
        int64_t dim = facing_dim(value, slice, axis);
        if (dim != slice->dims[axis] && !(may_broadcast && dim == 1)) return false;
    }
    return true;
}

static Node *refuse_value(Lowering *lowering, const Node *base, const ResolvedSlice *slice,
                          const Node *value) {
    Text dims = {.cx = lowering->cx};
    text_put(&dims, "[");
    for (int axis = 0; axis < slice->rank; axis++)
        text_print(&dims, "%s%" PRId64, axis ? "," : "", slice->dims[axis]);
    if (!context_ok(lowering->cx)) return NULL;
    return graph_fail(lowering->graph, FUSEL_INVALID,
                      "a value of shape %s does not fit a slice of shape %s] in %s",
                      shape_text(&value->shape).text, dims.data, shape_text(&base->shape).text);
}

static bool is_empty(const ResolvedSlice *slice) {
    for (int axis = 0; axis < slice->rank; axis++)
        if (slice->dims[axis] == 0) return true;
    return false;
}

/* New axes and shrunk ones have extent 1, so the slice's other axes are the base's, in the same order. */
static Node *write_slice(Graph *graph, Node *base, const ResolvedSlice *slice, Node *value) {
    Shape own = {.rank = slice->dense.rank}, whole = own;
    for (int axis = 0, facing = 0; axis < own.rank; axis++) {
        own.dims[axis] = whole.dims[axis] = slice->dense.axes[axis].count;
        if (whole.dims[axis] == 1) continue;
        while (slice->dims[facing] == 1) facing++;
        own.dims[axis] = facing_dim(&value->shape, slice, facing++);
    }
    return graph_update_slice(graph, base, &slice->dense,
                              graph_broadcast(graph, graph_reshape(graph, value, &own), &whole));
}

Node *tf_slice_assign(Lowering *lowering) {
    Node *base = lowering->inputs[0];
    SliceRoles roles;
    ResolvedSlice slice;
    if (!slice_roles(READER(lowering), &roles) || !tf_resolve_slice(lowering, &roles, &base->shape, &slice))
        return NULL;
    Node *value = lowering->inputs[roles.value];
    if (is_empty(&slice)) return base; /* whatever the value's shape */
    if (!value_fits(&value->shape, &slice, true)) return refuse_value(lowering, base, &slice, value);
    Node *result = write_slice(lowering->graph, base, &slice, value);
    if (lowering->updates) lowering->updates[0] = result;
    return result;
}

Node *tf_strided_slice_grad(Lowering *lowering) {
    Shape shape;
    SliceRoles roles;
    ResolvedSlice slice;
    if (!read_shape(lowering, lowering->inputs[0], &shape) || !slice_roles(READER(lowering), &roles) ||
        !tf_resolve_slice(lowering, &roles, &shape, &slice))
        return NULL;
    Node *gradient = lowering->inputs[roles.value],
         *zeros = op_fill(lowering->graph, gradient->dtype, &shape, 0);
    if (!zeros) return NULL;
    if (!value_fits(&gradient->shape, &slice, false)) return refuse_value(lowering, zeros, &slice, gradient);
    return is_empty(&slice) ? zeros : write_slice(lowering->graph, zeros, &slice, gradient);
}

/* The slice rule would clamp, but Slice refuses. Only the verdict is read, so the start may still move. */
static bool check_begin(Lowering *lowering, Node *begin, const int64_t *latest) {
    Graph *graph = lowering->graph;
    const Shape *shape = &lowering->inputs[0]->shape;
    Node *limit = graph_ints(graph, FUSEL_INT64, latest, shape->rank);
    Node *inside = graph_binary(graph, PRIM_AND, op_scalar_with(graph, PRIM_LESS_EQUAL, 0, begin),
                                graph_binary(graph, PRIM_LESS_EQUAL, begin, limit));
    Ints verdicts;
    if (!read_ints(lowering, inside, &verdicts)) return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!verdicts.items[axis])
            return lower_fail(lowering,
                              "on axis %d of %s, a slice of this size must begin from 0 to %" PRId64, axis,
                              shape_text(shape).text, latest[axis]);
    return true;
}

/* A size of -1 reaches to the end. */
Node *tf_slice(Lowering *lowering) {
    Graph *graph = lowering->graph;
    Node *x = lowering->inputs[0], *begin = lowering->inputs[1];
    int rank = x->shape.rank;
    int64_t counts[MAX_RANK], latest[MAX_RANK];
    SliceOperands operands = {.begin = graph_cast(graph, begin, FUSEL_INT64)};
    ResolvedSlice slice;
    Ints sizes;
    if (!tf_expect_like(lowering, begin, lowering->inputs[2], "begin") ||
        !read_ints(lowering, lowering->inputs[2], &sizes))
        return NULL;
    if (!shape_equal(&begin->shape, &(Shape){1, {rank}}))
        return graph_fail(graph, FUSEL_INVALID, "begin and size must have an entry for each axis of %s",
                          shape_text(&x->shape).text);
    for (int axis = 0; axis < rank; axis++) {
        if (sizes.items[axis] < -1 || sizes.items[axis] > x->shape.dims[axis])
            return graph_fail(graph, FUSEL_INVALID, "size %" PRId64 " does not fit axis %d of %s",
                              sizes.items[axis], axis, shape_text(&x->shape).text);
        if (sizes.items[axis] == -1) operands.masks.end |= AXIS(axis);
        counts[axis] = MAX(sizes.items[axis], 0);
        latest[axis] = x->shape.dims[axis] - counts[axis];
    }
    operands.end = op_add(graph, operands.begin, graph_ints(graph, FUSEL_INT64, counts, rank));
    if (!operands.end || !check_begin(lowering, operands.begin, latest) ||
        !bind_slice(graph, &operands, &x->shape, &slice))
        return NULL;
    return graph_slice(graph, x, &slice.dense);
}

bool tf_check_slice(Checking *checking) {
    checking->node->types[0] =
        (PartialType){input_type(checking, 0)->dtype, .shape = tf_listed_shape(checking, 2)};
    return true;
}
