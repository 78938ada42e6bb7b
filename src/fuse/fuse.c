/* Decides where each node is computed. Nodes are visited from the last to the first, so all of a node's
 * readers have made their demands by then. It is computed inside them if that repeats only cheap work;
 * else inside the first of them, which stores it for the rest; else in a group of its own. */
#include <limits.h>

#include "base/numbers.h"
#include "fuse/fusion.h"

/* These keep the work for each demand constant, and so fusion linear. */
enum { MERGE_CANDIDATES = 4, MAX_COMPUTED_PIECES = 8 };

static Group *group_new(Fusion *fusion, int turn, Epoch epoch, int deadline) {
    Group *group = NEW(fusion->cx, Group);
    if (!group || !LIST_PUSH(fusion->cx, fusion->groups, group)) return NULL;
    group->turn = turn;
    group->epoch = (int)epoch;
    group->deadline = deadline;
    group->sealed = !pass_enabled(fusion->graph->disabled, PASS_FUSE);
    return group;
}

static Group *group_for(Fusion *fusion, const Node *node) {
    const NodeFusion *value = value_of(fusion, node);
    return group_new(fusion, value->turn, value->epoch, value->needed_at);
}

/* Adds a store of what `demand` asks for, by the demand's present map. */
static Demand *add_store(Fusion *fusion, Demand *demand, Version *version) {
    Demand *store = demand && version ? demand_like(fusion->cx, demand) : NULL;
    if (!store || !(store->step.operands = NEW(fusion->cx, Step *))) return NULL;
    store->step.kind = STEP_STORE;
    store->step.dtype = version->buffer.dtype;
    store->step.origin = version->buffer.origin;
    store->step.address.buffer = &version->buffer;
    store->step.operand_count = 1;
    store->step.operands[0] = &demand->step;
    store->group->store_count++;
    return store;
}

/* Gives an empty group the axes of `shape`, and a demand for all of it that is stored to `view`. */
static Demand *start_group(Fusion *fusion, Group *group, const Shape *shape, Version *version,
                           const View *view) {
    Demand *demand = group ? demand_new(fusion->cx, group) : NULL;
    if (!demand) return NULL;
    View dense = view_dense(shape), destination = *view;
    for (int dim = 0; dim < MAX_RANK; dim++) destination.strides[dim] = 0;
    for (int dim = 0; dim < shape->rank; dim++) {
        if (shape->dims[dim] == 1) continue;
        group->extents[group->axis_count] = shape->dims[dim];
        destination.strides[group->axis_count] = view->strides[dim];
        demand_set_axis(demand, group->axis_count++, shape->dims[dim], dense.strides[dim]);
    }
    Demand *store = add_store(fusion, demand, version);
    if (!store) return NULL;
    store->step.address.view = destination;
    if (shape->rank && shape->dims[shape->rank - 1] > 1) store->step.tail = AXIS(group->axis_count - 1);
    return demand;
}

/* Starts a group that stores `source` into some of the elements of `version`. */
static bool store_into(Fusion *fusion, Group *group, const Node *source, Version *version, const View *view) {
    Demand *demand = start_group(fusion, group, &source->shape, version, view);
    if (demand) demand_location(fusion, demand, source);
    return demand;
}

static bool start_from_base(Fusion *fusion, const Node *node) {
    NodeFusion *value = value_of(fusion, node);
    value->version->base =
        require_memory(fusion, without_reshapes(node->inputs[0]), value->turn, "it is updated in memory");
    return value->version->base;
}

static bool compute_update(Fusion *fusion, const Node *node) {
    Group *group = group_for(fusion, node);
    if (!group) return false;
    group->update = node->origin;
    group->sealed |= fusion->limits->plain_updates;
    return start_from_base(fusion, node) &&
           store_into(fusion, group, node->inputs[1], version_of(fusion, node), node->view);
}

static bool compute_call(Fusion *fusion, const Node *node) {
    Group *group = group_for(fusion, node);
    LibraryCall *call = NEW(fusion->graph->cx, LibraryCall);
    Version *result = version_of(fusion, node);
    if (!group || !call || !result || (node_has_base(node) && !start_from_base(fusion, node))) return false;
    group->call = call;
    call->node = node;
    call->result = &result->buffer;
    if (take_half_operands(fusion, call, group->turn)) return context_ok(fusion->cx);
    for (int i = node_has_base(node); i < inputs_read(fusion, node); i++) {
        Operand *operand = &call->operands[call->operand_count++];
        operand->shape = node->inputs[i]->shape;
        if (!require_operand(fusion, node->inputs[i], group->turn, "a library call reads it",
                             &operand->address))
            return false;
    }
    return true;
}

/* A concat too large for a tile is addressing in the stores of its parts. So is one within it that no
 * tile should join, as in padding on several axes. */
static bool store_parts(Fusion *fusion, const Node *whole, const Node *concat, View destination, int depth) {
    for (int i = 0; i < concat->input_count; i++) {
        const Node *part = concat->inputs[i];
        const NodeFusion *value = value_of(fusion, part);
        bool nests = value->stores_parts && value->readers == 1 && !value->needs_memory && depth < MAX_RANK;
        if (!(nests ? store_parts(fusion, whole, part, destination, depth + 1)
                    : store_into(fusion, group_for(fusion, whole), part, version_of(fusion, whole),
                                 &destination)))
            return false;
        destination.offset += part->shape.dims[concat->along.axis] * destination.strides[concat->along.axis];
    }
    return true;
}

static bool is_call(const Fusion *fusion, const Node *node) {
    return prim_is_library(node->prim) &&
           !(prim_is_product(node->prim) && fusion->limits->products_are_steps);
}

static bool compute_alone(Fusion *fusion, const Node *node) {
    if (is_call(fusion, node)) return compute_call(fusion, node);
    if (node->prim == PRIM_UPDATE_SLICE) return compute_update(fusion, node);
    View dense = view_dense(&node->shape);
    Group *group = group_for(fusion, node);
    Demand *demand = start_group(fusion, group, &node->shape, version_of(fusion, node), &dense);
    if (!demand) return false;
    if (settle_by_computing(fusion, demand, node)) return true;
    if (node->prim != PRIM_CONCAT)
        return error_at(fusion->cx->error, FUSEL_INTERNAL, node->origin, "fits no loop nest");
    group->merged = true;
    return context_ok(fusion->cx) && store_parts(fusion, node, node, dense, 0);
}

/* Why the demand's group may not compute the node, or NULL if it may try. */
static const char *obstacle(const Fusion *fusion, const Demand *demand, const Node *node) {
    const Group *group = demand->group;
    if (node->prim == PRIM_IOTA) return NULL;
    if (is_call(fusion, node)) return "a library call writes it";
    if (node->prim == PRIM_UPDATE_SLICE) return "an update writes only part of it";
    if (node->is_unfused) return "it was asked to be in memory";
    if (demand->step.address.view.term_count) return "it is read at a position that moves";
    if (node->prim == PRIM_VIEW) return NULL;
    if (!pass_enabled(fusion->graph->disabled, PASS_FUSE)) return "fusion is turned off";
    if (group->sealed) return "on this target an update only moves data";
    if (group->epoch != (int)value_of(fusion, node)->epoch) return "checks come before writes to variables";
    if (prim_is_product(node->prim) && factors_updated_at(fusion, node) <= group->turn)
        return "an update would overwrite what it multiplies";
    if (group->size + node->input_count > fusion->limits->max_steps) return "its reader's kernel is full";
    return NULL;
}

/* Whether two groups that both ask for all of the node gain by being one. */
static bool worth_merging(const Fusion *fusion, const Node *node, const Demand *a, const Demand *b) {
    if (!demand_free_axes(a) && !demand_free_axes(b)) return true;
    if (node->prim == PRIM_VIEW || !node->input_count || obstacle(fusion, a, node)) return false;
    return !demand_free_axes(a) || !demand_free_axes(b) || value_of(fusion, node)->after_reduction;
}

static void merge_readers(Fusion *fusion, const Node *node) {
    /* Sharing a broadcast saves nothing, unless it spares a reduction. */
    bool repeats = node->prim == PRIM_VIEW && node->count > node->inputs[0]->count;
    if ((repeats && !value_of(fusion, node)->after_reduction) || node->prim == PRIM_IOTA ||
        (node->prim == PRIM_CONSTANT && node->count == 1))
        return;
    Demand *recent[MERGE_CANDIDATES] = {0};
    int seen = 0;
    for (Demand *demand = value_of(fusion, node)->demands; demand; demand = demand->next_on_node) {
        if (!demand_covers(demand, node->count)) continue;
        bool joined = false;
        for (int i = 0; i < MERGE_CANDIDATES && recent[i] && !joined; i++)
            joined = recent[i]->group == demand->group || (worth_merging(fusion, node, recent[i], demand) &&
                                                           group_merge(recent[i], demand, fusion->limits));
        if (!joined) recent[seen++ % MERGE_CANDIDATES] = demand;
    }
}

static void drop_equal_demands(NodeFusion *value, const Node *node) {
    for (Demand **link = &value->demands, *demand; (demand = *link);) {
        Group *group = demand->group;
        Demand *peers = group->visited == node ? group->peers : NULL;
        for (demand->same = peers; demand->same && !demands_equal(demand->same, demand);)
            demand->same = demand->same->peer;
        if (demand->same) {
            *link = demand->next_on_node;
            group->size--;
            continue;
        }
        group->visited = node;
        group->peers = demand;
        demand->peer = peers;
        link = &demand->next_on_node;
    }
}

/* Why the readers may not each compute what they ask for, or NULL if they may try. */
static const char *obstacle_to_sharing_out(const Fusion *fusion, const Node *node) {
    int pieces = 0;
    int64_t elements = 0;
    bool is_checked = !graph_can_fault(node), free = node->prim == PRIM_VIEW || node->prim == PRIM_IOTA;
    for (const Demand *demand = value_of(fusion, node)->demands; demand; demand = demand->next_on_node) {
        const char *reason = obstacle(fusion, demand, node);
        if (reason) return reason;
        is_checked = is_checked || demand_covers(demand, node->count);
        if (pieces++ <= MAX_COMPUTED_PIECES) elements += step_count(&demand->step, demand->group->axis_count);
    }
    if (!is_checked) return "all of it is checked, and only part is read";
    if (free || cheap_to_repeat(fusion, node) || (pieces <= MAX_COMPUTED_PIECES && elements <= node->count))
        return NULL;
    return pieces > 1 ? "its readers cannot be one kernel, and it is not cheap to compute again"
                      : "its reader would compute each element several times";
}

/* Lets each reader compute its own piece, and keeps the demands of those that cannot. */
static void share_out(Fusion *fusion, const Node *node) {
    NodeFusion *value = value_of(fusion, node);
    Demand *demands = value->demands;
    value->demands = NULL;
    for (Demand *demand = demands, *next; demand; demand = next) {
        next = demand->next_on_node;
        if (!settle_by_computing(fusion, demand, node)) demand_location(fusion, demand, node);
    }
}

/* Takes off the list the demand that comes before all others, if it can compute the node for them. */
static Demand *take_host(const Fusion *fusion, const Node *node) {
    NodeFusion *value = value_of(fusion, node);
    Demand **first = NULL;
    int second = value->needed_at;
    for (Demand **link = &value->demands; *link; link = &(*link)->next_on_node) {
        bool earlier = !first || (*link)->group->turn < (*first)->group->turn;
        if (first) second = MIN(second, (earlier ? *first : *link)->group->turn);
        if (earlier) first = link;
    }
    Demand *host = first ? *first : NULL;
    if (!host || host->group->turn >= second || host->group->sealed || obstacle(fusion, host, node) ||
        host->group->epoch != (int)value->epoch || !demand_covers(host, node->count))
        return NULL;
    *first = host->next_on_node;
    return host;
}

static bool load_remaining(Fusion *fusion, const Node *node) {
    NodeFusion *value = value_of(fusion, node);
    for (Demand *demand = value->demands; demand; demand = demand->next_on_node) {
        value->needed_at = MIN(value->needed_at, demand->group->turn);
        if (!settle_by_loading(fusion, demand, node)) return false;
    }
    value->demands = NULL;
    return true;
}

static bool compute_in_memory(Fusion *fusion, const Node *node) {
    NodeFusion *value = value_of(fusion, node);
    Demand *host = take_host(fusion, node);
    if (!load_remaining(fusion, node)) return false;
    if (!host) return compute_alone(fusion, node);
    Demand *store = add_store(fusion, host, version_of(fusion, node));
    if (!store) return false;
    if (settle_by_computing(fusion, host, node)) {
        host->group->deadline = MIN(host->group->deadline, value->needed_at);
        return true;
    }
    store->step.kind = STEP_LOAD; /* nothing reads it, so it is dropped */
    host->group->store_count--;
    demand_location(fusion, host, node);
    return context_ok(fusion->cx) && load_remaining(fusion, node) && compute_alone(fusion, node);
}

static bool visit(Fusion *fusion, const Node *node) {
    NodeFusion *value = value_of(fusion, node);
    merge_siblings(fusion, node);
    if (value->demands && value->demands->next_on_node) {
        merge_readers(fusion, node);
        drop_equal_demands(value, node);
    }
    if (node->prim == PRIM_INPUT || node->prim == PRIM_CONSTANT) return load_remaining(fusion, node);
    if (!value->needs_memory) {
        const char *reason = obstacle_to_sharing_out(fusion, node);
        if (!reason) share_out(fusion, node);
        if (!value->demands) return context_ok(fusion->cx);
        if (!require_memory(fusion, node, INT_MAX,
                            reason ? reason : "its axes do not line up with its reader's"))
            return false;
    }
    return compute_in_memory(fusion, node);
}

static bool visit_all(Fusion *fusion) {
    for (int i = 0; i < fusion->copies.count; i++) {
        const OutputCopy *copy = &fusion->copies.items[i];
        View dense = view_dense(&copy->node->shape);
        Group *group = group_new(fusion, fusion->order.count, EPOCH_REST, INT_MAX);
        if (!store_into(fusion, group, copy->node, copy->version, &dense)) return false;
    }
    for (int turn = fusion->order.count - 1; turn >= 0; turn--)
        if (!visit(fusion, fusion->order.items[turn])) return false;
    return true;
}

bool fuse_graph(Graph *graph, const FusionLimits *limits, KernelList *list) {
    Context scratch = {.error = graph->cx->error};
    Fusion fusion = {.graph = graph, .limits = limits, .list = list, .cx = &scratch};
    bool done =
        survey_graph(&fusion) && visit_all(&fusion) && build_kernels(&fusion) && assign_storage(&fusion);
    context_release(&scratch);
    return done;
}
