/* What fusion needs to know before it starts: the live nodes in their order, what each costs to compute
 * again, and which of them live in a slot or in each other's memory. */
#include <limits.h>

#include "base/numbers.h"
#include "fuse/describe_product.h"
#include "fuse/fusion.h"

/* Work counts simple operators. */
enum { CHEAP_WORK = 3, COSTLY_WORK = CHEAP_WORK + 1 };
/* A huge value that comes from little data, as a causal mask does, may take more. */
enum { MASK_WORK = 16 };
/* Of elements: a smaller part of a concat is copied in less time than another kernel takes to start. */
enum { LEAST_STORED_PART = 4096 };

/* As when a channels-last image is padded: a tile that joined one of the two concats would read the other
 * from memory. */
static bool is_inner_padding(const Fusion *fusion, const Node *part, const Node *whole) {
    enum { LEAST_CHANNELS = 16 };
    if (part->prim != PRIM_CONCAT || part->along.axis <= whole->along.axis) return false;
    int64_t channels = view_dense(&part->shape).strides[part->along.axis];
    int64_t plane = whole->shape.dims[whole->along.axis] * whole->shape.dims[part->along.axis];
    return fusion->limits->products_are_steps && channels >= LEAST_CHANNELS &&
           plane * LEAST_CHANNELS > fusion->limits->max_concat_elements;
}

static void estimate_cost(Fusion *fusion, const Node *node) {
    NodeFusion *value = value_of(fusion, node);
    value->after_reduction = node->prim == PRIM_REDUCE ? node : NULL;
    value->after_product = prim_is_product(node->prim) && fusion->limits->products_are_steps;
    for (int i = 0; node->prim == PRIM_CONCAT && i < node->input_count; i++) {
        NodeFusion *part = value_of(fusion, node->inputs[i]);
        part->stores_parts |= part->readers == 1 && is_inner_padding(fusion, node->inputs[i], node);
        value->stores_parts |= (part->after_product || part->stores_parts) && part->readers == 1 &&
                               node->inputs[i]->count >= LEAST_STORED_PART;
    }
    if (!prim_is_elementwise(node->prim) && node->prim != PRIM_VIEW) {
        value->bytes_read = node->prim == PRIM_IOTA || node->count == 1 ? 0 : node_bytes(node);
        return;
    }
    if (node->prim != PRIM_VIEW) value->work = prim_info[node->prim].traits & TRAIT_COSTLY ? COSTLY_WORK : 1;
    value->full_work = value->work == COSTLY_WORK ? MASK_WORK + 1 : value->work;
    for (int i = 0; i < node->input_count; i++) {
        if (i > 0 && node->inputs[i] == node->inputs[i - 1]) continue;
        const NodeFusion *input = value_of(fusion, node->inputs[i]);
        value->work = MIN(value->work + input->work, COSTLY_WORK);
        if (node->inputs[i]->count == node->count)
            value->full_work = MIN(value->full_work + input->full_work, MASK_WORK + 1);
        value->bytes_read = MIN(value->bytes_read + input->bytes_read, INT64_MAX / 4);
        const Node *reduction = input->after_reduction;
        if (reduction && (!value->after_reduction || reduction->count > value->after_reduction->count))
            value->after_reduction = reduction;
        value->after_product |= input->after_product && node->inputs[i]->count == node->count;
    }
    if (node->prim == PRIM_VIEW && !value->work) value->bytes_read = MIN(value->bytes_read, node_bytes(node));
}

bool cheap_to_repeat(const Fusion *fusion, const Node *node) {
    const NodeFusion *value = value_of(fusion, node);
    bool is_mask =
        node->count >= HUGE_ELEMENTS && value->full_work <= MASK_WORK && value->bytes_read <= node->count;
    return prim_is_elementwise(node->prim) && (value->work <= CHEAP_WORK || is_mask) &&
           value->bytes_read <= node_bytes(node) + node_bytes(node) / 4;
}

int factors_updated_at(const Fusion *fusion, const Node *product) {
    int first = INT_MAX;
    for (int i = 0; i < product->input_count; i++) {
        int turn = value_of(fusion, without_views_or_casts(product->inputs[i]))->updated_at;
        if (turn > value_of(fusion, product)->turn) first = MIN(first, turn);
    }
    return first;
}

static Version *version_new(Fusion *fusion, const Node *node, Buffer *storage) {
    Version *version = NEW(fusion->cx, Version);
    if (!version) return NULL;
    version->buffer = (Buffer){
        .dtype = node->dtype, .count = node->count, .is_live = node->is_live, .origin = node->origin};
    version->storage = storage;
    version->first_write = INT_MAX;
    version->after_write = storage && storage->updated;
    return version;
}

static Buffer *source_buffer(Fusion *fusion, const Node *node, BufferKind kind) {
    Buffer *buffer =
        buffer_new(fusion->graph->cx, fusion->list, kind, node->dtype, node->count, node->origin);
    if (buffer) buffer->is_live = node->is_live;
    return buffer;
}

Version *version_of(Fusion *fusion, const Node *node) {
    NodeFusion *value = value_of(fusion, node);
    if (value->version) return value->version;
    Buffer *storage = NULL;
    if (node->prim == PRIM_INPUT) {
        if (!(storage = source_buffer(fusion, node, BUFFER_SLOT))) return NULL;
        storage->slot = node->slot;
    } else if (node->prim == PRIM_CONSTANT) {
        if (!(storage = source_buffer(fusion, node, BUFFER_CONSTANT))) return NULL;
        storage->data = node->constant.data;
        storage->lasting = node->constant.lasting;
    }
    return value->version = version_new(fusion, node, storage);
}

static bool is_computed(const Node *node) {
    return node->prim != PRIM_INPUT && node->prim != PRIM_CONSTANT;
}

/* Lets a chain of updates work in one buffer. Returns the first version to be written there. Nothing but
 * updates joins a variable's chain, so that its old contents stay for as long as they can. */
static Version *share_with_bases(Fusion *fusion, const Node *node) {
    Version *version = value_of(fusion, node)->version;
    while (version && node_has_base(node)) {
        const Node *base = without_reshapes(node->inputs[0]);
        NodeFusion *value = value_of(fusion, base);
        if (value->version || !is_computed(base) || (version->after_write && !node_has_base(base))) break;
        if (!(value->version = version_new(fusion, base, version->storage))) return NULL;
        value->version->successor = version;
        version = value->version;
        node = base;
    }
    return version;
}

/* Computes an output in its slot where it can. Returns the first version to be written there. */
static Version *claim_slot(Fusion *fusion, const Node *node, Buffer *storage) {
    NodeFusion *value = value_of(fusion, node);
    Version *version = version_new(fusion, node, storage);
    if (!version) return NULL;
    if (value->version || !is_computed(node) || (storage->updated && graph_can_fault(node)))
        return LIST_PUSH(fusion->cx, fusion->copies, (OutputCopy){node, version}) ? version : NULL;
    value->version = version;
    value->needs_memory = true;
    return share_with_bases(fusion, node);
}

static bool place_output(Fusion *fusion, const GraphOutput *output, const Node *replaced) {
    const Node *node = without_reshapes(output->node);
    if (node == replaced || node->count == 0) return true;
    value_of(fusion, node)->live = true;
    if (output->slot == NO_SLOT) return require_memory(fusion, node, INT_MAX, "all of it must be checked");
    if (!replaced) {
        Buffer *storage = source_buffer(fusion, node, BUFFER_SLOT);
        if (storage) storage->slot = output->slot;
        return storage && claim_slot(fusion, node, storage);
    }
    Version *old = version_of(fusion, replaced);
    if (!old) return false;
    if (node->dtype != replaced->dtype || node->count != replaced->count)
        return error_at(fusion->cx->error, FUSEL_INTERNAL, node->origin,
                        "does not fit the input it replaces");
    old->storage->updated = true;
    old->storage->only_grows = output->only_grows;
    return (old->successor = claim_slot(fusion, node, old->storage));
}

/* Variables go first: a value that is also fetched is then updated in place, and copied out. */
static bool place_outputs(Fusion *fusion) {
    const Graph *graph = fusion->graph;
    int slot_count = 0;
    for (int i = 0; i < graph->outputs.count; i++)
        slot_count = MAX(slot_count, graph->outputs.items[i].slot + 1);
    const Node **inputs = NEW_ARRAY(fusion->cx, const Node *, slot_count);
    if (!inputs) return false;
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (node->prim == PRIM_INPUT && node->slot < slot_count) inputs[node->slot] = node;
    }
    for (int variables = 1; variables >= 0; variables--)
        for (int i = 0; i < graph->outputs.count; i++) {
            const GraphOutput *output = &graph->outputs.items[i];
            const Node *replaced = output->slot == NO_SLOT ? NULL : inputs[output->slot];
            if ((replaced != NULL) == variables && !place_output(fusion, output, replaced)) return false;
        }
    return true;
}

/* Marks what the outputs need, and gives the first epoch to all that a check needs. */
static bool mark_backwards(Fusion *fusion) {
    bool writes = false;
    for (int i = 0; i < fusion->list->buffers.count; i++)
        writes |= fusion->list->buffers.items[i]->updated && !fusion->list->buffers.items[i]->only_grows;
    for (int id = fusion->graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = fusion->graph->nodes.items[id];
        NodeFusion *value = &fusion->values[id];
        if (!value->live) continue;
        if (writes && graph_can_fault(node)) value->epoch = EPOCH_CHECKS;
        if (node_has_base(node) && !value->version &&
            !(version_of(fusion, node) && share_with_bases(fusion, node)))
            return false;
        for (int i = 0; i < inputs_read(fusion, node); i++) {
            NodeFusion *input = value_of(fusion, node->inputs[i]);
            input->live = true;
            input->readers++;
            input->epoch = MIN(input->epoch, value->epoch);
        }
    }
    return true;
}

static void mark_forwards(Fusion *fusion, const Node *node) {
    NodeFusion *value = value_of(fusion, node);
    estimate_cost(fusion, node);
    if (value->epoch != EPOCH_CHECKS) return;
    if (value->version && value->version->after_write) value->epoch = EPOCH_CHECKS_AFTER_WRITES;
    for (int i = 0; i < inputs_read(fusion, node); i++)
        value->epoch = MAX(value->epoch, value_of(fusion, node->inputs[i])->epoch);
}

bool survey_graph(Fusion *fusion) {
    const Graph *graph = fusion->graph;
    fusion->values = NEW_ARRAY(fusion->cx, NodeFusion, graph->nodes.count);
    if (!fusion->values) return false;
    for (int id = 0; id < graph->nodes.count; id++)
        fusion->values[id] = (NodeFusion){.epoch = EPOCH_REST, .needed_at = INT_MAX};
    if (!place_outputs(fusion) || !mark_backwards(fusion)) return false;
    for (int id = 0; id < graph->nodes.count; id++)
        if (fusion->values[id].live) mark_forwards(fusion, graph->nodes.items[id]);
    for (Epoch epoch = 0; epoch < EPOCH_COUNT; epoch++)
        for (int id = 0; id < graph->nodes.count; id++) {
            NodeFusion *value = &fusion->values[id];
            if (!value->live || value->epoch != epoch) continue;
            value->turn = fusion->order.count;
            const Node *node = graph->nodes.items[id];
            NodeFusion *base =
                node_has_base(node) ? value_of(fusion, without_reshapes(node->inputs[0])) : NULL;
            if (base && !base->updated_at) base->updated_at = value->turn;
            if (!LIST_PUSH(fusion->cx, fusion->order, node)) return false;
        }
    return true;
}
