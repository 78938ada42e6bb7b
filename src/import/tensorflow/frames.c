/* Each value has a zone: the frames and the sides of predicates under which it is alive. The nodes of one
 * frame become a loop whose body is `if (condition) next else the same`. The nodes under one predicate become
 * a branch for each connected group of them, since a model may ask the same predicate in every layer. */
#include "import/tensorflow/frames.h"

#include <string.h>

#include "base/numbers.h"
#include "import/tensorflow/links.h"

typedef enum FlowRole {
    FLOW_PLAIN,
    FLOW_ENTER,
    FLOW_EXIT,
    FLOW_SWITCH,
    FLOW_MERGE,
    FLOW_NEXT,
    FLOW_CONDITION,
    FLOW_STATE, /* a Merge that closes a cycle */
} FlowRole;

/* What becomes one branch or loop. Groups that turn out to be connected are joined. */
typedef struct PredicateGroup {
    struct PredicateGroup *joined; /* or NULL */
    ModelNode *node;
    bool has_read_exit;
    LIST(struct FlowNode *) merges;
} PredicateGroup;

typedef struct Zone {
    struct ZoneKey {
        struct Zone *outer;
        const void *cause; /* the predicate's node, or the frame's leader */
        int output, side;  /* the side is FRAME for a frame */
    } key;
    int depth;
    Port predicate;        /* of a frame: its LoopCond, once that is found */
    PredicateGroup *whole; /* for a frame, and for the body within it, which are never split */
} Zone;

enum { FRAME = 2 };

typedef struct FlowNode {
    ModelNode *node;
    FlowRole role;
    Zone *reads_in;          /* the innermost zone of its inputs; NULL outside all */
    Zone *gives[2];          /* of its first output, and of the others */
    Zone *home;              /* in whose subgraph it will be */
    PredicateGroup **groups; /* for each depth of `reads_in`, from 1 */
    Port next;               /* for a state */
    int state;               /* the number of a state in its loop */
    bool is_pivot;           /* it only tells its readers their zone, and so can stay outside */
    bool is_read, has_index_read;
} FlowNode;

typedef struct Structurer {
    Context *cx; /* scratch */
    Model *model;
    FlowNode *nodes; /* by index */
    int count;
    Map zones;
    Map leaders; /* a frame's name -> the Enter of one of its states */
} Structurer;

static FlowRole role_of(const ModelNode *node) {
    static const struct {
        const char *op;
        FlowRole role;
        int inputs;
    } rows[] = {{"Enter", FLOW_ENTER, 1},        {"Exit", FLOW_EXIT, 1},   {"Switch", FLOW_SWITCH, 2},
                {"NextIteration", FLOW_NEXT, 1}, {"Merge", FLOW_MERGE, 2}, {"LoopCond", FLOW_CONDITION, 1}};
    const char *op = node->origin.op + (strncmp(node->origin.op, "Ref", 3) == 0 ? 3 : 0);
    for (int i = 0; i < COUNT_OF(rows) && !node->within; i++)
        if (strcmp(op, rows[i].op) == 0 &&
            (node->input_count == rows[i].inputs || (rows[i].role == FLOW_ENTER && node->input_count == 2)))
            return rows[i].role;
    return FLOW_PLAIN;
}

static FlowNode *flow_of(const Structurer *structurer, const ModelNode *node) {
    return &structurer->nodes[node->index];
}

static int depth_of(const Zone *zone) {
    return zone ? zone->depth : 0;
}

static Zone *zone_at(Zone *zone, int depth) {
    while (depth_of(zone) > depth) zone = zone->key.outer;
    return zone;
}

static Zone *zone_of(const Structurer *structurer, Port port) {
    return port.node ? flow_of(structurer, port.node)->gives[port.index > 0] : NULL;
}

static void become(ModelNode *node, const char *op) {
    node->origin.op = op;
    node->attribute_count = 0;
}

/* No table has such an operator. */
static bool give_up(Structurer *structurer, FlowNode *flow) {
    ModelNode *node = flow->node;
    *flow = (FlowNode){.node = node};
    node->input_count = node->control_count = node->subgraph_count = 0;
    node->origin.op =
        context_format(structurer->model->cx, "%s in control flow with no structure", node->origin.op);
    return node->origin.op != NULL;
}

/* Zones */

static Zone *find_zone(Structurer *structurer, struct ZoneKey key, Port predicate) {
    Zone *zone = map_get(&structurer->zones, &key, sizeof key);
    if (zone) return zone;
    if (depth_of(key.outer) == MAX_CONTROL_DEPTH) {
        error_set(structurer->cx->error, FUSEL_UNSUPPORTED,
                  "the model is past the limit of %d loops and branches within each other",
                  MAX_CONTROL_DEPTH);
        return NULL;
    }
    bool is_whole = key.side == FRAME || flow_of(structurer, key.cause)->role == FLOW_CONDITION;
    zone =
        context_copy(structurer->cx, &(Zone){key, depth_of(key.outer) + 1, predicate, NULL}, 1, sizeof *zone);
    if (zone && is_whole) zone->whole = NEW(structurer->cx, PredicateGroup);
    return zone && map_put(structurer->cx, &structurer->zones, &zone->key, sizeof key, zone) ? zone : NULL;
}

static const char *frame_name(const ModelNode *enter) {
    return tf_string_attribute(enter, "frame_name");
}

static ModelNode *frame_leader(const Structurer *structurer, const ModelNode *enter) {
    return map_get(&structurer->leaders, frame_name(enter), strlen(frame_name(enter)));
}

static bool enter_frame(Structurer *structurer, FlowNode *flow) {
    const ModelNode *leader = frame_leader(structurer, flow->node);
    if (!leader) return give_up(structurer, flow);
    flow->gives[0] = find_zone(structurer, (struct ZoneKey){flow->home, leader, 0, FRAME}, (Port){0});
    return flow->gives[0] != NULL;
}

static bool is_identity(const ModelNode *node) {
    return node->input_count == 1 && strcmp(node->origin.op, "Identity") == 0;
}

static bool enter_sides(Structurer *structurer, FlowNode *flow) {
    Port predicate = flow->node->inputs[1];
    while (is_identity(predicate.node) && predicate.node->inputs->node->index < predicate.node->index)
        predicate = predicate.node->inputs[0];
    for (int side = 0; side < 2; side++)
        flow->gives[side] = find_zone(
            structurer, (struct ZoneKey){flow->home, predicate.node, predicate.index, side}, predicate);
    return context_ok(structurer->cx);
}

static bool are_opposite(const Zone *a, const Zone *b) {
    return a && b && !a->whole && a->key.outer == b->key.outer && a->key.cause == b->key.cause &&
           a->key.output == b->key.output && a->key.side != b->key.side;
}

/* False if two of its inputs are never alive together. */
static bool find_innermost(const Structurer *structurer, FlowNode *flow) {
    const ModelNode *node = flow->node;
    for (int edge = 0; edge < node->input_count + node->control_count; edge++) {
        Zone *zone = edge < node->input_count ? zone_of(structurer, node->inputs[edge]) : NULL,
             *inner = flow->reads_in;
        if (edge >= node->input_count) {
            const FlowNode *control = flow_of(structurer, node->controls[edge - node->input_count]);
            zone = control->role == FLOW_SWITCH ? control->home : control->gives[0];
        }
        if (flow->role == FLOW_MERGE && edge == 1) {
            if (!are_opposite(zone, inner)) return false;
            continue;
        }
        if (zone_at(zone, depth_of(inner)) != zone_at(inner, depth_of(zone))) return false;
        if (depth_of(zone) > depth_of(inner)) flow->reads_in = zone;
    }
    return true;
}

static void hoist_pivot(const Structurer *structurer, FlowNode *flow) {
    ModelNode *node = flow->node;
    const FlowNode *source = is_identity(node) ? flow_of(structurer, node->inputs->node) : NULL;
    if (source && source->role == FLOW_SWITCH && !node->control_count) {
        flow->is_pivot = node->is_helper = true;
        flow->home = source->home;
    }
    bool is_bare = strcmp(node->origin.op, OP_CONSTANT) == 0 && !node->input_count && flow->home;
    for (int i = 0; is_bare && i < node->control_count; i++)
        is_bare = flow_of(structurer, node->controls[i])->is_pivot;
    if (!is_bare) return;
    node->control_count = 0;
    node->is_helper = true;
    flow->home = NULL;
}

/* Its input is the false side of a state's Switch. */
static FlowNode *exited_state(const Structurer *structurer, const FlowNode *exit) {
    const FlowNode *gate = flow_of(structurer, exit->node->inputs->node);
    if (gate->role != FLOW_SWITCH || exit->node->inputs->index || !gate->gives[0] || !gate->gives[0]->whole)
        return NULL;
    FlowNode *state = flow_of(structurer, gate->node->inputs->node);
    return state->role == FLOW_STATE && state->home == gate->home && exit->reads_in == gate->gives[0] ? state
                                                                                                      : NULL;
}

static bool is_frame(const Zone *zone) {
    return zone && zone->key.side == FRAME;
}

static bool place(Structurer *structurer, FlowNode *flow) {
    if (!find_innermost(structurer, flow) || (flow->reads_in && flow->node->within))
        return give_up(structurer, flow);
    Zone *zone = flow->home = flow->gives[0] = flow->gives[1] = flow->reads_in;
    switch (flow->role) {
    case FLOW_PLAIN: hoist_pivot(structurer, flow); return true;
    case FLOW_NEXT: return true;
    case FLOW_ENTER: return enter_frame(structurer, flow);
    case FLOW_SWITCH: return enter_sides(structurer, flow);
    case FLOW_STATE: return is_frame(zone) || give_up(structurer, flow);
    case FLOW_CONDITION:
        if (!is_frame(zone) || zone->predicate.node) return give_up(structurer, flow);
        zone->predicate = (Port){flow->node, 0};
        return true;
    case FLOW_MERGE:
        if (zone != zone_of(structurer, flow->node->inputs[0])) return give_up(structurer, flow);
        flow->home = flow->gives[0] = flow->gives[1] = zone->key.outer;
        return true;
    case FLOW_EXIT:
        if (!exited_state(structurer, flow)) return give_up(structurer, flow);
        flow->home = flow->gives[0] = flow->gives[1] = zone->key.outer->key.outer;
        return true;
    }
    return false;
}

/* Groups */

static PredicateGroup *root_of(PredicateGroup *group) {
    for (; group->joined; group = group->joined)
        if (group->joined->joined) group->joined = group->joined->joined;
    return group;
}

static void join(const FlowNode *source, const FlowNode *reader) {
    for (int i = 0; i < MIN(depth_of(source->home), depth_of(reader->reads_in)); i++) {
        PredicateGroup *a = root_of(source->groups[i]), *b = root_of(reader->groups[i]);
        const Zone *from = zone_at(source->home, i + 1), *to = zone_at(reader->reads_in, i + 1);
        if (a != b && (from == to || are_opposite(from, to))) a->joined = b;
    }
}

static bool start_groups(Structurer *structurer, FlowNode *flow) {
    flow->groups = NEW_ARRAY(structurer->cx, PredicateGroup *, depth_of(flow->reads_in));
    for (Zone *zone = flow->reads_in; flow->groups && zone; zone = zone->key.outer)
        flow->groups[zone->depth - 1] = zone->whole ? zone->whole : NEW(structurer->cx, PredicateGroup);
    return context_ok(structurer->cx);
}

static void join_inputs(const Structurer *structurer, FlowNode *flow) {
    const ModelNode *node = flow->node;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i].node) continue;
        join(flow_of(structurer, node->inputs[i].node), flow);
        flow_of(structurer, node->inputs[i].node)->is_read = true;
        flow_of(structurer, node->inputs[i].node)->has_index_read |= node->inputs[i].index > 0;
    }
    for (int i = 0; i < node->control_count; i++) join(flow_of(structurer, node->controls[i]), flow);
    if (flow->role == FLOW_STATE) join(flow_of(structurer, flow->next.node), flow);
}

/* The subgraph for the zone, among those that the node reads in. It is made when it is first asked for. */
static bool find_subgraph(Structurer *structurer, const FlowNode *flow, Zone *zone, Subgraph **subgraph) {
    *subgraph = NULL;
    if (!zone) return true;
    PredicateGroup *group = zone->whole ? zone->whole : root_of(flow->groups[zone->depth - 1]);
    if (!group->node) {
        Subgraph *within;
        if (!find_subgraph(structurer, flow, zone->key.outer, &within)) return false;
        group->node =
            model_add_helper(structurer->model, flow->node, within, is_frame(zone) ? OP_LOOP : OP_BRANCH,
                             &zone->predicate, !is_frame(zone));
        if (!group->node || !model_add_subgraphs(structurer->model, group->node, is_frame(zone) ? 1 : 2))
            return false;
        group->node->subgraphs->is_prunable = true;
    }
    *subgraph = &group->node->subgraphs[zone->key.side == 0];
    return true;
}

/* Branches and loops */

static Port index_constant(Structurer *structurer, const ModelNode *merge, int index) {
    static const int32_t numbers[] = {0, 1};
    static const Tensor tensors[] = {{.dtype = FUSEL_INT32, .data = numbers},
                                     {.dtype = FUSEL_INT32, .data = numbers + 1}};
    static Attribute values[] = {{"value", ATTRIBUTE_TENSOR, 1, .tensor = tensors},
                                 {"value", ATTRIBUTE_TENSOR, 1, .tensor = tensors + 1}};
    ModelNode *node = model_add_helper(structurer->model, merge, NULL, OP_CONSTANT, NULL, 0);
    if (node) node->attributes = &values[index], node->attribute_count = 1;
    return (Port){node, 0};
}

typedef LIST(Port) Ports;

static bool finish_branch(Structurer *structurer, const PredicateGroup *group) {
    Ports results[2] = {0};
    for (int i = 0; i < group->merges.count; i++) {
        const FlowNode *flow = group->merges.items[i];
        ModelNode *merge = flow->node;
        for (int k = 0; k < 2; k++) {
            Ports *side = &results[k == flow->reads_in->key.side];
            if (!LIST_PUSH(structurer->cx, *side, merge->inputs[k]) ||
                (flow->has_index_read &&
                 !LIST_PUSH(structurer->cx, *side, index_constant(structurer, merge, k))))
                return false;
        }
        merge->input_count = 1 + flow->has_index_read;
        for (int k = 0; k < merge->input_count; k++)
            merge->inputs[k] = (Port){group->node, group->node->output_count++};
        if (!model_add_controls(structurer->model, group->node, merge->controls, merge->control_count))
            return false;
        merge->control_count = 0;
        become(merge, "IdentityN");
    }
    return model_set_results(structurer->model, &group->node->subgraphs[0], results[0].items,
                             results[0].count) &&
           model_set_results(structurer->model, &group->node->subgraphs[1], results[1].items,
                             results[1].count);
}

static bool finish_loop(Structurer *structurer, const FlowNode *condition) {
    Model *model = structurer->model;
    Zone *frame = condition->home;
    ModelNode *loop = frame->whole->node;
    int count = frame->whole->merges.count;
    Subgraph *going;
    Zone *body = find_zone(structurer, (struct ZoneKey){frame, condition->node, 0, true}, frame->predicate);
    Port *ports = NEW_ARRAY(structurer->cx, Port, 2 * count + RESULT_STATE);
    loop->inputs = NEW_ARRAY(model->cx, Port, LOOP_STATE + count);
    if (!body || !ports || !loop->inputs || !find_subgraph(structurer, condition, body, &going)) return false;
    for (int i = 0; i < count; i++)
        loop->inputs[LOOP_STATE + i] = frame->whole->merges.items[i]->node->inputs[0];
    loop->input_count = LOOP_STATE + count;
    loop->output_count = going->owner->output_count = count;
    if (!model_add_parameters(model, loop, count, 0)) return false;
    for (int i = 0; i < count; i++) {
        const FlowNode *state = frame->whole->merges.items[i];
        state->node->inputs[0] = (Port){loop->subgraphs->parameters.items[LOOP_STATE + i], 0};
        become(state->node, "Identity");
        ports[i] = state->next;
        ports[count + i] = (Port){state->node, 0};
    }
    if (!model_set_results(model, going, ports, count) ||
        !model_set_results(model, going + 1, ports + count, count))
        return false;
    ports[RESULT_CONDITION] = frame->predicate;
    for (int i = 0; i < count; i++) ports[RESULT_STATE + i] = (Port){going->owner, i};
    return model_set_results(model, loop->subgraphs, ports, RESULT_STATE + count);
}

static bool settle(Structurer *structurer, FlowNode *flow) {
    Subgraph *within;
    if (!flow->reads_in) return true;
    if (!find_subgraph(structurer, flow, flow->home, &flow->node->within)) return false;
    if (flow->role == FLOW_EXIT) flow->reads_in->key.outer->whole->has_read_exit |= flow->is_read;
    if (flow->role != FLOW_MERGE && flow->role != FLOW_STATE) return true;
    PredicateGroup *group = root_of(flow->groups[flow->reads_in->depth - 1]);
    flow->state = group->merges.count;
    return find_subgraph(structurer, flow, flow->reads_in, &within) &&
           LIST_PUSH(structurer->cx, group->merges, flow);
}

/* An Exit comes before its Switch, whose input tells it its state. */
static bool rewrite(Structurer *structurer, FlowNode *flow) {
    ModelNode *node = flow->node;
    if (flow->role == FLOW_PLAIN || flow->role == FLOW_STATE) return true;
    if (flow->role == FLOW_MERGE) {
        const PredicateGroup *group = root_of(flow->groups[flow->reads_in->depth - 1]);
        return group->merges.items[0] != flow || finish_branch(structurer, group);
    }
    if (flow->role == FLOW_EXIT) {
        const FlowNode *state = exited_state(structurer, flow);
        node->inputs[0] = (Port){state->home->whole->node, state->state};
    }
    if (flow->role == FLOW_ENTER) node->input_count = 1;
    if (flow->role == FLOW_SWITCH) {
        node->inputs[1].node->is_helper = true;
        node->inputs[1] = node->inputs[0];
    }
    /* A loop's counter is no result of the model. */
    node->is_helper = flow->role != FLOW_EXIT || flow->reads_in->key.outer->whole->has_read_exit;
    become(node, "IdentityN");
    return flow->role != FLOW_CONDITION || finish_loop(structurer, flow);
}

/* A frame lies in the zone of its states, but a value that does not change may enter from further out. So for
 * now every Enter also reads, and waits for, what its leader does. */
static bool follow_leaders(Structurer *structurer) {
    Model *model = structurer->model;
    for (int i = 0; i < structurer->count; i++) {
        ModelNode *node = model->nodes.items[i];
        const Attribute *constant = role_of(node) == FLOW_ENTER ? model_attribute(node, "is_constant") : NULL;
        if (role_of(node) != FLOW_ENTER ||
            (constant && constant->kind == ATTRIBUTE_INTS && constant->count && constant->ints[0]))
            continue;
        if (!frame_leader(structurer, node) &&
            !map_put(structurer->cx, &structurer->leaders, frame_name(node), strlen(frame_name(node)), node))
            return false;
    }
    for (int i = 0; i < structurer->count; i++) {
        ModelNode *node = model->nodes.items[i];
        const ModelNode *leader = role_of(node) == FLOW_ENTER ? frame_leader(structurer, node) : NULL;
        if (!leader || leader == node) continue;
        Port *inputs =
            context_copy(model->cx, (Port[]){node->inputs[0], leader->inputs[0]}, 2, sizeof *inputs);
        if (!inputs || !model_add_controls(model, node, leader->controls, leader->control_count))
            return false;
        node->inputs = inputs;
        node->input_count = 2;
    }
    return true;
}

/* Takes the edges that close cycles out of the graph, so that it can be sorted. */
static bool open_cycles(Structurer *structurer) {
    Model *model = structurer->model;
    LIST(FlowNode) states = {0};
    for (int i = 0; i < structurer->count; i++) {
        ModelNode *node = model->nodes.items[i];
        if (role_of(node) != FLOW_MERGE) continue;
        int back = role_of(node->inputs[1].node) == FLOW_NEXT;
        if (role_of(node->inputs[back].node) != FLOW_NEXT) continue;
        if (!LIST_PUSH(structurer->cx, states, (FlowNode){node, FLOW_STATE, .next = node->inputs[back]}))
            return false;
        node->inputs[0] = node->inputs[!back];
        node->input_count = 1;
    }
    structurer->nodes = NEW_ARRAY(structurer->cx, FlowNode, structurer->count);
    if (!structurer->nodes || !model_sort(model)) return false;
    for (int i = 0; i < structurer->count; i++)
        structurer->nodes[i] = (FlowNode){model->nodes.items[i], .role = role_of(model->nodes.items[i])};
    for (int i = 0; i < states.count; i++) {
        *flow_of(structurer, states.items[i].node) = states.items[i];
        flow_of(structurer, states.items[i].node)->is_pivot = true;
    }
    return true;
}

static bool structure(Structurer *structurer) {
    bool ok = follow_leaders(structurer) && open_cycles(structurer);
    FlowNode *nodes = structurer->nodes;
    for (int i = 0; ok && i < structurer->count; i++)
        ok = place(structurer, &nodes[i]) && start_groups(structurer, &nodes[i]);
    for (int i = 0; ok && i < structurer->count; i++) join_inputs(structurer, &nodes[i]);
    for (int i = 0; ok && i < structurer->count; i++) ok = settle(structurer, &nodes[i]);
    for (int i = structurer->count - 1; ok && i >= 0; i--)
        if (nodes[i].role == FLOW_EXIT) ok = rewrite(structurer, &nodes[i]);
    for (int i = 0; ok && i < structurer->count; i++)
        if (nodes[i].role != FLOW_EXIT) ok = rewrite(structurer, &nodes[i]);
    return ok;
}

bool tf_structure_frames(Model *model) {
    bool has_any = false;
    for (int i = 0; i < model->nodes.count; i++) has_any |= role_of(model->nodes.items[i]) != FLOW_PLAIN;
    if (!has_any) return true;
    Context scratch = {.error = model->cx->error};
    bool ok = structure(&(Structurer){.cx = &scratch, .model = model, .count = model->nodes.count});
    context_release(&scratch);
    return ok;
}
