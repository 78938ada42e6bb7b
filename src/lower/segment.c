/* Makes a segment: a selection of some of a call's steps, with its own numbers for values and cells. */
#include <stdlib.h>

#include "lower/levels.h"

bool segment_maker_start(SegmentMaker *maker, Context *cx, Context *scratch, const Levels *levels) {
    const Selection *call = levels->selection;
    int values = call->wiring->wires.count, cells = call->feeds.count + call->variables.count;
    *maker = (SegmentMaker){.cx = cx,
                            .scratch = scratch,
                            .levels = levels,
                            .step_stamps = NEW_ARRAY(scratch, int, call->wiring->steps.count),
                            .value_stamps = NEW_ARRAY(scratch, int, values),
                            .local_values = NEW_ARRAY(scratch, int, values),
                            .cell_stamps = NEW_ARRAY(scratch, int, cells),
                            .local_cells = NEW_ARRAY(scratch, int, cells),
                            .measure_stamps = NEW_ARRAY(scratch, int, call->feeds.count),
                            .local_measures = NEW_ARRAY(scratch, int, call->feeds.count)};
    return context_ok(scratch);
}

static const Wiring *whole_wiring(const SegmentMaker *maker) {
    return maker->levels->selection->wiring;
}

static int compare_numbers(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static void sort_numbers(StepNumbers list) {
    if (list.count) qsort(list.items, (size_t)list.count, sizeof *list.items, compare_numbers);
}

/* Notes where an operand comes from: a variable, a step to repeat here, or a feed. */
static bool find_origin(SegmentMaker *maker, int value, StepNumbers *steps, StepNumbers *feeds,
                        StepNumbers *cells) {
    const Wire *wire = &whole_wiring(maker)->wires.items[value];
    int step = maker->levels->makers[value];
    if (wire->is_alias && step != NO_STEP) {
        if (maker->cell_stamps[wire->cell] == maker->number) return true;
        maker->cell_stamps[wire->cell] = maker->number;
        return LIST_PUSH(maker->scratch, *cells, wire->cell);
    }
    if (maker->value_stamps[value] == maker->number) return true;
    if (step != NO_STEP && maker->step_stamps[step] == maker->number) return true;
    if (step != NO_STEP && maker->levels->steps[step].duty == DUTY_REPEATED) {
        maker->step_stamps[step] = maker->number;
        return LIST_PUSH(maker->scratch, *steps, step);
    }
    maker->value_stamps[value] = maker->number;
    maker->local_values[value] = feeds->count;
    return LIST_PUSH(maker->scratch, *feeds, value);
}

/* The feed that the step measures apart, or NO_VALUE. */
static int measured_feed(const SegmentMaker *maker, const NodeStep *step) {
    if (!maker->levels->measures_apart || !node_has_flag(step->node, OP_MEASURES) || step->operand_count != 1)
        return NO_VALUE;
    int value = maker->levels->sources[step->operands[0]];
    return value < maker->levels->selection->feeds.count ? value : NO_VALUE;
}

static bool add_measured_feed(SegmentMaker *maker, int feed, StepNumbers *feeds) {
    if (maker->measure_stamps[feed] == maker->number) return true;
    maker->measure_stamps[feed] = maker->number;
    maker->local_measures[feed] = feeds->count;
    return LIST_PUSH(maker->scratch, *feeds, feed);
}

/* Where layers are to be alike, that is any repeated step: the first layer has among its own those that the
 * others repeat. No variable is written there, so nothing but its operands must come before it. */
static bool follows_its_reader(const SegmentMaker *maker, int step) {
    bool is_splat;
    return maker->levels->steps[step].duty == DUTY_REPEATED &&
           (maker->levels->measures_apart ||
            step_literal(&whole_wiring(maker)->steps.items[step], &is_splat));
}

/* The step of this segment that makes an operand, if it has no place in the order yet; else NO_STEP. */
static int unplaced_maker(const SegmentMaker *maker, int value) {
    int step = value == NO_VALUE ? NO_STEP : maker->levels->makers[maker->levels->sources[value]];
    return step != NO_STEP && maker->step_stamps[step] == maker->number && follows_its_reader(maker, step)
               ? step
               : NO_STEP;
}

typedef struct SegmentVisit {
    int step, operand;
} SegmentVisit;

typedef LIST(SegmentVisit) Visits;

static bool place_with_operands(SegmentMaker *maker, int root, Visits *visits, StepNumbers *ordered) {
    if (!LIST_PUSH(maker->scratch, *visits, (SegmentVisit){root, 0})) return false;
    while (visits->count) {
        SegmentVisit *visit = &visits->items[visits->count - 1];
        const NodeStep *step = &whole_wiring(maker)->steps.items[visit->step];
        if (visit->operand == step->operand_count) {
            maker->step_stamps[visit->step] = 0;
            visits->count--;
            if (!LIST_PUSH(maker->scratch, *ordered, visit->step)) return false;
            continue;
        }
        int next = unplaced_maker(maker, step->operands[visit->operand++]);
        if (next != NO_STEP && !LIST_PUSH(maker->scratch, *visits, (SegmentVisit){next, 0})) return false;
    }
    return true;
}

/* Puts each constant just before its first reader here, so that like segments have one order. One with no
 * reader is there to be fetched. */
static bool order_by_readers(SegmentMaker *maker, StepNumbers *steps) {
    StepNumbers ordered = {0};
    Visits visits = {0};
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < steps->count; i++) {
            int step = steps->items[i];
            if (maker->step_stamps[step] == maker->number && (pass || !follows_its_reader(maker, step)) &&
                !place_with_operands(maker, step, &visits, &ordered))
                return false;
        }
    *steps = ordered;
    return true;
}

static bool find_origins(SegmentMaker *maker, StepNumbers *steps, StepNumbers *feeds, StepNumbers *cells) {
    for (int i = 0; i < steps->count; i++) maker->step_stamps[steps->items[i]] = maker->number;
    for (int i = 0; i < steps->count; i++) {
        const NodeStep *step = &whole_wiring(maker)->steps.items[steps->items[i]];
        int measured = measured_feed(maker, step);
        if (measured != NO_VALUE && !add_measured_feed(maker, measured, feeds)) return false;
        for (int k = 0; measured == NO_VALUE && k < step->operand_count; k++)
            if (step->operands[k] != NO_VALUE &&
                !find_origin(maker, maker->levels->sources[step->operands[k]], steps, feeds, cells))
                return false;
    }
    sort_numbers(*steps);
    sort_numbers(*cells);
    return order_by_readers(maker, steps);
}

static NamedPort named_port(const SegmentMaker *maker, int value) {
    const Selection *call = maker->levels->selection;
    Port port = call->wiring->wires.items[value].port;
    return value < call->feeds.count ? call->feeds.items[value] : (NamedPort){port.node->origin.name, port};
}

/* The feeds and the variables are the first values, and each has the cell of its own number. */
static bool add_sources(SegmentMaker *maker, Selection *segment, StepNumbers feeds, StepNumbers cells) {
    const Selection *call = maker->levels->selection;
    Wiring *wiring = segment->wiring;
    for (int i = 0; i < feeds.count; i++) {
        NamedPort feed = named_port(maker, feeds.items[i]);
        if (!LIST_PUSH(maker->cx, segment->feeds, feed) ||
            !LIST_PUSH(maker->cx, wiring->wires, (Wire){feed.port, i, false}))
            return false;
    }
    for (int i = 0; i < cells.count; i++) {
        SelectedVariable variable = call->variables.items[cells.items[i] - call->feeds.count];
        Wire wire = {call->model->variables.items[variable.index].port, wiring->wires.count, true};
        maker->local_cells[cells.items[i]] = wire.cell;
        if (!LIST_PUSH(maker->cx, segment->variables, variable) || !LIST_PUSH(maker->cx, wiring->wires, wire))
            return false;
    }
    return true;
}

static int local_value(const SegmentMaker *maker, int value) {
    if (value == NO_VALUE) return NO_VALUE;
    value = maker->levels->sources[value];
    const Wire *wire = &whole_wiring(maker)->wires.items[value];
    bool is_variable = wire->is_alias && maker->levels->makers[value] != NO_STEP;
    return is_variable ? maker->local_cells[wire->cell] : maker->local_values[value];
}

static bool add_step(SegmentMaker *maker, Selection *segment, NodeStep step) {
    Wiring *wiring = segment->wiring;
    int *operands = NEW_ARRAY(maker->cx, int, step.operand_count), first_output = wiring->wires.count;
    if (!operands) return false;
    for (int i = 0; i < step.operand_count; i++) operands[i] = local_value(maker, step.operands[i]);
    if (measured_feed(maker, &step) != NO_VALUE)
        operands[0] = maker->local_measures[measured_feed(maker, &step)];
    for (int i = 0; i < step.node->facts->output_room; i++) {
        maker->local_values[step.first_output + i] = first_output + i;
        if (!LIST_PUSH(maker->cx, wiring->wires, (Wire){{(ModelNode *)step.node, i}, NO_CELL, false}))
            return false;
    }
    step.operands = operands;
    step.first_output = first_output;
    step.after_count = 0;
    wiring->operand_room += operand_room(step.node);
    return LIST_PUSH(maker->cx, wiring->steps, step) && LIST_PUSH(maker->cx, segment->nodes, step.node);
}

Selection *segment_make(SegmentMaker *maker, StepNumbers steps, StepNumbers fetches, StepNumbers *feeds) {
    Selection *segment = NEW(maker->cx, Selection);
    Wiring *wiring = NEW(maker->cx, Wiring);
    StepNumbers cells = {0};
    if (!segment || !wiring) return NULL;
    *segment =
        (Selection){.model = maker->levels->selection->model, .wiring = wiring, .segment = ++maker->number};
    if (!find_origins(maker, &steps, feeds, &cells) || !add_sources(maker, segment, *feeds, cells))
        return NULL;
    for (int i = 0; i < steps.count; i++)
        if (!add_step(maker, segment, whole_wiring(maker)->steps.items[steps.items[i]])) return NULL;
    wiring->fetches = NEW_ARRAY(maker->cx, int, fetches.count);
    for (int i = 0; wiring->fetches && i < fetches.count; i++) {
        wiring->fetches[i] = maker->local_values[fetches.items[i]];
        if (!LIST_PUSH(maker->cx, segment->fetches, named_port(maker, fetches.items[i]))) return NULL;
    }
    return wiring->fetches && chain_steps(maker->cx, wiring) ? segment : NULL;
}
