/* Constructors of reductions, concats, gathers and scatters. */
#include "graph/compose.h"
#include "graph/draft.h"
#include "graph/growth.h"

bool graph_check_combine(Graph *graph, Prim *combine, DType dtype) {
    if (dtype == FUSEL_BOOL && *combine == PRIM_MIN) *combine = PRIM_AND;
    if (dtype == FUSEL_BOOL && *combine == PRIM_MAX) *combine = PRIM_OR;
    return graph_check_kind(graph, *combine, dtype);
}

static Shape reduced_shape(const Shape *shape, AxisSet axes, bool keep_axes) {
    Shape result = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (keep_axes || !(axes & AXIS(axis)))
            result.dims[result.rank++] = axes & AXIS(axis) ? 1 : shape->dims[axis];
    return result;
}

static Node *reduce_in_order(Graph *graph, Prim combine, Node *x, AxisSet axes, bool keep_axes,
                             bool channels_last) {
    if (!x) return NULL;
    Shape shape = reduced_shape(&x->shape, axes, keep_axes);
    if (x->count == 0) return graph_filled(graph, x->dtype, &shape, prim_identity(combine, x->dtype));

    AxisSet long_axes = 0;
    FOR_EACH_AXIS (axis, axes) long_axes |= x->shape.dims[axis] > 1 ? AXIS(axis) : 0;
    if (!long_axes) {
        /* Even a sum of one term starts from +0. */
        if (combine == PRIM_ADD) x = graph_binary(graph, PRIM_ADD, x, graph_int(graph, x->dtype, 0));
        return graph_reshape(graph, x, &shape);
    }
    Node *wide = graph_computable(graph, x);
    if (!wide) return NULL;
    Node draft = {.prim = PRIM_REDUCE, .dtype = wide->dtype, .input_count = 1, .inputs = &wide};
    draft.shape = reduced_shape(&x->shape, long_axes, keep_axes);
    draft.channels_last = channels_last;
    draft.reduce.combine = combine;
    draft.reduce.axes = long_axes;
    return graph_reshape(graph, graph_cast(graph, graph_finish(graph, &draft), x->dtype), &shape);
}

Node *graph_reduce(Graph *graph, Prim combine, Node *x, AxisSet axes, bool keep_axes) {
    if (!x || !graph_check_combine(graph, &combine, x->dtype)) return NULL;
    if (!axes) return x;
    if (!graph_check_axis(graph, x, last_axis(axes))) return NULL;
    /* A pool reduces the windows, which are the last axes of a view. */
    int kept = first_axis(axes);
    if (keep_axes || axes != axes_between(kept, x->shape.rank) || !turns_channels_first(x, kept))
        return reduce_in_order(graph, combine, x, axes, keep_axes, false);
    Node *pooled = reduce_in_order(graph, combine, graph_move_axis(graph, x, 1, kept - 1), axes, false, true);
    return graph_move_axis(graph, pooled, kept - 1, 1);
}

/* concat(transpose(a), b) = transpose(concat(a, transpose(b))), where `a` comes from a convolution. */
static Node *finish_concat(Graph *graph, Node *draft) {
    int rank = draft->shape.rank, last = rank - 1, axis = draft->along.axis;
    bool turned = false;
    for (int i = 0; i < draft->input_count; i++) {
        turned |= turns_channels_first(draft->inputs[i], rank);
        draft->channels_last |= turned || draft->inputs[i]->channels_last;
    }
    if (!turned) return graph_finish_concat(graph, draft);
    for (int i = 0; i < draft->input_count; i++)
        if (!(draft->inputs[i] = graph_move_axis(graph, draft->inputs[i], 1, last))) return NULL;
    int64_t length = draft->shape.dims[axis];
    draft->along.axis = axis == 1 ? last : axis - (axis > 1);
    draft->shape = draft->inputs[0]->shape;
    draft->shape.dims[draft->along.axis] = length;
    return graph_move_axis(graph, graph_finish_concat(graph, draft), last, 1);
}

static bool check_part(Graph *graph, const Node *first, const Node *part, int axis) {
    if (!part || !graph_check_same_dtype(graph, "concat", first, part)) return false;
    Shape expected = first->shape;
    if (part->shape.rank == expected.rank) expected.dims[axis] = part->shape.dims[axis];
    return shape_equal(&part->shape, &expected) ||
           graph_fail(graph, FUSEL_INVALID, "cannot concatenate %s and %s along axis %d",
                      shape_text(&first->shape).text, shape_text(&part->shape).text, axis);
}

Node *graph_concat(Graph *graph, Node *const *parts, int count, int axis) {
    if (count < 1) return graph_fail(graph, FUSEL_INVALID, "there is nothing to concatenate");
    if (!parts[0] || !graph_check_axis(graph, parts[0], axis)) return NULL;
    Node draft = {.prim = PRIM_CONCAT, .dtype = parts[0]->dtype, .shape = parts[0]->shape};
    draft.inputs = NEW_ARRAY(graph->cx, Node *, count);
    if (!draft.inputs) return NULL;
    draft.along.axis = axis;
    draft.shape.dims[axis] = 0;
    for (int i = 0; i < count; i++) {
        if (!check_part(graph, parts[0], parts[i], axis)) return NULL;
        draft.shape.dims[axis] += parts[i]->shape.dims[axis];
        if (graph_count(graph, &draft.shape) < 0) return NULL;
        if (parts[i]->count) draft.inputs[draft.input_count++] = parts[i];
    }
    Node *longer = draft.input_count > 1 ? graph_concat_in_room(graph, &draft) : NULL;
    if (longer || !context_ok(graph->cx)) return longer;
    return draft.input_count == 1 ? draft.inputs[0] : finish_concat(graph, &draft);
}

/* Gather and scatter */

/* The shape of `indices` once it is broadcast against the table on all axes but one. */
static bool indexed_shape(Graph *graph, const Node *table, const Node *indices, int axis, Shape *shape) {
    if (!graph_check_axis(graph, table, axis)) return false;
    if (indices->shape.rank != table->shape.rank)
        return graph_fail(graph, FUSEL_INVALID,
                          "the indices of shape %s and the tensor of shape %s differ in rank",
                          shape_text(&indices->shape).text, shape_text(&table->shape).text);
    *shape = table->shape;
    shape->dims[axis] = 1;
    if (!graph_common_shape(graph, shape, &indices->shape, shape)) return false;
    if (table->shape.dims[axis] > 0 || shape_count(shape) == 0) return true;
    return graph_fail(graph, FUSEL_INVALID, "%s: axis %d is empty", prim_fault_text(PRIM_CHECK_INDEX, NULL),
                      axis);
}

Node *graph_check_indices(Graph *graph, Node *indices, int64_t extent, bool wrap) {
    if (!indices) return NULL;
    if (!dtype_is(indices->dtype, KIND_INTEGER))
        return graph_fail(graph, FUSEL_INVALID, "the indices are %s, not integers",
                          dtype_name(indices->dtype));
    Node *wide = graph_cast(graph, indices, FUSEL_INT64), *limit = graph_int(graph, FUSEL_INT64, extent);
    if (wrap && dtype_is(indices->dtype, KIND_SIGNED)) {
        Node *negative = graph_binary(graph, PRIM_LESS, wide, graph_int(graph, FUSEL_INT64, 0));
        wide = graph_select(graph, negative, graph_binary(graph, PRIM_ADD, wide, limit), wide);
    }
    return graph_binary(graph, PRIM_CHECK_INDEX, wide, limit);
}

/* Whether the indices are constant and go up evenly along each axis; if so, `line` gives them. */
static bool indices_are_linear(const Node *indices, View *line) {
    if (indices->prim != PRIM_CONSTANT || indices->count > FOLD_LIMIT) return false;
    const int64_t *values = indices->constant.data;
    View dense = view_dense(&indices->shape);
    *line = (View){.offset = values[0]};
    for (int axis = 0; axis < indices->shape.rank; axis++)
        line->strides[axis] = values[dense.strides[axis]] - values[0];
    for (int64_t i = 1; i < indices->count; i++) {
        int64_t expected = values[0];
        for (int axis = 0; axis < indices->shape.rank; axis++)
            if (dense.strides[axis])
                expected += i / dense.strides[axis] % indices->shape.dims[axis] * line->strides[axis];
        if (values[i] != expected) return false;
    }
    return true;
}

static Node *gather_as_view(Graph *graph, Node *table, int axis, const View *line, const Shape *shape) {
    View view = view_dense(&table->shape);
    int64_t step = view.strides[axis];
    view.strides[axis] = 0;
    view.offset = line->offset * step;
    for (int other = 0; other < shape->rank; other++) view.strides[other] += line->strides[other] * step;
    return graph_view(graph, table, shape, &view);
}

static Node *gather_in_order(Graph *graph, Node *table, Node *indices, int axis, bool wrap,
                             bool channels_last) {
    Node draft = {.prim = PRIM_GATHER, .input_count = 2, .channels_last = channels_last, .along.axis = axis};
    if (!table || !indices || !indexed_shape(graph, table, indices, axis, &draft.shape)) return NULL;
    indices = graph_check_indices(graph, indices, table->shape.dims[axis], wrap);
    if (!indices) return NULL;
    View line;
    if (indices->count && graph_folds(graph) && indices_are_linear(indices, &line))
        return gather_as_view(graph, table, axis, &line, &draft.shape);

    Shape table_shape = draft.shape;
    table_shape.dims[axis] = table->shape.dims[axis];
    draft.dtype = table->dtype;
    draft.inputs = (Node *[]){graph_broadcast(graph, table, &table_shape),
                              graph_broadcast(graph, indices, &draft.shape)};
    return draft.inputs[0] && draft.inputs[1] ? graph_finish(graph, &draft) : NULL;
}

/* Picking places of an image, as a resize does, keeps its channels last. */
Node *graph_gather(Graph *graph, Node *table, Node *indices, int axis, bool wrap) {
    if (!table || !indices) return NULL;
    int last = table->shape.rank - 1;
    if (axis < 2 || axis > last || indices->shape.rank != last + 1 ||
        indices->count != indices->shape.dims[axis] || !turns_channels_first(table, last + 1))
        return gather_in_order(graph, table, indices, axis, wrap, false);
    Node *picked = gather_in_order(graph, graph_move_axis(graph, table, 1, last),
                                   graph_move_axis(graph, indices, 1, last), axis - 1, wrap, true);
    return graph_move_axis(graph, picked, last, 1);
}

Node *graph_scatter(Graph *graph, Node *base, Node *indices, Node *updates, int axis, bool wrap,
                    Prim combine) {
    Shape shape;
    if (!base || !indices || !updates || !indexed_shape(graph, base, indices, axis, &shape) ||
        !graph_check_same_dtype(graph, "scatter", base, updates) ||
        (combine != PRIM_NONE && !graph_check_combine(graph, &combine, base->dtype)))
        return NULL;
    for (int other = 0; other < shape.rank; other++)
        if (other != axis && shape.dims[other] != base->shape.dims[other])
            return graph_fail(graph, FUSEL_INVALID,
                              "the indices of shape %s do not fit the tensor of shape %s",
                              shape_text(&indices->shape).text, shape_text(&base->shape).text);
    DType dtype = combine == PRIM_NONE ? base->dtype : dtype_info[base->dtype].computed_as;
    Node *inputs[] = {
        graph_cast(graph, base, dtype),
        graph_broadcast(graph, graph_check_indices(graph, indices, base->shape.dims[axis], wrap), &shape),
        graph_broadcast(graph, graph_cast(graph, updates, dtype), &shape),
    };
    if (!inputs[0] || !inputs[1] || !inputs[2]) return NULL;
    if (inputs[2]->count == 0) return base;
    Node draft = {
        .prim = PRIM_SCATTER, .dtype = dtype, .input_count = 3, .inputs = inputs, .shape = base->shape};
    draft.along.axis = axis;
    draft.along.combine = combine;
    return graph_cast(graph, graph_finish(graph, &draft), base->dtype);
}
