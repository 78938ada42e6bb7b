/* Makes a plan. A Graph has only dense values, so this is where strided memory becomes views. */
#include "runtime/plan.h"

#include <limits.h>
#include <string.h>

#include "base/thread_state.h"
#include "engines/weight_cache.h"

SlotNumbers slot_numbers(const Selection *selection) {
    int variables = selection->feeds.count, outputs = variables + selection->variables.count;
    int replacements = outputs + selection->fetches.count;
    return (SlotNumbers){variables, outputs, replacements, replacements + selection->variables.count};
}

static int variable_index(const Arguments *arguments, int slot) {
    SlotNumbers first = arguments->first;
    return arguments->selection->variables
        .items[slot - (slot < first.outputs ? first.variables : first.replacements)]
        .index;
}

Variable *slot_variable(const Arguments *arguments, int slot) {
    return &arguments->model->variables[variable_index(arguments, slot)];
}

static const NamedPort *slot_port(const Arguments *arguments, int slot) {
    const Selection *selection = arguments->selection;
    SlotNumbers first = arguments->first;
    if (slot < first.variables) return &selection->feeds.items[slot];
    if (slot >= first.outputs && slot < first.replacements)
        return &selection->fetches.items[slot - first.outputs];
    return &selection->model->variables.items[variable_index(arguments, slot)];
}

Subject slot_subject(const Arguments *arguments, int slot) {
    SlotNumbers first = arguments->first;
    bool is_output = slot >= first.outputs && slot < first.replacements;
    return (Subject){slot < first.variables ? "input"
                     : is_output            ? "output"
                                            : "variable",
                     slot_port(arguments, slot)->name};
}

typedef struct Planner {
    const Arguments *arguments;
    Plan *plan;
    Graph *graph;
    Error *error;
    /* By slot: */
    Node **memory;     /* a strided region's whole span, as a flat input */
    Node **before;     /* the value that the run finds */
    Node **after;      /* the value that lowering gives */
    Node **results;    /* what is to be written */
    const bool *packs; /* or NULL: the feeds that are read from a dense copy */
    bool *must_pack;   /* set if some must be, and are not */
} Planner;

static View region_view(const Region *region) {
    View view = {.offset = region->offset};
    memcpy(view.strides, region->strides, (size_t)region->shape.rank * sizeof *view.strides);
    return view;
}

static void blame_slot(Planner *planner, int slot) {
    planner->graph->origin = &slot_port(planner->arguments, slot)->port.node->origin;
}

static Node *span_input(const Planner *planner, int slot) {
    const Region *region = &planner->arguments->regions[slot];
    return graph_input(planner->graph, slot, region->dtype, &(Shape){1, {region->span}});
}

static Node *read_room(Planner *planner, int slot, RoomUse use) {
    const Region *region = &planner->arguments->regions[slot];
    Room *room = NEW(planner->graph->cx, Room);
    if (!room) return NULL;
    *room = (Room){span_input(planner, slot), region->shape, region_view(region), .axis = use.axis};
    return room->memory ? graph_add_room(planner->graph, room, use.length) : NULL;
}

static RoomUse room_use(const Arguments *arguments, int slot) {
    return arguments->room_uses && slot < arguments->first.variables ? arguments->room_uses[slot]
                                                                     : (RoomUse){0};
}

static Node *read_packed(Planner *planner, int slot, RoomUse use) {
    const Region *region = &planner->arguments->regions[slot];
    Shape shape = region->shape;
    View view = region_view(region);
    if (use.length) shape.dims[use.axis] = use.length;
    planner->memory[slot] = span_input(planner, slot);
    Node *copy = graph_view(planner->graph, planner->memory[slot], &shape, &view);
    if (copy) copy->is_unfused = true;
    return copy;
}

static Node *read_slot(Planner *planner, int slot) {
    const Region *region = &planner->arguments->regions[slot];
    RoomUse use = room_use(planner->arguments, slot);
    if (planner->packs && planner->packs[slot]) return read_packed(planner, slot, use);
    if (use.length) return read_room(planner, slot, use);
    if (region->dense) return graph_input(planner->graph, slot, region->dtype, &region->shape);
    View view = region_view(region);
    planner->memory[slot] = span_input(planner, slot);
    return graph_view(planner->graph, planner->memory[slot], &region->shape, &view);
}

static bool read_inputs(Planner *planner) {
    for (int slot = 0; slot < planner->arguments->first.outputs; slot++) {
        if (!planner->arguments->regions[slot].dtype) continue;
        blame_slot(planner, slot);
        planner->before[slot] = planner->after[slot] = read_slot(planner, slot);
        if (!planner->before[slot]) return false;
    }
    return true;
}

/* Orders the axes as they lie in memory. False unless that makes the region dense. */
static bool find_memory_order(const Region *region, int *order) {
    for (int axis = 0; axis < region->shape.rank; axis++) {
        int at = axis;
        for (; at && region->strides[order[at - 1]] < region->strides[axis]; at--) order[at] = order[at - 1];
        order[at] = axis;
    }
    return region->span == region->count && region->offset == 0;
}

/* What the slot's memory must hold for its strided region to read as `value`. */
static Node *lay_out(Planner *planner, int slot, Node *value) {
    const Region *region = &planner->arguments->regions[slot];
    if (!region_check_writable(region, slot_subject(planner->arguments, slot), planner->error)) return NULL;
    int order[MAX_RANK];
    if (!planner->before[slot]) {
        if (find_memory_order(region, order)) return graph_transpose(planner->graph, value, order);
        planner->memory[slot] = span_input(planner, slot);
    }
    View view = region_view(region);
    return graph_update_view(planner->graph, planner->memory[slot], &view, value);
}

static bool write_slot(Planner *planner, int slot, Node *value) {
    const Region *region = &planner->arguments->regions[slot];
    bool has_memory = slot < planner->arguments->first.replacements && region->dtype;
    Subject subject = slot_subject(planner->arguments, slot);
    if (has_memory && !region_check_fits(region, value->dtype, &value->shape, subject, planner->error))
        return false;
    if (planner->results[slot])
        return planner->results[slot] == value ||
               subject_fail(subject, planner->error, FUSEL_INVALID,
                            "would be overwritten with two different results");
    planner->results[slot] = value;
    if (!value->count || value == planner->before[slot]) return true;
    planner->graph->origin = value->origin;
    return graph_output(planner->graph, has_memory && !region->dense ? lay_out(planner, slot, value) : value,
                        slot);
}

/* A variable's new value takes new memory if it has none of that size, unless the caller has bound it. */
static int home_of_update(const Arguments *arguments, int slot, const Node *value) {
    const Region *region = &arguments->regions[slot];
    if (slot < arguments->first.variables || slot_variable(arguments, slot)->bound) return slot;
    if (region->dtype == value->dtype && shape_equal(&region->shape, &value->shape)) return slot;
    return slot - arguments->first.variables + arguments->first.replacements;
}

/* Notes the growth if it is the first of its feed. Returns whether the output needs no memory of its own. */
static bool grows_in_place(Planner *planner, int slot) {
    Plan *plan = planner->plan;
    Growth growth;
    if (!graph_find_growth(planner->graph, planner->before, planner->arguments->first.variables,
                           planner->after[slot], &growth))
        return false;
    for (int i = 0; i < plan->growths.count; i++)
        if (plan->growths.items[i].input == growth.input) return false;
    growth.output = slot;
    return LIST_PUSH(&plan->cx, plan->growths, growth) && growth.in_place;
}

static bool has_gaps(const Arguments *arguments, int slot) {
    return room_use(arguments, slot).length || !arguments->regions[slot].dense;
}

/* Where growing in place would change bits, the host is not told of a growth, and what has grown already is
 * to be packed. A segment's feeds have gaps only from growth. */
static bool hide_growths(Planner *planner) {
    const Arguments *arguments = planner->arguments;
    Plan *plan = planner->plan;
    bool *has_grown = NEW_ARRAY(&plan->cx, bool, arguments->first.count), any = plan->growths.count, is_safe;
    if (!has_grown) return false;
    for (int slot = 0; slot < arguments->first.variables; slot++)
        any |= has_grown[slot] =
            arguments->selection->segment ? has_gaps(arguments, slot) : room_use(arguments, slot).length;
    for (int i = 0; i < plan->growths.count; i++) has_grown[plan->growths.items[i].input] = true;
    if (!any) return true;
    if (!graph_make_growth_unseen(planner->graph, plan->growths.items, plan->growths.count, has_grown,
                                  &is_safe))
        return false;
    if (is_safe) return true;
    plan->growths.count = 0;
    for (int slot = 0; !planner->packs && slot < arguments->first.variables; slot++) {
        has_grown[slot] &= has_gaps(arguments, slot);
        if (has_grown[slot]) planner->must_pack = has_grown;
    }
    return true;
}

static bool finish_growths(Planner *planner) {
    Graph *graph = planner->graph;
    for (const Room *room = graph->rooms; room; room = room->next)
        if (room->written &&
            !LIST_PUSH(graph->cx, graph->outputs, (GraphOutput){room->written, room->memory->slot, true}))
            return false;
    return hide_growths(planner);
}

static bool write_results(Planner *planner) {
    const Arguments *arguments = planner->arguments;
    for (int slot = 0; slot < arguments->first.outputs; slot++) {
        Node *value = planner->after[slot];
        if (value != planner->before[slot] &&
            !write_slot(planner, home_of_update(arguments, slot, value), value))
            return false;
    }
    for (int slot = arguments->first.outputs; slot < arguments->first.replacements; slot++)
        if (!grows_in_place(planner, slot) &&
            !write_slot(planner, arguments->homes[slot], planner->after[slot]))
            return false;
    return finish_growths(planner);
}

static bool writes_input(const Buffer *buffer, int input_count) {
    return buffer->kind == BUFFER_SLOT && buffer->slot < input_count && !buffer->only_grows;
}

static int find_first_update(const Schedule *schedule, int input_count) {
    for (int i = 0; i < schedule->launches.count; i++)
        for (BufferAccess access = {0}; launch_next_access(&schedule->launches.items[i], &access);)
            if (access.writes && writes_input(*access.buffer, input_count)) return i;
    return INT_MAX;
}

static bool find_accessed(Plan *plan, int slot_count) {
    const KernelList *list = &plan->schedule->list;
    plan->accessed = NEW_ARRAY(&plan->cx, bool, slot_count);
    for (int i = 0; plan->accessed && i < list->buffers.count; i++)
        if (list->buffers.items[i]->kind == BUFFER_SLOT) plan->accessed[list->buffers.items[i]->slot] = true;
    return plan->accessed != NULL;
}

static bool build_graph(Plan *plan, const Arguments *arguments, const bool *packs) {
    Context *cx = &plan->cx;
    SlotNumbers first = arguments->first;
    plan->graph = graph_new(cx, arguments->model->options.disabled);
    Planner planner = {arguments,
                       plan,
                       plan->graph,
                       cx->error,
                       NEW_ARRAY(cx, Node *, first.count),
                       NEW_ARRAY(cx, Node *, first.count),
                       NEW_ARRAY(cx, Node *, first.count),
                       NEW_ARRAY(cx, Node *, first.count),
                       .packs = packs};
    if (!context_ok(cx)) return false;
    plan->graph->rounds_products = arguments->model->options.rounds_products;
    plan->graph->threads = arguments->model->options.threads.count;
    plan->graph->keeper = weight_cache_keeper(arguments->model->weights);
    plan->results = (const Node **)planner.results;
    CallValues values = {planner.after, planner.after + first.variables, planner.after + first.outputs};
    if (!bind_start(plan->graph, arguments->slots)) return false;
    bind_fetch_with(plan->graph, arguments->fetch, arguments->source);
    bind_limit_memory(plan->graph, arguments->model->options.memory_limit);
    return read_inputs(&planner) &&
           lower_call(plan->graph, arguments->selection, arguments->model->options.engine->target()->hook,
                      &values) &&
           write_results(&planner) && (!planner.must_pack || build_graph(plan, arguments, planner.must_pack));
}

/* A tensor that grows along an axis which the model leaves open has another length in the next run. */
static bool is_brief(const Plan *plan) {
    for (int i = 0; i < plan->growths.count; i++) {
        const Growth *growth = &plan->growths.items[i];
        const Shape *declared = &port_type(plan->selection->feeds.items[growth->input].port)->shape;
        if (declared->rank <= growth->axis || declared->dims[growth->axis] == FUSEL_UNKNOWN) return true;
    }
    return false;
}

bool plan_make(Plan *plan, const Arguments *arguments, Error *error) {
    return plan_lower(plan, arguments, error) && plan_finish(plan, arguments);
}

void plan_start(Plan *plan, const Arguments *arguments, Error *error) {
    *plan = (Plan){.cx = {.error = error},
                   .selection = arguments->selection,
                   .executable.is_urgent = arguments->is_urgent};
}

bool plan_lower(Plan *plan, const Arguments *arguments, Error *error) {
    plan_start(plan, arguments, error);
    return build_graph(plan, arguments, NULL);
}

bool plan_finish(Plan *plan, const Arguments *arguments) {
    const Engine *engine = arguments->model->options.engine;
    Error *error = plan->cx.error;
    plan->executable.is_brief = is_brief(plan);
    plan->schedule = plan->executable.schedule = schedule_graph(plan->graph, engine->target());
    if (!plan->schedule || !find_accessed(plan, arguments->first.count) ||
        !engine_prepare(engine, &plan->cx, &plan->executable, arguments->model->weights))
        return false;
    plan->first_update = find_first_update(plan->schedule, arguments->first.outputs);
    /* Folding may have given up, and a plan must not depend on that. */
    if (interrupt_pending()) return error_set(error, FUSEL_INTERRUPTED, "interrupted");
    /* The plan is shared from here on, and outlives this run's error. */
    plan->cx.error = NULL;
    return !error->status;
}

void plan_release(Plan *plan) {
    context_release(&plan->cx);
}
