#include "graph/growth.h"

static Node *room_part(Graph *graph, const Room *room, Node *memory, int64_t length) {
    Shape shape = room->shape;
    shape.dims[room->axis] = length;
    return graph_view(graph, memory, &shape, &room->view);
}

Node *graph_add_room(Graph *graph, Room *room, int64_t length) {
    room->next = graph->rooms;
    graph->rooms = room;
    return room->tensor = room_part(graph, room, room->memory, length);
}

Node *graph_concat_in_room(Graph *graph, const Node *draft) {
    int axis = draft->along.axis;
    Room *room = graph->rooms;
    while (room && room->tensor != draft->inputs[0]) room = room->next;
    if (!room || room->axis != axis || draft->shape.dims[axis] > room->shape.dims[axis]) return NULL;
    Node *written = room->memory;
    View place = room->view;
    for (int i = 0; i < draft->input_count; i++) {
        if (i > 0) written = graph_update_view(graph, written, &place, draft->inputs[i]);
        place.offset += draft->inputs[i]->shape.dims[axis] * place.strides[axis];
    }
    if (!written || (room->written && room->written != written)) return NULL;
    room->written = written;
    return room->longer = room_part(graph, room, written, draft->shape.dims[axis]);
}

bool graph_find_growth(const Graph *graph, Node *const *inputs, int input_count, Node *node, Growth *growth) {
    for (const Room *room = graph->rooms; room; room = room->next) {
        if (room->longer != node) continue;
        *growth = (Growth){room->memory->slot, .axis = room->axis, .in_place = true, .node = node};
        return true;
    }
    if (node->prim != PRIM_CONCAT) return false;
    const Node *first = node->inputs[0], *memory = first->prim == PRIM_VIEW ? first->inputs[0] : first;
    if (memory->prim != PRIM_INPUT || memory->slot >= input_count || inputs[memory->slot] != first)
        return false;
    *growth = (Growth){memory->slot, .axis = node->along.axis, .node = node};
    return true;
}

static bool rounds_in_some_order(const Node *node) {
    return node->prim == PRIM_REDUCE && dtype_is(node->dtype, KIND_FLOAT) &&
           (node->reduce.combine == PRIM_ADD || node->reduce.combine == PRIM_MUL);
}

/* Matrices that share their second factor are one taller matrix unless gaps part them, and its height decides
 * how the terms are added. So it is with a convolution's images. */
static bool may_join_matrices(const Node *node) {
    if (!prim_is_product(node->prim) || !dtype_is(node->dtype, KIND_FLOAT)) return false;
    const Node *second = node->inputs[1];
    for (int axis = 0; second->prim == PRIM_VIEW && axis < second->shape.rank - 2; axis++)
        if (second->shape.dims[axis] > 1 && !second->view->strides[axis]) return true;
    return node->prim == PRIM_CONVOLVE;
}

/* The axes of a node on which it may have gaps: none if it owes nothing to a tensor that has grown, and all
 * if a view has lost track. A product's result has none. */
static AxisSet gapped_axes(const Node *node, const AxisSet *gapped, const bool *has_grown) {
    AxisSet axes = node->prim == PRIM_INPUT && has_grown[node->slot] ? ALL_AXES(MAX_RANK) : 0;
    for (int i = 0; !prim_is_product(node->prim) && i < node->input_count; i++)
        axes |= gapped[node->inputs[i]->id];
    return !axes || prim_is_elementwise(node->prim) ? axes : ALL_AXES(MAX_RANK);
}

/* Gaps keep axes from merging, which decides the order of a sum. One over the growing axis alone keeps those
 * apart anyway, and has one order provided that it reads its terms from memory either way. */
bool graph_make_growth_unseen(Graph *graph, const Growth *growths, int count, const bool *has_grown,
                              bool *is_safe) {
    AxisSet *gapped = NEW_ARRAY(graph->cx, AxisSet, graph->nodes.count);
    bool is_summed = false;
    *is_safe = true;
    for (int i = 0; gapped && i < count; i++) gapped[growths[i].node->id] = AXIS(growths[i].axis);
    for (int id = 0; gapped && id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (!gapped[id]) gapped[id] = gapped_axes(node, gapped, has_grown);
        if (may_join_matrices(node) && gapped[node->inputs[0]->id]) *is_safe = false;
        if (!gapped[id] || !rounds_in_some_order(node)) continue;
        is_summed = true;
        *is_safe &=
            gapped[node->inputs[0]->id] == node->reduce.axes && __builtin_popcount(node->reduce.axes) == 1;
    }
    for (int i = 0; is_summed && i < count; i++) growths[i].node->is_unfused = !growths[i].in_place;
    return gapped != NULL;
}
